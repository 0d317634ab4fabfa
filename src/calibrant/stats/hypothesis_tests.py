"""Tests of the null hypothesis that the forecasts are exactly calibrated.

References
----------
Arrieta-Ibarra, Gujral, Tannen, Tygert and Xu (2022). Metrics of calibration for probabilistic
    predictions. Journal of Machine Learning Research 23.
Spiegelhalter (1986). Probabilistic prediction in patient management and clinical trials. Statistics
    in Medicine 5.
Hosmer and Lemeshow (1980). Goodness of fit tests for the multiple logistic regression model.
    Communications in Statistics 9.
Rao and Scott (1981). The analysis of categorical data from complex sample surveys. Journal of the
    American Statistical Association 76.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from calibrant.core.arrays import Floats, blockwise, inner, logit
from calibrant.core.result import Result, Undefined
from calibrant.stats.partition import populous_starts
from calibrant.stats.residuals import Contrast, Gaps, Residuals, run_variances
from calibrant.stats.tails import brownian_range_tail, standardise

Method: TypeAlias = Literal["kuiper", "spiegelhalter", "hosmer_lemeshow"]

# Hosmer and Lemeshow's chi-square law fails for a group that expects fewer of its rarer outcome.
# Uneven weights make the tails heavier still.
_LEAST_EXPECTED = 2
_LEAST_EXPECTED_IF_WEIGHTED = 8


@dataclass(frozen=True)
class CalibrationTest(Result):
    """A test of exact calibration.

    A small p-value says that a gap exists, not that it is large enough to matter.

    Attributes
    ----------
    statistic : float
        For "kuiper", the range of the cumulative differences in standard errors; for
        "spiegelhalter", a z-score; for "hosmer_lemeshow", a chi-square. It is infinite if every
        forecast is 0 or 1 and some are wrong.
    pvalue : float
        The chance that calibrated forecasts would give a statistic at least this extreme.
    method : {"kuiper", "spiegelhalter", "hosmer_lemeshow"}
        The test.
    n : int
        The number of cases.
    df : int or None
        The number of groups in the Hosmer-Lemeshow test, each with one degree of freedom. None for
        the other tests.
    """

    statistic: float
    pvalue: float
    method: Method
    n: int
    df: int | None = None


def path_variance(gaps: Gaps) -> float:
    """Return the variance of the running sum over the stretch where clusters make it largest."""
    if gaps.dependence.correlation is None:
        return float(gaps.null_variance.sum())
    return float(run_variances(gaps, gaps.null_variance).max())


def kuiper(residuals: Residuals, gaps: Gaps) -> CalibrationTest:
    cumulative_range = residuals.cumulative_range
    variance = path_variance(gaps)
    jump = (
        (gaps.jump * gaps.design_effect)
        @ gaps.null_variance
        / max(gaps.null_variance.sum(), 1e-300)
    )
    pvalue = brownian_range_tail(
        float(standardise(cumulative_range, variance, jump)), gaps.dependence.df
    )
    return CalibrationTest(
        _z_score(cumulative_range, variance), pvalue, "kuiper", residuals.tally.n
    )


def spiegelhalter(residuals: Residuals) -> CalibrationTest:
    excess = residuals.contrast(2 * residuals.tally.forecast - 1)
    statistic = _z_score(excess.total, excess.null_variance)
    return CalibrationTest(statistic, excess.pvalue, "spiegelhalter", residuals.tally.n)


def hosmer_lemeshow(residuals: Residuals, n_bins: int = 10) -> CalibrationTest:
    tally = residuals.tally
    uneven = tally.moments is not None and tally.n * tally.moments[2].sum() > 1.1 * tally.total**2
    least = _LEAST_EXPECTED_IF_WEIGHTED if uneven else _LEAST_EXPECTED
    gaps = residuals.binned(populous_starts(residuals.binned(tally.starts(n_bins, "mass")), least))
    groups = len(gaps.gap)
    variance = gaps.predicted * (gaps.weight - gaps.predicted) / gaps.effective_sample_size
    if groups == 1:
        statistic = _z_score(gaps.gap[0], variance[0])
        statistic = statistic if isinstance(statistic, Undefined) else statistic**2
        pvalue = residuals.contrast().pvalue
    else:
        # A group with an event or two cannot show its design effect, so it bears at least its share
        # of the whole's, as under one intraclass correlation.
        share = gaps.null_variance / gaps.null_variance.sum()
        implied = 1 + (residuals.whole.design_effect - 1) * share
        variance *= np.maximum(implied / gaps.design_effect, 1)
        statistic = guarded = float((gaps.gap**2 / variance).sum())
        if uneven:
            # A few heavy cases make the tail too thick for chi-square, as in the other tests.
            z = standardise(gaps.gap, variance, gaps.jump * gaps.design_effect)
            guarded = inner(z, z)
        # Groups that share clusters count for fewer degrees of freedom (Rao, Scott 1981).
        correlation = gaps.dependence.correlation
        df = groups if correlation is None else groups**2 / (correlation**2).sum()
        if gaps.dependence.df == math.inf:
            pvalue = float(special.chdtrc(df, guarded))
        else:
            pvalue = float(special.fdtrc(df, gaps.dependence.bin_df.min(), guarded / groups))
    return CalibrationTest(statistic, pvalue, "hosmer_lemeshow", tally.n, groups)


def slope_contrast(residuals: Residuals) -> Contrast:
    """Return the score for a change of slope. It is positive for forecasts that are too bold."""
    tally = residuals.tally
    logits = blockwise(bounded_logit, tally.forecast)
    if logits[0] >= logits[-1]:
        return residuals.contrast(np.zeros_like(logits))
    information = blockwise(lambda weight, p: weight * p * (1 - p), tally.weight, tally.forecast)
    if not information.any():
        information = tally.weight
    logits -= inner(logits, information) / information.sum()
    return residuals.contrast(logits)


def bounded_logit(forecast: Floats) -> Floats:
    """Return logits that stay finite, so that no one forecast can decide a slope."""
    return logit(forecast.clip(1e-6, 1 - 1e-6))


def _z_score(total: float, variance: float) -> float:
    if variance > 0 or total == 0:
        return float(total / math.sqrt(variance)) if total else 0.0
    return Undefined(
        "Every forecast is 0 or 1, and some are wrong.", math.copysign(math.inf, total)
    )

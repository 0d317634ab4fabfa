"""Calibration slope, intercept, and observed over expected, with sandwich standard errors.

References
----------
Cox (1958). Two further applications of a model for binary regression. Biometrika 45.
Mancl and DeRouen (2001). A covariance estimator for GEE with improved small-sample properties.
    Biometrics 57.
Hall (1992). On the removal of skewness by transformation. Journal of the Royal Statistical Society
    B 54.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg.lapack import dsyev

from calibrant.core.arrays import Array, Flags, Floats, blocks_of, blockwise, inner, logit, sigmoid
from calibrant.core.result import Estimate, Result
from calibrant.stats.cells import CellTally, Clusters
from calibrant.stats.logistic import fit_logistic
from calibrant.stats.residuals import Residuals
from calibrant.stats.tails import ALPHA, critical_value

# A cluster that holds all of the information cannot be left out entirely.
_MOST_LEVERAGE = 0.99
# Where more clusters than this carry each outcome, the plain sandwich is right, and cheaper.
_FEW_CLUSTERS = 100
# Entries summed at a time, so that they stay in the cache.
_BLOCK = 1 << 13


@dataclass(frozen=True)
class CalibrationLine(Result):
    """A logistic regression of the outcome on the forecast's logit.

    Each estimate has a `value` and an interval from `low` to `high`. All three are NaN where it
    does not exist, as when only one outcome occurs.

    Attributes
    ----------
    slope : Estimate
        The calibration slope. Under 1 means too confident, and over 1 too timid.
    intercept : Estimate
        Calibration in the large: the intercept with the slope held at 1. It is negative for
        forecasts that are too high.
    joint_intercept : Estimate
        The intercept that is fitted together with `slope`.
    observed_over_expected : Estimate
        The event rate over the mean forecast.
    certain : int
        The cases with a forecast of exactly 0 or 1. They have no logit, and so are left out of the
        slope and both intercepts.
    n : int
        The number of cases, `certain` ones included.
    confidence : float
        The confidence level of the intervals.
    """

    slope: Estimate
    intercept: Estimate
    joint_intercept: Estimate
    observed_over_expected: Estimate
    certain: int
    n: int
    confidence: float


def fit_line(residuals: Residuals, alpha: float = ALPHA) -> CalibrationLine:
    tally = residuals.tally
    (intercept,) = _regress(tally, alpha, free_slope=False)
    joint_intercept, slope = _regress(tally, alpha, free_slope=True)
    certain = int(tally.cases[(tally.forecast == 0) | (tally.forecast == 1)].sum())
    ratio = _ratio(residuals, alpha)
    return CalibrationLine(slope, intercept, joint_intercept, ratio, certain, tally.n, 1 - alpha)


def fit_slope(tally: CellTally, alpha: float = ALPHA) -> Estimate:
    return _regress(tally, alpha, free_slope=True, wanted=slice(1, 2))[-1]


def _ratio(residuals: Residuals, alpha: float) -> Estimate:
    tally = residuals.tally
    if not tally.mean_forecast:
        return Estimate.undefined("Every forecast is 0.")
    low, high = residuals.whole.rate_bounds(alpha / 2)
    return Estimate(*(float(r) / tally.mean_forecast for r in (tally.base_rate, low[0], high[0])))


def _regress(
    tally: CellTally, alpha: float, free_slope: bool, wanted: slice = slice(None)
) -> list[Estimate]:
    size = 1 + free_slope
    # Forecasts are in order, so the certain ones lie at the two ends.
    usable = slice(tally.forecast.searchsorted(0.0, "right"), tally.forecast.searchsorted(1.0))
    weight, events = tally.weight[usable], tally.events[usable]
    obstacle = _obstacle(events > 0, events < weight, free_slope)
    if obstacle:
        return [Estimate.undefined(obstacle)] * size
    features = np.ones((2, len(weight)))
    logits = features[1] = blockwise(_finite_logit, tally.forecast[usable])
    start = np.array([0.0, 1.0][:size])
    fit = fit_logistic(features[:size], events, weight, None if free_slope else logits, start)

    def line(intercept: float, slope: float = 0.0, *, if_certain: float = 0.0) -> Floats:
        values = np.full(len(tally.forecast), if_certain)
        np.multiply(logits, slope, out=values[usable])
        values[usable] += intercept
        return values

    # The sandwich: each coefficient's error is a weighted sum of the fitted model's residuals.
    coefficients = fit.coefficients.tolist()
    intercept, slope = coefficients[0], coefficients[1] if free_slope else 1.0
    chances = blockwise(sigmoid, line(intercept, slope, if_certain=intercept))
    fitted, scores, carriers = replace(tally, forecast=chances), None, math.inf
    if tally.clusters is not None and _are_few(tally.clusters):
        scores, carriers = _jackknife(fitted, tally.clusters, line(1.0), line(0.0, 1.0), free_slope)
        # The design effect stays only where the jackknife sees too little: in pooled runs of
        # cells, or with hardly two clusters.
        if tally.clusters.runs is None and carriers >= 2:
            fitted = replace(fitted, clusters=None)
    residuals, estimates = Residuals(fitted), []
    for value, row in zip(coefficients[wanted], _inverse(fit.hessian)[wanted], strict=True):
        error = residuals.contrast(line(*row.tolist()))
        below = above = float(critical_value(alpha / 2, max(min(error.df, carriers - 1), 1)))
        spread = math.sqrt(error.variance)
        if scores is not None:
            shifts = row.dot(scores)
            spread = max(spread, math.sqrt(inner(shifts, shifts)), 1e-300)
            shifts /= spread
            skewness = inner(shifts * shifts, shifts)
            below, above = _skewed(below, skewness), _skewed(above, -skewness)
        estimates.append(Estimate(value, value - below * spread, value + above * spread))
    return estimates


def _are_few(entries: Clusters) -> bool:
    if entries.cluster.max() < _FEW_CLUSTERS:
        return True
    events, weight = (np.bincount(entries.cluster, v) for v in (entries.events, entries.weight))
    return min(_effective_number(events), _effective_number(weight - events)) <= _FEW_CLUSTERS


def _effective_number(sizes: Array) -> float:
    return float(sizes.sum()) ** 2 / max(inner(sizes, sizes), 1e-300)


def _jackknife(
    fitted: CellTally, entries: Clusters, ones: Floats, logits: Floats, free_slope: bool
) -> tuple[Floats, float]:
    """Return each cluster's score as if left out (CR3), and how many clusters carry the fit.

    Leverage is measured by squared residuals, not by the fitted variance: the cluster that holds
    most of the events decides the fit, however small it is. `ones` is 0 for certain forecasts.
    """
    columns = [fitted.forecast, ones, logits]
    if entries.runs is not None:
        over_runs = partial(np.add.reduceat, indices=entries.runs)
        columns = [over_runs(c * fitted.weight) / over_runs(fitted.weight) for c in columns]
    # For each cluster: its score for level and for tilt, and its information [[a, b], [b, c]].
    width = int(entries.cluster.max()) + 1
    sums = np.zeros((5, width))
    for rows in blocks_of(len(entries.cell), max(_BLOCK, width)):
        p, kept, x = (column.take(entries.cell[rows]) for column in columns)
        events = entries.events[rows] * kept
        residual = events - entries.weight[rows] * kept * p
        squared = events - (events + residual) * p
        terms = residual, squared, residual * x, squared * x, squared * x * x
        for total, term in zip(sums, terms if free_slope else terms[:2], strict=False):
            total += np.bincount(entries.cluster[rows], term, width)
    level, a, tilt, b, c = sums
    carriers = _effective_number(a)
    if not free_slope:
        return (level / (1 - _MOST_LEVERAGE * a / max(a.sum(), 1e-300)))[None], carriers
    # Solve every cluster's 2 by 2 system at once, by Cramer's rule.
    parts = np.array([a, b, c])
    whole = parts.sum(axis=1)
    a, b, c = whole[:, None] - _MOST_LEVERAGE * parts
    determinant = np.maximum(a * c - b * b, 1e-12 * a * c + 1e-300)
    steps = np.array([c * level - b * tilt, a * tilt - b * level]) / determinant
    return np.array([whole[:2], whole[1:]]).dot(steps), carriers


def _skewed(quantile: float, skewness: float) -> float:
    """Stretch a quantile of Student's t by Hall's transformation, on the long side only.

    A few clusters tell the skewness too poorly to justify shortening the other side.
    """
    shifted = quantile - skewness / 6
    root = float(np.cbrt(1 + skewness * shifted))
    return max(quantile, 3 * shifted / (root * root + root + 1))


def _finite_logit(forecast: Floats) -> Floats:
    # Floats reach no nearer to 1 than this, and the two ends should pull alike.
    return logit(forecast.clip(2.0**-53, 1 - 2.0**-53))


def _inverse(hessian: Floats) -> Floats:
    """Invert as `np.linalg.pinv` does, without checks that take ten times as long."""
    values, vectors, _ = dsyev(hessian)
    kept = np.abs(values) > 1e-15 * values[-1]
    return np.asarray((vectors * np.divide(1, values, out=0 * values, where=kept)).dot(vectors.T))


def _obstacle(has_event: Flags, has_miss: Flags, free_slope: bool) -> str | None:
    """Say why the regression has no finite solution, if it has none."""
    if not (has_event.any() and has_miss.any()):
        return "It needs both outcomes among forecasts other than 0 and 1."
    overlap = has_miss[has_event.argmax() + 1 :].any() and has_event[has_miss.argmax() + 1 :].any()
    if free_slope and not overlap:
        return "The forecasts do not vary, or they separate the outcomes completely."
    return None

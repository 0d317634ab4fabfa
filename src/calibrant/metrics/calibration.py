"""Measures, tests and curves of calibration."""

import math
from dataclasses import replace
from typing import get_args

from calibrant.core.arrays import Column
from calibrant.core.errors import require_choice
from calibrant.data.dataset import Arguments
from calibrant.data.frames import Columns
from calibrant.data.labels import Labels
from calibrant.kinds.reading import read_dataset
from calibrant.stats.bins import Binning, require_bins
from calibrant.stats.calibration_error import (
    MAX_INTERVAL_BINS,
    CalibrationError,
    bound_error,
    debiased_error,
    gap_shares,
    largest_gap,
    mean_gap,
    smooth_error,
    verdict_bins,
)
from calibrant.stats.cells import tally_of
from calibrant.stats.curves import Axis, Curve, Kind, curve_of, natural_axis
from calibrant.stats.hypothesis_tests import (
    CalibrationTest,
    Method,
    hosmer_lemeshow,
    kuiper,
    spiegelhalter,
)
from calibrant.stats.partition import adaptive_starts
from calibrant.stats.regression import CalibrationLine, fit_line
from calibrant.stats.residuals import Residuals


def ece(
    y_true: Column,
    y_prob: Column,
    *,
    n_bins: int = 15,
    binning: Binning = "width",
    sample_weight: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the expected calibration error (Naeini, Cooper, Hauskrecht 2015).

    It is the mean over cases of the gap between their bin's mean forecast and its event rate.
    Noise alone keeps it above 0; `calibration_error` says by how much.

    With more than two columns it is about the top label; `classes` names the columns.

    >>> round(ece([1, 0], [0.92, 1.0], n_bins=10), 6)
    0.46
    """
    require_bins(n_bins, binning)
    arguments = Arguments(y_true, y_prob, sample_weight, None, None, positive, classes)
    sample = read_dataset(arguments).target
    if binning == "width":
        return math.fsum(map(abs, gap_shares(sample, n_bins).tolist()))
    tally = tally_of(sample, for_intervals=False)
    return mean_gap(tally.pooled(tally.starts(n_bins, binning)))


def mce(
    y_true: Column,
    y_prob: Column,
    *,
    n_bins: int = 15,
    binning: Binning = "width",
    sample_weight: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the maximum calibration error: the largest gap in any bin, however small the bin.

    With more than two columns it is about the top label; `classes` names the columns.

    >>> mce([0, 0, 1, 1], [0.25, 0.25, 0.5, 0.5], n_bins=4)
    0.5
    """
    require_bins(n_bins, binning)
    arguments = Arguments(y_true, y_prob, sample_weight, None, None, positive, classes)
    sample = read_dataset(arguments).target
    tally = tally_of(sample, for_intervals=False)
    return largest_gap(tally.pooled(tally.starts(n_bins, binning)))


def smooth_ece(
    y_true: Column,
    y_prob: Column,
    *,
    sample_weight: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the smooth ECE (Blasiok, Nakkiran 2024), which has no bins to choose.

    The residuals p - y are smoothed by a Gaussian kernel reflected at 0 and 1, and their absolute
    value is integrated. The kernel's width is the one at which the result equals that width.

    With more than two columns it is about the top label; `classes` names the columns.

    >>> round(smooth_ece([1, 0, 0, 0], [0.5] * 4), 6)
    0.25
    """
    return smooth_error(
        read_dataset(Arguments(y_true, y_prob, sample_weight, None, None, positive, classes)).target
    )


def calibration_error(
    y_true: Column,
    y_prob: Column,
    *,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> CalibrationError:
    """Return the mean gap between forecast and event rate, with its 95% interval.

    The bins adapt to the data and resolve both tails. Rows that share a `cluster` may depend on
    each other; `count` marks rows that stand for several cases.

    With more than two columns it is about the top label; `classes` names the columns.

    >>> error = calibration_error([1] * 600 + [0] * 400, [0.8] * 1000)
    >>> round(error.low, 2), round(error.value, 2), round(error.high, 2)
    (0.17, 0.2, 0.23)
    """
    arguments = Arguments(y_true, y_prob, sample_weight, count, cluster, positive, classes)
    sample = read_dataset(arguments).target
    residuals = Residuals(tally_of(sample))
    return bound_error(verdict_bins(residuals), residuals.tally.n)


def debiased_ece(
    y_true: Column,
    y_prob: Column,
    *,
    n_bins: int = 15,
    binning: Binning = "mass",
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the root mean squared gap over bins, less its noise (Kumar, Liang, Ma 2019).

    With more than two columns it is about the top label; `classes` names the columns.

    >>> debiased_ece([0, 1, 0, 1], [0.4] * 4)
    0.0
    """
    require_bins(n_bins, binning, MAX_INTERVAL_BINS)
    arguments = Arguments(y_true, y_prob, sample_weight, count, cluster, positive, classes)
    sample = read_dataset(arguments).target
    tally = tally_of(sample)
    return debiased_error(Residuals(tally).binned(tally.starts(n_bins, binning)))


def calibration_line(
    y_true: Column,
    y_prob: Column,
    *,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> CalibrationLine:
    """Return the calibration slope, the intercept, and observed over expected events.

    With more than two columns it is about the top label; `classes` names the columns.

    >>> line = calibration_line([1, 0, 0, 0, 1, 1, 1, 0], [0.1] * 4 + [0.9] * 4)
    >>> round(line.slope.value, 6)
    0.5
    """
    arguments = Arguments(y_true, y_prob, sample_weight, count, cluster, positive, classes)
    sample = read_dataset(arguments).target
    return fit_line(Residuals(tally_of(sample)))


def calibration_test(
    y_true: Column,
    y_prob: Column,
    *,
    method: Method = "kuiper",
    n_bins: int = 10,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> CalibrationTest:
    """Test whether held-out forecasts are exactly calibrated.

    "kuiper" needs no bins: its statistic is the range of the running sum of residuals, in standard
    errors (Arrieta-Ibarra, Gujral, Tannen, Tygert, Xu 2022). "spiegelhalter" (1986) is a two-sided
    z-test of the Brier score. "hosmer_lemeshow" (1980) uses up to `n_bins` groups of equal mass,
    with one degree of freedom each.

    With more than two columns it is about the top label; `classes` names the columns.

    >>> calibration_test([1, 0] * 50, [0.5] * 100).pvalue
    1.0
    """
    require_choice("method", method, get_args(Method))
    require_bins(n_bins, "mass", MAX_INTERVAL_BINS)
    arguments = Arguments(y_true, y_prob, sample_weight, count, cluster, positive, classes)
    sample = read_dataset(arguments).target
    residuals = Residuals(tally_of(sample))
    if method == "kuiper":
        return kuiper(residuals, residuals.binned(adaptive_starts(residuals)))
    if method == "spiegelhalter":
        return spiegelhalter(residuals)
    return hosmer_lemeshow(residuals, n_bins)


def reliability_curve(
    y_true: Column,
    y_prob: Column,
    *,
    kind: Kind = "binned",
    n_bins: int | None = None,
    binning: Binning = "width",
    axis: Axis | None = None,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> Curve:
    """Return a "binned", "isotonic", "smooth" or "cumulative" curve, ready for `plot`.

    Without `n_bins`, a binned curve uses the verdict's own bins. The `axis` is "logit" by default
    where most forecasts lie near 0 or 1, and else "probability".

    With more than two columns it is about the top label; `classes` names the columns.

    >>> reliability_curve([0, 1, 1, 1], [0.2, 0.2, 0.8, 0.8], n_bins=2).y
    array([0.5, 1. ])
    """
    require_choice("kind", kind, get_args(Kind))
    require_choice("axis", axis or "logit", get_args(Axis))
    require_bins(1 if n_bins is None else n_bins, binning, MAX_INTERVAL_BINS)
    rows = read_dataset(Arguments(y_true, y_prob, sample_weight, count, cluster, positive, classes))
    tally = tally_of(rows.target)
    residuals = Residuals(tally)
    starts = None if n_bins is None else tally.starts(n_bins, binning)
    gaps = verdict_bins(residuals) if starts is None else residuals.binned(starts)
    curve = curve_of(kind, residuals, gaps, axis or natural_axis(tally))
    return replace(curve, top_label=bool(rows.classes))

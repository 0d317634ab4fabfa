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
from calibrant.stats.criteria import alpha_of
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
    """Return the expected calibration error (ECE), the mean gap between forecast and event rate.

    With w as each bin's share of the weight, it is::

        sum(w * abs(mean forecast - event rate))

    Bins of equal width are [a, b), and the last is closed. Noise alone keeps the ECE above 0. With
    more than two columns it is about the top label: see `top_label`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
        The probability of the event, or a column for each class. Two columns are one event.
    n_bins : int, default=15
        The number of bins.
    binning : {"width", "mass"}, default="width"
        Bins of equal width, or of equal weight. Tied forecasts always share a bin.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.

    Returns
    -------
    error : float
        From 0 to 1.

    See Also
    --------
    calibration_error : The ECE with an interval, and what noise alone would give.
    smooth_ece : The same idea without bins.

    References
    ----------
    Naeini, Cooper and Hauskrecht (2015). Obtaining well calibrated probabilities using Bayesian
        binning. AAAI.

    Examples
    --------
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
    """Return the maximum calibration error (MCE), the largest gap in any bin.

    Over the bins that hold any rows, however few, it is::

        max(abs(mean forecast - event rate))

    With more than two columns it is about the top label: see `top_label`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
        The probability of the event, or a column for each class. Two columns are one event.
    n_bins : int, default=15
        The number of bins.
    binning : {"width", "mass"}, default="width"
        Bins of equal width, or of equal weight. Tied forecasts always share a bin.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.

    Returns
    -------
    error : float
        From 0 to 1.

    See Also
    --------
    ece : The mean gap in the same bins.

    References
    ----------
    Naeini, Cooper and Hauskrecht (2015). Obtaining well calibrated probabilities using Bayesian
        binning. AAAI.

    Examples
    --------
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
    """Return the smooth ECE, which has no bins to choose.

    With K as a Gaussian kernel of width s, reflected at 0 and 1, the residuals give::

        error(s) = integral over t from 0 to 1 of abs(mean(K(t, p) * (p - y)))

    The result is the fixed point, at which ``error(s) == s``. It is computed on a grid of 2,048
    cells. With more than two columns it is about the top label: see `top_label`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
        The probability of the event, or a column for each class. Two columns are one event.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.

    Returns
    -------
    error : float
        From 0 to 1.

    References
    ----------
    Blasiok and Nakkiran (2024). Smooth ECE: principled reliability diagrams via kernel smoothing.
        ICLR.

    Examples
    --------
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
    confidence: float = 0.95,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> CalibrationError:
    """Return the mean gap between forecast and event rate, with its confidence interval.

    The value is the `ece` over bins that adapt to the data and resolve both tails. The interval is
    for the true error in those bins, and unlike a bootstrap's it can include 0. With more than two
    columns it is about the top label: see `top_label`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
        The probability of the event, or a column for each class. Two columns are one event.
    confidence : float, default=0.95
        The confidence level, from 0.8 to 0.999.
    cluster : array-like, data frame or dict of columns, default=None
        Rows that agree in these columns may depend on each other, as one customer's do.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.

    Returns
    -------
    error : CalibrationError
        The `value`, the interval from `low` to `high`, and the `noise_floor` that a perfect model
        would show by chance.

    See Also
    --------
    audit : Holds the gap against a tolerance.

    References
    ----------
    Naeini, Cooper and Hauskrecht (2015). Obtaining well calibrated probabilities using Bayesian
        binning. AAAI.

    Examples
    --------
    >>> error = calibration_error([1] * 600 + [0] * 400, [0.8] * 1000)
    >>> round(error.low, 2), round(error.value, 2), round(error.high, 2)
    (0.17, 0.2, 0.23)
    """
    arguments = Arguments(y_true, y_prob, sample_weight, count, cluster, positive, classes)
    sample = read_dataset(arguments).target
    residuals = Residuals(tally_of(sample))
    return bound_error(verdict_bins(residuals), residuals.tally.n, alpha_of(confidence))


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
    """Return the root mean squared gap over bins, less what noise adds to it.

    For bins with a share w of the weight, a mean forecast f, an event rate r and n cases::

        sqrt(max(0, sum(w * ((f - r) ** 2 - r * (1 - r) / (n - 1)))))

    With weights or clusters, n is the effective number of cases. A bin of one case adds nothing.
    With more than two columns it is about the top label: see `top_label`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
        The probability of the event, or a column for each class. Two columns are one event.
    n_bins : int, default=15
        The number of bins, at most 1,000.
    binning : {"width", "mass"}, default="mass"
        Bins of equal width, or of equal weight. Tied forecasts always share a bin.
    cluster : array-like, data frame or dict of columns, default=None
        Rows that agree in these columns may depend on each other, as one customer's do.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.

    Returns
    -------
    error : float
        The debiased L2 calibration error.

    References
    ----------
    Kumar, Liang and Ma (2019). Verified uncertainty calibration. NeurIPS.

    Examples
    --------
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
    confidence: float = 0.95,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> CalibrationLine:
    """Return the calibration slope, the intercept, and observed over expected events.

    They come from a logistic regression, with sandwich standard errors::

        logit(P(y = 1)) = a + b * logit(p)

    Calibrated forecasts have a = 0 and b = 1. Those of exactly 0 or 1 have no logit, and are left
    out of the regression. With more than two columns it is about the top label: see `top_label`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
        The probability of the event, or a column for each class. Two columns are one event.
    confidence : float, default=0.95
        The confidence level, from 0.8 to 0.999.
    cluster : array-like, data frame or dict of columns, default=None
        Rows that agree in these columns may depend on each other, as one customer's do.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.

    Returns
    -------
    line : CalibrationLine
        The `slope` b with its `joint_intercept` a, the `intercept` with b held at 1, and
        `observed_over_expected`, each with an interval. A slope under 1 means too confident.

    References
    ----------
    Cox (1958). Two further applications of a model for binary regression. Biometrika 45.

    Examples
    --------
    >>> line = calibration_line([1, 0, 0, 0, 1, 1, 1, 0], [0.1] * 4 + [0.9] * 4)
    >>> round(line.slope.value, 6)
    0.5
    """
    arguments = Arguments(y_true, y_prob, sample_weight, count, cluster, positive, classes)
    sample = read_dataset(arguments).target
    return fit_line(Residuals(tally_of(sample)), alpha_of(confidence))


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

    A small p-value says that a gap exists, not that it matters; a large one is no evidence of
    calibration. With more than two columns it is about the top label: see `top_label`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
        The probability of the event, or a column for each class. Two columns are one event.
    method : {"kuiper", "spiegelhalter", "hosmer_lemeshow"}, default="kuiper"
        Kuiper's statistic is the range of the running sum of residuals, in order of the forecast
        and in standard errors. Spiegelhalter's is a two-sided z-test of the Brier score. Hosmer and
        Lemeshow's is a chi-square, with one degree of freedom for each group.
    n_bins : int, default=10
        The number of groups of equal weight for "hosmer_lemeshow", at most 1,000. Groups that
        expect too few of either outcome are merged.
    cluster : array-like, data frame or dict of columns, default=None
        Rows that agree in these columns may depend on each other, as one customer's do.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.

    Returns
    -------
    test : CalibrationTest
        The `statistic` and its `pvalue`.

    See Also
    --------
    audit : Tests whether the gap is within a tolerance.

    References
    ----------
    Arrieta-Ibarra, Gujral, Tannen, Tygert and Xu (2022). Metrics of calibration for probabilistic
        predictions. Journal of Machine Learning Research 23.
    Spiegelhalter (1986). Probabilistic prediction in patient management and clinical trials.
        Statistics in Medicine 5.
    Hosmer and Lemeshow (1980). Goodness of fit tests for the multiple logistic regression model.
        Communications in Statistics 9.

    Examples
    --------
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
    confidence: float = 0.95,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> Curve:
    """Return the event rate against the forecast, within a band, ready for `plot`.

    With more than two columns it is about the top label: see `top_label`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
        The probability of the event, or a column for each class. Two columns are one event.
    kind : {"binned", "isotonic", "smooth", "cumulative"}, default="binned"
        Rates in bins, an isotonic regression (CORP), a kernel regression, or the running sum of
        outcome less forecast. The band of a binned or smooth curve holds the true curve. That of
        the others holds the curve that calibrated forecasts would draw.
    n_bins : int, default=None
        The number of bins, at most 1,000. By default, the adaptive bins of `calibration_error`.
    binning : {"width", "mass"}, default="width"
        Bins of equal width, or of equal weight. Tied forecasts always share a bin.
    axis : {"probability", "logit"}, default=None
        The scale to draw on. By default, logits where most forecasts lie near 0 or 1.
    confidence : float, default=0.95
        The confidence level, from 0.8 to 0.999.
    cluster : array-like, data frame or dict of columns, default=None
        Rows that agree in these columns may depend on each other, as one customer's do.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.

    Returns
    -------
    curve : Curve
        The points `x` and `y`, the band from `low` to `high`, and what that `band` means.

    References
    ----------
    Dimitriadis, Gneiting and Jordan (2021). Stable reliability diagrams for probabilistic
        classifiers. PNAS 118.
    Arrieta-Ibarra, Gujral, Tannen, Tygert and Xu (2022). Metrics of calibration for probabilistic
        predictions. Journal of Machine Learning Research 23.

    Examples
    --------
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
    curve = curve_of(kind, residuals, gaps, axis or natural_axis(tally), alpha_of(confidence))
    return replace(curve, top_label=bool(rows.classes))

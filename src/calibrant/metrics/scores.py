"""Proper scores, their decomposition, and AUC."""

from calibrant.core.arrays import Array, Column, Flags
from calibrant.core.errors import require_choice
from calibrant.data.class_sample import ClassSample, any_sample, class_rows, has_classes
from calibrant.data.forecasts import ClassScale
from calibrant.data.labels import Labels
from calibrant.data.validate import sample_of
from calibrant.stats.bins import Binning, require_bins
from calibrant.stats.cells import tally_of
from calibrant.stats.decomposition import (
    CLASS_LOSSES,
    LOSSES,
    ClassSplit,
    Decomposition,
    Score,
    cut,
    split_score,
)
from calibrant.stats.scores import (
    area_under_curve,
    class_squared_error,
    class_surprise,
    mean_area,
    mean_loss,
    mean_of_losses,
    squared_error,
    surprise,
)


def brier_score(
    y_true: Column,
    y_prob: Column,
    *,
    sample_weight: Column = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the mean of (p - y)^2 (Brier 1950). Lower is better.

    With more than two columns it is summed over them, from 0 to 2; `classes` names the columns.

    >>> round(brier_score([1, 1], [0.9, 0.7]), 6)
    0.05
    """
    sample = any_sample(y_true, y_prob, sample_weight, positive=positive, classes=classes)
    if isinstance(sample, ClassSample):
        return mean_of_losses(class_squared_error(sample), sample.top.weight)
    return mean_loss(sample, squared_error)


def log_loss(
    y_true: Column,
    y_prob: Column,
    *,
    sample_weight: Column = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the mean of -log(the probability given to what happened). Lower is better.

    Nothing is clipped, so a certain forecast that fails makes it infinite. There may be a column
    for each class, which `classes` names.

    >>> log_loss([0, 1], [0.0, 0.0])
    inf
    """
    sample = any_sample(y_true, y_prob, sample_weight, positive=positive, classes=classes)
    if isinstance(sample, ClassSample):
        return mean_of_losses(class_surprise(sample), sample.top.weight)
    return mean_loss(sample, surprise)


def auc(
    y_true: Column,
    y_prob: Column,
    *,
    sample_weight: Column = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the chance that an event outranks a non-event, a tie counting half.

    Any real scores will do. It is NaN when every outcome is the same. For probabilities of more
    than two classes, it is the mean over those that occur of each one's AUC against the rest.

    >>> auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    sample = (
        any_sample(y_true, y_prob, sample_weight, positive=positive, classes=classes)
        if has_classes(y_true, y_prob, classes)
        else sample_of(y_true, y_prob, sample_weight, positive=positive, scale="score")
    )
    if isinstance(sample, ClassSample):
        tallies = (tally_of(rows, for_intervals=False) for rows in sample.each_class())
        return mean_area(map(area_under_curve, tallies))
    return area_under_curve(tally_of(sample, for_intervals=False))


def decompose(
    y_true: Column,
    y_prob: Column,
    *,
    rule: Score = "brier",
    n_bins: int | None = None,
    binning: Binning = "width",
    sample_weight: Column = None,
    positive: object = None,
    classes: Labels = None,
) -> Decomposition:
    """Split the Brier score or the log loss into reliability, resolution and uncertainty.

    By default the split is isotonic, exact and free of bins (Dimitriadis, Gneiting, Jordan 2021).
    With `n_bins` it is Murphy's (1973), which leaves a residual. With more than two columns, each
    part is summed over the classes; `classes` names the columns.

    >>> parts = decompose([0, 0, 1, 1], [0.25, 0.25, 0.75, 0.75])
    >>> parts.reliability, parts.resolution, parts.uncertainty
    (0.0625, 0.25, 0.25)
    """
    require_choice("rule", rule, LOSSES)
    require_bins(1 if n_bins is None else n_bins, binning)
    sample = any_sample(y_true, y_prob, sample_weight, positive=positive, classes=classes)
    if not isinstance(sample, ClassSample):
        tally = tally_of(sample, for_intervals=False)
        return split_score(tally, mean_loss(sample, LOSSES[rule]), rule, n_bins, binning)
    split = ClassSplit(rule, n_bins, binning)
    for rows in sample.each_class():
        split.add(cut(tally_of(rows, for_intervals=False), n_bins, binning))
    return split.of(mean_of_losses(CLASS_LOSSES[rule](sample), sample.top.weight), sample.top.n)


def top_label(
    y_true: Column, y_prob: Column, *, classes: Labels = None, scale: ClassScale = "probability"
) -> tuple[Flags, Array]:
    """Return whether each row's likeliest class was right, and the probability that it was given.

    The pair suits any function for yes-or-no outcomes. Of tied classes, the first is the top label.

    >>> top_label([0, 0], [[0.8, 0.2], [0.4, 0.6]])
    (array([ True, False]), array([0.8, 0.6]))
    """
    top = class_rows(y_true, y_prob, classes=classes, scale=scale).top
    return top.outcome, top.forecast

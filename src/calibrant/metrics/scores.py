"""Proper scores, their decomposition, and AUC."""

from typing import get_args

from calibrant.core.arrays import Array, Column, Flags, width_of
from calibrant.core.errors import require_choice
from calibrant.data.dataset import Arguments, ScoringRule
from calibrant.data.forecasts import ClassScale, Scale
from calibrant.data.labels import Labels
from calibrant.kinds.reading import read_dataset
from calibrant.stats.bins import Binning, require_bins
from calibrant.stats.decomposition import Decomposition
from calibrant.stats.scores import LOSSES


def brier_score(
    y_true: Column,
    y_prob: Column,
    *,
    sample_weight: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the mean of (p - y)^2 (Brier 1950). Lower is better.

    With more than two columns it is summed over them, from 0 to 2; `classes` names the columns.

    >>> round(brier_score([1, 1], [0.9, 0.7]), 6)
    0.05
    """
    arguments = Arguments(y_true, y_prob, sample_weight, None, None, positive, classes)
    return read_dataset(arguments).score("brier")


def log_loss(
    y_true: Column,
    y_prob: Column,
    *,
    sample_weight: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the mean of -log(the probability given to what happened). Lower is better.

    Nothing is clipped, so a certain forecast that fails makes it infinite. There may be a column
    for each class, which `classes` names.

    >>> log_loss([0, 1], [0.0, 0.0])
    inf
    """
    arguments = Arguments(y_true, y_prob, sample_weight, None, None, positive, classes)
    return read_dataset(arguments).score("log_loss")


def auc(
    y_true: Column,
    y_prob: Column,
    *,
    sample_weight: Column | None = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the chance that an event outranks a non-event, a tie counting half.

    Any real scores will do. It is NaN when every outcome is the same. For probabilities of more
    than two classes, it is the mean over those that occur of each one's AUC against the rest.

    >>> auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    # Only the order of one event's scores matters, and a logit may be any number.
    scale: Scale = "probability" if width_of(y_prob) > 2 else "logit"
    arguments = Arguments(y_true, y_prob, sample_weight, None, None, positive, classes, scale)
    return read_dataset(arguments).auc()


def decompose(
    y_true: Column,
    y_prob: Column,
    *,
    rule: ScoringRule = "brier",
    n_bins: int | None = None,
    binning: Binning = "width",
    sample_weight: Column | None = None,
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
    arguments = Arguments(y_true, y_prob, sample_weight, None, None, positive, classes)
    return read_dataset(arguments).decompose(rule, n_bins, binning)


def top_label(
    y_true: Column, y_prob: Column, *, classes: Labels = None, scale: ClassScale = "probability"
) -> tuple[Flags, Array]:
    """Return whether each row's likeliest class was right, and the probability that it was given.

    The pair suits any function for yes-or-no outcomes. Of tied classes, the first is the top label.

    >>> top_label([0, 0], [[0.8, 0.2], [0.4, 0.6]])
    (array([ True, False]), array([0.8, 0.6]))
    """
    require_choice("scale", scale, get_args(ClassScale))
    top = read_dataset(
        Arguments(y_true, y_prob, classes=classes, scale=scale, by_class=True)
    ).target
    return top.outcome, top.forecast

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
    """Return the Brier score, the mean squared error of the probabilities. Lower is better.

    With y as 1 for an event and 0 otherwise, it lies from 0 to 1::

        mean((p - y) ** 2)

    With more than two columns the squares are summed over the classes, so it lies from 0 to 2.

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
    score : float
        The weighted mean over the rows.

    See Also
    --------
    decompose : How much of a score is owed to miscalibration.

    References
    ----------
    Brier (1950). Verification of forecasts expressed in terms of probability. Monthly Weather
        Review 78.

    Examples
    --------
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
    """Return the log loss, or cross-entropy, in nats. Lower is better.

    With q as the probability that was given to what happened, it is::

        mean(-log(q))

    Nothing is clipped, so a certain forecast that fails makes it infinite.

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
    loss : float
        The weighted mean over the rows.

    See Also
    --------
    decompose : How much of a score is owed to miscalibration.

    References
    ----------
    Good (1952). Rational decisions. Journal of the Royal Statistical Society B 14.

    Examples
    --------
    >>> round(log_loss([0, 1], [0.5, 0.5]), 4)
    0.6931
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
    """Return the area under the ROC curve. It measures ranking, and is blind to calibration.

    For the scores a of a random event and b of a random non-event, it is::

        P(a > b) + P(a == b) / 2

    With more than two columns it is the unweighted mean, over the classes that occur, of each one's
    AUC against the rest.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
        Any real scores that rise with the event's chance, or a probability for each class.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.

    Returns
    -------
    area : float
        From 0 to 1, where guessing gives 0.5. NaN when every outcome is the same.

    See Also
    --------
    ranking : The AUC with an interval, and paired differences between models.

    References
    ----------
    Hanley and McNeil (1982). The meaning and use of the area under a receiver operating
        characteristic (ROC) curve. Radiology 143.

    Examples
    --------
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

    With S as the mean score, c as the event rate of each row's block, and r as the base rate::

        reliability = S(p) - S(c)
        resolution = S(r) - S(c)
        uncertainty = S(r)

    By default the blocks are those of an isotonic regression (CORP), and the split is exact. With
    `n_bins` they are bins, and reliability takes each bin's mean forecast for p, as Murphy's does.
    What that loses is the residual. With more than two columns, each part is summed over the
    classes.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
        The probability of the event, or a column for each class. Two columns are one event.
    rule : {"brier", "log_loss"}, default="brier"
        The score to split.
    n_bins : int, default=None
        The number of bins. With None the split is isotonic, and has none.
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
    parts : Decomposition
        Its `score` is ``reliability - resolution + uncertainty + residual``.

    References
    ----------
    Dimitriadis, Gneiting and Jordan (2021). Stable reliability diagrams for probabilistic
        classifiers. PNAS 118.
    Murphy (1973). A new vector partition of the probability score. Journal of Applied Meteorology
        12.

    Examples
    --------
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

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples, n_classes)
        A column for each of two or more classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.
    scale : {"probability", "logit"}, default="probability"
        What `y_prob` holds. Logits go through a softmax.

    Returns
    -------
    correct : ndarray of bool, of shape (n_samples,)
        Whether the top label is what happened.
    confidence : ndarray of shape (n_samples,)
        The top label's probability.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017). On calibration of modern neural networks. ICML.

    Examples
    --------
    >>> top_label([0, 0], [[0.8, 0.2], [0.4, 0.6]])
    (array([ True, False]), array([0.8, 0.6]))
    """
    require_choice("scale", scale, get_args(ClassScale))
    top = read_dataset(
        Arguments(y_true, y_prob, classes=classes, scale=scale, by_class=True)
    ).target
    return top.outcome, top.forecast

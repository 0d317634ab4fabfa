"""Proper scores, ranking and sharpness."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from calibrant.core.arrays import Column, Flags, Floats, inner
from calibrant.core.class_sample import ClassSample, Labels, any_sample, has_classes
from calibrant.core.result import Undefined
from calibrant.core.sample import Sample
from calibrant.core.validate import sample_of
from calibrant.metrics.class_losses import class_squared_error, class_surprise, mean_of_losses
from calibrant.tally import CellTally, tally_of

Loss = Callable[[Floats, Flags], Floats]

CERTAIN_MISS = "A forecast of exactly 0 or 1 turned out wrong."
ONE_OUTCOME = "Every outcome is the same."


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


def squared_error(forecast: Floats, outcome: Flags) -> Floats:
    error = forecast - outcome
    error *= error
    return error


@np.errstate(divide="ignore")
def surprise(forecast: Floats, outcome: Flags) -> Floats:
    given = forecast - ~outcome
    np.abs(given, out=given)
    np.log(given, out=given)
    return np.negative(given, out=given)


def mean_loss(rows: Sample, loss: Loss) -> float:
    """Average one loss. Where both are wanted, `Totals` has them."""
    total = mass = 0.0
    for forecast, outcome, weight in rows.blocks():
        losses = loss(forecast, outcome)
        total += float(np.add.reduce(losses)) if weight is None else inner(losses, weight)
        mass += len(losses) if weight is None else weight.sum()
    if total == math.inf:
        return Undefined(CERTAIN_MISS, math.inf)
    return float(total / mass)


def area_under_curve(tally: CellTally) -> float:
    events = tally.events.sum()
    misses = tally.total - events
    if not (events > 0 and misses > 0):
        return Undefined(ONE_OUTCOME)
    # The events' summed mid-ranks, less what they owe to outranking each other (Mann, Whitney).
    ranks = inner(tally.events, tally.cumulative_weight) - inner(tally.events, tally.weight) / 2
    return min(max(float((ranks / events - events / 2) / misses), 0.0), 1.0)


def mean_area(areas: Iterable[float]) -> float:
    """Average the AUCs of the classes that have one."""
    defined = [area for area in areas if not math.isnan(area)]
    return math.fsum(defined) / len(defined) if defined else Undefined(ONE_OUTCOME)


def sharpness(tally: CellTally) -> float:
    """Return the variance of the forecasts: how far they dare to leave their mean."""
    return inner(tally.weight, (tally.forecast - tally.mean_forecast) ** 2) / tally.total

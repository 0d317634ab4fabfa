"""Intervals for means over rows, such as the paired difference between two models' losses."""

import math
from typing import NamedTuple, Self

import numpy as np

from calibrant.core.arrays import Array, Floats, inner
from calibrant.core.result import Estimate, Undefined
from calibrant.core.sample import Sample
from calibrant.core.sorting import sort_with_order
from calibrant.inference.tails import ALPHA, critical
from calibrant.tally import Tally


class Swings(NamedTuple):
    """How far rows' values would move under the other outcome, weighed by how likely that is."""

    squares: float = 0.0
    weight: float = 0.0

    @classmethod
    def of(cls, values: Floats, flipped: Floats, sample: Sample) -> Self:
        swing = np.nan_to_num(values - flipped, copy=False, posinf=0, neginf=0) ** 2
        likely = swing * (sample.forecast * (1 - sample.forecast)).clip(1e-9)
        weight = likely if sample.weight is None else likely * sample.weight
        return cls(inner(swing, weight), float(weight.sum()))

    def plus(self, other: "Swings") -> "Swings":
        return Swings(self.squares + other.squares, self.weight + other.weight)


def estimate_mean(
    values: Floats, sample: Sample, alpha: float = ALPHA, swings: Swings | None = None
) -> Estimate:
    """Average one value a row of `sample`.

    With few events, the values seen can all agree and look certain. Given their `swings`, the
    interval leaves room for two surprises of the size that the forecasts make likely.
    """
    mean = float(np.average(values, weights=sample.weight))
    surprise = math.sqrt(swings.squares / swings.weight) if swings and swings.weight else 0.0
    return estimate_from_influence(mean, values - mean, sample, alpha, surprise)


def estimate_from_influence(
    value: float, influence: Floats, sample: Sample, alpha: float = ALPHA, surprise: float = 0.0
) -> Estimate:
    """Bound a statistic whose error is about the mean of each row's `influence`."""
    weight: Array = np.ones(len(influence)) if sample.weight is None else sample.weight
    pull: Array = weight * influence
    cases: Array | int = 1 if sample.cases is None else sample.cases
    independent = float((pull**2 / cases).sum())
    # The weight of one case, which for a rare outcome may be far from the usual.
    unit = independent / inner(pull, influence) if independent else weight.sum() / sample.n
    if sample.cluster is not None:
        cases = 1
        pull, weight = np.bincount(sample.cluster, pull), np.bincount(sample.cluster, weight)
    total = weight.sum()
    units = total**2 / (weight**2 / cases).sum()
    if units < 1.5:
        reason = "An interval needs at least two independent cases."
        return Estimate(value, Undefined(reason, -math.inf), Undefined(reason, math.inf))
    squares = pull**2 / cases
    effect = max(squares.sum() / independent, 1) if independent else 1
    variance = (squares / (1 - weight / cases / total)).sum() + 2 * (surprise * unit * effect) ** 2
    spread = math.sqrt(variance) / total
    # When a few rows carry the variance, it is known no better than from those few (Satterthwaite).
    carriers = (
        squares.sum() ** 2 / (squares**2 / cases).sum()
        if independent and squares.any()
        else math.inf
    )
    margin = float(critical(alpha / 2, max(min(units - 1, 2 * carriers), 1)) * spread)
    return Estimate(value, value - margin, value + margin)


def auc_influence(sample: Sample, tally: Tally, area: float) -> Floats:
    """Return each row's pull on the AUC (DeLong, DeLong, Clarke-Pearson 1988)."""
    # A pooled cell is known by its mean, so each row takes the nearest.
    rising, order = sort_with_order(sample.forecast)
    lower, upper = tally.forecast[:-1], tally.forecast[1:]
    with np.errstate(invalid="ignore"):
        edges = np.fmin(np.fmax(lower / 2 + upper / 2, np.nextafter(lower, np.inf)), upper)
    cell = np.empty(len(order), np.intp)
    cell[order] = edges.searchsorted(rising, side="right")
    misses_below = (np.cumsum(tally.misses) - tally.misses / 2) / tally.misses.sum()
    events_above = 1 - (np.cumsum(tally.events) - tally.events / 2) / tally.events.sum()
    as_event = (misses_below - area) / tally.base_rate
    as_miss = (events_above - area) / (1 - tally.base_rate)
    return np.asarray(np.where(sample.outcome, as_event[cell], as_miss[cell]))

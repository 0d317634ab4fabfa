"""Intervals for means over rows, such as the paired difference between two models' losses."""

import math
from typing import NamedTuple, Self

import numpy as np

from calibrant.core.arrays import Floats, inner
from calibrant.core.blocks import blocks_of
from calibrant.core.result import Estimate, Undefined
from calibrant.core.sample import Sample
from calibrant.core.sorting import sort_with_order
from calibrant.inference.tails import ALPHA, critical
from calibrant.tally import CellTally


class Swings(NamedTuple):
    """How far rows' values would move under the other outcome, weighed by how likely that is."""

    squares: float = 0.0
    weight: float = 0.0

    @classmethod
    def of(cls, values: Floats, flipped: Floats, sample: Sample) -> Self:
        sums = np.zeros(2)
        for block in blocks_of(len(values)):
            swing, rows = (values[block] - flipped[block]) ** 2, sample.take(block)
            swing[~np.isfinite(swing)] = 0
            likely = swing * (rows.forecast * (1 - rows.forecast)).clip(1e-9)
            weight = likely if rows.weight is None else likely * rows.weight
            sums += inner(swing, weight), weight.sum()
        return cls(*sums.tolist())

    def plus(self, other: "Swings") -> "Swings":
        return Swings(self.squares + other.squares, self.weight + other.weight)


def estimate_mean(
    values: Floats, sample: Sample, alpha: float = ALPHA, swings: Swings | None = None
) -> Estimate:
    """Average one value a row of `sample`.

    With few events, the values seen can all agree and look certain. Given their `swings`, the
    interval leaves room for two surprises of the size that the forecasts make likely.
    """
    weight = sample.weight
    mean = float(values.mean() if weight is None else inner(values, weight) / weight.sum())
    surprise = math.sqrt(swings.squares / swings.weight) if swings and swings.weight else 0.0
    return estimate_from_influence(mean, values - mean, sample, alpha, surprise)


class _Pulls(NamedTuple):
    """Sums over independent units, each of which pulls with its weight times its influence.

    `variance` is `squares` with leverage undone, and `scatter` has each weight only once.
    """

    scatter: float
    squares: float
    fourths: float
    variance: float
    squared_weights: float

    @classmethod
    def of(
        cls, influence: Floats, weight: Floats | None, cases: Floats | None, total: float
    ) -> Self:
        """Each row is so many `cases`, which share its weight."""
        sums = np.zeros(5)
        for rows in blocks_of(len(influence)):
            own = influence[rows]
            if weight is None:
                squares = own * own
                plain, undone = squares.sum(), total / max(total - 1, 1)
                sums += plain, plain, inner(squares, squares), plain * undone, len(own)
                continue
            each = weight[rows] if cases is None else weight[rows] / cases[rows]
            pull, of_one = weight[rows] * own, each * own
            squares = pull * of_one
            variance = inner(squares, total / np.maximum(total - each, 1e-16 * total))
            fourths, heft = inner(squares, of_one * of_one), inner(weight[rows], each)
            sums += inner(pull, own), squares.sum(), fourths, variance, heft
        return cls(*sums.tolist())


def estimate_from_influence(
    value: float, influence: Floats, sample: Sample, alpha: float = ALPHA, surprise: float = 0.0
) -> Estimate:
    """Bound a statistic whose error is about the mean of each row's `influence`."""
    weight = sample.weight
    total = float(len(influence) if weight is None else weight.sum())
    rows = by_unit = _Pulls.of(influence, weight, sample.cases, total)
    if sample.cluster is not None:
        pull = np.bincount(sample.cluster, influence if weight is None else influence * weight)
        heft = np.bincount(sample.cluster, weight).astype(np.float64, copy=False)
        by_unit = _Pulls.of(pull / np.where(heft > 0, heft, 1), heft, None, total)
    units = total**2 / by_unit.squared_weights
    if units < 1.5:
        reason = "An interval needs at least two independent cases."
        return Estimate(value, Undefined(reason, -math.inf), Undefined(reason, math.inf))
    # The weight of one case, which for a rare outcome may be far from the usual.
    unit = rows.squares / rows.scatter if rows.squares else total / sample.n
    effect = max(by_unit.squares / rows.squares, 1) if rows.squares else 1
    spread = math.sqrt(by_unit.variance + 2 * (surprise * unit * effect) ** 2) / total
    # When a few rows carry the variance, it is known no better than from those few (Satterthwaite).
    carriers = by_unit.squares**2 / by_unit.fourths if by_unit.fourths else math.inf
    margin = float(critical(alpha / 2, max(min(units - 1, 2 * carriers), 1)) * spread)
    return Estimate(value, value - margin, value + margin)


def auc_influence(sample: Sample, tally: CellTally, area: float) -> Floats:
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

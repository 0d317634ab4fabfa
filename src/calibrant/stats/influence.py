"""Intervals from influence functions, for means over rows and for the AUC.

A statistic's error is about the mean of its rows' influence values, so their variance, summed by
cluster where there are clusters, gives its standard error.

References
----------
Hampel (1974). The influence curve and its role in robust estimation. Journal of the American
    Statistical Association 69.
DeLong, DeLong and Clarke-Pearson (1988). Comparing the areas under two or more correlated receiver
    operating characteristic curves: a nonparametric approach. Biometrics 44.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints, blocks_of, inner
from calibrant.core.result import Estimate, Undefined
from calibrant.core.sorting import sort_with_order
from calibrant.data.sample import Sample
from calibrant.stats.cells import CellTally
from calibrant.stats.criteria import Criteria
from calibrant.stats.tails import critical_value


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
    values: Floats, sample: Sample, criteria: Criteria, swings: Swings | None = None
) -> Estimate:
    """Average one value a row of `sample`.

    With few events, the values seen can all agree and look certain. Given their `swings`, the
    interval leaves room for two surprises of the size that the forecasts make likely.
    """
    weight = sample.weight
    mean = float(values.mean() if weight is None else inner(values, weight) / weight.sum())
    swing = math.sqrt(swings.squares / swings.weight) if swings and swings.weight else 0.0
    return estimate_from_influence(mean, values - mean, sample, criteria, swing)


class _InfluenceSums(NamedTuple):
    """Sums over independent units, each of which counts with its weight times its influence.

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
            weighted, of_one = weight[rows] * own, each * own
            squares = weighted * of_one
            variance = inner(squares, total / np.maximum(total - each, 1e-16 * total))
            fourths, squared_weights = inner(squares, of_one * of_one), inner(weight[rows], each)
            sums += inner(weighted, own), squares.sum(), fourths, variance, squared_weights
        return cls(*sums.tolist())


def estimate_from_influence(
    value: float, influence: Floats, sample: Sample, criteria: Criteria, swing: float = 0.0
) -> Estimate:
    """Bound a statistic whose error is about the mean of each row's `influence`."""
    weight = sample.weight
    total = float(len(influence) if weight is None else weight.sum())
    rows = by_unit = _InfluenceSums.of(influence, weight, sample.cases, total)
    if sample.cluster is not None:
        summed = np.bincount(sample.cluster, influence if weight is None else influence * weight)
        sizes = np.bincount(sample.cluster, weight).astype(np.float64, copy=False)
        by_unit = _InfluenceSums.of(summed / np.where(sizes > 0, sizes, 1), sizes, None, total)
    effective_units = total**2 / by_unit.squared_weights
    if effective_units < 1.5:
        reason = "An interval needs at least two independent cases."
        return Estimate(value, Undefined(reason, -math.inf), Undefined(reason, math.inf))
    # The weight of one case, which for a rare outcome may be far from the usual.
    unit = rows.squares / rows.scatter if rows.squares else total / sample.n
    design_effect = max(by_unit.squares / rows.squares, 1) if rows.squares else 1
    spread = math.sqrt(by_unit.variance + 2 * (swing * unit * design_effect) ** 2) / total
    # When a few rows carry the variance, it is known no better than from those few (Satterthwaite).
    contributing = by_unit.squares**2 / by_unit.fourths if by_unit.fourths else math.inf
    df = max(min(effective_units - 1, 2 * contributing, criteria.df), 1)
    margin = float(critical_value(criteria.alpha / 2, df) * spread * criteria.design_effect**0.5)
    return Estimate(value, value - margin, value + margin)


def auc_influence(sample: Sample, tally: CellTally, area: float) -> Floats:
    """Return the AUC's influence function at each row, from DeLong's placement values."""
    rising, order = sort_with_order(sample.forecast)
    events_below, influence = np.cumsum(tally.events), np.empty(len(order))
    misses, rate = tally.total - events_below[-1], tally.base_rate
    for block in blocks_of(len(order)):
        cell, rows = _nearest(tally.forecast, rising[block]), order[block]
        # Half of a tie counts as below.
        events = events_below[cell] - tally.events[cell] / 2
        weight = tally.cumulative_weight[cell] - tally.weight[cell] / 2
        as_event = ((weight - events) / misses - area) / rate
        as_miss = (1 - events / events_below[-1] - area) / (1 - rate)
        influence[rows] = np.where(sample.outcome[rows], as_event, as_miss)
    return influence


def _nearest(cells: Floats, rising: Array) -> Ints:
    """Find each forecast's cell. A pooled cell is known only by its mean, so take the nearest."""
    first, last = cells.searchsorted(rising[[0, -1]].astype(np.float64))
    if np.array_equal(cells[first : last + 1], rising):
        return np.arange(first, last + 1)
    first = max(first - 1, 0)
    near = cells[first : last + 1]
    lower, upper = near[:-1], near[1:]
    with np.errstate(invalid="ignore"):
        edges = np.fmin(np.fmax(lower / 2 + upper / 2, np.nextafter(lower, np.inf)), upper)
    return np.asarray(first + edges.searchsorted(rising, side="right"))

"""Sums for each distinct forecast, in rising order: all that the formulas need of the rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints, inner
from calibrant.core.sorting import (
    distinct,
    run_lengths,
    run_numbers,
    run_starts,
    run_totals,
    sort_with_order,
)
from calibrant.data.forecasts import are_probabilities
from calibrant.data.sample import Block, Sample, in_blocks
from calibrant.stats.bins import Binning, mass_starts, width_starts


@dataclass(frozen=True, eq=False)
class Clusters:
    """How the weight of each cell is spread over clusters, as entries in the order of cells.

    If that is known only for runs of cells, `runs` has the first of each, and `cell` numbers them.
    """

    cell: Ints
    cluster: Ints
    weight: Floats
    events: Floats
    runs: Ints | None = None

    @property
    def count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.cluster)))


@dataclass(frozen=True, eq=False)
class CellTally:
    """For each distinct forecast, in rising order: its weight, and the part that saw the event.

    `moments[k, y]` sums the k-th power of the sampling weights (k from 0 to 3) over a cell's cases
    with outcome y. It is None without sampling weights, when `weight` counts cases. A slice is
    `part_of` a sample of so many cases. Dependence that no clusters describe multiplies every
    variance by `design_effect`, which was estimated with `df` degrees of freedom.
    """

    forecast: Floats
    weight: Floats
    events: Floats
    n: int
    rounding: float
    moments: Floats | None = None
    clusters: Clusters | None = None
    part_of: int = 0
    design_effect: float = 1.0
    df: float = math.inf

    @cached_property
    def misses(self) -> Floats:
        return self.weight - self.events

    @cached_property
    def cumulative_weight(self) -> Floats:
        if self.weight.strides == (0,):
            # Rows without ties share one stored weight of 1, and counting beats summing.
            return np.arange(1.0, len(self.weight) + 1)
        return np.cumsum(self.weight)

    @cached_property
    def total(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def base_rate(self) -> float:
        return float(self.events.sum() / self.total)

    @cached_property
    def mean_forecast(self) -> float:
        return inner(self.weight, self.forecast) / self.total

    @property
    def cases(self) -> Floats:
        """The number of cases in each cell."""
        return self.weight if self.moments is None else self.moments[0].sum(axis=0)

    def starts(self, n_bins: int, binning: Binning) -> Ints:
        """Find the first cell of each bin that holds any."""
        if binning == "width":
            return width_starts(self.forecast, n_bins, self.rounding)
        return mass_starts(self.cumulative_weight, n_bins)

    def pooled(self, starts: Ints) -> "CellTally":
        """Merge the cells of each bin into one at their mean forecast, for point estimates."""
        weight = np.add.reduceat(self.weight, starts)
        forecast = np.add.reduceat(self.weight * self.forecast, starts) / weight
        events = np.add.reduceat(self.events, starts)
        return CellTally(forecast, weight, events, self.n, self.rounding)

    def blocks(self) -> Iterator[Block]:
        """Yield the tally as weighted rows, so that a mean over rows is written once for both."""
        for outcome, weight in ((False, self.misses), (True, self.events)):
            held = np.flatnonzero(weight > 0)
            yield from in_blocks(self.forecast[held], np.full(len(held), outcome), weight[held])


def tally_of(sample: Sample, *, for_intervals: bool = True) -> CellTally:
    """Point estimates need none of the weights' moments, which take eight numbers a cell."""
    if sample.weight is not None or sample.cluster is not None:
        return _sum_rows(in_order(sample)[0], for_intervals)
    return _count_rows(*sort_rows(sample), sample.rounding)


def sort_rows(sample: Sample) -> tuple[Array, Array]:
    """Return just the forecasts, in rising order, and their outcomes as 0 or 1."""
    sort = _sort_non_negative if are_probabilities(sample.forecast) else _sort_signed
    return sort(sample.forecast, sample.outcome)


def in_order(sample: Sample) -> tuple[Sample, Ints]:
    """Put rows in order of their forecasts, and say which row each was."""
    forecast, order = sort_with_order(sample.forecast)
    outcome, _, *design = sample
    columns: Any = (None if column is None else column.take(order) for column in design)
    return Sample(outcome.take(order), forecast, *columns), order


def _sort_non_negative(forecast: Array, outcome: Array) -> tuple[Array, Array]:
    # Non-negative floats sort as their bits do, and their sign bit is free. Shifting the outcome
    # into the low bit lets one vectorised sort replace an argsort and two gathers.
    keys = forecast.view(f"u{forecast.itemsize}") << 1
    keys |= outcome
    keys.sort()
    outcome = keys.astype(np.uint8)
    outcome &= 1
    keys >>= 1
    return keys.view(forecast.dtype), outcome


def _sort_signed(forecast: Array, outcome: Array) -> tuple[Array, Array]:
    """Sort each side of 0 by size, since the shift drops the sign."""
    sides = np.flatnonzero(forecast < 0), np.flatnonzero(forecast >= 0)
    below, above = (_sort_non_negative(forecast.take(rows), outcome.take(rows)) for rows in sides)
    return np.concatenate([-below[0][::-1], above[0]]), np.concatenate([below[1][::-1], above[1]])


def _count_rows(forecast: Array, outcome: Array, rounding: float) -> CellTally:
    rows = len(forecast)
    if (forecast[1:] != forecast[:-1]).all():
        weight, events = np.broadcast_to(1.0, rows), outcome.astype(np.float64)
    else:
        starts = run_starts(forecast)
        forecast = forecast[starts]
        weight = run_lengths(starts, rows).astype(np.float64)
        events = run_totals(outcome, starts)
    return CellTally(forecast.astype(np.float64, copy=False), weight, events, rows, rounding)


def _sum_rows(ordered: Sample, for_intervals: bool) -> CellTally:
    rows, starts, weight = len(ordered.outcome), run_starts(ordered.forecast), ordered.weight
    weight = np.ones(rows) if weight is None else weight
    events = weight * ordered.outcome
    clusters = None
    if ordered.cluster is not None:
        cell = starts if len(starts) == rows else run_numbers(starts, rows)
        clusters = Clusters(cell, _compact(ordered.cluster), weight, events)
    forecast = ordered.forecast if len(starts) == rows else ordered.forecast[starts]
    return CellTally(
        forecast.astype(np.float64, copy=False),
        run_totals(weight, starts),
        run_totals(events, starts),
        ordered.n,
        ordered.rounding,
        _moments(ordered, starts) if for_intervals else None,
        clusters,
    )


def _moments(ordered: Sample, starts: Ints) -> Floats | None:
    if ordered.sampling_weight is None:
        return None
    moments = np.empty((4, 2, len(ordered.outcome)))
    moments[0, 0], moments[0, 1] = ~ordered.outcome, ordered.outcome
    if ordered.cases is not None:
        moments[0] *= ordered.cases
    for power in (1, 2, 3):
        np.multiply(moments[power - 1], ordered.sampling_weight, out=moments[power])
    return run_totals(moments, starts)


def _compact(cluster: Ints) -> Ints:
    """Renumber the clusters of a small slice, so that its cost does not grow with the whole."""
    return cluster if cluster.max() < 4 * len(cluster) else distinct(cluster)[1]


def merged(tally: CellTally, starts: Ints) -> CellTally:
    """Pool runs of cells, and keep their weights' moments and their clusters.

    Sums of residuals over whole cells stay exact, and their variances can only grow.
    """
    if len(starts) == len(tally.forecast):
        return tally
    moments, clusters = tally.moments, tally.clusters
    if moments is not None:
        moments = np.add.reduceat(moments, starts, axis=-1)
    if clusters is not None:
        cell_of = run_numbers(starts, len(tally.forecast))
        clusters = replace(clusters, cell=cell_of[clusters.cell])
    return replace(
        tally.pooled(starts),
        moments=moments,
        clusters=clusters,
        design_effect=tally.design_effect,
        df=tally.df,
    )

"""The exact tally of rows in memory: sorted once, with ties merged."""

from typing import Any

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints
from calibrant.core.sample import Sample
from calibrant.core.sorting import (
    distinct,
    run_lengths,
    run_numbers,
    run_starts,
    run_totals,
    sort_with_order,
)
from calibrant.core.validate import are_probabilities
from calibrant.tally.tally import CellTally, Clusters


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

"""The exact tally of rows in memory: sorted once, with ties merged."""

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints
from calibrant.core.sample import Sample
from calibrant.core.validate import are_probabilities
from calibrant.tally.tally import Clusters, Tally


def tally_of(sample: Sample) -> Tally:
    if sample.weight is not None or sample.cluster is not None:
        return _sum_rows(sample.take(np.argsort(sample.forecast)))
    sort = _sort_non_negative if are_probabilities(sample.forecast) else _sort_signed
    return _count_rows(*sort(sample.forecast, sample.outcome), sample.rounding)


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


def _count_rows(forecast: Array, outcome: Array, rounding: float) -> Tally:
    rows = len(forecast)
    changes = forecast[1:] != forecast[:-1]
    if changes.all():
        weight, events = np.broadcast_to(1.0, rows), outcome.astype(np.float64)
    else:
        starts = _starts(changes)
        forecast = forecast[starts]
        weight = np.diff(starts, append=rows).astype(np.float64)
        events = np.add.reduceat(outcome, starts, dtype=np.float64)
    return Tally(forecast.astype(np.float64, copy=False), weight, events, rows, rounding)


def _sum_rows(ordered: Sample) -> Tally:
    changes = ordered.forecast[1:] != ordered.forecast[:-1]
    starts = _starts(changes)
    weight = np.ones(len(ordered.outcome)) if ordered.weight is None else ordered.weight
    events = weight * ordered.outcome
    clusters = None
    if ordered.cluster is not None:
        cell = np.concatenate([[0], np.cumsum(changes)])
        clusters = Clusters(cell, _compact(ordered.cluster), weight, events)
    return Tally(
        ordered.forecast[starts].astype(np.float64, copy=False),
        _by_cell(weight, starts),
        _by_cell(events, starts),
        ordered.n,
        ordered.rounding,
        _moments(ordered, starts),
        clusters,
    )


def _starts(changes: Array) -> Ints:
    return np.flatnonzero(np.concatenate([[True], changes]))


def _by_cell(values: Floats, starts: Ints) -> Floats:
    return values if len(starts) == values.shape[-1] else np.add.reduceat(values, starts, axis=-1)


def _moments(ordered: Sample, starts: Ints) -> Floats | None:
    if ordered.sampling_weight is None:
        return None
    moments = np.empty((4, 2, len(ordered.outcome)))
    moments[0] = ~ordered.outcome, ordered.outcome
    if ordered.cases is not None:
        moments[0] *= ordered.cases
    for power in (1, 2, 3):
        np.multiply(moments[power - 1], ordered.sampling_weight, out=moments[power])
    return _by_cell(moments, starts)


def _compact(cluster: Ints) -> Ints:
    """Renumber the clusters of a small slice, so that its cost does not grow with the whole."""
    return (
        cluster if cluster.max() < 4 * len(cluster) else np.unique(cluster, return_inverse=True)[1]
    )

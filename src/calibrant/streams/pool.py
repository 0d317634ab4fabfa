"""Rows pooled by slice, cluster and cell of the forecast. Pools merge, in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints
from calibrant.core.bins import as_starts
from calibrant.core.sample import Sample, rounding_of
from calibrant.core.sorting import distinct, run_lengths, run_starts
from calibrant.streams.grids import EXACT, Grid, Level, bucket_of
from calibrant.tally.exact import sort_rows
from calibrant.tally.grid import EXACT_ENTRIES

_HALVINGS = 5


@dataclass(frozen=True, eq=False)
class Pool:
    """Entries in the order of `part`, which numbers their slice, and then of their cell.

    `forecast` is an entry's mean, which lies in its cell, so the cell need not be stored.
    `moments[k, y]` sums the k-th power of the sampling weights over its cases with outcome y; k is
    only 0 without weights. `cluster` holds hashes, with 0 in the bits that the level drops.
    """

    part: Ints
    cluster: Ints | None
    forecast: Floats
    moments: Floats
    level: Level
    rounding: float

    def __len__(self) -> int:
        return len(self.forecast)

    @cached_property
    def cases(self) -> float:
        return float(self.moments[0].sum())

    @property
    def weight(self) -> Floats:
        return _weight(self.moments)

    def renumbered(self, numbers: Ints) -> Self:
        """Give each slice another number. The order of the entries is restored by `merge`."""
        return replace(self, part=numbers.take(self.part))


def pool_of(sample: Sample, part: Ints | None, grid: Grid, least: Level) -> Pool:
    """Pool rows whose clusters are hashes. `least` is a level that their total is known to need."""
    plain = part is None and sample.cluster is None and sample.weight is None
    if plain and len(sample.outcome) > EXACT_ENTRIES:
        return _pool_sorted(sample, grid, least)
    part = np.zeros(len(sample.outcome), np.intp) if part is None else part
    cases = np.ones(1) if sample.cases is None else sample.cases
    entry, size, level = _entries(sample.forecast, part, sample.cluster, sample.n, grid, least)
    slot = entry + size * sample.outcome
    powers = [sample.cases]
    if sample.sampling_weight is not None:
        powers += [cases := cases * sample.sampling_weight for _ in range(3)]
    moments = np.array([np.bincount(slot, power, 2 * size) for power in powers], np.float64)
    rows = Pool(part, sample.cluster, sample.forecast, moments, level, sample.rounding)
    return _pooled(rows, entry, sample.weight, moments.reshape(-1, 2, size))


def merge(pools: Sequence[Pool], grid: Grid) -> Pool:
    """Merge pools whose slices are numbered alike, and coarsen the result as far as it needs."""
    part, forecast, moments = (
        np.concatenate([getattr(pool, name) for pool in pools], axis=-1)
        for name in ("part", "forecast", "moments")
    )
    hashes = [pool.cluster for pool in pools if pool.cluster is not None]
    cluster = np.concatenate(hashes) if hashes else None
    rounding = min(pool.rounding for pool in pools)
    cases, level = moments[0].sum(), reduce(Level.coarser, (pool.level for pool in pools))
    if level != EXACT:
        level = grid.level_for(forecast, part, cluster, cases, level)
    entry, size, level = _entries(forecast, part, cluster, cases, grid, level, rounding)
    sums = [np.bincount(entry, row, size) for row in moments.reshape(-1, len(entry))]
    joined = Pool(part, cluster, forecast, moments, level, rounding)
    return _pooled(joined, entry, joined.weight, np.reshape(sums, (-1, 2, size)))


def _entries(
    forecast: Array,
    part: Ints,
    cluster: Ints | None,
    cases: float,
    grid: Grid,
    level: Level,
    rounding: float | None = None,
) -> tuple[Ints, int, Level]:
    """Number the entry of each row, and count the entries. Too many exact ones are coarsened."""
    cell = grid.cells_of(forecast, level.shift, rounding or rounding_of(forecast))
    if level != EXACT:
        cell -= cell.min()
    held, entry = distinct(cell)
    if part.any():
        held, entry = distinct(part * len(held) + entry)
    if cluster is not None:
        buckets, bucket = distinct(bucket_of(cluster, level.bucket_bits))
        held, entry = distinct(entry * len(buckets) + bucket)
    if level == EXACT and len(held) > EXACT_ENTRIES:
        level = grid.level_for(forecast, part, cluster, cases, EXACT)
        return _entries(forecast, part, cluster, cases, grid, level, rounding)
    return entry, len(held), level


def _pooled(rows: Pool, entry: Ints, weight: Floats | None, moments: Floats) -> Pool:
    size = moments.shape[-1]
    member = np.empty(size, np.intp)
    member[entry] = np.arange(len(entry))
    # Averaging the distances from one member leaves a tie exactly as it was.
    forecast = rows.forecast.take(member).astype(np.float64, copy=False)
    if rows.level != EXACT:
        with np.errstate(invalid="ignore"):
            distance = rows.forecast - forecast.take(entry)
        offset = np.bincount(entry, distance if weight is None else distance * weight, size)
        forecast += np.nan_to_num(offset / _weight(moments), copy=False)
    cluster = rows.cluster
    if cluster is not None:
        dropped = EXACT.bucket_bits - rows.level.bucket_bits
        cluster = cluster.take(member) >> dropped << dropped
    return Pool(rows.part.take(member), cluster, forecast, moments, rows.level, rows.rounding)


def _pool_sorted(sample: Sample, grid: Grid, least: Level) -> Pool:
    """Pool many plain rows. One vectorised sort is quicker than looking up each row's entry."""
    forecast, outcome = sort_rows(sample)
    rows, level, part = len(forecast), least, np.zeros(1, np.intp)
    if level == EXACT and len(starts := run_starts(forecast)) > EXACT_ENTRIES:
        level = grid.level_for(forecast[starts], part, None, rows, EXACT)
    if level != EXACT:
        edges = grid.edges(sample.rounding)
        typed = edges.astype(forecast.dtype)
        typed = np.where(typed < edges, np.nextafter(typed, np.inf), typed)
        starts = as_starts(
            np.append(_cell_starts(forecast, grid, level.shift), forecast.searchsorted(typed)), rows
        )
    cases = run_lengths(starts, rows)
    events = np.add.reduceat(outcome, starts, dtype=np.uint32)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.add.reduceat(forecast, starts, dtype=np.float64) / cases
    mean = mean.clip(forecast[starts], forecast[starts + cases - 1])
    moments = np.array([[cases - events, events]], np.float64)
    return Pool(part.repeat(len(starts)), None, mean, moments, level, sample.rounding)


def _cell_starts(rising: Array, grid: Grid, shift: int) -> Ints:
    """Find where the cell changes, by halving only the stretches in which it does."""

    def cells(rows: Ints) -> Ints:
        return grid.keys(rising.take(rows, mode="clip")) >> shift

    step = 1 << _HALVINGS
    rows = np.arange(0, len(rising) + step, step)
    cell = cells(rows)
    (changes,) = np.nonzero(cell[:-1] != cell[1:])
    rows, low, high = rows[changes], cell[changes], cell[changes + 1]
    while (step := step // 2) and len(rows):
        middle = cells(rows + step)
        before, after = np.flatnonzero(low != middle), np.flatnonzero(middle != high)
        rows = np.append(rows[before], rows[after] + step)
        low, high = np.append(low[before], middle[after]), np.append(middle[before], high[after])
    return rows + 1


def _weight(moments: Floats) -> Floats:
    misses, events = moments[min(len(moments) - 1, 1)]
    return np.asarray(misses + events)

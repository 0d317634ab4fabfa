"""Rows pooled by slice, cluster and cell, to merge in bounded memory and read as counted rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats, Ints
from calibrant.core.sorting import distinct, run_lengths, run_numbers, run_starts
from calibrant.data.clusters import HASH_BITS
from calibrant.data.sample import ROUNDINGS, Sample
from calibrant.stats.bins import EXACT_ENTRIES, as_starts
from calibrant.stats.cells import CellTally, Clusters, sort_rows, tally_of
from calibrant.tally.grids import Grid, Level, bucket_of

_HALVINGS = 4
_RUNS = 1 << 10


@dataclass(frozen=True, eq=False)
class Pool:
    """Entries in the order of `part`, their slice among `parts`, and then of their cell.

    `forecast` is an entry's mean, which lies in its cell, so the cell need not be stored.
    `moments[k, y]` sums the k-th power of the sampling weights over its cases with outcome y; k is
    only 0 without weights. `cluster` holds hashes, with 0 in the bits that the level drops.
    """

    part: Ints
    cluster: Ints | None
    forecast: Floats
    moments: Floats
    parts: int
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

    def renumbered(self, numbers: Ints, parts: int) -> Self:
        """Give each slice another number. The order of the entries is restored by `merge`."""
        return replace(
            self,
            part=numbers.take(self.part),
            parts=parts,
            level=self.level.renumbered(numbers, parts),
        )


def pool_of(sample: Sample, part: Ints | None, parts: int, grid: Grid, least: Level) -> Pool:
    """Pool rows whose clusters are hashes. `least` is a level that their total is known to need."""
    plain = part is None and sample.cluster is None and sample.weight is None
    if plain and len(sample.outcome) > EXACT_ENTRIES:
        pool = _pool_sorted(sample, grid, least)
        return _fitted(pool, grid) if least.is_exact else pool
    part = np.zeros(len(sample.outcome), np.intp) if part is None else part
    rows = Pool(part, sample.cluster, sample.forecast, np.empty(0), parts, least, sample.rounding)
    entry, size = _entries(rows, grid)
    slot = entry + size * sample.outcome
    powers, cases = [sample.cases], np.ones(1) if sample.cases is None else sample.cases
    if sample.sampling_weight is not None:
        powers += [cases := cases * sample.sampling_weight for _ in range(3)]
    moments = np.array([np.bincount(slot, power, 2 * size) for power in powers], np.float64)
    return _fitted(_pooled(rows, entry, sample.weight, moments.reshape(-1, 2, size)), grid)


def merge(pools: Sequence[Pool], grid: Grid) -> Pool:
    """Merge pools whose slices are numbered alike, and coarsen the result as far as it needs."""
    rounding = min(pool.rounding for pool in pools)
    forecast = np.concatenate([_forecasts(pool, rounding) for pool in pools])
    part, moments = (
        np.concatenate([getattr(pool, name) for pool in pools], axis=-1)
        for name in ("part", "moments")
    )
    hashes = [pool.cluster for pool in pools if pool.cluster is not None]
    cluster = np.concatenate(hashes) if hashes else None
    level = reduce(Level.coarser, (pool.level for pool in pools))
    joined = Pool(part, cluster, forecast, moments, pools[0].parts, level, rounding)
    return _fitted(_regrouped(joined, grid), grid)


def coarsened(pool: Pool, grid: Grid) -> Pool:
    """Put a pool on the finest grid that it fits."""
    level = grid.level_for(
        pool.forecast, pool.part, pool.parts, pool.cluster, pool.cases, pool.level
    )
    return pool if level.is_same_as(pool.level) else _regrouped(replace(pool, level=level), grid)


def _fitted(pool: Pool, grid: Grid) -> Pool:
    return pool if pool.level.is_exact and len(pool) <= EXACT_ENTRIES else coarsened(pool, grid)


def _forecasts(pool: Pool, rounding: float) -> Floats:
    """Beside float64, read float32 as it was typed: its 0.7 must not fall under the other's."""
    if pool.rounding == rounding:
        return pool.forecast
    return pool.forecast.astype(np.float32).astype(str).astype(np.float64)


def _regrouped(pool: Pool, grid: Grid) -> Pool:
    entry, size = _entries(pool, grid)
    sums = [np.bincount(entry, row, size) for row in pool.moments.reshape(-1, len(entry))]
    return _pooled(pool, entry, pool.weight, np.reshape(sums, (-1, 2, size)))


def _entries(rows: Pool, grid: Grid) -> tuple[Ints, int]:
    """Number the entry of each row at the rows' level, and count the entries."""
    shifts, bits = rows.level
    shift = shifts if shifts is None or rows.parts == 1 else shifts.take(rows.part)
    cell = grid.cells_of(rows.forecast, shift, rows.rounding)
    held, entry = distinct(_end_to_end(cell, rows.part, rows.parts))
    if rows.cluster is not None:
        buckets, bucket = distinct(bucket_of(rows.cluster, bits))
        held, entry = distinct(entry * len(buckets) + bucket)
    return entry, len(held)


def _end_to_end(cell: Ints, part: Ints, parts: int) -> Ints:
    """Number the slices' cells one after another, with few gaps, so that no sort is needed."""
    low, high = np.full(parts, cell.max()), np.full(parts, cell.min())
    if parts > 1:
        np.minimum.at(low, part, cell)
        np.maximum.at(high, part, cell)
    else:
        low, high = high, low
    if (high.astype(np.float64) - low).clip(0).sum() > 2**60:
        held, rank = distinct(cell)
        return part * len(held) + rank
    spans = np.where(high >= low, high - low + 1, 0)
    offsets: Ints = spans.cumsum() - spans - low
    return cell + (offsets.take(part) if parts > 1 else offsets)


def _pooled(rows: Pool, entry: Ints, weight: Floats | None, moments: Floats) -> Pool:
    size = moments.shape[-1]
    member = np.empty(size, np.intp)
    member[entry] = np.arange(len(entry))
    # Averaging the distances from one member leaves a tie exactly as it was.
    forecast = rows.forecast.take(member).astype(np.float64, copy=False)
    if not rows.level.is_exact:
        with np.errstate(invalid="ignore"):
            distance = rows.forecast - forecast.take(entry)
        offset = np.bincount(entry, distance if weight is None else distance * weight, size)
        forecast += np.nan_to_num(offset / _weight(moments), copy=False)
    cluster = rows.cluster
    if cluster is not None:
        dropped = HASH_BITS - rows.level.bucket_bits
        cluster = cluster.take(member) >> dropped << dropped
    return replace(
        rows, part=rows.part.take(member), cluster=cluster, forecast=forecast, moments=moments
    )


def _pool_sorted(sample: Sample, grid: Grid, level: Level) -> Pool:
    """Pool many plain rows. One vectorised sort is quicker than looking up each row's entry."""
    forecast, outcome = sort_rows(sample)
    rows = len(forecast)
    # A grid that some of the rows need is no coarser than the one that all of them do.
    some = forecast[:: max(rows // (2 * EXACT_ENTRIES), 1)]
    if level.is_exact and len(run_starts(some)) > EXACT_ENTRIES:
        level = grid.level_for(some, np.zeros(len(some), np.intp), 1, None, rows, level)
    if level.shifts is None:
        starts = run_starts(forecast)
    else:
        edges = grid.edges(sample.rounding)
        typed = edges.astype(forecast.dtype)
        typed = np.where(typed < edges, np.nextafter(typed, np.inf), typed)
        changes = _cell_starts(forecast, grid, int(level.shifts[0]))
        starts = as_starts(np.append(changes, forecast.searchsorted(typed)), rows)
    cases = run_lengths(starts, rows)
    events = np.diff(_ones_before(outcome, np.append(starts, rows)))
    with np.errstate(invalid="ignore", over="ignore"):
        mean = _run_sums(forecast, starts) / cases
    mean = mean.clip(forecast[starts], forecast[starts + cases - 1])
    moments = np.array([[cases - events, events]], np.float64)
    return Pool(np.zeros(len(starts), np.intp), None, mean, moments, 1, level, sample.rounding)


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


def _run_sums(values: Array, starts: Ints) -> Floats:
    """Sum runs in float64, a few at a time: NumPy would first convert all of float32 values."""
    bounds = np.append(starts, len(values))
    groups = (bounds[first : first + _RUNS + 1] for first in range(0, len(starts), _RUNS))
    return np.concatenate(
        [
            np.add.reduceat(values[at[0] : at[-1]], at[:-1] - at[0], dtype=np.float64)
            for at in groups
        ]
    )


def _ones_before(bits: Array, places: Ints) -> Ints:
    """Count 64 rows at a time, which is six times as quick as summing them."""
    packed = np.packbits(bits, bitorder="little")
    words = np.pad(packed, (0, 8 - len(packed) % 8)).view("<u8")
    word, within = places >> 6, (places & 63).astype(np.uint64)
    ones = np.bitwise_count(words).cumsum(dtype=np.intp)
    return np.asarray(ones[word] - np.bitwise_count(words[word] >> within))


def _weight(moments: Floats) -> Floats:
    misses, events = moments[min(len(moments) - 1, 1)]
    return np.asarray(misses + events)


@dataclass(frozen=True, eq=False)
class Counted:
    """Rows in the order of `part`, which numbers their slice.

    Clusters are in the rows themselves or, on a coarser grid, in those of `clustered`.
    """

    sample: Sample
    part: Ints
    shifts: Ints | None
    grid: Grid
    clustered: "Counted | None" = None

    @property
    def with_clusters(self) -> "Counted":
        return self.clustered or self

    def tally(self, rows: Ints | Flags | slice = slice(None)) -> CellTally:
        """Tally the rows of some slices, and give the tally their clusters."""
        tally = tally_of(self.sample.take(rows))
        if self.clustered is None:
            return tally
        part = self.part[rows]
        parts = part[run_starts(part)]
        coarse = self.clustered.of_parts(parts)
        shift = max(self.coarsest(parts), self.clustered.coarsest(parts))
        cell = self.grid.keys(tally.forecast) >> shift
        runs = run_starts(cell)
        run = (cell[runs].searchsorted(self.grid.keys(coarse.forecast) >> shift, "right") - 1).clip(
            0
        )
        order = np.argsort(run.astype(np.min_scalar_type(len(runs))), kind="stable")
        outcome, _, _, _, cluster = coarse = coarse.take(order)
        assert cluster is not None
        assert coarse.weight is not None
        weight = coarse.weight * (tally.total / coarse.weight.sum())
        return replace(
            tally, clusters=Clusters(run[order], cluster, weight, weight * outcome, runs)
        )

    def coarsest(self, parts: Ints | slice = slice(None)) -> int:
        """Give the most bits that any of these slices' grids drops."""
        return 0 if self.shifts is None else int(self.shifts[parts].max())

    def levelled(self) -> "Counted":
        """Give all clusters in a cell its one mean, so that no threshold can part them."""
        forecast, weight = self.sample.forecast, self.sample.weight
        assert weight is not None
        starts = run_starts(self.grid.cells_of(forecast, self.shifts, self.sample.rounding))
        mean = np.add.reduceat(weight * forecast, starts) / np.add.reduceat(weight, starts)
        mean = mean.clip(
            np.minimum.reduceat(forecast, starts), np.maximum.reduceat(forecast, starts)
        )
        level = mean.astype(forecast.dtype)[run_numbers(starts, len(forecast))]
        return replace(self, sample=self.sample._replace(forecast=level))

    def of_parts(self, parts: Ints) -> Sample:
        first, lengths = self._bounds[parts], self._bounds[parts + 1] - self._bounds[parts]
        starts = lengths.cumsum() - lengths
        rows = np.arange(lengths.sum())
        return self.sample.take(rows + (first - starts)[run_numbers(starts, len(rows))])

    @cached_property
    def _bounds(self) -> Ints:
        return self.part.searchsorted(np.arange(self.part[-1] + 2))


def counted(pool: Pool, grid: Grid) -> Counted:
    entry, outcome = pool.moments[0].T.nonzero()
    moments = pool.moments[:, outcome, entry]
    cases, weight = moments[0], None
    if len(moments) > 1:
        both_cases, both_weights = _two_weights(*moments)
        row, side = both_cases.T.nonzero()
        entry, outcome = entry[row], outcome[row]
        cases, weight = both_cases[side, row], both_weights[side, row]
        weight = np.ldexp(weight, -math.frexp(weight.max())[1])
    # Forecasts that came as float32 go back to it, since bins and thresholds allow for that.
    forecast = pool.forecast.astype(
        np.float32 if pool.rounding == ROUNDINGS[np.float32] else np.float64
    )
    cluster = None if pool.cluster is None else distinct(pool.cluster)[1][entry]
    sample = Sample(outcome == 1, forecast[entry], weight, cases, cluster)
    return Counted(sample, pool.part[entry], pool.level.shifts, grid)


def _two_weights(
    cases: Floats, first: Floats, second: Floats, third: Floats
) -> tuple[Floats, Floats]:
    """Share cases between a light weight and a heavy one that have the same sums of powers.

    The first two sums are met exactly, and the third as nearly as whole cases allow.
    """
    mean = first / cases
    with np.errstate(all="ignore"):
        spread = second / first / mean - 1
        varies = (spread > 1e-12) & (cases > 1)
        skew = np.nan_to_num((third / first / mean**2 - 3 * spread - 1) / spread**1.5)
        share = (1 - skew / np.hypot(skew, 2)) / 2
        # Rounding down keeps the light weight above 0.
        heavy = np.where(varies, np.floor(cases * share + 1e-3).clip(1, cases - 1), 0)
        light = cases - heavy
        below = np.where(varies, np.sqrt(spread * heavy / light), 0).clip(max=1 - 1e-12)
        above = np.where(varies, below * light / heavy, 0)
    return np.array([light, heavy]), mean * np.array([1 - below, 1 + above])

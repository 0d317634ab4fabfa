"""How finely a pool keeps its rows, and when it must coarsen."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints
from calibrant.core.sorting import distinct, run_starts
from calibrant.data.clusters import HASH_BITS
from calibrant.stats.bins import finest_shifts, number_keys, probability_keys

# No pool has many more entries than this.
MOST_ENTRIES = 1 << 20
# Clusters that are too many to keep apart go into from 2**5 to 2**11 buckets.
FEWEST_BUCKET_BITS, MOST_BUCKET_BITS = 5, 11
_FEW_CLUSTERS = 64

# Noise shrinks as cases grow, so that fewer cells hold it to the same absolute error.
_CELLS_TIMES_CASES = 1 << 40
_CELLS_FOR_ANY_SIZE = 1 << 16
# No two edges of up to 256 equal bins lie within one of so many slots.
_SLOTS = 1 << 16


class Level(NamedTuple):
    """The bits dropped from a forecast's key in each slice, and those kept of a cluster's hash.

    With no `shifts`, forecasts are kept exactly.
    """

    shifts: Ints | None = None
    bucket_bits: int = HASH_BITS

    @property
    def is_exact(self) -> bool:
        return self.shifts is None

    def is_same_as(self, other: "Level") -> bool:
        return self.bucket_bits == other.bucket_bits and bool(np.all(self.shifts == other.shifts))

    def coarser(self, other: "Level") -> "Level":
        if self.shifts is None or other.shifts is None:
            return other if self.is_exact else self
        return Level(
            np.maximum(self.shifts, other.shifts), min(self.bucket_bits, other.bucket_bits)
        )

    def renumbered(self, numbers: Ints, parts: int) -> "Level":
        """Give each slice a number among so many `parts`, or -1 to drop it."""
        if self.shifts is None:
            return self
        shifts = np.zeros(parts + 1, np.intp)
        np.maximum.at(shifts, numbers, self.shifts)
        return self._replace(shifts=shifts[:-1])


@dataclass(frozen=True)
class Grid:
    """At most `cells` cells a slice and, if it can be helped, `pairs` of a slice and a bucket.

    The entries take this `share` of the most that a pool may have.
    No cell reaches across one of the `cuts`, or across an edge of any number of equal `bins`.
    Forecasts that are not `probabilities` have no bins.
    """

    cells: int
    pairs: int = 0
    share: float = 1 / 2
    bins: tuple[int, ...] = ()
    cuts: tuple[float, ...] = ()
    probabilities: bool = True

    def keys(self, forecast: Array) -> Ints:
        return probability_keys(forecast) if self.probabilities else number_keys(forecast)

    def edges(self, rounding: float) -> Floats:
        """List the forecasts at which a new cell must begin."""
        return np.append(_bin_edges(self.bins, rounding)[:-1], self.cuts)

    def cells_of(self, forecast: Array, shift: Ints | None, rounding: float) -> Ints:
        """Number each forecast's cell, in rising order but with gaps. No `shift` is exact."""
        if shift is None:
            return number_keys(forecast)
        cell = self.keys(forecast)
        cell >>= shift
        if self.bins:
            before, following = _bin_slots(self.bins, rounding)
            slot = (forecast * _SLOTS).astype(np.intp)
            cell += before.take(slot)
            cell += forecast >= following.take(slot)
        for cut in self.cuts:
            cell += forecast >= np.float64(cut)
        return cell

    def level_for(
        self,
        forecast: Array,
        part: Ints,
        parts: int,
        cluster: Ints | None,
        cases: float,
        least: Level,
    ) -> Level:
        """Choose the finest level that fits entries in a pool's order, and none finer than `least`.

        More rows can only call for a coarser one, so the order in which they come cannot matter.
        """
        groups, bits = len(run_starts(part)), least.bucket_bits
        if cluster is not None:
            groups, bits = self._bucketed(part, cluster, bits)
        enough = max(int(_CELLS_TIMES_CASES / cases), _CELLS_FOR_ANY_SIZE)
        cells = max(min(self.cells, enough, int(self.share * MOST_ENTRIES) // groups), 2)
        return least.coarser(Level(finest_shifts(self.keys(forecast), part, parts, cells), bits))

    def _bucketed(self, part: Ints, cluster: Ints, bits: int) -> tuple[int, int]:
        """Give the pairs of a slice and a bucket to make room for, and the bits to keep."""
        if bits == HASH_BITS:
            clusters, number = distinct(cluster)
            apart = len(distinct(part * len(clusters) + number)[0])
            if apart <= self.pairs or len(clusters) <= _FEW_CLUSTERS:
                return apart, bits
            bits = MOST_BUCKET_BITS
        pairs = distinct(part << bits | bucket_of(cluster, bits))[0]
        while len(pairs) > self.pairs and bits > FEWEST_BUCKET_BITS:
            pairs, bits = np.unique(pairs >> 1), bits - 1
        return max(len(pairs), self.pairs), bits


def buckets(bits: int) -> int | None:
    """Count the buckets that clusters share, if they do."""
    return None if bits == HASH_BITS else 1 << bits


def bucket_of(cluster: Ints, bits: int) -> Ints:
    """Keep the leading bits of each cluster's hash."""
    return cluster >> (HASH_BITS - bits)


@cache
def _bin_edges(bins: tuple[int, ...], rounding: float) -> Floats:
    edges = np.unique([k / n for n in bins for k in range(1, n)])
    return np.append(edges / (1 + rounding), np.inf)


@cache
def _bin_slots(bins: tuple[int, ...], rounding: float) -> tuple[Array, Floats]:
    """For each slot, count the edges up to its start, and give the next. It beats a search."""
    edges = _bin_edges(bins, rounding)
    before = np.searchsorted(edges, np.arange(_SLOTS + 1) / _SLOTS, side="right")
    return before.astype(np.int16), edges[before]

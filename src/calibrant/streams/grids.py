"""How finely a pool keeps its rows, and when it must coarsen."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints
from calibrant.core.sorting import distinct
from calibrant.tally.grid import finest_shift, number_keys, probability_keys

# No pool has many more entries than this.
MOST_ENTRIES = 1 << 20
# Clusters are hashed into from 2**5 to 2**11 buckets.
FEWEST_BUCKET_BITS, MOST_BUCKET_BITS = 5, 11

# Noise shrinks as cases grow, so that fewer cells hold it to the same absolute error.
_CELLS_TIMES_CASES = 1 << 40
_CELLS_FOR_ANY_SIZE = 1 << 16
# No two edges of up to 256 equal bins lie within one of so many slots.
_SLOTS = 1 << 16


class Level(NamedTuple):
    """The bits dropped from a forecast's key, and those kept of a cluster's hash."""

    shift: int
    bucket_bits: int

    def coarser(self, other: "Level") -> "Level":
        return Level(max(self.shift, other.shift), min(self.bucket_bits, other.bucket_bits))


EXACT = Level(-1, 62)


@dataclass(frozen=True)
class Grid:
    """At most `cells` cells, and at most `pairs` pairs of a slice and a bucket if it can be helped.

    No cell reaches across one of the `cuts`, or across an edge of any number of equal `bins`.
    Forecasts that are not `probabilities` have no bins.
    """

    cells: int
    pairs: int = 0
    bins: tuple[int, ...] = ()
    cuts: tuple[float, ...] = ()
    probabilities: bool = True

    def keys(self, forecast: Array) -> Ints:
        return probability_keys(forecast) if self.probabilities else number_keys(forecast)

    def edges(self, rounding: float) -> Floats:
        """List the forecasts at which a new cell must begin."""
        return np.append(_bin_edges(self.bins, rounding)[:-1], self.cuts)

    def cells_of(self, forecast: Array, shift: int, rounding: float) -> Ints:
        """Number each forecast's cell, in rising order but with gaps."""
        if shift == EXACT.shift:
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

    def cells_for(self, cases: float, groups: int = 1) -> int:
        enough = max(int(_CELLS_TIMES_CASES / cases), _CELLS_FOR_ANY_SIZE)
        return min(self.cells, enough, MOST_ENTRIES // groups)

    def level_for(
        self, forecast: Array, part: Ints, cluster: Ints | None, cases: float, least: Level
    ) -> Level:
        """Choose the finest level that fits, and none finer than `least`.

        More rows can only call for a coarser one, so the order in which they come cannot matter.
        """
        groups, bits = len(distinct(part)[0]), min(least.bucket_bits, MOST_BUCKET_BITS)
        if cluster is not None:
            pairs = distinct(part << bits | bucket_of(cluster, bits))[0]
            while len(pairs) > self.pairs and bits > FEWEST_BUCKET_BITS:
                bits -= 1
                pairs = np.unique(pairs >> 1)
            # Clusters get half as many entries, since they come on top of a pool without them.
            groups = 2 * (len(pairs) if bits == MOST_BUCKET_BITS else max(len(pairs), self.pairs))
        shift = finest_shift(self.keys(forecast), self.cells_for(cases, groups))
        return Level(max(shift, least.shift), bits)


def bucket_of(cluster: Ints, bits: int) -> Ints:
    """Keep the leading bits of each cluster's hash."""
    return cluster >> (EXACT.bucket_bits - bits)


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

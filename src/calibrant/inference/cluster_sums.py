"""Each cluster's weight and summed residual in each bin."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats, Ints, inner
from calibrant.core.groups import rows_by_code
from calibrant.core.sorting import distinct, run_lengths
from calibrant.tally import CellTally, Clusters

# Clusters summed at a time: a table of so many by a few dozen bins stays in the cache.
_STRIP = 1 << 12


class _Strip(NamedTuple):
    """The entries of `width` clusters that are numbered from 0, in the order of cells."""

    width: int
    cell: Ints
    cluster: Ints
    weight: Floats
    residual: Floats


class Pairs(NamedTuple):
    """The sums of a strip of `width` clusters, for each bin and cluster that share a case.

    They come bin by bin, `counts` in each.
    """

    width: int
    counts: Ints
    cluster: Ints
    weight: Floats
    residual: Floats

    def spread(self, of_bins: Array) -> Array:
        """Give each pair its bin's value."""
        return of_bins.repeat(self.counts)

    def by_bin(self, values: Floats) -> Floats:
        sums, held = np.zeros(len(self.counts)), self.counts > 0
        sums[held] = np.add.reduceat(values, (self.counts.cumsum() - self.counts)[held])
        return sums


class ClusterSums:
    def __init__(self, tally: CellTally, entries: Clusters) -> None:
        self._tally = tally
        residual = entries.weight * tally.forecast.take(entries.cell) - entries.events
        width = int(entries.cluster.max()) + 1
        self._all = _Strip(width, entries.cell, entries.cluster, entries.weight, residual)

    @cached_property
    def effective_count(self) -> float:
        """How many clusters of equal weight these are worth."""
        weight = np.bincount(self._all.cluster, self._all.weight)
        return float(weight.sum() ** 2 / inner(weight, weight))

    def have_both_outcomes(self, starts: Ints) -> Flags:
        """Mark the bins that hold an event and a non-event."""
        events, misses = (np.logical_or.reduceat(marks, starts) for marks in self._outcomes)
        return np.asarray(events & misses)

    @cached_property
    def _outcomes(self) -> tuple[Flags, Flags]:
        return self._tally.events > 0, self._tally.events < self._tally.weight

    def binned(self, starts: Ints, factor: Floats | None) -> Iterator[Pairs]:
        """Sum over bins that begin at `starts`, each residual times its cell's `factor`."""
        at_once = len(starts) <= 2 or self._all.width <= _STRIP
        return (
            _pairs(strip, starts, factor) for strip in ([self._all] if at_once else self._strips)
        )

    @cached_property
    def _strips(self) -> list[_Strip]:
        _, cell, cluster, weight, residual = self._all
        cluster = distinct(cluster)[1]
        strip = cluster // _STRIP
        return [
            _Strip(_STRIP, cell[rows], cluster[rows] % _STRIP, weight[rows], residual[rows])
            for rows in rows_by_code(strip, int(strip.max()) + 1)
        ]


def _pairs(strip: _Strip, starts: Ints, factor: Floats | None) -> Pairs:
    width, cell, cluster, weight, residual = strip
    if factor is not None:
        residual = residual * factor.take(cell)
    # Entries are summed in the slots of a table with a row a bin and a column a cluster.
    entry_starts, row_starts = cell.searchsorted(starts), width * np.arange(len(starts))
    slot = cluster
    if len(starts) > 1:
        slot = cluster + row_starts.repeat(run_lengths(entry_starts, len(cell)))
    is_sparse = width * len(starts) > len(cell)
    if is_sparse:
        # Most slots would stay empty, so one entry of each stands for it.
        table = np.empty(width * len(starts), np.min_scalar_type(len(cell)))
        table[slot] = np.arange(len(cell), dtype=table.dtype)
        slot = table.take(slot).astype(np.intp)
    weights: Array = np.bincount(slot, weight)
    residuals: Array = np.bincount(slot, residual)
    (held,) = (weights > 0).nonzero()
    counts = run_lengths(held.searchsorted(entry_starts if is_sparse else row_starts), len(held))
    cluster = cluster.take(held) if is_sparse else held - row_starts.repeat(counts)
    return Pairs(width, counts, cluster, weights.take(held), residuals.take(held))

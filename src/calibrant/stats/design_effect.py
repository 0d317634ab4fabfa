"""The design effect of clusters: how many times they raise the variance of binned residuals.

It is the cluster-robust variance, with Bell and McCaffrey's correction for leverage, over the
variance for independent cases. Its degrees of freedom are matched by moments, as Satterthwaite's.

References
----------
Kish (1965). Survey Sampling. Wiley.
Bell and McCaffrey (2002). Bias reduction in standard errors for linear regression with multi-stage
    samples. Survey Methodology 28.
Satterthwaite (1946). An approximate distribution of estimates of variance components. Biometrics
    Bulletin 2.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats, Ints, inner
from calibrant.core.sorting import distinct, run_lengths
from calibrant.data.groups import rows_by_code
from calibrant.stats.cells import CellTally, Clusters

# Clusters summed at a time: a table of so many by a few dozen bins stays in the cache.
_STRIP = 1 << 12

# A dense product beats a sparse one until it needs this many multiplications for each pair.
_DENSE_WORK = 1_500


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
    def effective_clusters(self) -> float:
        """Kish's effective number: how many clusters of equal weight these are worth."""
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


@dataclass(frozen=True, eq=False)
class Dependence:
    """Each bin's design effect (at least 1), and the correlation between bins.

    A design effect is a ratio of two variances that are both estimated from the outcomes. It stays
    steady when events are few, where a plain cluster-robust variance collapses.
    """

    design_effect: Floats
    df: float
    bin_df: Floats
    correlate: Callable[[], Floats] | None = None

    @cached_property
    def correlation(self) -> Floats | None:
        """It costs the most and is often not needed, so it is worked out on demand."""
        return None if self.correlate is None else self.correlate()


@cache
def independence(size: int) -> Dependence:
    return Dependence(np.broadcast_to(1.0, size), math.inf, np.broadcast_to(math.inf, size))


def dependence(
    clusters: ClusterSums,
    starts: Ints,
    factor: Floats | None,
    bin_weight: Floats,
    squares: Floats,
    mean: Floats,
    null: Floats,
    empirical: Floats,
) -> Dependence:
    """Compare clusters' summed residuals with their `empirical` variance as independent cases."""
    size = len(starts)
    concentration, variance = np.zeros((2, size))
    strips, part_squares = [], 0.0
    for pairs in clusters.binned(starts, factor):
        centred = _centred(pairs, bin_weight, mean)
        squared = centred * centred
        concentration += pairs.by_bin(pairs.weight**2)
        variance += pairs.by_bin(squared)
        part = np.bincount(pairs.cluster, squared)
        part_squares += inner(part, part)
        strips.append(pairs._replace(residual=centred))

    bin_clusters = bin_weight**2 / concentration
    several = bin_clusters > 1.5
    measurable = several & clusters.have_both_outcomes(starts)
    measured = measurable & (empirical > 0) & (variance > 0)
    effect = np.maximum(np.divide(variance, empirical, out=np.ones(size), where=measured), 1)
    largest = np.maximum(concentration / squares, 1)
    # Shared luck adds variance with the square of the rate, so a sample that happened to see few
    # events understates the effect that right forecasts would meet.
    shortfall = np.maximum(np.divide(null, empirical, out=np.ones(size), where=measured), 1)
    effect = np.maximum(effect, np.minimum(1 + (effect - 1) * shortfall, largest))
    # With nothing to measure in a bin, borrow from the others; with nothing at all, or with one
    # cluster filling the bin, assume that a cluster's cases always agree.
    borrowed = np.minimum(effect.max(), largest) if measured.any() else largest
    effect = np.where(several, np.where(measurable, effect, borrowed), largest)

    # A variance that a few clusters carry is known no better than from those few (Satterthwaite).
    contributing = float(variance.sum()) ** 2 / part_squares if part_squares else math.inf
    df = max(min(clusters.effective_clusters - 1, 2 * contributing), 1.0)
    bin_df = (bin_clusters - 1).clip(1, df)
    return Dependence(effect, df, bin_df, lambda: _correlation(strips, variance, measured))


def _centred(pairs: Pairs, bin_weight: Floats, mean: Floats) -> Floats:
    # Centring shrinks a large cluster's own residual; dividing restores it (Bell, McCaffrey 2002).
    leverage = np.minimum(pairs.weight / pairs.spread(bin_weight), 0.99)
    # A lone sum of skewed clusters has no other bins to steady it, and needs the jackknife's (CR3).
    kept = 1 - leverage if len(mean) == 1 else np.sqrt(1 - leverage)
    return np.asarray((pairs.residual - pairs.spread(mean) * pairs.weight) / kept)


def _correlation(strips: list[Pairs], variance: Floats, measured: Flags) -> Floats:
    if len(variance) == 1:
        return np.ones((1, 1))
    scale = np.where(measured, 1 / np.sqrt(np.maximum(variance, 1e-300)), 0)
    correlation: Floats = (scale[:, None] * sum(map(_products, strips)) * scale).clip(-1, 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def _products(pairs: Pairs) -> Floats:
    """Sum over clusters the product of their residuals in each two bins."""
    size = len(pairs.counts)
    if size**2 * pairs.width < _DENSE_WORK * len(pairs.cluster):
        table = np.zeros((size, pairs.width))
        table.ravel()[pairs.cluster + pairs.spread(pairs.width * np.arange(size))] = pairs.residual
        return table @ table.T
    from scipy.sparse import csr_array

    bounds = np.append(0, pairs.counts.cumsum())
    sparse = csr_array((pairs.residual, pairs.cluster, bounds), shape=(size, pairs.width))
    return np.asarray((sparse @ sparse.T).toarray())


def refined(
    runs: Ints, starts: Ints, weight: Floats, measure: Callable[[Ints], Dependence]
) -> Dependence:
    """Give each bin the effect of the coarse one that it lies in, as `measure` finds it.

    Bins within one coarse bin count as uncorrelated, which leaves their sum its variance.
    """
    coarse_starts, home = np.unique(runs.searchsorted(starts, "right") - 1, return_inverse=True)
    coarse = measure(coarse_starts)

    def correlate() -> Floats:
        assert coarse.correlation is not None
        share = np.sqrt(weight / np.bincount(home, weight)[home])
        between = coarse.correlation[np.ix_(home, home)] * share[:, None] * share
        return np.where(home[:, None] == home, np.eye(len(home)), between)

    return Dependence(coarse.design_effect[home], coarse.df, coarse.bin_df[home], correlate)

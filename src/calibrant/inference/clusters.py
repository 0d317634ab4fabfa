"""What clusters do to the variance of binned residuals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from calibrant.core.arrays import Flags, Floats, Ints, inner
from calibrant.inference.cluster_sums import ClusterSums, Pairs
from calibrant.inference.terms import NULL, SQUARES, WEIGHT

# A dense product beats a sparse one until it needs this many multiplications for each pair.
_DENSE_WORK = 1_500


@dataclass(frozen=True, eq=False)
class Dependence:
    """Each bin's design effect (at least 1), and the correlation between bins.

    A design effect is a ratio of two variances that are both estimated from the outcomes. It stays
    steady when events are few, where a plain cluster-robust variance collapses.
    """

    effect: Floats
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
    sums: Floats,
    mean: Floats,
    seen: Floats,
) -> Dependence:
    """Compare clusters' summed residuals with `seen`, their variance for independent cases."""
    size, bin_weight = len(starts), sums[WEIGHT]
    concentration, variance = np.zeros((2, size))
    strips, carried_squares = [], 0.0
    for pairs in clusters.binned(starts, factor):
        centred = _centred(pairs, bin_weight, mean)
        squared = centred * centred
        concentration += pairs.by_bin(pairs.weight**2)
        variance += pairs.by_bin(squared)
        carried = np.bincount(pairs.cluster, squared)
        carried_squares += inner(carried, carried)
        strips.append(pairs._replace(residual=centred))

    bin_clusters = bin_weight**2 / concentration
    several = bin_clusters > 1.5
    measurable = several & clusters.have_both_outcomes(starts)
    measured = measurable & (seen > 0) & (variance > 0)
    effect = np.maximum(np.divide(variance, seen, out=np.ones(size), where=measured), 1)
    worst = np.maximum(concentration / sums[SQUARES], 1)
    # Shared luck adds variance with the square of the rate, so a sample that happened to see few
    # events understates the effect that right forecasts would meet.
    shortfall = np.maximum(np.divide(sums[NULL], seen, out=np.ones(size), where=measured), 1)
    effect = np.maximum(effect, np.minimum(1 + (effect - 1) * shortfall, worst))
    # With nothing to measure in a bin, borrow from the others; with nothing at all, or with one
    # cluster filling the bin, assume that a cluster's cases always agree.
    borrowed = np.minimum(effect.max(), worst) if measured.any() else worst
    effect = np.where(several, np.where(measurable, effect, borrowed), worst)

    # A variance that a few clusters carry is known no better than from those few (Satterthwaite).
    carriers = float(variance.sum()) ** 2 / carried_squares if carried_squares else math.inf
    df = max(min(clusters.effective_count - 1, 2 * carriers), 1.0)
    bin_df = (bin_clusters - 1).clip(1, df)
    return Dependence(effect, df, bin_df, lambda: _correlation(strips, variance, measured))


def _centred(pairs: Pairs, bin_weight: Floats, mean: Floats) -> Floats:
    # Centring shrinks a large cluster's own residual; dividing restores it (Bell, McCaffrey 2002).
    leverage = np.minimum(pairs.weight / pairs.spread(bin_weight), 0.99)
    return np.asarray((pairs.residual - pairs.spread(mean) * pairs.weight) / np.sqrt(1 - leverage))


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

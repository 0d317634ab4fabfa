"""What clusters do to the variance of binned residuals."""

import math
from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Floats, Ints, inner
from calibrant.tally import Tally


@dataclass(frozen=True, eq=False)
class Dependence:
    """Each bin's design effect (at least 1), and the correlation between bins.

    A design effect is a ratio of two variances that are both estimated from the outcomes. It stays
    steady when events are few, where a plain cluster-robust variance collapses.
    """

    effect: Floats
    correlation: Floats | None
    df: float
    bin_df: Floats


def dependence(
    tally: Tally,
    starts: Ints,
    factor: Floats | None,
    mean: Floats,
    null: Floats,
    seen: Floats,
    squares: Floats,
) -> Dependence:
    """Compare clusters' summed residuals with `seen`, their variance for independent cases."""
    size = len(starts)
    entries = tally.clusters
    if entries is None:
        return Dependence(np.ones(size), None, math.inf, np.full(size, math.inf))
    from scipy.sparse import csr_array

    residual = entries.weight * tally.forecast[entries.cell] - entries.events
    if factor is not None:
        residual *= factor[entries.cell]
    bounds = np.append(np.searchsorted(entries.cell, starts), len(residual))
    # One complex matrix carries residuals and weights through a single pass that merges entries.
    by_cluster = csr_array((residual + 1j * entries.weight, entries.cluster, bounds)).tocsc()
    by_cluster.sum_duplicates()
    in_bin, weight = by_cluster.indices, by_cluster.data.imag
    bin_weight = np.add.reduceat(tally.weight, starts)
    concentration = np.bincount(in_bin, weight**2, size)

    # Centring shrinks a large cluster's own residual; dividing restores it (Bell, McCaffrey 2002).
    leverage = (weight / bin_weight[in_bin]).clip(max=0.99)
    centred = (by_cluster.data.real - mean[in_bin] * weight) / np.sqrt(1 - leverage)
    sums = csr_array((centred, in_bin, by_cluster.indptr), shape=by_cluster.shape[::-1])
    covariance = (sums.T @ sums).toarray()

    bin_clusters = bin_weight**2 / concentration
    both_outcomes = (
        np.add.reduceat(tally.events, starts) * np.add.reduceat(tally.misses, starts) > 0
    )
    measured = both_outcomes & (bin_clusters > 1.5) & (seen > 0) & (covariance.diagonal() > 0)
    effect = np.divide(covariance.diagonal(), seen, out=np.ones(size), where=measured).clip(1)
    worst = (concentration / squares).clip(1)
    # Shared luck adds variance with the square of the rate, so a sample that happened to see few
    # events understates the effect that right forecasts would meet.
    shortfall = np.divide(null, seen, out=np.ones(size), where=measured).clip(1)
    effect = np.maximum(effect, np.minimum(1 + (effect - 1) * shortfall, worst))
    # With nothing to measure in a bin, borrow from the others; with nothing at all, or with one
    # cluster filling the bin, assume that a cluster's cases always agree.
    borrowed = np.minimum(effect.max(), worst) if measured.any() else worst
    effect = np.where(measured | both_outcomes & (bin_clusters > 1.5), effect, borrowed)
    effect = np.where(bin_clusters > 1.5, effect, worst)

    scale = np.where(measured, 1 / np.sqrt(covariance.diagonal().clip(1e-300)), 0)
    correlation = (scale[:, None] * covariance * scale).clip(-1, 1)
    np.fill_diagonal(correlation, 1)
    cluster_weight = np.bincount(entries.cluster, entries.weight)
    clusters = tally.total**2 / inner(cluster_weight, cluster_weight)
    # A variance that a few clusters carry is known no better than from those few (Satterthwaite).
    carried = (sums * sums).sum(axis=1)
    carriers = 1 / inner(shares := carried / carried.sum(), shares) if carried.any() else math.inf
    df = max(min(clusters - 1, 2 * carriers), 1.0)
    return Dependence(effect, correlation, df, (bin_clusters - 1).clip(1, df))

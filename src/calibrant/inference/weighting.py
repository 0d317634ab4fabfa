"""How far outcomes would scatter under a perfect model, given the sampling weights."""

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.tally import CellTally

# Samples are often stratified at round forecasts, which 40 equal widths have as edges.
MASS_BINS, WIDTH_BINS = 32, 40


def null_moments(p: Floats, second: Floats, third: Floats, ratio: Floats) -> tuple[Floats, Floats]:
    """Return each cell's variance and absolute third cumulant, if cases are independent.

    `second` and `third` are those moments of the weights, and `ratio` is `event_weight_ratio`.
    """
    # Where non-events were thinned out and weighted up, a sampled row is far likelier to be an
    # event than its forecast says, and the usual sum of w^2 p (1 - p) is wrong many times over.
    q = 1 - p
    squares, cubes = second[0] + second[1] / ratio, third[0] + third[1] / ratio**2
    return squares * p * q * (q * ratio + p), cubes * p * q * np.abs((q * ratio) ** 2 - p**2)


def event_weight_ratio(tally: CellTally, moments: Floats) -> Floats:
    """Estimate, for each cell, an event's weight over that of a non-event with the same forecast.

    The pooled ratio is drawn toward 1, and each bin's toward that, by as much as chance explains.
    """
    starts = np.union1d(tally.starts(MASS_BINS, "mass"), tally.starts(WIDTH_BINS, "width"))
    sums = np.add.reduceat(moments[:3], starts, axis=-1)
    (both,) = np.nonzero(sums[0].all(axis=0))
    if not len(both):
        return np.ones(len(tally.forecast))
    cases, weight, squares = sums[..., both]
    mean = weight / cases
    precision = cases.prod(axis=0) / cases.sum(axis=0)
    scatter = (squares / mean**2 - cases).sum().clip(0) / max((cases - 1).sum(), 1)

    def beyond_chance(log_ratio: Floats, precision: Floats) -> Floats:
        excess = np.abs(log_ratio) - 3 * np.sqrt(scatter / precision)
        return np.asarray(np.sign(log_ratio) * excess.clip(0))

    seen = np.log(mean[1] / mean[0])
    pooled = beyond_chance(precision @ seen / precision.sum(), precision.sum())
    by_bin = np.interp(range(len(starts)), both, pooled + beyond_chance(seen - pooled, precision))
    return np.asarray(np.exp(by_bin).repeat(np.diff(starts, append=len(tally.forecast))))

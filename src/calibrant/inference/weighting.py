"""How far outcomes would scatter under a perfect model, given the sampling weights."""

import math

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.tally import Tally


def null_moments(tally: Tally, p: Floats) -> tuple[Floats, Floats]:
    """Return each cell's variance and absolute third cumulant, if cases are independent."""
    q = 1 - p
    if tally.moments is None:
        variance = tally.weight * p * q
        return variance, variance * np.abs(q - p)
    # Where non-events were thinned out and weighted up, a sampled row is far likelier to be an
    # event than its forecast says, and the usual sum of w^2 p (1 - p) is wrong many times over.
    ratio = event_weight_ratio(tally, tally.moments)
    squares = tally.moments[2, 0] + tally.moments[2, 1] / ratio
    cubes = tally.moments[3, 0] + tally.moments[3, 1] / ratio**2
    return squares * p * q * (q * ratio + p), cubes * p * q * np.abs((q * ratio) ** 2 - p**2)


def event_weight_ratio(tally: Tally, moments: Floats) -> float:
    """Estimate an event's weight over that of a non-event with the same forecast.

    It is averaged over bins of the forecast, and drawn toward 1 by as much as chance explains.
    """
    starts = np.union1d(tally.starts(32, "mass"), tally.starts(32, "width"))
    cases, weight, squares = np.add.reduceat(moments[:3], starts, axis=-1)
    both = cases.all(axis=0)
    if not both.any():
        return 1.0
    mean = (weight / cases.clip(1))[:, both]
    precision = cases.prod(axis=0)[both] / cases.sum(axis=0)[both]
    log_ratio = precision @ np.log(mean[1] / mean[0]) / precision.sum()
    scatter = (squares[:, both] / mean**2 - cases[:, both]).sum().clip(0)
    noise = math.sqrt(scatter / max((cases[:, both] - 1).sum(), 1) / precision.sum())
    return math.exp(math.copysign(max(abs(log_ratio) - 3 * noise, 0), log_ratio))

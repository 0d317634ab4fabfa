"""How far off a forecast may be: one rule for the whole, slices, classes, regions and the monitor.

A forecast p may be off by ``tau(p) = k * sqrt(p * (1 - p))``, which tightens toward 0 and 1. Every
such gap costs about the same log loss, k^2 / 2. The tolerance in points is tau at the event rate.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from calibrant.core.arrays import Floats

# k for a common event: 2.5 points at 50%, and 0.5 at 1%.
USUAL_SCALE = 0.05
# A rare event may be off by no more than this share of its rate.
_SHARE_OF_RATE = 0.2
# A range of forecasts fails when it is surely off by this many tolerances.
REGION_TOLERANCES = 3


def _rarer(rate: Any, n: Any) -> Any:
    """An outcome that never occurred counts as occurring once, so that k is never 0."""
    rarer = np.minimum(rate, 1 - rate)
    return np.where(rarer > 1e-15, rarer, 1 / np.maximum(n, 2))


def spread_at(rate: Any, n: Any) -> Any:
    """Return what turns k into points at the event rate of `n` cases."""
    rarer = _rarer(rate, n)
    return np.sqrt(rarer * (1 - rarer))


def default_tolerance(rate: Any, n: Any) -> Any:
    """Return the tolerance in points, for one event rate or an array of them.

    >>> default_tolerance(np.array([0.5, 0.1, 0.01]), 1_000).round(4)
    array([0.025, 0.015, 0.002])
    """
    rarer = _rarer(rate, n)
    return np.minimum(USUAL_SCALE * np.sqrt(rarer * (1 - rarer)), _SHARE_OF_RATE * rarer)


def forecast_floor(scale: Any) -> Any:
    """Nearer to 0 or 1 than this, forecasts are not told apart: 0.001% may well be 0.01%."""
    return np.minimum(scale**2 / 25, 0.5)


def tolerance_at(forecast: Any, scale: Any) -> Any:
    """Return tau, for k = `scale`.

    >>> tolerance_at(np.array([0.5, 0.99, 1]), 0.05).round(4)
    array([0.025 , 0.005 , 0.0005])
    """
    rarer = np.maximum(np.minimum(forecast, 1 - forecast), forecast_floor(scale))
    return scale * np.sqrt(rarer * (1 - rarer))


class Tolerance(NamedTuple):
    """The tolerance of one set of cases, in `points` at their event rate and as k, the `scale`.

    `spread` turns k into points. A tolerance that `is_stated` by the user bounds the plain mean
    gap, as its points suggest. `strictness` is its ratio to the default.
    """

    points: float
    scale: float
    spread: float
    strictness: float
    is_stated: bool

    def near(self, forecast: Floats) -> Floats:
        """Return what a narrow range of forecasts is allowed.

        Where the event has a rate of 0.1%, forecasts of 30% need be no closer than those of an
        event with a rate of 30%.
        """
        own = default_tolerance(forecast, math.inf) * min(self.strictness, 1)
        return np.asarray(np.maximum(tolerance_at(forecast, self.scale), own))

"""Move a step's edges back onto the input, where comparing with them is exact.

Another engine's `exp` may differ from NumPy's in the last bit, which is enough to land on the wrong
side of a stair. Comparing the input itself is safe from that, and is shorter too.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from calibrant.core.arrays import Floats, Ints
from calibrant.policy import steps

T = TypeVar("T")

_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class Traced(Generic[T]):
    """`value` is `path` applied to `origin`, and never falls as `origin` rises."""

    value: T
    origin: T
    path: steps.Chain

    @classmethod
    def start(cls, value: T) -> "Traced[T]":
        return cls(value, value, steps.Chain())

    def after(self, step: steps.Step, value: T) -> "Traced[T]":
        """Record that `step` turned this into `value`."""
        if not _never_falls(step):
            return self.start(value)
        return Traced(value, self.origin, self.path.then(step))

    def cuts(self, edges: Floats) -> tuple[Floats, slice]:
        """Find where `origin` takes `value` to each edge, and which pieces it can reach.

        There is a piece on either side of every edge, so the slice picks one more than the cuts.
        """
        if not self.path.steps:
            return edges, slice(None)
        with np.errstate(all="ignore"):
            first, last = np.searchsorted(edges, self.path(np.array([-1, 1]) * _LARGEST), "right")
            return _least_reaching(self.path, edges[first:last]), slice(first, last + 1)


def _never_falls(step: steps.Step) -> bool:
    match step:
        case steps.LogOdds():
            return step.up >= 0 and step.down >= 0
        case steps.Line():
            return step.slope >= 0
        case steps.Ramp() | steps.Stairs():
            return bool((step.values[1:] >= step.values[:-1]).all())
    return isinstance(step, steps.Sigmoid | steps.Logs)


def _least_reaching(path: steps.Chain, edges: Floats) -> Floats:
    """Bisect over all floats, counted in order."""
    high = np.full(edges.shape, _LARGEST).view(np.int64)
    low = -high
    for _ in range(64):
        middle = (low & high) + ((low ^ high) >> 1)  # Their sum could overflow.
        reached = path(_nth_float(middle)) >= edges
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return _nth_float(high)


def _nth_float(places: Ints) -> Floats:
    return np.asarray(np.copysign(np.abs(places).view(np.float64), places))

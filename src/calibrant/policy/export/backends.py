"""What keeps the SQL and ONNX exports in step with `transform` and `decide`: bounds and edges."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from calibrant.core.arrays import Floats, Ints
from calibrant.data.forecasts import ROUNDING, sum_slack
from calibrant.data.sample import rounding_of
from calibrant.policy import steps
from calibrant.policy.rules import Capacity
from calibrant.policy.steps import LARGEST_LOGIT, SMALLEST_LOGIT

PROBABILITIES = (-ROUNDING, 1 + ROUNDING)
SIGMOID_INPUTS = (SMALLEST_LOGIT, LARGEST_LOGIT)
DOUBLE_ROUNDING = rounding_of(np.empty(0))

T = TypeVar("T")

_LARGEST = np.finfo(np.float64).max


def row_sums(classes: int) -> tuple[float, float]:
    """Give the least and the most that a row of rounded probabilities may sum to."""
    slack = sum_slack(classes)
    return 1 - slack, 1 + slack


def least_reaching(threshold: float) -> float:
    """Give the least probability that counts as reaching a threshold."""
    return threshold / (1 + DOUBLE_ROUNDING)


def splits_ties(rule: object) -> bool:
    """Tell whether a rule takes only some of the rows that have one forecast."""
    return isinstance(rule, Capacity) and 0 < rule.share < 1


@dataclass(frozen=True)
class Traced(Generic[T]):
    """`value` is `path` applied to `origin`, and never falls as `origin` rises.

    Another engine's `exp` may differ from NumPy's in the last bit, which is enough to land on the
    wrong side of a stair. Moving a step's edges back onto `origin` makes the comparison exact, and
    shorter too.
    """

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
            return _preimages(self.path, edges[first:last]), slice(first, last + 1)


def _never_falls(step: steps.Step) -> bool:
    match step:
        case steps.LogOdds():
            return step.up >= 0 and step.down >= 0
        case steps.Line():
            return step.slope >= 0
        case steps.Ramp() | steps.Stairs():
            return bool((step.values[1:] >= step.values[:-1]).all())
    return isinstance(step, steps.Sigmoid | steps.Logs)


def _preimages(path: steps.Chain, edges: Floats) -> Floats:
    """Find the least input that reaches each edge, by bisection over all floats in order."""
    high = np.full(edges.shape, _LARGEST).view(np.int64)
    low = -high
    for _ in range(64):
        middle = (low & high) + ((low ^ high) >> 1)  # Their sum could overflow.
        reached = path(_nth_float(middle)) >= edges
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return _nth_float(high)


def _nth_float(places: Ints) -> Floats:
    return np.asarray(np.copysign(np.abs(places).view(np.float64), places))

"""The plain steps that every fitted calibrator is a chain of.

Whatever the method, applying, saving and exporting it need only know these. Some act on each
number alone, and the others on a row with one number a class.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrant.core.arrays import BLOCK, Array, Floats, Ints, blocks_of, layout_for, sigmoid
from calibrant.data.forecasts import Scale

# The sigmoids of these are about the nearest to 0 and 1 that a float can get.
SMALLEST_LOGIT = -700.0
LARGEST_LOGIT = 36.0

_TABLE_CELLS = 1 << 14


class Step(ABC):
    """A function of float64 arrays. It never changes its argument."""

    @abstractmethod
    def __call__(self, values: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Chain(Step):
    """Each step in turn. With no steps, it is the identity."""

    steps: tuple[Step, ...] = ()

    def __call__(self, values: Floats) -> Floats:
        for step in self.steps:
            values = step(values)
        return values

    def fill(self, out: Array, values: Array) -> Array:
        """Apply the steps to blocks of rows that fit the cache, in float64."""
        rows = max(BLOCK * len(values) // max(values.size, 1), 1)
        for block in blocks_of(len(values), rows):
            out[block] = self(values[block].astype(np.float64, layout_for(values), copy=False))
        return out

    def then(self, *steps: Step) -> "Chain":
        return Chain((*self.steps, *steps))


@dataclass(frozen=True, eq=False)
class LogOdds(Step):
    """up * ln(max(p, floor)) - down * ln(max(1 - p, headroom)): the logit, when both are 1."""

    floor: float
    headroom: float
    up: float = 1.0
    down: float = 1.0

    def __call__(self, values: Floats) -> Floats:
        event = np.log(np.maximum(values, self.floor))
        return self.up * event - self.down * np.log(np.maximum(1 - values, self.headroom))


@dataclass(frozen=True, eq=False)
class Line(Step):
    """slope * x + intercept. With a slope of 0 it is the intercept, even where x is infinite."""

    slope: float
    intercept: float = 0.0

    def __call__(self, values: Floats) -> Floats:
        if not self.slope:
            return np.full(values.shape, self.intercept)
        with np.errstate(over="ignore"):
            return self.slope * values + self.intercept


@dataclass(frozen=True, eq=False)
class Sigmoid(Step):
    """1 / (1 + exp(-x)), with x held between -700 and 36 so that it gives neither 0 nor 1."""

    def __call__(self, values: Floats) -> Floats:
        return sigmoid(values.clip(SMALLEST_LOGIT, LARGEST_LOGIT))


@dataclass(frozen=True, eq=False)
class Stairs(Step):
    """`values[i]` from `edges[i - 1]` up to, but not including, `edges[i]`."""

    edges: Floats
    values: Floats

    def __call__(self, values: Floats) -> Floats:
        return self.values.take(self._finder.count_up_to(values))

    @cached_property
    def _finder(self) -> "_Finder":
        return _Finder(self.edges)


@dataclass(frozen=True, eq=False)
class Ramp(Step):
    """Straight lines between `values` at strictly rising `knots`, and flat beyond the ends."""

    knots: Floats
    values: Floats

    def __call__(self, values: Floats) -> Floats:
        if len(self.knots) == 1:
            return np.full(values.shape, self.values[0])
        inside = values.clip(self.knots[0], self.knots[-1])
        piece = self._finder.count_up_to(inside)
        # Dividing first cannot overflow, as a slope between very close knots would.
        inside -= self.knots.take(piece)
        inside /= self._widths.take(piece)
        inside *= self._rises.take(piece)
        inside += self.values.take(piece)
        return inside

    @cached_property
    def _finder(self) -> "_Finder":
        return _Finder(self.knots[1:])

    @cached_property
    def _widths(self) -> Floats:
        return np.append(np.diff(self.knots), 1)

    @cached_property
    def _rises(self) -> Floats:
        return np.append(np.diff(self.values), 0)


@dataclass(frozen=True, eq=False)
class _Finder:
    """A search in sorted edges. For many values, a table answers wherever no edge is near."""

    edges: Floats

    def count_up_to(self, values: Floats) -> Ints:
        if values.size < _TABLE_CELLS or len(self.edges) < 8 or np.ptp(self._span) < 1e-200:
            return np.searchsorted(self.edges, values, side="right")
        found = self._table.take(self._cell(values))
        unsure = found < 0
        found[unsure] = np.searchsorted(self.edges, values[unsure], side="right")
        return found

    @cached_property
    def _span(self) -> tuple[float, float]:
        """What the table covers. A few far edges are left out, so that its cells stay narrow."""
        low, high = self.edges[[len(self.edges) // 4, -len(self.edges) // 4]].tolist()
        reach = 3 * (high - low)
        return max(low - reach, self.edges[0]), min(high + reach, self.edges[-1])

    def _cell(self, values: Floats) -> Ints:
        low, high = self._span
        margin = (high - low) / _TABLE_CELLS
        cell = values.clip(low - margin, high + margin)
        cell -= low - margin
        cell /= margin
        return cell.astype(np.intp)

    @cached_property
    def _table(self) -> Ints:
        # Rounding keeps order, so a value and an edge in different cells compare as the cells do.
        size = int(self._cell(np.array([np.inf]))[0]) + 1
        held = np.bincount(self._cell(self.edges), minlength=size)
        return np.where(held > 0, -1, np.cumsum(held))


@dataclass(frozen=True, eq=False)
class Logs(Step):
    """ln(max(p, floor)). With a floor of 0, a class that cannot occur gets minus infinity."""

    floor: float = 0.0

    def __call__(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values, self.floor))


@dataclass(frozen=True, eq=False)
class Softmax(Step):
    """exp(sharpness * x), over the row's sum. Minus infinity gives 0 at any sharpness."""

    sharpness: float = 1.0

    def __call__(self, values: Floats) -> Floats:
        shares: Floats = values - values.max(axis=1, keepdims=True)
        if self.sharpness:
            shares *= self.sharpness
            np.exp(shares, out=shares)
        else:
            shares = (shares > -np.inf).astype(values.dtype)
        shares /= np.einsum("nk->n", shares)[:, None]
        return shares


@dataclass(frozen=True, eq=False)
class Normalise(Step):
    """Each number over its row's sum. A row of zeros becomes even."""

    def __call__(self, values: Floats) -> Floats:
        total = values.sum(axis=1, keepdims=True)
        even = np.full_like(values, 1 / values.shape[1])
        return np.asarray(np.divide(values, total, out=even, where=total > 0))


@dataclass(frozen=True, eq=False)
class Affine(Step):
    """`weights @ x + bias`, or `weights * x + bias` where `weights` is a vector."""

    weights: Floats
    bias: Floats

    def __call__(self, values: Floats) -> Floats:
        mixed = np.empty_like(values, np.result_type(values, self.weights))
        if self.weights.ndim == 1:
            np.multiply(values, self.weights, out=mixed)
        else:
            np.matmul(values, self.weights.T, out=mixed)
        mixed += self.bias
        return mixed


@dataclass(frozen=True, eq=False)
class EachClass(Step):
    """One chain of scalar steps for each column."""

    chains: tuple[Chain, ...]

    def __call__(self, values: Floats) -> Floats:
        columns = zip(self.chains, np.ascontiguousarray(values.T), strict=True)
        return np.column_stack([chain(column) for chain, column in columns])


@dataclass(frozen=True, eq=False)
class Blend(Step):
    """The average of several chains' outputs, by `shares` that sum to 1."""

    shares: Floats
    chains: tuple[Chain, ...]

    def __call__(self, values: Floats) -> Floats:
        total = np.zeros_like(values)
        for share, chain in zip(self.shares, self.chains, strict=True):
            total += share * chain(values)
        return total


def unchanged(scale: Scale, *, has_classes: bool) -> Chain:
    """Give the steps that only turn forecasts into the probabilities that they state."""
    if has_classes:
        return Chain((Normalise() if scale == "probability" else Softmax(),))
    return Chain(() if scale == "probability" else (Sigmoid(),))

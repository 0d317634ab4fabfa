"""Steps that act on a row with one number a class."""

from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.maps.scalar import Chain, Step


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

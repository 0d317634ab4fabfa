"""Rows that have passed validation."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from calibrant.core.arrays import BLOCK, Array, Flags, Floats, Ints

ROUNDINGS: dict[type, float] = {np.float32: 2.0**-24, np.float64: 2.0**-51}

# Forecasts, outcomes and weights. No weights means 1 each.
Block: TypeAlias = tuple[Array, Flags, Floats | None]


class Sample(NamedTuple):
    """Forecasts and outcomes, with how the rows were drawn. No row has weight 0."""

    outcome: Flags
    forecast: Array
    sampling_weight: Floats | None = None
    cases: Floats | None = None
    cluster: Ints | None = None

    @property
    def n(self) -> int:
        """The number of cases."""
        return len(self.outcome) if self.cases is None else int(self.cases.sum())

    @property
    def weight(self) -> Floats | None:
        """What each row counts for in a point estimate."""
        if self.sampling_weight is None or self.cases is None:
            return self.cases if self.sampling_weight is None else self.sampling_weight
        return self.sampling_weight * self.cases

    @property
    def rounding(self) -> float:
        return rounding_of(self.forecast)

    def take(self, rows: Ints | Flags | slice) -> "Sample":
        return Sample._make(None if column is None else column[rows] for column in self)

    def blocks(self) -> Iterable[Block]:
        return in_blocks(self.forecast, self.outcome, self.weight)


def rounding_of(forecast: Array) -> float:
    """Return the relative error with which a typed forecast, such as 0.7, was stored."""
    return ROUNDINGS[np.float32 if forecast.dtype == np.float32 else np.float64]


def in_blocks(forecast: Array, outcome: Flags, weight: Floats | None) -> Iterable[Block]:
    """Cut rows into blocks, with forecasts as float64."""
    if 0 < len(forecast) <= BLOCK:
        return [(forecast.astype(np.float64, copy=False), outcome, weight)]
    return _long_blocks(forecast, outcome, weight)


def _long_blocks(forecast: Array, outcome: Flags, weight: Floats | None) -> Iterator[Block]:
    for start in range(0, len(forecast), BLOCK):
        rows = slice(start, start + BLOCK)
        block = forecast[rows].astype(np.float64, copy=False)
        yield block, outcome[rows], None if weight is None else weight[rows]

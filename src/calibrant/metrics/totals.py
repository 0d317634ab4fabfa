"""Summed losses, which add exactly over batches of rows."""

import math
from typing import NamedTuple, Self

import numpy as np

from calibrant.core.arrays import Floats, inner
from calibrant.core.blocks import blocks_of
from calibrant.core.result import Undefined
from calibrant.core.sample import BLOCK, Sample
from calibrant.metrics.scores import CERTAIN_MISS, squared_error, surprise


class Totals(NamedTuple):
    """`surprise` leaves out the cases whose outcome was given no chance: those `missed`."""

    weight: float = 0.0
    squared: float = 0.0
    surprise: float = 0.0
    weight_not_missed: float = 0.0
    missed: int = 0

    @classmethod
    def of(cls, sample: Sample) -> Self:
        parts = []
        for rows in map(sample.take, blocks_of(len(sample.outcome), 2 * BLOCK)):
            p, y = rows.forecast.astype(np.float64, copy=False), rows.outcome
            parts.append(cls.of_losses(squared_error(p, y), surprise(p, y), rows))
        return cls.added(parts)

    @classmethod
    def of_losses(cls, squared: Floats, surprises: Floats, rows: Sample) -> Self:
        weight, total = _sum(None, rows), _sum(surprises, rows)
        if total < math.inf:
            return cls(weight, _sum(squared, rows), total, weight)
        missed = surprises == math.inf
        others = rows.take(~missed)
        kept = _sum(surprises[~missed], others), _sum(None, others)
        return cls(weight, _sum(squared, rows), *kept, rows.take(missed).n)

    @classmethod
    def added(cls, parts: list[Self]) -> Self:
        *sums, missed = map(math.fsum, zip(*parts, strict=True))
        return cls._make([*sums, int(missed)])

    @property
    def brier(self) -> float:
        return self.squared / self.weight

    @property
    def log_loss(self) -> float:
        return Undefined(CERTAIN_MISS, math.inf) if self.missed else self.surprise / self.weight

    @property
    def log_loss_without_misses(self) -> float:
        if not self.weight_not_missed:
            return Undefined("Every outcome was given a probability of 0.")
        return self.surprise / self.weight_not_missed


def _sum(values: Floats | None, rows: Sample) -> float:
    weight = rows.weight
    if values is None:
        return float(len(rows.outcome) if weight is None else weight.sum())
    return float(np.add.reduce(values)) if weight is None else inner(values, weight)

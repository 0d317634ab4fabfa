"""Proper scores, AUC and sharpness, and summed losses that add over batches."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np

from calibrant.core.arrays import BLOCK, SHORT, Array, Flags, Floats, blocks_of, inner
from calibrant.core.result import Undefined
from calibrant.data.sample import Sample, in_blocks
from calibrant.stats.cells import CellTally

Loss = Callable[[Floats, Flags], Floats]

CERTAIN_MISS = "A forecast of exactly 0 or 1 turned out wrong."
ONE_OUTCOME = "Every outcome is the same."
_ONES = np.ones(SHORT)


def squared_error(forecast: Floats, outcome: Flags) -> Floats:
    error = forecast - outcome
    error *= error
    return error


@np.errstate(divide="ignore")
def log_losses(forecast: Floats, outcome: Flags) -> Floats:
    given = forecast - ~outcome
    np.abs(given, out=given)
    np.log(given, out=given)
    return np.negative(given, out=given)


LOSSES: dict[str, Loss] = {"brier": squared_error, "log_loss": log_losses}


def mean_loss(forecasts: Array, outcomes: Flags, weights: Floats | None, loss: Loss) -> float:
    """Average one loss. Where both are wanted, `Totals` has them."""
    total = mass = 0.0
    for forecast, outcome, weight in in_blocks(forecasts, outcomes, weights):
        losses = loss(forecast, outcome)
        if weight is None and len(losses) <= SHORT:
            # On few rows, NumPy's own sum costs more than the losses.
            total += losses.dot(_ONES[: len(losses)])
        else:
            total += float(np.add.reduce(losses)) if weight is None else inner(losses, weight)
        mass += len(losses) if weight is None else weight.sum()
    if total == math.inf:
        return Undefined(CERTAIN_MISS, math.inf)
    return float(total / mass)


def area_under_curve(tally: CellTally) -> float:
    events = tally.events.sum()
    misses = tally.total - events
    if not (events > 0 and misses > 0):
        return Undefined(ONE_OUTCOME)
    # The events' summed mid-ranks, less what they owe to outranking each other (Mann, Whitney).
    ranks = inner(tally.events, tally.cumulative_weight) - inner(tally.events, tally.weight) / 2
    return min(max(float((ranks / events - events / 2) / misses), 0.0), 1.0)


def mean_area(areas: Iterable[float]) -> float:
    """Average the AUCs of the classes that have one."""
    defined = [area for area in areas if not math.isnan(area)]
    return math.fsum(defined) / len(defined) if defined else Undefined(ONE_OUTCOME)


def sharpness(tally: CellTally) -> float:
    """Return the variance of the forecasts: how far they dare to leave their mean."""
    return inner(tally.weight, (tally.forecast - tally.mean_forecast) ** 2) / tally.total


def mean_of_losses(losses: Floats, weight: Floats | None, why_infinite: str) -> float:
    mean = float(np.average(losses, weights=weight))
    return Undefined(why_infinite, math.inf) if mean == math.inf else mean


class Totals(NamedTuple):
    """`log_loss_sum` leaves out the cases whose outcome was given no chance: those `missed`."""

    weight: float = 0.0
    squared: float = 0.0
    log_loss_sum: float = 0.0
    weight_not_missed: float = 0.0
    missed: int = 0

    @classmethod
    def of(cls, sample: Sample) -> Self:
        parts = []
        for rows in map(sample.take, blocks_of(len(sample.outcome), 2 * BLOCK)):
            p, y = rows.forecast.astype(np.float64, copy=False), rows.outcome
            parts.append(cls.of_losses(squared_error(p, y), log_losses(p, y), rows))
        return cls.added(parts)

    @classmethod
    def of_losses(cls, squared: Floats, logs: Floats, rows: Sample) -> Self:
        weight, total = _sum(None, rows), _sum(logs, rows)
        if total < math.inf:
            return cls(weight, _sum(squared, rows), total, weight)
        missed = logs == math.inf
        others = rows.take(~missed)
        kept = _sum(logs[~missed], others), _sum(None, others)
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
        return Undefined(CERTAIN_MISS, math.inf) if self.missed else self.log_loss_sum / self.weight

    @property
    def log_loss_without_misses(self) -> float:
        if not self.weight_not_missed:
            return Undefined("Every outcome was given a probability of 0.")
        return self.log_loss_sum / self.weight_not_missed


def _sum(values: Floats | None, rows: Sample) -> float:
    weight = rows.weight
    if values is None:
        return float(len(rows.outcome) if weight is None else weight.sum())
    return float(np.add.reduce(values)) if weight is None else inner(values, weight)

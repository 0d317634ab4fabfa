"""Cross-fitting: whatever is learnt from outcomes is scored on rows that played no part in it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from calibrant.calibrators.folds import FOLDS, each_fold, shuffled_cases, shuffled_folds
from calibrant.calibrators.weights import discounted
from calibrant.core.arrays import Array, Floats, Ints
from calibrant.core.result import Estimate, Result
from calibrant.core.sorting import distinct, lexical_order
from calibrant.data.dataset import Dataset
from calibrant.data.sample import Sample
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain
from calibrant.stats.cells import in_order

# Past this many rows, half of them fit as well as four fifths.
_TWO_FOLD_ROWS = 100_000

_Rows = TypeVar("_Rows", bound=Dataset)


@dataclass(frozen=True)
class Recalibration(Result):
    """The same rule on probabilities that were recalibrated on other rows.

    `gain` is what miscalibration costs, a case. `flipped` is the share of decisions that change.
    """

    gain: Estimate
    flipped: float


@dataclass(frozen=True, eq=False)
class Dealt:
    """Rows in rising order of forecast, each in one fold. `source` says which row each was."""

    sample: Sample
    source: Ints
    fold: Array

    @cached_property
    def folds(self) -> list[tuple[Ints, Ints]]:
        """The rows to learn from and those to score, for each fold that has both."""
        return [
            (np.flatnonzero(fit), np.flatnonzero(scored)) for fit, scored in each_fold(self.fold)
        ]

    @property
    def can_cross(self) -> bool:
        return bool(self.folds)

    def recalibrated(self, rows: _Rows, fit: Callable[[_Rows], Chain]) -> Floats:
        """Give each of `rows`, which are in this order, the probabilities of the other folds."""
        rows = discounted(rows)
        fixed = np.empty(rows.forecast.shape)
        for others, scored in self.folds:
            new = rows.forecast[scored]
            fixed[scored] = fit(rows.take(others)).fill(np.empty(new.shape), new)
        return fixed

    def recalibrated_event(self) -> Floats:
        from calibrant.calibrators.averaging import average_curves

        rows = Binary.of(self.sample)
        return self.recalibrated(rows, average_curves)


def deal(sample: Sample, further: Iterable[Array] = ()) -> Dealt:
    """Deal out clusters, or else cases. Sorting first, by `further` too, makes order irrelevant."""
    ordered, source = in_order(sample)
    if (ordered.forecast[1:] == ordered.forecast[:-1]).any():
        source = lexical_order(
            [*further, *(key for key in sample[2:] if key is not None), *sample[:2]]
        )
        ordered = sample.take(source)
    sample, rng = ordered, np.random.default_rng(0)
    folds = 2 if len(source) > _TWO_FOLD_ROWS else FOLDS
    if sample.cluster is not None:
        codes = distinct(sample.cluster)[1]
        return Dealt(sample, source, shuffled_folds(codes.max() + 1, folds, rng)[codes])
    if sample.cases is None:
        return Dealt(sample, source, shuffled_folds(len(source), folds, rng))
    shares = shuffled_cases(sample.cases, folds, rng)
    row, fold = shares.nonzero()
    cases = shares[row, fold].astype(np.float64)
    return Dealt(sample.take(row)._replace(cases=cases), source[row], fold)


def mean_of(values: Array, sample: Sample) -> float:
    return float(np.average(values, weights=sample.weight))

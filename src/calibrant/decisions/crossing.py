"""Cross-fitting: whatever is learnt from outcomes is scored on rows that played no part in it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from calibrant.calibrators.folds import FOLDS
from calibrant.calibrators.rows import Rows, discounted
from calibrant.core.arrays import Array, Flags, Floats, Ints
from calibrant.core.result import Estimate, Result
from calibrant.core.sample import Sample
from calibrant.maps import Chain

# Past this many rows, half of them fit as well as four fifths.
_TWO_FOLD_ROWS = 100_000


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
    fold: Ints

    def folds(self) -> Iterator[Flags]:
        """Mark the rows to score, for each fold that leaves some to learn from."""
        for each in range(FOLDS):
            scored = self.fold == each
            if scored.any() and not scored.all():
                yield scored

    @property
    def can_cross(self) -> bool:
        return bool(self.fold.min() < self.fold.max())

    def recalibrated(self, rows: Rows, fit: Callable[[Rows], Chain]) -> Floats:
        """Give each of `rows`, which are in this order, the probabilities of the other folds."""
        sample = self.sample
        if sample.sampling_weight is not None or sample.cluster is not None:
            rows = discounted(rows, sample.sampling_weight, sample.cases)
        fixed = np.empty(rows.forecast.shape)
        for scored in self.folds():
            new = rows.forecast[scored]
            fixed[scored] = fit(rows.take(~scored)).fill(np.empty(new.shape), new)
        return fixed

    def recalibrated_event(self) -> Floats:
        from calibrant.calibrators.averaging import average_curves

        outcome, forecast, _, cases, cluster = self.sample
        rows = Rows(forecast, outcome, "probability", cases, cluster)
        return self.recalibrated(rows, average_curves)


def deal(sample: Sample, further: Iterable[Array] = ()) -> Dealt:
    """Deal out clusters, or else cases. Sorting first, by `further` too, makes order irrelevant."""
    source = np.argsort(sample.forecast)
    if not np.diff(sample.forecast[source]).all():
        source = np.lexsort(
            [*further, *(key for key in sample[2:] if key is not None), *sample[:2]]
        )
    sample, rng = sample.take(source), np.random.default_rng(0)
    folds = 2 if len(source) > _TWO_FOLD_ROWS else FOLDS
    if sample.cluster is not None:
        codes = np.unique(sample.cluster, return_inverse=True)[1]
        return Dealt(sample, source, rng.permutation(codes.max() + 1)[codes] % folds)
    if sample.cases is None:
        return Dealt(sample, source, rng.permutation(len(source)) % folds)
    shares = rng.multinomial(sample.cases.astype(np.int64), [1 / folds] * folds)
    row, fold = shares.nonzero()
    cases = shares[row, fold].astype(np.float64)
    return Dealt(sample.take(row)._replace(cases=cases), source[row], fold)


def mean_of(values: Array, sample: Sample) -> float:
    return float(np.average(values, weights=sample.weight))

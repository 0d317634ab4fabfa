"""What the checks of all rules share: the window near a threshold, and cross-fitting."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from calibrant.calibrators.folds import FOLDS, each_fold, shuffled_cases, shuffled_folds
from calibrant.calibrators.preprocessing import effectively_weighted
from calibrant.core.arrays import Array, Flags, Floats, Ints, logit, sigmoid
from calibrant.core.result import Estimate, Result
from calibrant.core.sorting import distinct, lexical_order
from calibrant.data.dataset import Dataset
from calibrant.data.sample import Sample
from calibrant.kinds.binary import Binary
from calibrant.policy.rules import Rule, reaches
from calibrant.policy.steps import Chain
from calibrant.stats.cells import in_order, tally_of
from calibrant.stats.residuals import WHOLE, Residuals
from calibrant.stats.tails import ALPHA
from calibrant.stats.verdict import Verdict, default_tolerance, local_tolerance

# "Near the threshold" reaches this far to each side, in logits.
_HALF_WIDTH = 0.5

# Past this many rows, half of them fit as well as four fifths.
_TWO_FOLD_ROWS = 100_000

_Rows = TypeVar("_Rows", bound=Dataset)


@dataclass(frozen=True)
class Window(Result):
    """The forecasts near a threshold, from `low` to `high`. `gap` is predicted less observed."""

    low: float
    high: float
    n: int
    predicted: float
    observed: float
    gap: Estimate
    tolerance: float
    verdict: Verdict


def window_around(threshold: Floats) -> tuple[Floats, Floats]:
    return sigmoid(logit(threshold) - _HALF_WIDTH), sigmoid(logit(threshold) + _HALF_WIDTH)


def window_at(sample: Sample, threshold: float | Floats, tolerance: float | None) -> Window | None:
    """Judge the rows that lie near the threshold, which may be each row's own."""
    centre = np.atleast_1d(threshold)
    low, high = window_around(centre)
    inside: Flags = reaches(sample.forecast, low) & ~reaches(sample.forecast, high)
    if not inside.any():
        return None
    centre, low, high = (each[inside] if len(each) > 1 else each for each in (centre, low, high))
    near = sample.take(np.flatnonzero(inside))
    gaps = Residuals(tally_of(near)).binned(WHOLE)
    rates = gaps.predicted / gaps.weight, gaps.observed / gaps.weight, *gaps.rate_bounds(ALPHA / 2)
    predicted, observed, least, most = (float(rate[0]) for rate in rates)
    gap = Estimate(predicted - observed, predicted - most, predicted - least)
    rate = mean_of(sample.outcome, sample)
    tolerance = tolerance or default_tolerance(rate, sample.n)
    allowed = float(local_tolerance(tolerance, rate, centre.mean(keepdims=True), sample.n)[0])
    verdict = Verdict.of(max(gap.low, -gap.high), max(gap.high, -gap.low), allowed)
    edges = float(low.min()), float(high.max())
    return Window(*edges, near.n, predicted, observed, gap, allowed, verdict)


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
        rows = effectively_weighted(rows)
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Check(Result):
    """A rule, and how it fares on `n` cases.

    `pays` says whether it surely beats doing without the model (True) or surely does not (False).
    For an accuracy target it says whether a cut-off is certified, or none reaches the target.
    """

    rule: Rule
    threshold: float
    n: int
    pays: bool | None
    near: Window | None = None
    recalibration: Recalibration | None = None

    @property
    def fails_near_threshold(self) -> bool:
        """Whether the forecasts are surely off at a place where that changes decisions."""
        off = self.near is not None and self.near.verdict is Verdict.MISCALIBRATED
        return off and not self.rule.reads_raw


@dataclass(frozen=True)
class Rival(Result):
    """One action for every case: its mean cost, and what the rule saves over it."""

    name: str
    cost: float
    saving: Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class CostCheck(Check):
    """Mean costs a case. `shares` gives each action's share of the cases."""

    cost: Estimate
    shares: dict[str, float]
    rivals: tuple[Rival, ...]

    @property
    def best_rival(self) -> Rival:
        return min(self.rivals, key=lambda rival: rival.cost)


def all_above(estimates: Iterable[Estimate], level: float = 0.0) -> bool | None:
    """Say whether every value surely exceeds `level`, or one surely does not."""
    found = list(estimates)
    if all(estimate.low > level for estimate in found):
        return True
    return False if any(estimate.high <= level for estimate in found) else None

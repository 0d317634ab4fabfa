"""What the checks of all rules share: the window near a threshold, and cross-fitting."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from calibrant.calibrators.folds import N_FOLDS, Fold, make_folds
from calibrant.calibrators.preprocessing import effectively_weighted
from calibrant.core.arrays import Array, Flags, Floats, logit, sigmoid
from calibrant.core.result import Estimate, Result
from calibrant.data.dataset import Dataset
from calibrant.data.sample import Sample
from calibrant.kinds.binary import Binary
from calibrant.policy.rules import Rule, reaches
from calibrant.policy.steps import Chain
from calibrant.stats.cells import tally_of
from calibrant.stats.criteria import Criteria
from calibrant.stats.residuals import WHOLE, Residuals
from calibrant.stats.verdict import Verdict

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
    confidence: float


def window_around(threshold: Floats) -> tuple[Floats, Floats]:
    return sigmoid(logit(threshold) - _HALF_WIDTH), sigmoid(logit(threshold) + _HALF_WIDTH)


def window_at(sample: Sample, threshold: float | Floats, criteria: Criteria) -> Window | None:
    """Judge the rows that lie near the threshold, which may be each row's own."""
    centre = np.atleast_1d(threshold)
    low, high = window_around(centre)
    inside: Flags = reaches(sample.forecast, low) & ~reaches(sample.forecast, high)
    if not inside.any():
        return None
    centre, low, high = (each[inside] if len(each) > 1 else each for each in (centre, low, high))
    near = sample.take(np.flatnonzero(inside))
    gaps = Residuals(criteria.applied_to(tally_of(near))).binned(WHOLE)
    rates = gaps.mean_forecast, gaps.rate, *gaps.rate_bounds(criteria.alpha / 2)
    predicted, observed, least, most = (float(rate[0]) for rate in rates)
    gap = Estimate(predicted - observed, predicted - most, predicted - least)
    tolerance = criteria.tolerance_for(mean_of(sample.outcome, sample), sample.n)
    allowed = float(tolerance.near(centre.mean(keepdims=True))[0])
    verdict = Verdict.of(max(gap.low, -gap.high), max(gap.high, -gap.low), allowed)
    edges = float(low.min()), float(high.max())
    return Window(*edges, near.n, predicted, observed, gap, allowed, verdict, criteria.confidence)


@dataclass(frozen=True)
class Recalibration(Result):
    """The same rule on probabilities that were recalibrated on other rows.

    `gain` is what miscalibration costs, a case. `flipped` is the share of decisions that change.
    """

    gain: Estimate
    flipped: float


def split_for_check(rows: _Rows) -> tuple[_Rows, list[Fold]]:
    """Return the rows, an event's in rising order of forecast, and splits that score each once.

    An audit's slices play no part, so that it finds what `decide` does.
    """
    n_folds = 2 if len(rows) > _TWO_FOLD_ROWS else N_FOLDS
    whole = replace(rows, groups={}, policy_groups={})
    folds = make_folds(whole, n_folds, forward=False)
    return folds.take(), folds.splits


def cross_fitted(rows: _Rows, splits: list[Fold], fit: Callable[[_Rows], Chain]) -> Floats:
    """Give each row the probabilities of a calibrator that was fitted on the other folds."""
    rows = effectively_weighted(rows)
    calibrated = np.empty(rows.forecast.shape)
    for split in splits:
        train, test = map(np.flatnonzero, split)
        new = rows.forecast[test]
        calibrated[test] = fit(rows.take(train)).fill(np.empty(new.shape), new)
    return calibrated


def cross_fitted_event(sample: Sample, splits: list[Fold]) -> Floats:
    """Recalibrate an event's probabilities as the default calibrator does."""
    from calibrant.calibrators.averaging import average_curves

    return cross_fitted(Binary.of(sample), splits, average_curves)


def mean_of(values: Array, sample: Sample) -> float:
    return float(np.average(values, weights=sample.weight))


@dataclass(frozen=True, eq=False, kw_only=True)
class Check(Result):
    """A rule, and how it fares on `n` cases.

    `pays` says whether it surely beats doing without the model (True) or surely does not (False).
    For an accuracy target it says whether a cut-off is certified, or none reaches the target.
    Where the rows cannot show either, `withheld` says why.
    """

    rule: Rule
    threshold: float
    n: int
    confidence: float
    pays: bool | None
    withheld: Literal["untried", "in doubt"] | None = None
    near: Window | None = None
    recalibration: Recalibration | None = None

    @property
    def fails_near_threshold(self) -> bool:
        """Whether the forecasts are surely off at a place where that changes decisions."""
        off = self.near is not None and self.near.verdict is Verdict.MISCALIBRATED
        return off and not self.rule.reads_raw

    @property
    def needs_recalibration(self) -> bool:
        """Whether miscalibration surely changes decisions for the worse."""
        is_costly = self.recalibration is not None and self.recalibration.gain.low > 0
        return is_costly or self.fails_near_threshold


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

"""What the action of least expected cost achieves: for one event, and by a cost matrix."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from calibrant.calibrators.folds import Fold
from calibrant.core.arrays import Array, Flags, Floats, Ints
from calibrant.core.result import Estimate, Result, Undefined
from calibrant.core.sorting import run_starts
from calibrant.data.forecasts import Chances
from calibrant.data.sample import Sample
from calibrant.decisions.benefit import NetBenefit, benefit_of, grid_to, mean_from, sums_from_each
from calibrant.decisions.checks import (
    CostCheck,
    Recalibration,
    Rival,
    all_above,
    cross_fitted,
    cross_fitted_event,
    mean_of,
    split_for_check,
    window_at,
)
from calibrant.decisions.costs import OUTCOMES, VARIES, Costs
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.rules import ACTIONS, CostMatrix, Review, RowCosts, reaches
from calibrant.policy.steps import Chain
from calibrant.stats.criteria import Criteria
from calibrant.stats.influence import Swings, estimate_mean

_PASS, _REVIEW, _ACT = range(len(ACTIONS))
# A tuned threshold jumps with the very rows that also score it, in other folds. That can double
# the variance that the rows alone show.
_TUNING_INFLATION = math.sqrt(2)

_MAX_RIVALS = 5


@dataclass(frozen=True)
class Tuned(Result):
    """The one threshold that was cheapest on these rows.

    `cost`, and `saving` over the rule, score each fold at the best threshold of the other folds.
    """

    threshold: float
    cost: float
    saving: Estimate


@dataclass(frozen=True, eq=False)
class Sweep(Result):
    """Acting from each of `thresholds`: the mean cost, and the shares of cases and of events.

    `start` is the place of the rule's own threshold or, if it has none, of the typical row's.
    """

    thresholds: Floats
    cost: Floats
    acted: Floats
    caught: Floats
    start: int


@dataclass(frozen=True, eq=False, kw_only=True)
class ThresholdCheck(CostCheck):
    """A saving is a simple rule's mean cost less this rule's."""

    costs: Costs
    acted: float
    cost_of_all: float
    cost_of_none: float
    saving_over_all: Estimate
    saving_over_none: Estimate
    tuned: Tuned | None
    sweep: Sweep
    net_benefit: NetBenefit


class _CostTable:
    """What each row pays for each action, with the outcomes as they were and with each reversed."""

    def __init__(
        self, sample: Sample, costs: Costs, amounts: Mapping[str, Floats], criteria: Criteria
    ) -> None:
        self.criteria = criteria
        self.sample, self.rule, self.amounts = sample, costs.rule, amounts
        fp, fn, tp, tn = (amounts.get(name, getattr(costs, name)) for name in OUTCOMES)
        self.harm, self.benefit = np.atleast_1d(fp - tn, fn - tp)
        review = costs.review or 0.0
        # Each action's price without the event, and then with it.
        self._prices = tn, tn + review, fp, fn, tp + review, tp
        self._outcomes = np.array([sample.outcome, ~sample.outcome], np.uint8) * len(ACTIONS)

    def choose(self, forecast: Array) -> Array:
        if isinstance(self.rule, RowCosts):
            return _act_on(self.rule.decide(forecast, **self.amounts))
        if isinstance(self.rule, Review):
            return self.rule.levels(forecast)
        return _act_on(self.rule.decide(forecast))

    def incurred(self, action: Array | int) -> Floats:
        """Return two rows of costs: as they were, and under the other outcome."""
        choice = self._outcomes + np.asarray(action, np.uint8)
        if any(map(np.ndim, self._prices)):
            return np.asarray(np.choose(choice, self._prices), np.float64)
        return np.array(self._prices, np.float64)[choice]

    def mean(self, incurred: Floats) -> Estimate:
        return estimate_mean(
            incurred[0],
            self.sample,
            self.criteria,
            Swings.of(incurred[0], incurred[1], self.sample),
        )

    def rival(self, name: str, action: int, incurred: Floats) -> Rival:
        """Hold one action for every row against what was `incurred`."""
        flat = self.incurred(action)
        cost = mean_of(flat[0], self.sample)
        flat -= incurred
        return Rival(name, cost, self.mean(flat))

    def break_even(self) -> Floats:
        """Return the one threshold that all rows share, or else each row's own."""
        stake = self.harm + self.benefit
        own: Floats = np.divide(self.harm, stake, out=np.zeros(stake.shape), where=stake > 0)
        live = own[stake > 0]
        return np.array([np.median(live)]) if len(live) and np.ptp(live) < 1e-9 else own


def check_threshold(rows: Binary, costs: Costs, criteria: Criteria) -> ThresholdCheck:
    """Costs that vary by row are the `extra` of `rows`."""
    rows, splits = split_for_check(rows)
    sample = rows.target
    table = _CostTable(sample, costs, rows.extra, criteria)
    rule, action = table.rule, table.choose(sample.forecast)
    incurred = table.incurred(action)
    cost = table.mean(incurred)

    offered = {_ACT: "acting on all", _PASS: "acting on none"}
    if isinstance(rule, Review):
        offered[_REVIEW] = "reviewing all"
    rivals = tuple(table.rival(name, each, incurred) for each, name in offered.items())
    extra = np.where(sample.outcome, -table.benefit, table.harm)

    own = table.break_even()
    typical = float(np.median(own))
    threshold = typical if len(own) == 1 else VARIES
    if isinstance(rule, Review):
        threshold, edges = rule.threshold, (rule.review_from, rule.threshold)
        own = np.where(sample.forecast < typical, *edges)
    grid = grid_to(max(float(sample.forecast[int(0.995 * len(action))]), 2 * typical))
    sweep = _sweep(sample, extra, rivals[1].cost, grid, typical)
    if threshold == typical:
        # The same cost, summed in another order, could be rounded the other way on the page.
        sweep.cost[sweep.start] = cost.value
    shares = {ACTIONS[each]: mean_of(action == each, sample) for each in offered}
    can_tune = splits and not isinstance(rule, Review)
    return ThresholdCheck(
        rule=rule,
        threshold=threshold,
        n=sample.n,
        confidence=criteria.confidence,
        pays=all_above(rival.saving for rival in rivals),
        near=window_at(sample, own, criteria),
        recalibration=_recalibration(splits, table, action, incurred) if splits else None,
        cost=cost,
        shares=shares,
        rivals=rivals,
        costs=replace(costs, review=None if costs.review is None else float(costs.review)),
        acted=shares["act"],
        cost_of_all=rivals[0].cost,
        cost_of_none=rivals[1].cost,
        saving_over_all=rivals[0].saving,
        saving_over_none=rivals[1].saving,
        tuned=_tuned(splits, table, extra, incurred) if can_tune else None,
        sweep=sweep,
        net_benefit=benefit_of(sample, grid),
    )


def _act_on(chosen: Flags) -> Array:
    return chosen * np.uint8(_ACT)


def _recalibration(
    splits: list[Fold], table: _CostTable, action: Array, incurred: Floats
) -> Recalibration:
    after = table.choose(cross_fitted_event(table.sample, splits))
    saved = table.incurred(after)
    np.subtract(incurred, saved, out=saved)
    return Recalibration(table.mean(saved), mean_of(after != action, table.sample))


def _tuned(splits: list[Fold], table: _CostTable, extra: Floats, incurred: Floats) -> Tuned:
    sample = table.sample
    extra = extra if sample.weight is None else extra * sample.weight
    act = np.zeros(len(extra), bool)
    for split in splits:
        train, test = map(np.flatnonzero, split)
        best = _cheapest(sample.forecast[train], extra[train])
        act[test] = reaches(sample.forecast[test], best)
    tuned = table.incurred(_act_on(act))
    best = _cheapest(sample.forecast, extra)
    cost = mean_of(tuned[0], sample)
    saving = table.mean(np.subtract(incurred, tuned, out=tuned))
    margin = _TUNING_INFLATION * (saving.high - saving.value)
    widened = Estimate(saving.value, saving.value - margin, saving.value + margin)
    return Tuned(best, cost, widened if math.isfinite(margin) else saving)


def _cheapest(ordered: Array, extra: Floats) -> float:
    """Find the forecast from which to act, given what acting on each row adds to the cost."""
    starts = np.append(run_starts(ordered), len(ordered))
    best = starts[sums_from_each(extra)[starts].argmin()]
    if best == len(ordered):
        return Undefined("No threshold costs less than acting on none.", math.inf)
    return float(ordered[best])


def _sweep(ordered: Sample, extra: Floats, of_none: float, grid: Floats, typical: float) -> Sweep:
    thresholds = np.union1d(grid[np.abs(grid - typical) > 1e-9], typical)
    events = mean_from(ordered, ordered.outcome, thresholds)
    return Sweep(
        thresholds,
        cost=of_none + mean_from(ordered, extra, thresholds),
        acted=mean_from(ordered, np.ones(len(extra)), thresholds),
        caught=events / (events[0] or 1),
        start=int(np.searchsorted(thresholds, typical)),
    )


def check_matrix(given: Multiclass, rule: CostMatrix, criteria: Criteria) -> CostCheck:
    rows, splits = split_for_check(given)
    top = rows.target
    chances = rows.chances.at(slice(None))
    # The other outcome is the likeliest of the classes that did not happen.
    other = np.where(np.arange(len(rows.classes)) == rows.outcome[:, None], -1, chances).argmax(1)

    def incurred(action: Ints | int) -> Floats:
        return np.array([rule.costs[rows.outcome, action], rule.costs[other, action]])

    def mean(costs: Floats) -> Estimate:
        return estimate_mean(costs[0], top, criteria, Swings.of(costs[0], costs[1], top))

    action = rule.choose(rows.chances)
    ours = incurred(action)
    rates = np.bincount(rows.outcome, top.weight, len(rows.classes))
    flat = rates @ rule.costs / rates.sum()
    rivals = tuple(
        Rival(
            f"always choosing {rule.actions[each]}", float(flat[each]), mean(incurred(each) - ours)
        )
        for each in np.argsort(flat, kind="stable")[:_MAX_RIVALS].tolist()
    )
    recalibration = None
    if splits:
        calibrated = cross_fitted(rows.with_probabilities(chances), splits, _vector_scaling)
        after = rule.choose(Chances(calibrated))
        recalibration = Recalibration(mean(ours - incurred(after)), mean_of(after != action, top))
    chosen = np.bincount(action, top.weight, len(rule.actions)) / rates.sum()
    return CostCheck(
        rule=rule,
        threshold=Undefined("A cost matrix has no single threshold."),
        n=top.n,
        confidence=criteria.confidence,
        pays=all_above(rival.saving for rival in rivals),
        recalibration=recalibration,
        cost=mean(ours),
        shares=dict(zip(map(str, rule.actions), chosen.tolist(), strict=True)),
        rivals=rivals,
    )


def _vector_scaling(rows: Multiclass) -> Chain:
    """The default calibrator cross-fits within itself, which would take many times as long."""
    from calibrant.calibrators.structured import VectorCalibrator

    return VectorCalibrator().fit_rows(rows).fitted_.chain

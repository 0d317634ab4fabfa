"""What acting on one event by its costs achieves."""

import math
from dataclasses import dataclass, replace

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats
from calibrant.core.result import Estimate, Result, Undefined
from calibrant.core.sorting import run_starts
from calibrant.data.sample import Sample
from calibrant.decisions.benefit import NetBenefit, benefit_of, grid_to, mean_from, sums_from_each
from calibrant.decisions.checks import CostCheck, Rival, all_above
from calibrant.decisions.costs import OUTCOMES, VARIES, Costs
from calibrant.decisions.crossing import Dealt, Recalibration, deal, mean_of
from calibrant.decisions.window import window_at
from calibrant.policy.rules import ACTIONS, Review, RowCosts, reaches
from calibrant.stats.influence import Swings, estimate_mean

_PASS, _REVIEW, _ACT = range(len(ACTIONS))
# A tuned threshold jumps with the very rows that also score it, in other folds. That can double
# the variance that the rows alone show.
_TUNING_LUCK = math.sqrt(2)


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


class _Ledger:
    """What each row pays for each action, with the outcomes as they were and with each reversed."""

    def __init__(self, sample: Sample, costs: Costs, amounts: dict[str, Floats]) -> None:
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

    def paid(self, action: Array | int) -> Floats:
        """Return two rows of costs: as they were, and under the other outcome."""
        choice = self._outcomes + np.asarray(action, np.uint8)
        if any(map(np.ndim, self._prices)):
            return np.asarray(np.choose(choice, self._prices), np.float64)
        return np.array(self._prices, np.float64)[choice]

    def mean(self, paid: Floats) -> Estimate:
        return estimate_mean(paid[0], self.sample, swings=Swings.of(paid[0], paid[1], self.sample))

    def rival(self, name: str, action: int, paid: Floats) -> Rival:
        """Hold one action for every row against what was `paid`."""
        flat = self.paid(action)
        cost = mean_of(flat[0], self.sample)
        flat -= paid
        return Rival(name, cost, self.mean(flat))

    def break_even(self) -> Floats:
        """Return the one threshold that all rows share, or else each row's own."""
        stake = self.harm + self.benefit
        own: Floats = np.divide(self.harm, stake, out=np.zeros(stake.shape), where=stake > 0)
        live = own[stake > 0]
        return np.array([np.median(live)]) if len(live) and np.ptp(live) < 1e-9 else own


def check_threshold(
    sample: Sample, costs: Costs, amounts: dict[str, Floats], tolerance: float | None
) -> ThresholdCheck:
    dealt = deal(sample, amounts.values())
    sample = dealt.sample
    ledger = _Ledger(sample, costs, {name: each[dealt.source] for name, each in amounts.items()})
    rule, action = ledger.rule, ledger.choose(sample.forecast)
    paid = ledger.paid(action)
    cost = ledger.mean(paid)

    offered = {_ACT: "acting on all", _PASS: "acting on none"}
    if isinstance(rule, Review):
        offered[_REVIEW] = "reviewing all"
    rivals = tuple(ledger.rival(name, each, paid) for each, name in offered.items())
    extra = np.where(sample.outcome, -ledger.benefit, ledger.harm)

    own = ledger.break_even()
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
    can_tune = dealt.can_cross and not isinstance(rule, Review)
    return ThresholdCheck(
        rule=rule,
        threshold=threshold,
        n=sample.n,
        pays=all_above(rival.saving for rival in rivals),
        near=window_at(sample, own, tolerance),
        recalibration=_recalibration(dealt, ledger, action, paid) if dealt.can_cross else None,
        cost=cost,
        shares=shares,
        rivals=rivals,
        costs=replace(costs, review=None if costs.review is None else float(costs.review)),
        acted=shares["act"],
        cost_of_all=rivals[0].cost,
        cost_of_none=rivals[1].cost,
        saving_over_all=rivals[0].saving,
        saving_over_none=rivals[1].saving,
        tuned=_tuned(dealt, ledger, extra, paid) if can_tune else None,
        sweep=sweep,
        net_benefit=benefit_of(sample, grid),
    )


def _act_on(chosen: Flags) -> Array:
    return chosen * np.uint8(_ACT)


def _recalibration(dealt: Dealt, ledger: _Ledger, action: Array, paid: Floats) -> Recalibration:
    after = ledger.choose(dealt.recalibrated_event())
    saved = ledger.paid(after)
    np.subtract(paid, saved, out=saved)
    return Recalibration(ledger.mean(saved), mean_of(after != action, dealt.sample))


def _tuned(dealt: Dealt, ledger: _Ledger, extra: Floats, paid: Floats) -> Tuned:
    sample = dealt.sample
    extra = extra if sample.weight is None else extra * sample.weight
    act = np.zeros(len(extra), bool)
    for others, scored in dealt.folds:
        best = _cheapest(sample.forecast[others], extra[others])
        act[scored] = reaches(sample.forecast[scored], best)
    tuned = ledger.paid(_act_on(act))
    best = _cheapest(sample.forecast, extra)
    cost = mean_of(tuned[0], sample)
    saving = ledger.mean(np.subtract(paid, tuned, out=tuned))
    margin = _TUNING_LUCK * (saving.high - saving.value)
    widened = Estimate(saving.value, saving.value - margin, saving.value + margin)
    return Tuned(best, cost, widened if math.isfinite(margin) else saving)


def _cheapest(rising: Array, extra: Floats) -> float:
    """Find the forecast from which to act, given what acting on each row adds to the cost."""
    starts = np.append(run_starts(rising), len(rising))
    best = starts[sums_from_each(extra)[starts].argmin()]
    if best == len(rising):
        return Undefined("No threshold costs less than acting on none.", math.inf)
    return float(rising[best])


def _sweep(rising: Sample, extra: Floats, of_none: float, grid: Floats, typical: float) -> Sweep:
    thresholds = np.union1d(grid[np.abs(grid - typical) > 1e-9], typical)
    events = mean_from(rising, rising.outcome, thresholds)
    return Sweep(
        thresholds,
        cost=of_none + mean_from(rising, extra, thresholds),
        acted=mean_from(rising, np.ones(len(extra)), thresholds),
        caught=events / (events[0] or 1),
        start=int(np.searchsorted(thresholds, typical)),
    )

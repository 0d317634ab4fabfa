"""What a rule is meant to achieve, and the way from there to its check, on rows or on a tally."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from functools import singledispatch
from numbers import Real
from typing import Any

import numpy as np

from calibrant.core.arrays import Column, row_amounts
from calibrant.core.errors import InputError
from calibrant.core.wording import joined
from calibrant.data.dataset import Arguments, Dataset, Task
from calibrant.data.forecasts import Scale
from calibrant.data.frames import name_of
from calibrant.data.sample import ROUNDINGS, Sample
from calibrant.decisions.betting import check_stake
from calibrant.decisions.checks import Check, window_around, window_at
from calibrant.decisions.costs import OUTCOMES, ClassCosts, Costs, require_ordered
from calibrant.decisions.expected_cost import check_matrix, check_threshold
from calibrant.decisions.selection import (
    AbstentionCheck,
    CapacityCheck,
    check_abstention,
    check_capacity,
    fill,
)
from calibrant.doubts.signs import Cliff
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.rules import Amount, Capacity, Review, Stake, hash_below
from calibrant.sources.source import Source, UnstreamableError
from calibrant.stats.criteria import Criteria
from calibrant.tally.plan import Plan
from calibrant.tally.sums import Sums
from calibrant.tally.tally import Tally

# A cell with less than this share of the capacity is not looked into. A tally, which cannot be,
# may have five times as much, or a hundred-thousandth of all.
_NEGLIGIBLE = 1e-3
_MAGNITUDE = (1 << 63) - 1
_ONE, _INFINITY = np.array([1, np.inf]).view(np.int64).tolist()


@dataclass(frozen=True, eq=False)
class Objective:
    """One of four. An amount that varies by row is a name there, and a column in `amounts`."""

    costs: Costs | ClassCosts | None = None
    capacity: float | None = None
    min_accuracy: float | None = None
    stake: Stake | None = None
    amounts: dict[str, Column] = field(default_factory=dict)
    ids: Column | None = None

    @property
    def by_order(self) -> bool:
        """Whether the rule needs only the order of the forecasts."""
        return self.capacity is not None or self.min_accuracy is not None

    @property
    def task(self) -> Task:
        return "cost matrix" if isinstance(self.costs, ClassCosts) else "rule"

    def reading(self, arguments: Arguments) -> Arguments:
        """Ask for the columns that the rule needs too."""
        return arguments._replace(amounts=self.amounts, ids=self.ids)


def read_objective(
    costs: Costs | ClassCosts | Column | None,
    capacity: float | None,
    min_accuracy: float | None,
    odds: Column | None,
    kelly: float | None,
    ids: Column | None,
) -> Objective | None:
    """Read the options that `audit`, `decide` and `fit` share."""
    objectives = {"costs": costs, "capacity": capacity, "min_accuracy": min_accuracy, "odds": odds}
    given = [name for name, stated in objectives.items() if stated is not None]
    if len(given) > 1:
        raise InputError(f"A rule serves one aim, but {joined(given)} were given. Choose one.")
    if kelly is not None and odds is None:
        raise InputError("kelly scales the stake of a bet, so it needs odds too.")
    if ids is not None and capacity is None:
        raise InputError("Ids split ties at the edge of a capacity, so they need a capacity too.")

    columns: dict[str, Column] = {}

    def named(name: str, amount: float | Column) -> Amount:
        if isinstance(amount, Real):
            return float(amount)
        columns[name] = amount
        return name_of(amount, name)

    if isinstance(costs, Costs):
        amounts: dict[str, Any] = {name: named(name, getattr(costs, name)) for name in OUTCOMES}
        return Objective(replace(costs, **amounts), amounts=columns)
    if costs is not None:
        return Objective(costs if isinstance(costs, ClassCosts) else ClassCosts(costs))
    if capacity is not None:
        return Objective(capacity=_share("capacity", capacity, "0.02 for the top 2%"), ids=ids)
    if min_accuracy is not None:
        target = _share("min_accuracy", min_accuracy, "0.95 for 95%")
        if target == 1:
            raise InputError("No amount of data can certify an accuracy of 100%. Ask for less.")
        return Objective(min_accuracy=target)
    if odds is not None:
        fraction = 1.0 if kelly is None else _share("kelly", kelly, "0.5 for half Kelly")
        return Objective(stake=Stake(named("odds", odds), fraction), amounts=columns)
    return None


def _share(name: str, value: object, example: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"{name} must be a share from 0 to 1, such as {example}; got {value!r}.")
    return float(value)


def check_rule(
    objective: Objective,
    rows: Dataset | Sums,
    plan: Plan,
    source: Source,
    criteria: Criteria,
    cliff: Cliff | None,
) -> Check:
    """Choose a rule and check it, and withhold what the rows cannot show."""
    if isinstance(rows, Sums):
        check = _check_on_tally(objective, rows, plan, source, criteria)
    else:
        check = _check_objective(objective, rows, rows.scale, criteria)
    # Where each row has a threshold of its own, this one is NaN, and lies beyond neither end.
    is_untried = cliff and (check.threshold <= cliff.low or check.threshold > cliff.high)
    if criteria.outcomes_in_doubt or (is_untried and not objective.by_order):
        check = replace(check, pays=None, near=None, recalibration=None)
        return replace(check, withheld="in doubt" if criteria.outcomes_in_doubt else "untried")
    return check


def _check_objective(
    objective: Objective, rows: Dataset, scale: Scale, criteria: Criteria
) -> Check:
    """Choose a rule for forecasts on this `scale`, and check it."""
    rows.require(objective.task)
    check = _check(rows, objective, scale, criteria)
    return replace(check, rule=replace(check.rule, layout=rows.layout))


@singledispatch
def _check(rows: Dataset, objective: Objective, scale: Scale, criteria: Criteria) -> Check:
    raise InputError(f"There are no decision rules for {rows.kind} forecasts.")


@_check.register
def _for_event(rows: Binary, objective: Objective, scale: Scale, criteria: Criteria) -> Check:
    sample = rows.target
    by_order: CapacityCheck | AbstentionCheck
    if objective.capacity is not None:
        by_order = check_capacity(
            sample, objective.capacity, scale, rows.extra.get("ids"), criteria
        )
    elif objective.min_accuracy is not None:
        by_order = check_abstention(sample, objective.min_accuracy, scale, False, criteria)
    else:
        return _by_probability(objective, rows, scale, criteria)
    if math.isinf(by_order.rule.threshold or 0):
        raise InputError(
            "The threshold falls on an infinite forecast, which a rule cannot hold. "
            "Give probabilities, or clip the forecasts to finite numbers."
        )
    return _with_window(by_order, sample, criteria) if scale == "probability" else by_order


def _by_probability(objective: Objective, rows: Binary, scale: Scale, criteria: Criteria) -> Check:
    require_probabilities(scale)
    amounts = {name: rows.extra[name] for name in objective.amounts}
    rows = replace(Binary.of(rows.as_probabilities().target), extra=amounts)
    if objective.stake is not None:
        return check_stake(rows, objective.stake, criteria)
    assert objective.costs is not None
    costs = (
        objective.costs.of_one_event()
        if isinstance(objective.costs, ClassCosts)
        else objective.costs
    )
    if amounts:
        every = vars(costs) | amounts
        require_ordered(*(row_amounts(every[name], name, len(rows)) for name in OUTCOMES))
    return check_threshold(rows, costs, criteria)


@_check.register
def _for_classes(rows: Multiclass, objective: Objective, scale: Scale, criteria: Criteria) -> Check:
    require_probabilities(scale)
    if objective.min_accuracy is not None:
        check = check_abstention(rows.target, objective.min_accuracy, scale, True, criteria)
        return _with_window(check, rows.target, criteria)
    if isinstance(objective.costs, ClassCosts):
        return check_matrix(rows, objective.costs.rule_for(rows.classes), criteria)
    stated = "Odds apply" if objective.stake else "A capacity applies"
    stated = "Costs apply" if objective.costs else stated
    raise InputError(
        f"{stated} to one event, but there are {len(rows.classes):,} classes. Give a cost matrix "
        "or an accuracy to reach, or one class's column alone, with --positive (positive= in "
        "Python)."
    )


def _with_window(check: Check, sample: Sample, criteria: Criteria) -> Check:
    if check.threshold > 1:
        return check
    return replace(check, near=window_at(sample, check.threshold, criteria))


def require_probabilities(scale: Scale) -> None:
    if scale == "score":
        raise InputError(
            "This rule needs probabilities, and a raw score is not one. Calibrate it first, with "
            "calibrant fit (fit in Python)."
        )


def plan_cells(plan: Plan, objective: Objective | None) -> Plan:
    """Plan cells that end where a rule's actions change, and where its check looks."""
    if objective is None:
        return plan
    plan = replace(plan, one_event="a decision rule", task=objective.task)
    if objective.by_order or objective.amounts:
        return replace(plan, few_buckets=True)
    if plan.fitted is None:
        require_probabilities(plan.arguments.scale)
    thresholds = np.array(_thresholds(objective))
    edges = np.concatenate([thresholds, *window_around(thresholds)])
    cuts = {edge / (1 + rounding) for edge in edges.tolist() for rounding in ROUNDINGS.values()}
    return replace(plan, as_stated=False, cuts=tuple(sorted(cuts)))


def _thresholds(objective: Objective) -> list[float]:
    if objective.stake is not None:
        return [1 / max(float(objective.stake.odds), 1)]
    costs = objective.costs
    if costs is None or (isinstance(costs, ClassCosts) and len(costs.matrix) != 2):
        return []
    costs = costs.of_one_event() if isinstance(costs, ClassCosts) else costs
    rule = costs.rule
    return [rule.review_from, rule.threshold] if isinstance(rule, Review) else [costs.threshold]


def _check_on_tally(
    objective: Objective, sums: Sums, plan: Plan, source: Source, criteria: Criteria
) -> Check:
    """Choose a rule and check it. A capacity may take further passes over `source`."""
    if sums.form.classes:
        raise UnstreamableError("With more than two classes, a rule needs the rows, not a tally.")

    scale = sums.form.scale

    def check_on(sums: Sums) -> Check:
        rows = sums.rows().with_clusters
        if objective.by_order and sums.form.cluster:
            rows = rows.levelled()
        return _check_objective(
            objective, Binary.of(rows.sample, scale, sums.layout), scale, criteria
        )

    if sums.layers["whole"].pools[-1].level.is_exact or not objective.by_order:
        return check_on(sums)
    if objective.capacity is None:
        check = check_on(sums)
        assert isinstance(check, AbstentionCheck)
        if check.rule.threshold is None:
            return check
        threshold = _cell_around(check.threshold, sums, clustered=True)[0]
        return replace(check, threshold=threshold, rule=replace(check.rule, threshold=threshold))

    plan = replace(plan.without("by", "time", "ids"), sketch=False)
    room = objective.capacity * sums.layers["whole"].fine.weight.sum()
    threshold, share, tied = _edge(sums, room, room, plan.without("cluster"), source)
    if tied or sums.form.cluster:
        # The check must see the threshold as the edge of a cell, and a tie as a cell of its own.
        cuts = threshold, math.nextafter(threshold, math.inf)
        sums = (
            sums
            if isinstance(plan.arguments.y_true, Tally)
            else replace(plan, cuts=cuts).total(source)
        )
    found = check_on(sums)
    assert isinstance(found, CapacityCheck)
    rule = Capacity(threshold, share, hash_below(share), scale, layout=sums.layout)
    return replace(found, rule=rule, threshold=threshold, tied=tied)


def _edge(
    sums: Sums, room: float, capacity: float, plan: Plan, source: Source
) -> tuple[float, float, int]:
    """Find the forecast at which `room` fills, the share of its tie to take, and its size."""
    pool = sums.layers["whole"].fine
    weights = pool.weight
    cell, share, room = fill(weights, room)
    forecast, weight = float(pool.forecast[cell]), float(weights[cell])
    low, high = _cell_around(forecast, sums, clustered=False)
    # A mean at the foot of its cell is a tie there, such as a score that was clipped at 0.99.
    if pool.level.is_exact or forecast <= low * (1 + 2 * pool.rounding * (low > 0)):
        return forecast, share, int(pool.moments[0, :, cell].sum())
    is_tally = isinstance(plan.arguments.y_true, Tally)
    negligible = (
        max(5 * _NEGLIGIBLE * capacity, 1e-5 * weights.sum())
        if is_tally
        else _NEGLIGIBLE * capacity
    )
    if weight <= negligible:
        return forecast, 1.0, 0
    if is_tally:
        raise UnstreamableError(
            "The edge of this capacity falls among many forecasts that the tally has pooled. "
            "Pass the rows instead; a lazy frame will do."
        )
    within = replace(plan, within=(low, high)).total(source)
    if not math.isclose(within.layers["whole"].fine.weight.sum(), weight):
        raise UnstreamableError(
            "A second reading gave other forecasts at the edge of this capacity. Save the rows "
            "first, with all forecasts of one type."
        )
    return _edge(within, room, capacity, plan, source)


def _cell_around(forecast: float, sums: Sums, *, clustered: bool) -> tuple[float, float]:
    """Find by bisection the least float in a forecast's cell, and the least above it."""
    place = -1 if clustered and sums.form.cluster else 0
    pool, grid = sums.layers["whole"].pools[place], sums.form.grids("whole")[place]

    def cell(number: float) -> int:
        return int(grid.cells_of(np.array([number]), pool.level.shifts, pool.rounding)[0])

    def number(key: int) -> float:
        return float(np.int64(key if key >= 0 else key ^ _MAGNITUDE).view(np.float64))

    largest = _ONE if grid.probabilities else _INFINITY
    keys = range(~_INFINITY, 0) if forecast < 0 else range(largest + 1)
    own = cell(forecast)
    low, high = (bisect_left(keys, at, key=lambda key: cell(number(key))) for at in (own, own + 1))
    if high == len(keys):
        return number(keys[low]), 0.0 if forecast < 0 else math.inf
    return number(keys[low]), number(keys[high])

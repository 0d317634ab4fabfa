"""From a goal to its rule, and the check of that rule."""

import math
from dataclasses import replace
from functools import singledispatch

from calibrant.core.arrays import row_amounts
from calibrant.core.errors import InputError
from calibrant.data.dataset import Dataset
from calibrant.data.forecasts import Scale
from calibrant.data.sample import Sample
from calibrant.decisions.abstention import AbstentionCheck, check_abstention
from calibrant.decisions.betting import check_stake
from calibrant.decisions.capacity import CapacityCheck, check_capacity
from calibrant.decisions.checks import Check
from calibrant.decisions.costs import OUTCOMES, ClassCosts, require_ordered
from calibrant.decisions.goal import Goal
from calibrant.decisions.matrix import check_matrix
from calibrant.decisions.threshold import check_threshold
from calibrant.decisions.window import window_at
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass


def check_goal(goal: Goal, rows: Dataset, scale: Scale, tolerance: float | None) -> Check:
    """Choose a rule for forecasts on this `scale`, and check it."""
    rows.require(goal.task)
    check = _check(rows, goal, scale, tolerance)
    return replace(check, rule=replace(check.rule, layout=rows.layout))


@singledispatch
def _check(rows: Dataset, goal: Goal, scale: Scale, tolerance: float | None) -> Check:
    raise InputError(f"There are no decision rules for {rows.kind} forecasts.")


@_check.register
def _for_event(rows: Binary, goal: Goal, scale: Scale, tolerance: float | None) -> Check:
    sample = rows.target
    by_order: CapacityCheck | AbstentionCheck
    if goal.capacity is not None:
        by_order = check_capacity(sample, goal.capacity, scale, rows.extra.get("ids"))
    elif goal.min_accuracy is not None:
        by_order = check_abstention(sample, goal.min_accuracy, scale, top_label=False)
    else:
        return _by_probability(goal, rows, scale, tolerance)
    if math.isinf(by_order.rule.threshold or 0):
        raise InputError(
            "The threshold falls on an infinite forecast, which a rule cannot hold. "
            "Give probabilities, or clip the forecasts to finite numbers."
        )
    return _with_window(by_order, sample, tolerance) if scale == "probability" else by_order


def _by_probability(goal: Goal, rows: Binary, scale: Scale, tolerance: float | None) -> Check:
    require_probabilities(scale)
    sample = rows.as_probabilities().target
    amounts = {name: rows.extra[name] for name in goal.amounts}
    if goal.stake is not None:
        return check_stake(sample, goal.stake, amounts, tolerance)
    assert goal.costs is not None
    costs = goal.costs.of_one_event() if isinstance(goal.costs, ClassCosts) else goal.costs
    if amounts:
        every = vars(costs) | amounts
        require_ordered(*(row_amounts(every[name], name, len(rows)) for name in OUTCOMES))
    return check_threshold(sample, costs, amounts, tolerance)


@_check.register
def _for_classes(rows: Multiclass, goal: Goal, scale: Scale, tolerance: float | None) -> Check:
    require_probabilities(scale)
    if goal.min_accuracy is not None:
        check = check_abstention(rows.target, goal.min_accuracy, scale, top_label=True)
        return _with_window(check, rows.target, tolerance)
    if isinstance(goal.costs, ClassCosts):
        return check_matrix(rows, goal.costs.rule_for(rows.classes))
    aim = "Costs apply" if goal.costs else "Odds apply" if goal.stake else "A capacity applies"
    raise InputError(
        f"{aim} to one event, but there are {len(rows.classes):,} classes. Give a cost matrix or "
        "an accuracy to reach, or one class's column alone, with --positive (positive= in Python)."
    )


def _with_window(check: Check, sample: Sample, tolerance: float | None) -> Check:
    if check.threshold > 1:
        return check
    return replace(check, near=window_at(sample, check.threshold, tolerance))


def require_probabilities(scale: Scale) -> None:
    if scale == "score":
        raise InputError(
            "This rule needs probabilities, and a raw score is not one. Calibrate it first, with "
            "calibrant fit (fit in Python)."
        )

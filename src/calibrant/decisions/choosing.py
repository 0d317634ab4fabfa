"""From a goal to its rule, and the check of that rule."""

import math
from dataclasses import replace

from calibrant.core.errors import InputError
from calibrant.data.class_sample import ClassSample
from calibrant.data.forecasts import Scale, forecasts
from calibrant.data.sample import Sample
from calibrant.decisions.abstention import AbstentionCheck, check_abstention
from calibrant.decisions.betting import check_stake
from calibrant.decisions.capacity import CapacityCheck, check_capacity
from calibrant.decisions.checks import Check
from calibrant.decisions.costs import ClassCosts
from calibrant.decisions.goal import Goal
from calibrant.decisions.matrix import check_matrix
from calibrant.decisions.threshold import check_threshold
from calibrant.decisions.window import window_at


def check_goal(
    goal: Goal, sample: Sample | ClassSample, scale: Scale, tolerance: float | None
) -> Check:
    """Choose a rule and check it. Forecasts of one event are still on their `scale`."""
    if isinstance(sample, ClassSample):
        return _for_classes(goal, sample, scale, tolerance)
    by_order: CapacityCheck | AbstentionCheck
    if goal.capacity is not None:
        by_order = check_capacity(sample, goal.capacity, scale, goal.columns.get("ids"))
    elif goal.min_accuracy is not None:
        by_order = check_abstention(sample, goal.min_accuracy, scale, top_label=False)
    else:
        return _by_probability(goal, sample, scale, tolerance)
    if math.isinf(by_order.rule.threshold or 0):
        raise InputError(
            "The threshold falls on an infinite forecast, which a rule cannot hold. "
            "Give probabilities, or clip the forecasts to finite numbers."
        )
    return _with_window(by_order, sample, tolerance) if scale == "probability" else by_order


def _by_probability(goal: Goal, sample: Sample, scale: Scale, tolerance: float | None) -> Check:
    require_probabilities(scale)
    sample = sample._replace(forecast=forecasts(sample.forecast, scale))
    if goal.stake is not None:
        return check_stake(sample, goal.stake, goal.columns, tolerance)
    assert goal.costs is not None
    costs = goal.costs.of_one_event() if isinstance(goal.costs, ClassCosts) else goal.costs
    return check_threshold(sample, costs, goal.columns, tolerance)


def _for_classes(goal: Goal, sample: ClassSample, scale: Scale, tolerance: float | None) -> Check:
    require_probabilities(scale)
    if goal.min_accuracy is not None:
        check = check_abstention(sample.top, goal.min_accuracy, scale, top_label=True)
        return _with_window(check, sample.top, tolerance)
    if isinstance(goal.costs, ClassCosts):
        return check_matrix(sample, goal.costs.rule_for(sample.labels))
    aim = "Costs apply" if goal.costs else "Odds apply" if goal.stake else "A capacity applies"
    raise InputError(
        f"{aim} to one event, but there are {len(sample.labels):,} classes. Give a cost matrix or "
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

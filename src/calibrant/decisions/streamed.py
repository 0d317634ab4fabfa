"""Decision rules from pooled rows. A threshold on the forecast must not fall within a cell."""

import math
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from calibrant.data.sample import ROUNDINGS
from calibrant.decisions.abstention import AbstentionCheck
from calibrant.decisions.capacity import CapacityCheck, fill
from calibrant.decisions.checks import Check
from calibrant.decisions.choosing import check_goal, require_probabilities
from calibrant.decisions.costs import ClassCosts
from calibrant.decisions.goal import Goal
from calibrant.decisions.window import window_around
from calibrant.kinds.binary import Binary
from calibrant.policy.rules import Capacity, Review, hash_below
from calibrant.sources.source import Source, UnstreamableError
from calibrant.tally.plan import Plan
from calibrant.tally.sums import Sums
from calibrant.tally.tally import Tally

# A cell with less than this share of the capacity is not looked into. A tally, which cannot be,
# may have five times as much, or a hundred-thousandth of all.
_LIGHT = 1e-3
_MAGNITUDE = (1 << 63) - 1
_ONE, _INFINITY = np.array([1, np.inf]).view(np.int64).tolist()


def for_goal(plan: Plan, goal: Goal | None) -> Plan:
    """Plan cells that end where a rule's actions change, and where its check looks."""
    if goal is None:
        return plan
    plan = replace(plan, one_event="a decision rule", task=goal.task)
    if goal.by_order or goal.amounts:
        return replace(plan, few_buckets=True)
    if plan.fitted is None:
        require_probabilities(plan.arguments.scale)
    thresholds = np.array(_thresholds(goal))
    edges = np.concatenate([thresholds, *window_around(thresholds)])
    cuts = {edge / (1 + rounding) for edge in edges.tolist() for rounding in ROUNDINGS.values()}
    return replace(plan, as_stated=False, cuts=tuple(sorted(cuts)))


def _thresholds(goal: Goal) -> list[float]:
    if goal.stake is not None:
        return [1 / max(float(goal.stake.odds), 1)]
    costs = goal.costs
    if costs is None or (isinstance(costs, ClassCosts) and len(costs.matrix) != 2):
        return []
    costs = costs.of_one_event() if isinstance(costs, ClassCosts) else costs
    rule = costs.rule
    return [rule.review_from, rule.threshold] if isinstance(rule, Review) else [costs.threshold]


def check_tallied_goal(
    goal: Goal, sums: Sums, plan: Plan, source: Source, tolerance: float | None
) -> Check:
    """Choose a rule and check it. A capacity may take further passes over `source`."""
    if sums.form.classes:
        raise UnstreamableError("With more than two classes, a rule needs the rows, not a tally.")

    scale = sums.form.scale

    def check_on(sums: Sums) -> Check:
        rows = sums.rows().with_clusters
        if goal.by_order and sums.form.cluster:
            rows = rows.levelled()
        return check_goal(goal, Binary.of(rows.sample, scale, sums.layout), scale, tolerance)

    if sums.layers["whole"].pools[-1].level.is_exact or not goal.by_order:
        return check_on(sums)
    if goal.capacity is None:
        check = check_on(sums)
        assert isinstance(check, AbstentionCheck)
        if check.rule.threshold is None:
            return check
        threshold = _cell_around(check.threshold, sums, clustered=True)[0]
        return replace(check, threshold=threshold, rule=replace(check.rule, threshold=threshold))

    plan = replace(plan.without("by", "time", "ids"), sketch=False)
    room = goal.capacity * sums.layers["whole"].fine.weight.sum()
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
    light = max(5 * _LIGHT * capacity, 1e-5 * weights.sum()) if is_tally else _LIGHT * capacity
    if weight <= light:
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

"""The decision rule that goes with a fix."""

from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.decisions.costs import Costs
from calibrant.decisions.decide import Decision, decide
from calibrant.decisions.goal import Goal
from calibrant.kinds.stated import Stated


def decide_with_fix(
    goal: Goal, raw: Stated, scored: Stated, calibrated: Floats, tolerance: float | None
) -> Decision:
    """Choose a rule on the forecasts that it will read.

    One that only orders cases reads the `raw` ones. The others read calibrated ones, so they are
    checked on the `scored` rows, each `calibrated` by a fit that did not use it.
    """
    rows = raw if goal.by_order else replace(scored, forecast=calibrated, scale="probability")
    costs, stake, design = goal.costs, goal.stake, rows.design
    amounts: dict[str, Any] = dict(rows.amounts)
    decision = decide(
        np.array(rows.classes, object)[rows.outcome] if rows.classes else rows.outcome,
        rows.forecast,
        costs=replace(costs, **amounts) if isinstance(costs, Costs) else costs,
        capacity=goal.capacity,
        min_accuracy=goal.min_accuracy,
        odds=amounts.get("odds", stake.odds) if stake else None,
        kelly=stake.fraction if stake else None,
        ids=amounts.get("ids"),
        cluster=design.cluster,
        sample_weight=design.sampling_weight,
        count=design.cases,
        tolerance=tolerance,
        classes=rows.classes or None,
        scale=rows.scale,
    )
    # The rule must remember the columns that its amounts came from, which bare values do not tell.
    varying = getattr(decision.rule, "columns", ())
    names: dict[str, Any] = {amount: getattr(stake or costs, amount) for amount in varying}
    return replace(decision, rule=replace(decision.rule, **names))

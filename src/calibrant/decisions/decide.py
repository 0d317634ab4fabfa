"""`decide`: a rule for acting on forecasts, with the evidence that it pays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant.core.arrays import Column, require_same_index
from calibrant.core.errors import InputError, checked_tolerance, require_choice
from calibrant.core.result import Approximation, LeftOut, Reportable, caveats
from calibrant.data.class_sample import ClassSample
from calibrant.data.forecasts import Scale
from calibrant.data.labels import Labels
from calibrant.data.sample import Sample, weightless
from calibrant.decisions.advice import advise, describe_window
from calibrant.decisions.checks import Check
from calibrant.decisions.choosing import check_goal
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.goal import Aims, Goal
from calibrant.decisions.streamed import check_tallied_goal, fixed_goal, for_goal
from calibrant.kinds.arguments import Arguments
from calibrant.policy.rules import Rule
from calibrant.sources.source import opened
from calibrant.tally.plan import Plan
from calibrant.tally.tally import is_tallied, sums_for


@dataclass(frozen=True, eq=False, repr=False)
class Decision(Reportable):
    """A `rule` to apply or save, and in `check` the figures behind it.

    `threshold` is NaN where there is no single one, and infinite where nothing is to be answered.
    """

    rule: Rule
    threshold: float
    n: int
    check: Check
    headline: str
    summary: str
    findings: tuple[str, ...]
    next_step: str
    subject: str
    left_out: tuple[LeftOut, ...]
    approximation: Approximation | None

    def __repr__(self) -> str:
        numbered = [f"{place}. {finding}" for place, finding in enumerate(self.findings, 1)]
        return "\n".join(
            [self.headline, self.summary, *numbered, f"Next: {self.next_step}", *caveats(self)]
        )


def decide(
    y_true: Column,
    y_prob: Column = None,
    *,
    costs: Costs | ClassCosts | Column = None,
    capacity: float | None = None,
    min_accuracy: float | None = None,
    odds: float | Column = None,
    kelly: float | None = None,
    ids: Column = None,
    data: Any = None,
    cluster: Any = None,
    sample_weight: Column = None,
    count: Column = None,
    tolerance: float | None = None,
    positive: object = None,
    classes: Labels = None,
    scale: Scale = "probability",
) -> Decision:
    """Choose where to act, given one of `costs`, `capacity`, `min_accuracy` and `odds`.

    Parameters
    ----------
    y_true, y_prob
        What happened, and its forecast, on rows that the model was not trained on. For
        `min_accuracy`: whether each answer was right, and its confidence; or labels and classes.
        A `Tally` takes the place of both.
    costs
        `Costs` for one event. For classes, a matrix with a row for each true class and a column
        for each action, or `ClassCosts` to name the actions.
    capacity, ids
        The share of cases that can be acted on, and a column whose hashes split ties.
    min_accuracy
        The accuracy that answers must reach, with 95% confidence.
    odds, kelly
        Decimal odds on the event, fixed or a column; and the fraction of Kelly's stake to bet.
    scale
        "probability", "logit" or, for `capacity` and `min_accuracy`, any "score".
    data, cluster, sample_weight, count, tolerance, positive, classes
        As in `audit`.

    Examples
    --------
    >>> from calibrant import simulate
    >>> model = simulate(5_000)
    >>> decision = decide(model.outcome, model.forecast, costs=Costs(fp=1, fn=3))
    >>> decision.threshold, decision.rule.decide([0.2, 0.3])
    (0.25, array([False,  True]))
    """
    arguments = Arguments(
        y_true,
        y_prob,
        cluster=cluster,
        sample_weight=sample_weight,
        count=count,
        positive=positive,
        classes=classes,
        scale=scale,
    )
    aims = Aims(costs, capacity, min_accuracy, odds, kelly, ids)
    data = opened(data, *arguments.columns, *aims.columns)
    tallied = is_tallied(arguments, data)
    goal = fixed_goal(aims) if tallied else aims.goal(data)
    if goal is None:
        raise InputError(
            "Say what the rule is for: --cost fp=1,fn=3, --capacity 2%, --min-accuracy 95% or "
            "--odds 2.5 (costs=, capacity=, min_accuracy= or odds= in Python)."
        )
    require_choice("scale", scale, ("probability", "logit", "score"))
    tolerance = checked_tolerance(tolerance)
    return (_of_sums if tallied else _of_rows)(arguments, data, goal, tolerance)


def _of_sums(arguments: Arguments, data: Any, goal: Goal, tolerance: float | None) -> Decision:
    plan = for_goal(Plan(arguments, as_stated=True), goal)
    sums = sums_for(plan, data)
    check = check_tallied_goal(goal, sums, plan, data, tolerance)
    return decision_of(check, sums.subject, sums.left_out, sums.approximation)


def _of_rows(arguments: Arguments, data: Any, goal: Goal, tolerance: float | None) -> Decision:
    given = arguments.given(data)
    require_same_index(given.everything | goal.columns)
    stated = arguments.stated(given)
    size, weight = len(stated.outcome), stated.design.weight
    kept = slice(None) if weight is None else np.flatnonzero(weight)
    sample: Sample | ClassSample = stated.design._replace(forecast=stated.forecast)
    if stated.classes:
        sample = arguments.class_rows(given)
    check = check_goal(goal.on_rows(kept, size), sample.take(kept), arguments.scale, tolerance)
    return decision_of(check, given.subject, weightless(stated.design))


def decision_of(
    check: Check,
    subject: str,
    left_out: tuple[LeftOut, ...],
    approximation: Approximation | None = None,
) -> Decision:
    advice = advise(check)
    findings = advice.findings
    if check.near and not check.rule.reads_raw:
        findings += (describe_window(check.near, check.threshold),)
    return Decision(
        rule=check.rule,
        threshold=check.threshold,
        n=check.n,
        check=check,
        headline=advice.headline,
        summary=advice.summary,
        findings=findings,
        next_step=advice.next_step,
        subject=subject,
        left_out=left_out,
        approximation=approximation,
    )

"""The way into a fit: check the arguments, measure the fix, and put the result into words."""

from dataclasses import replace
from typing import Any, get_args

from calibrant.core.arrays import Column
from calibrant.core.errors import InputError, checked_tolerance, require_choice
from calibrant.core.result import LeftOut
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.forecasts import Scale
from calibrant.data.frames import Columns
from calibrant.data.groups import group_notes
from calibrant.data.labels import Labels
from calibrant.decisions.choosing import check_goal
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.decide import Decision, decision_of
from calibrant.decisions.goal import Goal, read_goal
from calibrant.decisions.streamed import check_tallied_goal
from calibrant.fitting import narrative
from calibrant.fitting.inputs import plan_for, read_inputs
from calibrant.fitting.measuring import measure
from calibrant.fitting.names import Method
from calibrant.fitting.result import Fit
from calibrant.policy.policy import Policy
from calibrant.sources.source import Data, open_source
from calibrant.tally.tally import Tally


def fit(
    y_true: Columns | Tally,
    y_prob: Columns | None = None,
    *,
    data: Data = None,
    method: Method = "auto",
    by: Columns | None = None,
    costs: Costs | ClassCosts | Column | None = None,
    capacity: float | None = None,
    min_accuracy: float | None = None,
    odds: float | Column | None = None,
    kelly: float | None = None,
    ids: Column | None = None,
    time: Column | None = None,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    test: Any = None,
    tolerance: float | None = None,
    positive: object = None,
    classes: Labels = None,
    scale: Scale = "probability",
) -> Fit:
    """Fit a calibrator, and measure what it gains on rows that it has not seen.

    The arguments not listed here are those of `audit`, and a `Tally` may stand for the rows.

    Parameters
    ----------
    method
        The calibrator to keep. Other candidates are scored beside it, but never replace it.
    by
        Columns whose groups get corrections of their own, as in `GroupCalibrator`.
    costs, capacity, min_accuracy, odds, kelly, ids
        What the policy's rule is for, as in `decide`. Without them it has no rule.
    time
        Dates or numbers. Each row is then scored by a fit on earlier rows only.
    cluster
        Columns that mark rows which may depend on each other. No fit is scored on its own clusters.
    test
        Other rows to prove the fix on: a frame with the columns named in `data`, or a pair
        `(y_true, y_prob)`, with their groups third if there is a `by`.
    scale
        Whether `y_prob` holds probabilities, logits or, as "score", any real numbers.

    Examples
    --------
    >>> from calibrant import simulate
    >>> model = simulate(5_000, confidence=2)
    >>> found = fit(model.outcome, model.forecast)
    >>> found.headline, found.gain.low > 0
    ('The fix helps.', True)
    """
    require_choice("method", method, get_args(Method))
    require_choice("scale", scale, get_args(Scale))
    tolerance = checked_tolerance(tolerance)
    if method == "none" and scale == "score":
        raise InputError("A raw score is not a probability, so it cannot be left alone.")
    arguments = Arguments(
        y_true,
        y_prob,
        by=by,
        time=time,
        cluster=cluster,
        sample_weight=sample_weight,
        count=count,
        positive=positive,
        classes=classes,
        scale=scale,
    )
    goal = read_goal(costs, capacity, min_accuracy, odds, kelly, ids)
    plan = plan_for(arguments, goal)
    source = open_source(data, plan.arguments)
    fitting, tested = read_inputs(plan, source, test)
    if goal:
        fitting.rows.require(goal.task)
    rows, subject = fitting.rows, (fitting.sums or fitting.rows).subject

    def decided(goal: Goal, calibrated: Dataset) -> Decision:
        """A rule that only orders cases reads raw forecasts. The others read cross-fitted ones."""
        if not goal.by_order:
            check = check_goal(goal, calibrated, "probability", tolerance)
        elif fitting.sums is None:
            check = check_goal(goal, rows, scale, tolerance)
        else:
            check = check_tallied_goal(goal, fitting.sums, plan, source, tolerance)
        return decision_of(check, subject, (), columns=rows.names.columns)

    fix, measured, calibrated, notes = measure(fitting, tested, method, tolerance)
    measured = replace(measured, decision=decided(goal, calibrated) if goal else None)
    left_out = tested.rows.left_out if tested else ()
    pooled = (each.sums.approximation for each in (fitting, tested) if each and each.sums)
    return Fit(
        **vars(measured),
        policy=Policy(
            fix,
            measured.decision.rule if measured.decision else None,
            columns=rows.names.columns,
            id_column=ids if isinstance(ids, str) else None,
        ),
        conclusion=narrative.conclude(measured.trial),
        headline=narrative.headline(measured),
        summary=narrative.summary(measured),
        findings=(*narrative.findings(measured), *notes),
        next_step=narrative.next_step(measured),
        subject=subject,
        left_out=(*rows.left_out, *(LeftOut(p.rows, f"of the test {p.reason}") for p in left_out)),
        notes=(*rows.notes, *group_notes(rows.groups)),
        approximation=next(filter(None, pooled), None),
    )

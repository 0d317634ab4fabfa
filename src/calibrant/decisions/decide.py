"""`decide`: a rule for acting on forecasts, with the evidence that it pays."""

from dataclasses import dataclass

from calibrant.core.arrays import Column
from calibrant.core.errors import InputError, checked_tolerance, require_choice
from calibrant.core.result import Approximation, LeftOut, Reportable, caveats
from calibrant.data.dataset import Arguments
from calibrant.data.forecasts import Scale
from calibrant.data.frames import Columns
from calibrant.data.labels import Labels
from calibrant.decisions.advice import advise, describe_window
from calibrant.decisions.checks import Check
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.objective import (
    check_objective,
    check_on_tally,
    plan_cells,
    read_objective,
)
from calibrant.policy.rules import Rule
from calibrant.sources.source import Data, open_source
from calibrant.tally.plan import Plan
from calibrant.tally.sums import Sums
from calibrant.tally.tally import Tally, read_or_sum


@dataclass(frozen=True, eq=False, repr=False)
class Decision(Reportable):
    """A `rule` to apply or save, and in `check` the figures behind it.

    `threshold` is NaN where there is no single one, and infinite where nothing is to be answered.
    `columns` are the forecast's, if `data` named them.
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
    columns: tuple[str, ...]

    def __repr__(self) -> str:
        numbered = [f"{place}. {finding}" for place, finding in enumerate(self.findings, 1)]
        return "\n".join(
            [self.headline, self.summary, *numbered, f"Next: {self.next_step}", *caveats(self)]
        )


def decide(
    y_true: Columns | Tally,
    y_prob: Columns | None = None,
    *,
    costs: Costs | ClassCosts | Column | None = None,
    capacity: float | None = None,
    min_accuracy: float | None = None,
    odds: float | Column | None = None,
    kelly: float | None = None,
    ids: Column | None = None,
    data: Data = None,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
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
    objective = read_objective(costs, capacity, min_accuracy, odds, kelly, ids)
    if objective is None:
        raise InputError(
            "Say what the rule is for: --cost fp=1,fn=3, --capacity 2%, --min-accuracy 95% or "
            "--odds 2.5 (costs=, capacity=, min_accuracy= or odds= in Python)."
        )
    require_choice("scale", scale, ("probability", "logit", "score"))
    tolerance = checked_tolerance(tolerance)
    plan = plan_cells(Plan(objective.reading(arguments), as_stated=True), objective)
    source = open_source(data, plan.arguments)
    rows = read_or_sum(plan, source)
    if isinstance(rows, Sums):
        check = check_on_tally(objective, rows, plan, source, tolerance)
        return decision_of(check, rows.subject, rows.left_out, rows.approximation, rows.columns)
    check = check_objective(objective, rows, scale, tolerance)
    return decision_of(check, rows.subject, rows.left_out, columns=rows.names.columns)


def decision_of(
    check: Check,
    subject: str,
    left_out: tuple[LeftOut, ...],
    approximation: Approximation | None = None,
    columns: tuple[str, ...] = (),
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
        columns=columns,
    )

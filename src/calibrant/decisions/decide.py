"""`decide`: a rule for acting on forecasts, with the evidence that it pays."""

import math
from dataclasses import dataclass

from calibrant.core.arrays import Column
from calibrant.core.errors import InputError, require_choice
from calibrant.core.result import Approximation, LeftOut, Reportable, caveats
from calibrant.core.wording import joined, levels
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.forecasts import Scale
from calibrant.data.frames import Columns
from calibrant.data.labels import Labels
from calibrant.decisions.advice import advise, describe_window
from calibrant.decisions.adviser import Situation, next_step
from calibrant.decisions.checks import Check
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.objective import (
    check_rule,
    plan_cells,
    read_objective,
)
from calibrant.doubts.detection import find_signs
from calibrant.doubts.signs import Doubt, Signs
from calibrant.policy.rules import Rule
from calibrant.sources.source import Data, open_source
from calibrant.stats.cells import tally_of
from calibrant.stats.criteria import Criteria
from calibrant.stats.judgement import NO_SLOPE, Judgement, judge_tally
from calibrant.stats.scores import area_under_curve
from calibrant.stats.verdict import Grade
from calibrant.tally.plan import Plan
from calibrant.tally.sums import Sums
from calibrant.tally.tally import Tally, read_or_sum


@dataclass(frozen=True, eq=False, repr=False)
class Decision(Reportable):
    """What `decide` returns: a rule to apply or save, and the figures behind it.

    Attributes
    ----------
    rule : Rule
        Its `decide` method acts on new forecasts, and a `Policy` saves it.
    threshold : float
        The forecast from which the rule acts. It is NaN where there is no single one, and infinite
        where nothing is to be answered.
    grade : Grade or None
        What an audit would make of the probabilities, or of a top label's. None for a rule that
        uses only their order.
    doubts : tuple of Doubt
        Signs of undeclared dependence or of filled-in outcomes, which every claim allows for.
    n : int
        The number of cases.
    check : Check
        How the rule fares on these rows. Its `pays` is True if the rule surely meets its objective,
        False if it surely does not, and otherwise None. Its other fields depend on the objective.
    headline : str
        The rule, and whether it pays.
    summary : str
        The main figures, in words.
    findings : tuple of str
        What else was found.
    next_step : str
        What to do now.
    subject : str
        Which forecasts were held against which outcomes.
    left_out : tuple of LeftOut
        The rows that did not count, by reason.
    approximation : Approximation or None
        How the rows were pooled, if a stream or a tally made figures inexact.
    columns : tuple of str
        The forecast's columns, if `data` named them.

    Examples
    --------
    >>> from calibrant import simulate
    >>> model = simulate(5_000)
    >>> decision = decide(model.outcome, model.forecast, capacity=0.1)
    >>> decision.check.pays, int(decision.rule.decide(model.forecast).sum())
    (True, 500)
    """

    rule: Rule
    threshold: float
    grade: Grade | None
    doubts: tuple[Doubt, ...]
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
        lines = self.headline, self.summary, *numbered, f"Next: {self.next_step}", *caveats(self)
        return "\n".join(filter(None, lines))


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
    confidence: float = 0.95,
    independent: bool = False,
    positive: object = None,
    classes: Labels = None,
    scale: Scale = "probability",
) -> Decision:
    """Choose where to act, and measure whether that pays.

    Give it rows that the model was not trained on, and exactly one objective::

        costs         act when p >= (fp - tn) / (fp - tn + fn - tp)
        capacity      act on that share of the cases, the highest first
        min_accuracy  answer from the lowest cut-off that learn-then-test certifies
        odds          stake kelly * max(0, (p * odds - 1) / (odds - 1)) of the bankroll

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes), or Tally
        What happened: a label for each row, or one-hot rows. A `Tally` takes the place of all the
        arguments that describe rows. For `min_accuracy`, it may be whether each answer was right.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
        The forecast of the event, or a column for each class. Two columns are one event.
    costs : Costs, ClassCosts or array-like of shape (n_classes, n_actions), default=None
        `Costs` for one event. For classes, a matrix with a row for each true class and a column
        for each action, or `ClassCosts` to name the actions.
    capacity : float, default=None
        The share of the cases that can be acted on, above 0 and up to 1. For one event.
    min_accuracy : float, default=None
        The accuracy that the answered cases must reach at the `confidence` level, from 0 to 1.
        With classes, the answer is the top label.
    odds : float or array-like of shape (n_samples,), default=None
        Decimal odds at which to bet on the event.
    kelly : float, default=None
        The fraction of Kelly's stake to bet. By default, all of it.
    ids : array-like of shape (n_samples,), default=None
        What to hash, to split the ties at the edge of `capacity`. By default they go by position.
    data : data frame or dict of columns, default=None
        With it, any column may be given by name. A long lazy frame is streamed.
    cluster : array-like, data frame or dict of columns, default=None
        Rows that agree in these columns may depend on each other, as one customer's do.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    tolerance : float, default=None
        The largest mean gap that does not matter, as in `audit`.
    confidence : float, default=0.95
        The confidence level of every interval and claim, from 0.8 to 0.999.
    independent : bool, default=False
        Declare that the rows are independent and their outcomes all observed, as in `audit`.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.
    scale : {"probability", "logit", "score"}, default="probability"
        What `y_prob` holds. A score is for `capacity` or `min_accuracy` on one event.

    Returns
    -------
    decision : Decision
        The rule, the figures behind it, and advice in words.

    See Also
    --------
    fit : Fit a calibrator too, and save both as one policy.
    net_benefit : What acting is worth at every threshold.

    References
    ----------
    Elkan (2001). The foundations of cost-sensitive learning. IJCAI.
    Angelopoulos, Bates, Candès, Jordan and Lei (2021). Learn then test: calibrating predictive
        algorithms to achieve risk control. arXiv:2110.01052.
    Kelly (1956). A new interpretation of information rate. Bell System Technical Journal 35.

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
    criteria = Criteria.checked(tolerance, confidence)
    plan = plan_cells(Plan(objective.reading(arguments), as_stated=True), objective)
    source = open_source(data, plan.arguments)
    rows = read_or_sum(plan, source)
    signs = find_signs(rows, source, plan.arguments, independent)
    criteria = signs.allowed_for(criteria)
    check = check_rule(objective, rows, plan, source, criteria, signs.cliff)
    whole, auc = None, math.nan
    if not objective.by_order:
        tally = (
            rows.rows().tally()
            if isinstance(rows, Sums)
            else tally_of(rows.as_probabilities().target)
        )
        whole, auc = judge_tally(tally, NO_SLOPE, criteria), area_under_curve(tally)
    return decision_of(check, rows, whole, auc, signs)


def decision_of(
    check: Check,
    rows: Dataset | Sums,
    whole: Judgement | None = None,
    auc: float = math.nan,
    signs: Signs = Signs(),
) -> Decision:
    """Put a check into words, beside the judgement of the `whole` forecasts that it read."""
    advice, grade = advise(check), whole.grade if whole else None
    headline, findings = advice.headline, [*signs.findings(grade), *advice.findings]
    is_off = whole is not None and whole.stands_out
    if whole and is_off:
        state = "are miscalibrated" if grade is Grade.MISCALIBRATED else "have a gap"
        headline = (
            f"These probabilities {state}. Taken as they are: {headline[0].lower()}{headline[1:]}"
        )
        findings.insert(0, f"Overall they are {joined(list(whole.faults))} ({levels(whole)}).")
    if check.near and not check.rule.reads_raw:
        findings.append(describe_window(check.near, check.threshold))
    findings += signs.remarks
    known = Situation(grade=grade, is_off=is_off, signs=signs, auc=auc, rule=check)
    return Decision(
        rule=check.rule,
        threshold=check.threshold,
        grade=grade,
        doubts=signs.doubts,
        n=check.n,
        check=check,
        headline=headline,
        summary=advice.summary,
        findings=tuple(findings),
        next_step=next_step(known),
        subject=rows.subject,
        left_out=rows.left_out,
        approximation=rows.approximation if isinstance(rows, Sums) else None,
        columns=rows.columns if isinstance(rows, Sums) else rows.names.columns,
    )

"""The audit of forecasts of one event."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant.audits import narrative
from calibrant.audits.evidence import (
    Cases,
    Evidence,
    Glance,
    Settings,
    gather,
    score,
    tallied_cases,
)
from calibrant.audits.narrative import Finding
from calibrant.audits.questions import Question, answer_questions
from calibrant.audits.slicing.slices import Sliced
from calibrant.core.result import LeftOut, Reportable, caveats
from calibrant.data.dataset import Dataset
from calibrant.stats.criteria import Criteria
from calibrant.stats.curves import natural_axis
from calibrant.stats.judgement import NO_SLOPE, judge_tally
from calibrant.tally.sums import Sums


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Evidence, Reportable):
    """What `audit` returns: a verdict with its evidence, in numbers and in words.

    A slice can fail while the pooled `verdict` passes; the `grade` then says so. Gaps and rates
    are fractions, so 0.02 is 2 points.

    Attributes
    ----------
    grade : Grade
        The worst of the whole, its slices and its classes.
    verdict : Verdict
        The verdict on all cases together. It is inconclusive while the grade is in doubt.
    gap : Estimate
        What the verdict holds against the tolerance: the typical gap without its noise, in points
        at the event rate. A gap near 0 or 1 counts for more, unless a tolerance was stated.
    tolerance : float
        The largest `gap` that does not matter.
    error : CalibrationError
        The plain mean gap, with its interval and its noise floor.
    confidence : float
        The confidence level of every interval and claim.
    has_stated_tolerance : bool
        Whether the tolerance was given, and so bounds the plain mean gap.
    near_certain : float
        The share of the forecasts that are within 0.001% of 0 or 1.
    doubts : tuple of Doubt
        Signs of undeclared dependence or of filled-in outcomes, which every claim allows for.
    cliff : Cliff or None
        The range of the forecasts, if they stop abruptly.
    caution : str or None
        An error in the data that would also explain a gap, to check before any fix.
    n : int
        The number of cases.
    effective_n : float
        How many independent, equally weighted cases they are worth.
    clusters : int or None
        The number of clusters, if any were given.
    rows_needed : int or None
        About how many cases in all would settle an inconclusive verdict.
    predicted, observed : float
        The mean forecast and the event rate.
    pvalue : float
        The test for any gap at all: by level, slope, Kuiper's test and the deviance together.
    faults : tuple of Fault
        How the forecasts are off, such as "too confident". Empty unless a gap was found.
    regions : tuple of Region
        The ranges of the forecast that are surely far off.
    slope : Estimate
        The calibration slope. Under 1 means too confident.
    line : CalibrationLine
        The slope, the intercepts, and observed over expected events.
    tests : dict of CalibrationTest
        The tests "kuiper", "spiegelhalter" and "hosmer_lemeshow".
    scores : Scores
        Among others, `brier`, `log_loss`, `auc`, `skill` and `smooth_ece`.
    decomposition, log_loss_decomposition : Decomposition
        The isotonic splits of the Brier score and of the log loss.
    binned_decomposition : Decomposition
        Murphy's split of the Brier score, in the bins asked for.
    binned : Binned
        The `ece`, `mce` and `debiased` error in the bins asked for.
    binnings : tuple of Binned
        The same in other bins too.
    curve : Curve
        The reliability curve in the verdict's own bins.
    curves : dict of Curve
        The "isotonic", "smooth" and "cumulative" curves.
    slices : tuple of Slice
        A verdict for each group and period, the worst first.
    decision : Check or None
        The check of a decision rule, if one was described.
    split : Split or None
        How many rows had each role, if `split` was given.
    policy : PolicyCheck or None
        Whether a `policy` was fitted on these rows.
    headline, summary, next_step : str
        The conclusion, its grounds and the advice, in words.
    findings : tuple of Finding
        What was found, in order of weight.
    questions : tuple of Question
        The ten questions, each with its `status` and `answer`.
    subject : str
        What was compared, for the title of a report.
    left_out : tuple of LeftOut
        The rows that were left out, by reason.
    approximation : Approximation or None
        How forecasts were pooled, if the rows were tallied and too varied to keep exactly.
    notes : tuple of str
        How the input was read, where that was a guess or may surprise.

    See Also
    --------
    audit : Makes one.

    Examples
    --------
    >>> from calibrant import audit, simulate
    >>> model = simulate(5_000, confidence=1.7)
    >>> result = audit(model.outcome, model.forecast)
    >>> str(result.verdict), result.error.low > result.tolerance, result.slope.high < 1
    ('miscalibrated', True, True)
    """

    headline: str
    summary: str
    findings: tuple[Finding, ...]
    next_step: str
    questions: tuple[Question, ...]
    subject: str
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        numbered = [f"{place}. {finding.text}" for place, finding in enumerate(self.findings, 1)]
        opening = f"{self.grade.words.capitalize()} ({self.n:,} cases). {self.headline}"
        return "\n".join(
            [opening, self.summary, *numbered, f"Next: {self.next_step}", *caveats(self)]
        )


def audit_event(
    rows: Dataset | Sums, settings: Settings, slicings: Sequence[Sliced], **checks: Any
) -> Audit:
    cases = tallied_cases(rows) if isinstance(rows, Sums) else Cases.of(rows.target)
    evidence = replace(gather(cases, settings, slicings), **checks).graded()
    return Audit(
        **vars(evidence),
        headline=narrative.headline(evidence),
        summary=narrative.summary(evidence),
        findings=narrative.findings(evidence),
        next_step=narrative.next_step(evidence),
        questions=answer_questions(evidence),
        subject=rows.subject,
        left_out=rows.left_out,
        notes=rows.notes,
    )


def glance_at_event(rows: Dataset, criteria: Criteria) -> Glance:
    cases = Cases.of(rows.target)
    found = judge_tally(cases.tally, NO_SLOPE, criteria, axis=natural_axis(cases.tally))
    return Glance(found, score(cases, criteria))

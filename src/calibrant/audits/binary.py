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
from calibrant.audits.judgement import judge_tally
from calibrant.audits.narrative import Finding
from calibrant.audits.questions import Question, answer_questions
from calibrant.audits.slicing.slices import Sliced
from calibrant.core.result import Estimate, LeftOut, Reportable, caveats
from calibrant.data.dataset import Dataset
from calibrant.stats.curves import natural_axis
from calibrant.stats.verdict import default_tolerance
from calibrant.tally.sums import Sums


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Evidence, Reportable):
    """The verdict on the pooled cases, with its evidence, in numbers and in words.

    A slice can fail while the pooled `verdict` passes; the headline then says so. `slices` lists
    the worst first.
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
        opening = f"{self.verdict.capitalize()} ({self.n:,} cases). {self.headline}"
        return "\n".join(
            [opening, self.summary, *numbered, f"Next: {self.next_step}", *caveats(self)]
        )


def audit_event(
    rows: Dataset | Sums, settings: Settings, slicings: Sequence[Sliced], **checks: Any
) -> Audit:
    cases = tallied_cases(rows) if isinstance(rows, Sums) else Cases.of(rows.target)
    evidence = replace(gather(cases, settings, slicings), **checks)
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


def glance_at_event(rows: Dataset, tolerance: float | None) -> Glance:
    cases = Cases.of(rows.target)
    tolerance = tolerance or default_tolerance(cases.tally.base_rate, cases.tally.n)
    no_slope = Estimate.undefined("A slope only names a fault, and a glance names none.")
    found = judge_tally(cases.tally, no_slope, tolerance, natural_axis(cases.tally))
    return Glance(found, found.gap_detected, tolerance, score(cases))

"""The audit of forecasts of one event."""

from dataclasses import dataclass

from calibrant.audits.evidence import Evidence
from calibrant.audits.words import narrative
from calibrant.audits.words.narrative import Finding
from calibrant.audits.words.questions import Question, answer_questions
from calibrant.core.result import LeftOut, Reportable, caveats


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

    def __repr__(self) -> str:
        numbered = [f"{place}. {finding.text}" for place, finding in enumerate(self.findings, 1)]
        opening = f"{self.verdict.capitalize()} ({self.n:,} cases). {self.headline}"
        return "\n".join(
            [opening, self.summary, *numbered, f"Next: {self.next_step}", *caveats(self)]
        )


def binary_audit(evidence: Evidence, subject: str, left_out: tuple[LeftOut, ...]) -> Audit:
    return Audit(
        **vars(evidence),
        headline=narrative.headline(evidence),
        summary=narrative.summary(evidence),
        findings=narrative.findings(evidence),
        next_step=narrative.next_step(evidence),
        questions=answer_questions(evidence),
        subject=subject,
        left_out=left_out,
    )

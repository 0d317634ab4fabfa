"""The audit of forecasts of many classes."""

from dataclasses import dataclass

from calibrant.audits.binary import Audit
from calibrant.audits.class_evidence import ClassEvidence
from calibrant.audits.words import class_narrative
from calibrant.core.result import LeftOut


@dataclass(frozen=True, eq=False, repr=False)
class ClassAudit(Audit, ClassEvidence):
    """An audit whose verdict rests on the top label and on the `classwise` error together.

    Scores and decompositions cover all classes; `error`, the curves and `slices` are the top
    label's. `classes` lists the worst first. One of them can fail while the `verdict` passes; the
    headline then says so.
    """


def class_audit(evidence: ClassEvidence, subject: str, left_out: tuple[LeftOut, ...]) -> ClassAudit:
    return ClassAudit(
        **vars(evidence),
        headline=class_narrative.headline(evidence),
        summary=class_narrative.summary(evidence),
        findings=class_narrative.findings(evidence),
        next_step=class_narrative.next_step(evidence),
        questions=class_narrative.questions(evidence),
        subject=subject,
        left_out=left_out,
    )

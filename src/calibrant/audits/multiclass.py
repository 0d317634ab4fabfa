"""The audit of forecasts of many classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant.audits.binary import Audit
from calibrant.audits.cases import ClassCases, Sliced
from calibrant.audits.class_evidence import ClassEvidence, gather_classes
from calibrant.audits.evidence import Glance, Settings
from calibrant.audits.tallied import class_cases_of
from calibrant.audits.words import class_narrative
from calibrant.kinds.multiclass import Multiclass
from calibrant.tally.sums import Sums


@dataclass(frozen=True, eq=False, repr=False)
class ClassAudit(Audit, ClassEvidence):
    """An audit whose verdict rests on the top label and on the `classwise` error together.

    Scores and decompositions cover all classes; `error`, the curves and `slices` are the top
    label's. `classes` lists the worst first. One of them can fail while the `verdict` passes; the
    headline then says so.
    """


def audit_classes(
    rows: Multiclass | Sums, settings: Settings, slicings: Sequence[Sliced], **checks: Any
) -> ClassAudit:
    cases = class_cases_of(rows) if isinstance(rows, Sums) else ClassCases.of(rows)
    evidence = replace(gather_classes(cases, settings, slicings), **checks)
    return ClassAudit(
        **vars(evidence),
        headline=class_narrative.headline(evidence),
        summary=class_narrative.summary(evidence),
        findings=class_narrative.findings(evidence),
        next_step=class_narrative.next_step(evidence),
        questions=class_narrative.questions(evidence),
        subject=rows.subject,
        left_out=rows.left_out,
        notes=rows.notes,
    )


def glance_at_classes(rows: Multiclass, tolerance: float | None) -> Glance:
    found = gather_classes(ClassCases.of(rows), Settings(tolerance))
    by_class = found.classwise.error.low > 0 or any(each.stands_out for each in found.classes)
    return Glance(found, found.gap_detected or by_class, found.tolerance, found.scores)

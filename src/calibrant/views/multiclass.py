"""The tables and the terminal summary of an audit of many classes."""

from collections.abc import Iterator

from calibrant.audits.multiclass import ClassAudit
from calibrant.core.errors import counted
from calibrant.core.wording import allowance
from calibrant.views import summaries, tables
from calibrant.views.summaries import Block
from calibrant.views.tables import BINARY, Judged, Legend, Table

_MOST_CLASSES = 100

LEGEND = Legend(
    target=" of the top label",
    brier="Squared error, summed over the classes: 0 to 2. Lower is better.",
    certain_misses="Cases whose class was given exactly 0.",
    auc=f"The mean of each class against the rest. {BINARY.auc}",
    slope="Ideally 1. Under 1, being right depends less on the probability than it should.",
    intercept="Ideally 0. Under 0 is too confident, over 0 too timid.",
)


def summary(audit: ClassAudit) -> Iterator[Block]:
    worst = _worst(audit, summaries.MOST_PARTS)
    return summaries.audit(audit, [summaries.worst_first("Classes", worst, len(audit.classes))])


def classes(audit: ClassAudit) -> Table:
    worst = _worst(audit, _MOST_CLASSES)
    return tables.worst_verdicts("class", "classes", worst, len(audit.classes))


def _worst(audit: ClassAudit, most: int) -> list[Judged]:
    judged = []
    for found in audit.classes[:most]:
        detail = f"happened {counted(found.events, 'time')}; tolerance {allowance(found.tolerance)}"
        judged.append(Judged(str(found.label), found, found.events, detail))
    return judged

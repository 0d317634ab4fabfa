"""Many classes: the gap in each, the curve of each, and the level of all."""

from calibrant.audits.binary import Audit
from calibrant.audits.multiclass import ClassAudit, ClassJudgement, Classwise
from calibrant.core.errors import counted
from calibrant.core.wording import levels, share
from calibrant.views import wording
from calibrant.views.charts.audit import CHARTS as AUDIT_CHARTS
from calibrant.views.charts.estimates import error_chart, gap_chart, tolerances_chart
from calibrant.views.charts.layers import (
    Charts,
    Spec,
    diagonal,
    frame,
    keep_shape,
    marks,
    note,
    scale,
    titled,
)
from calibrant.views.charts.reliability import reliability_diagram, small_multiples
from calibrant.views.charts.theme import FAINT, GRADE_COLOURS, INK

_MOST_INTERVALS = 10
_MOST_CURVES = 8
_MOST_DOTS = 2_000
_SIDE = 360


def class_title(found: ClassJudgement) -> str:
    return f"Class {found.label}"


def gaps_chart(audit: ClassAudit) -> Spec:
    worst = audit.classes[:_MOST_INTERVALS]
    return titled(
        tolerances_chart([(class_title(found), found.grade.words, found) for found in worst]),
        "The gap in each class, against its tolerance",
        "Lines are intervals for the true gap, widened for the number of classes tested.",
        wording.not_drawn(len(worst), len(audit.classes), "worst"),
    )


def curves_chart(audit: ClassAudit) -> Spec:
    worst = audit.classes[:_MOST_CURVES]
    return small_multiples(
        [(class_title(found), found) for found in worst],
        "The reliability curve of each class, against the rest",
        wording.not_drawn(len(worst), len(audit.classes), "worst"),
    )


def levels_chart(audit: ClassAudit) -> Spec:
    drawn = audit.classes[:_MOST_DOTS]
    reach = 1.08 * max(max(found.predicted, found.observed) for found in drawn)
    # The worst come last, so that they lie on top.
    dots = [
        {
            "x": found.predicted,
            "y": found.observed,
            "color": GRADE_COLOURS[found.grade] if found.stands_out else FAINT,
            "tooltip": f"{class_title(found)}: {levels(found)}",
        }
        for found in reversed(drawn)
    ]
    worst = drawn[0]
    label = {
        "x": worst.predicted,
        "y": worst.observed,
        "text": wording.shortened(class_title(worst)),
    }
    side = "right" if worst.predicted > reach / 2 else "left"
    layers = [
        *diagonal(0, reach),
        *marks("point", dots, size=70 if len(dots) <= 30 else 22, opacity=0.8),
        *marks("text", [label] * worst.stands_out, align=side, dy=-13, color=INK),
        *note("Predicted too seldom", 0.03, 0.06, align="left"),
        *note("Predicted too often", 0.97, 0.94, align="right"),
    ]
    x, y = (
        scale(name, 0, reach, format="~%", tickCount=5)
        for name in ("Mean probability given to the class", "Share of cases in the class")
    )
    return titled(
        frame(layers, x, y, _SIDE, _SIDE) | keep_shape(0.72),
        "How often each class was predicted, and happened",
        "One point a class; chance alone scatters them around the dashed line.",
        "Coloured classes have a gap, which may be of level or of slope."
        * any(found.stands_out for found in drawn),
        wording.not_drawn(len(drawn), len(audit.classes), "worst"),
    )


def classwise_chart(classwise: Classwise) -> Spec:
    error = classwise.error
    return titled(
        tolerances_chart([("All classes", classwise.grade.words, classwise)]),
        "The gap of all classes together",
        f"Over {counted(error.n, 'case')}, with the noise taken out and a "
        f"{share(error.confidence)} interval for the true gap.",
    )


CHARTS: Charts = {
    ClassAudit: AUDIT_CHARTS[Audit]
    | {
        "classes": gaps_chart,
        "class_curves": curves_chart,
        "class_levels": levels_chart,
        "classwise": lambda a: classwise_chart(a.classwise),
    },
    ClassJudgement: {
        "reliability": lambda found: reliability_diagram(found, class_title(found)),
        "gap": gap_chart,
        "error": lambda found: error_chart(found.error),
    },
    Classwise: {"error": classwise_chart},
}

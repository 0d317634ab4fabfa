"""The charts of an audit, among them the ECE under each binning and the gaps in its slices."""

import math
from typing import TypeVar

from calibrant.audits import narrative
from calibrant.audits.binary import Audit
from calibrant.audits.slicing.groupings import SliceKind
from calibrant.audits.slicing.slices import Slice
from calibrant.core.errors import InputError, counted
from calibrant.core.wording import levels, points
from calibrant.views import wording
from calibrant.views.charts import estimates, reliability
from calibrant.views.charts.layers import (
    Charts,
    Spec,
    end_labels,
    frame,
    marks,
    padded,
    rows_of,
    scale,
    titled,
)
from calibrant.views.charts.reliability import small_multiples
from calibrant.views.charts.theme import BLUE, GRADE_COLOURS, MUTED, VIOLET
from calibrant.views.tables import worst_slices
from calibrant.views.wording import slice_name

_Part = TypeVar("_Part")

_SWEEP_HEIGHT = 280
_SCHEMES = {"width": (BLUE, "circle"), "mass": (VIOLET, "square")}

_MOST_INTERVALS = 24
_MOST_CURVES = 12
_MOST_PERIODS = 240
_MOST_DOTTED_PERIODS = 60
_ROOM_FOR_NAME = 22
_TIMELINE_HEIGHT = 240


def bin_sweep_chart(audit: Audit) -> Spec:
    heights = [100 * gap for b in audit.binnings for gap in (b.ece.value, b.ece.noise_floor)]
    _, top = padded([0, *heights])
    counts = {math.log(binned.n_bins): str(binned.n_bins) for binned in audit.binnings}

    layers, ends = [], []
    for scheme, (colour, shape) in _SCHEMES.items():
        sweep = [binned for binned in audit.binnings if binned.binning == scheme]
        ece = [100 * binned.ece.value for binned in sweep]
        floor = [100 * binned.ece.noise_floor for binned in sweep]
        tips = [f"{wording.bins(b)}: ECE {points(b.ece.value)} points" for b in sweep]
        layers += [
            *marks("line", rows_of(x=counts, y=floor), color=colour, strokeDash=[1, 3]),
            *marks("line", rows_of(x=counts, y=ece), color=colour),
            *marks("point", rows_of(x=counts, y=ece, tooltip=tips), color=colour, shape=shape),
        ]
        ends += [(ece[-1], f"Equal {scheme}", colour), (floor[-1], f"Floor, {scheme}", colour)]
    layers += end_labels(ends, top / _SWEEP_HEIGHT)
    x = scale("Number of bins", min(counts), max(counts), counts, grid=False)
    return titled(
        frame(layers, x, scale("ECE, points", 0, top), _SWEEP_HEIGHT),
        "How the ECE moves with the number of bins",
        "Dotted lines are the noise floor: the ECE that a perfect model would show by chance. "
        "Only the distance above it is evidence of a gap.",
    )


def given(part: _Part | None, option: str) -> _Part:
    if part is None:
        raise InputError(f"This chart needs an audit made with {narrative.option(option)}.")
    return part


def _drawn(audit: Audit, kind: SliceKind, most: int) -> list[Slice]:
    if slices := worst_slices(audit, kind, most):
        return slices
    option = narrative.option("by" if kind == "group" else "time")
    raise InputError(f"This audit has no {kind}s to draw. Audit again with {option}.")


def gaps_chart(audit: Audit, kind: SliceKind) -> Spec:
    slices = _drawn(audit, kind, _MOST_INTERVALS)
    # Where a column's name would crowd out its values, the title carries it.
    column, *others = {found.column for found in slices}
    bare = not others and any(len(found.label) > _ROOM_FOR_NAME for found in slices)
    each = f"{kind} of {wording.shortened(column)}" if bare else kind
    judged = [(slice_name(x, bare), f"{x.grade.words}, n = {x.n:,}", x) for x in slices]
    return titled(
        estimates.tolerances_chart(judged),
        f"The gap in each {each}, against its tolerance",
        f"Lines are intervals for the true gap, widened for the number of {kind}s tested.",
        "Each is the top label's or that of all classes, whichever is larger."
        * audit.curve.top_label,
        wording.not_drawn(len(slices), len(audit.slices_of(kind)), "worst"),
    )


def curves_chart(audit: Audit, kind: SliceKind) -> Spec:
    slices = _drawn(audit, kind, _MOST_CURVES)
    return small_multiples(
        [(slice_name(found), found) for found in slices],
        f"The reliability curve of each {kind}",
        wording.not_drawn(len(slices), len(audit.slices_of(kind)), "worst"),
    )


def timeline_chart(audit: Audit) -> Spec:
    slices = _drawn(audit, "period", len(audit.slices))
    dated = [s for s in slices if s.first == s.last and None not in s.where.values()]
    periods = dated[-_MOST_PERIODS:]
    start = periods[0].first
    x = [period.first - start for period in periods]
    predicted, observed = [p.predicted for p in periods], [p.observed for p in periods]
    low, high = padded([*predicted, *observed], 0.2)
    notable = [s for s in slices if s.stands_out and start <= s.last <= periods[-1].last]
    flagged = [
        {
            "x": max(found.first - start, 0) - 0.5,
            "x2": found.last - start + 0.5,
            "color": GRADE_COLOURS[found.grade],
            "tooltip": narrative.describe_slice(found),
        }
        for found in notable
    ]
    layers = [
        *marks("rect", flagged, opacity=0.1),
        *marks("line", rows_of(x=x, y=predicted), color=MUTED, strokeDash=[5, 3]),
        *marks("line", rows_of(x=x, y=observed)),
        *end_labels(
            [(predicted[-1], "Predicted", MUTED), (observed[-1], "Happened", BLUE)],
            (high - low) / _TIMELINE_HEIGHT,
        ),
    ]
    if len(periods) <= _MOST_DOTTED_PERIODS:
        tips = [f"{p.value}: {levels(p)}, {counted(p.n, 'case')}" for p in periods]
        layers += marks("point", rows_of(x=x, y=predicted), color=MUTED, size=20, shape="square")
        layers += marks("point", rows_of(x=x, y=observed, tooltip=tips), size=40)
    named: Spec = {"values": x[:: math.ceil(len(x) / 12)], "labelExpr": "periods[datum.value]"}
    across = scale(None, -0.5, x[-1] + 0.5, grid=False, **named)
    across["axis"] |= {"ticks": True, "tickColor": MUTED, "labelSeparation": 14}
    up = scale("Share of cases", max(low, 0), min(high, 1), format="~%")
    chart = frame(layers, across, up, _TIMELINE_HEIGHT)
    chart["params"] = [{"name": "periods", "value": [period.value for period in periods]}]
    return titled(
        chart,
        f"Predicted and happened, by {wording.shortened(periods[0].column)}",
        "Means for each period. They can agree while forecasts are too confident or too timid.",
        "Tinted periods and runs are, or may be, beyond the tolerance." if flagged else "",
        wording.not_drawn(len(periods), len(dated), "latest"),
    )


CHARTS: Charts = {
    Audit: {
        "reliability": reliability.reliability_diagram,
        "isotonic": lambda a: reliability.curve_chart(a.curves["isotonic"]),
        "smooth": lambda a: reliability.curve_chart(a.curves["smooth"]),
        "cumulative": lambda a: reliability.curve_chart(a.curves["cumulative"]),
        "bins": reliability.audit_binned_diagram,
        "bin_sweep": bin_sweep_chart,
        "gap": estimates.gap_chart,
        "error": lambda a: estimates.error_chart(a.error),
        "skill": lambda a: estimates.skill_chart(a.scores),
        "line": lambda a: estimates.calibration_line_chart(a.line),
        "tests": lambda a: estimates.tests_chart(*a.tests.values()),
        "decomposition": lambda a: estimates.decomposition_chart(a.decomposition),
        "log_loss_decomposition": lambda a: estimates.decomposition_chart(a.log_loss_decomposition),
        "binned_decomposition": lambda a: estimates.decomposition_chart(a.binned_decomposition),
        "groups": lambda a: gaps_chart(a, "group"),
        "group_curves": lambda a: curves_chart(a, "group"),
        "timeline": timeline_chart,
        "periods": lambda a: gaps_chart(a, "period"),
        "period_curves": lambda a: curves_chart(a, "period"),
        "split": lambda a: estimates.split_chart(given(a.split, "split")),
    },
    Slice: {
        "reliability": lambda found: reliability.reliability_diagram(found, found.label),
        "gap": estimates.gap_chart,
        "error": lambda found: estimates.error_chart(found.error),
    },
    **reliability.CHARTS,
    **estimates.CHARTS,
}

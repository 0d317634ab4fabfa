"""Groups and periods: the gap in each, the curve of each, and the course over time."""

import math
from dataclasses import replace
from statistics import median

from calibrant.audits.binary import Audit
from calibrant.audits.slicing.groupings import SliceKind
from calibrant.audits.slicing.slices import Slice
from calibrant.audits.words import phrases
from calibrant.core.errors import InputError, counted
from calibrant.core.wording import levels
from calibrant.views.charts import words
from calibrant.views.charts.blocks import Spec, frame, marks, padded, rows_of, scale, titled
from calibrant.views.charts.estimates import GAP_AXIS, NOISE_TICK, gap_row, tolerance_line
from calibrant.views.charts.labels import end_labels
from calibrant.views.charts.reliability import small_multiples
from calibrant.views.charts.rows import interval_rows
from calibrant.views.charts.theme import BLUE, MUTED, VERDICT_COLOURS

_MOST_INTERVALS = 24
_MOST_CURVES = 12
_MOST_PERIODS = 240
_MOST_DOTTED_PERIODS = 60
_ROOM_FOR_NAME = 22
_HEIGHT = 240


def worst_slices(audit: Audit, kind: SliceKind, most: int) -> list[Slice]:
    """Pick the worst slices. Periods then go in order of time, each run before its parts."""
    worst = audit.slices_of(kind)[:most]
    if not worst:
        option = phrases.option("by" if kind == "group" else "time")
        raise InputError(f"This audit has no {kind}s to draw. Audit again with {option}.")
    return worst if kind == "group" else sorted(worst, key=lambda found: (found.first, -found.last))


def slice_name(found: Slice, bare: bool = False) -> str:
    name = found.value if bare or found.kind == "period" else found.label
    return f"{name} (run)" if found.first < found.last else name


def gaps_chart(audit: Audit, kind: SliceKind) -> Spec:
    slices = worst_slices(audit, kind, _MOST_INTERVALS)
    # Where a column's name would crowd out its values, the title carries it.
    column, *others = {found.column for found in slices}
    bare = not others and any(len(found.label) > _ROOM_FOR_NAME for found in slices)
    each = f"{kind} of {words.shortened(column)}" if bare else kind
    rows = []
    for found in slices:
        detail = f"{found.verdict}, n = {found.n:,}"
        row = gap_row(slice_name(found, bare), detail, found.error, VERDICT_COLOURS[found.verdict])
        rows.append(replace(row, text=f"{row.text}, {found.faults[0]}") if found.faults else row)
    # A few tiny slices must not squeeze the others into a corner.
    reach = max(
        150 * audit.tolerance,
        min(1.5 * median(row.high for row in rows), max(row.high for row in rows)),
        *(max(row.value, row.benchmark or 0) for row in rows),
    )
    return titled(
        interval_rows(rows, GAP_AXIS, tolerance_line(audit.tolerance), (0, reach)),
        f"The gap in each {each}, against the tolerance",
        f"Lines are intervals for the true gap, widened for the number of {kind}s tested.",
        NOISE_TICK,
        words.not_drawn(len(slices), len(audit.slices_of(kind)), "worst"),
    )


def curves_chart(audit: Audit, kind: SliceKind) -> Spec:
    slices = worst_slices(audit, kind, _MOST_CURVES)
    return small_multiples(
        [(slice_name(found), found) for found in slices],
        f"The reliability curve of each {kind}",
        words.not_drawn(len(slices), len(audit.slices_of(kind)), "worst"),
    )


def timeline_chart(audit: Audit) -> Spec:
    slices = worst_slices(audit, "period", len(audit.slices))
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
            "color": VERDICT_COLOURS[found.verdict],
            "tooltip": phrases.describe_slice(found),
        }
        for found in notable
    ]
    layers = [
        *marks("rect", flagged, opacity=0.1),
        *marks("line", rows_of(x=x, y=predicted), color=MUTED, strokeDash=[5, 3]),
        *marks("line", rows_of(x=x, y=observed)),
        *end_labels(
            [(predicted[-1], "Predicted", MUTED), (observed[-1], "Happened", BLUE)],
            (high - low) / _HEIGHT,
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
    chart = frame(layers, across, up, _HEIGHT)
    chart["params"] = [{"name": "periods", "value": [period.value for period in periods]}]
    return titled(
        chart,
        f"Predicted and happened, by {words.shortened(periods[0].column)}",
        "Means for each period. They can agree while forecasts are too confident or too timid.",
        "Tinted periods and runs are, or may be, beyond the tolerance." if flagged else "",
        words.not_drawn(len(periods), len(dated), "latest"),
    )

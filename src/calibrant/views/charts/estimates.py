"""Forest plots and bar charts, and the single estimates that they show."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from statistics import median
from typing import Any, Self

from calibrant.audits.evidence import Scores
from calibrant.audits.leakage import Split
from calibrant.audits.multiclass import Classwise
from calibrant.core.errors import counted
from calibrant.core.result import Estimate, Result
from calibrant.core.wording import SCORES, number, points, ratio, share
from calibrant.stats.calibration_error import CalibrationError
from calibrant.stats.decomposition import Decomposition
from calibrant.stats.hypothesis_tests import CalibrationTest
from calibrant.stats.judgement import Judgement
from calibrant.stats.regression import CalibrationLine
from calibrant.stats.tails import ALPHA
from calibrant.views import wording
from calibrant.views.charts.layers import (
    DASHED,
    Charts,
    Spec,
    frame,
    haloed,
    marks,
    padded,
    rows_of,
    scale,
    titled,
)
from calibrant.views.charts.theme import BLUE, FAINT, GRADE_COLOURS, INK, MUTED, RED

_ROW_HEIGHT = 40


@dataclass(frozen=True)
class Row:
    """A figure, written as `text`, that reaches from `low` to `high`.

    `benchmark` is a value to hold it against, drawn as a tick.
    """

    name: str
    detail: str
    text: str
    value: float
    low: float
    high: float
    colour: str = BLUE
    benchmark: float | None = None

    @classmethod
    def of(
        cls,
        name: str,
        estimate: Estimate,
        write: Callable[[float], str] = number,
        detail: str | None = None,
        **style: Any,
    ) -> Self:
        text = write(estimate.value) if math.isfinite(estimate.value) else number(estimate.value)
        if detail is None:
            detail = wording.interval(estimate, write) if math.isfinite(estimate.value) else ""
        return cls(name, detail, text, estimate.value, estimate.low, estimate.high, **style)

    @classmethod
    def bar(cls, name: str, detail: str, text: str, start: float, end: float, colour: str) -> Self:
        return cls(name, detail, text, end - start, min(start, end), max(start, end), colour)


def forest_plot(
    rows: Sequence[Row],
    axis_title: str,
    references: Mapping[float, str] | None = None,
    extent: tuple[float, float] | None = None,
    **axis: Any,
) -> Spec:
    """Draw points with intervals, beside named lines. One beyond `extent` ends in an arrow."""
    references = references or {}
    drawn = _drawable(rows)
    reach = [end for row in drawn.values() for end in (row.low, row.value, row.high)]
    ticks = [{"x": r.benchmark, "y": y} for y, r in drawn.items() if r.benchmark is not None]
    low, high = padded(extent or [*reach, *references, *(tick["x"] for tick in ticks)])
    spans, dots, arrows, lines = [], [], [], []
    for y, row in drawn.items():
        place = {"y": y, "color": row.colour}
        spans.append(place | {"x": max(row.low, low), "x2": min(row.high, high)})
        side = _side((row.value - low) / (high - low), row.text)
        dots.append(place | {"x": row.value, "side": side})
        if row.high > high:
            arrows.append(place | {"x": high})
    for x, text in references.items():
        lines.append({"x": x, "text": text, "side": _side((x - low) / (high - low), text)})
    labels = [dot | {"text": row.text} for dot, row in zip(dots, drawn.values(), strict=True)]
    aligned = {"align": {"expr": "datum.side"}, "fontSize": 11.5}
    layers = [
        *marks("rule", [{"x": x} for x in references], strokeDash=DASHED),
        *marks("text", lines, y=-9, color=INK, **aligned),
        *marks("rule", spans, strokeWidth=3, opacity=0.45, yOffset=6),
        *marks("point", arrows, shape="triangle-right", opacity=0.7, yOffset=6),
        *marks("point", ticks, shape="stroke", angle=90, stroke=INK, size=150, yOffset=6),
        *marks("point", dots, stroke="white", strokeWidth=1, size=80, yOffset=6),
        *haloed(labels, dy=-7, fontWeight=600, **aligned),
    ]
    return _named(rows, layers, scale(axis_title, low, high, **axis))


def bar_chart(rows: Sequence[Row], axis_title: str) -> Spec:
    drawn = _drawable(rows)
    bars = [
        {"x": row.low, "x2": row.high, "y": y - 0.22, "y2": y + 0.22, "color": row.colour}
        for y, row in drawn.items()
    ]
    labels = [{"x": row.high, "y": y, "text": row.text} for y, row in drawn.items()]
    layers = [
        # The offset keeps a bar of next to nothing visible.
        *marks("rect", bars, x2Offset=1),
        *marks("text", labels, align="left", dx=6, color=INK, fontWeight=600),
    ]
    ends = [end for row in drawn.values() for end in (row.low, row.high)]
    room = 6 + 8 * max(len(row.text) for row in rows)
    return _named(rows, layers, scale(axis_title, *padded([0, *ends], 0.01)), room)


def _drawable(rows: Sequence[Row]) -> dict[int, Row]:
    return {y: row for y, row in enumerate(rows) if math.isfinite(row.value)}


def _side(share: float, text: str) -> str:
    """Align a label so that it stays between the ends of the axis."""
    edge = min(0.022 * len(text), 0.5)
    return "left" if share < edge else "right" if share > 1 - edge else "center"


def _named(rows: Sequence[Row], layers: list[Spec], x: Spec, room_right: int = 0) -> Spec:
    names = [
        {"y": y, "text": wording.shortened(row.name), "lift": 7 * bool(row.detail)}
        for y, row in enumerate(rows)
    ]
    details = [{"y": y, "text": row.detail} for y, row in enumerate(rows)]
    drawn = _drawable(rows)
    absent = [{"y": y, "text": row.text} for y, row in enumerate(rows) if y not in drawn]
    widest = max(max(7.2 * len(row.name), 6 * len(row.detail)) for row in rows)
    # Names take at most a share of the width, so that they give way on a phone.
    margin = f"min(width * 0.45, {min(widest, 290) + 20:.0f})"
    left = {"x": 0, "align": "left", "limit": {"expr": f"{margin} - 8"}}
    layers = [
        *layers,
        *marks("text", names, dy={"expr": "-datum.lift"}, color=INK, fontSize=12.5, **left),
        *marks("text", details, dy=8, color=MUTED, fontSize=11, **left),
        *marks("text", absent, x={"expr": margin}, dx=6, align="left", fontStyle="italic"),
    ]
    x["scale"]["range"] = [{"expr": margin}, {"expr": f"width - {room_right}"}]
    x["axis"].setdefault("tickCount", {"expr": "width > 600 ? 7 : 3"})
    if not drawn:
        x["axis"] |= {"labels": False, "grid": False, "title": None}
    y = scale(None, len(rows) - 0.5, -0.5, labels=False, grid=False)
    return frame(layers, x, y, _ROW_HEIGHT * len(rows))


def gap_row(name: str, detail: str, error: CalibrationError) -> Row:
    value, low, high = (100 * gap for gap in (error.value, error.low, error.high))
    return Row(name, detail, points(error.value), value, low, high, BLUE, 100 * error.noise_floor)


def tolerances_chart(judged: Sequence[tuple[str, str, Judgement | Classwise]]) -> Spec:
    """Draw named gaps, each in its own tolerances, or in points if there is no tolerance."""
    rows, has_tolerance = [], judged[0][2].tolerance > 0
    for name, detail, found in judged:
        scaled = wording.in_tolerances(found)
        row = Row.of(name, scaled, ratio, detail, colour=GRADE_COLOURS[found.grade])
        faults = getattr(found, "faults", ())
        rows.append(replace(row, text=f"{row.text}, {faults[0]}") if faults else row)
    # A few tiny parts must not squeeze the others into a corner.
    highs = [row.high for row in rows]
    reach = max(1.5, min(1.5 * median(highs), max(highs)), *(row.value for row in rows))
    if has_tolerance:
        return forest_plot(rows, "Gap, in tolerances", {1: "Tolerance"}, (0, reach))
    return forest_plot(rows, "Gap, points", extent=(0, reach))


def gap_chart(found: Judgement) -> Spec:
    return titled(
        tolerances_chart([("Gap", found.grade.words, found)]),
        "The gap, against the tolerance",
        f"Over {counted(found.n, 'case')}, with the noise taken out and an interval for the true "
        "gap. The verdict rests on this.",
    )


def estimate_chart(estimate: Estimate) -> Spec:
    chart = forest_plot([Row.of("Estimate", estimate)], "Value")
    return titled(chart, "An estimate and its interval", wording.reason(estimate.value))


def error_chart(error: CalibrationError) -> Spec:
    row = gap_row("Gap", f"{wording.interval(error, points)} points", error)
    reach = max(row.high, 100 * error.noise_floor)
    return titled(
        forest_plot([row], "Mean gap, points", extent=(0, reach)),
        "How far the forecasts are from what happened",
        f"The mean gap over {counted(error.n, 'case')}, with a {100 * error.confidence:.4g}% "
        "interval for the true gap.",
        "The black tick is the gap that a perfect model would show by chance.",
    )


def calibration_line_chart(line: CalibrationLine) -> Spec:
    rows = [
        Row.of("Slope", line.slope, benchmark=1),
        Row.of("Intercept, with that slope", line.joint_intercept, benchmark=0),
        Row.of("Intercept, slope held at 1", line.intercept, benchmark=0),
        Row.of("Observed / expected", line.observed_over_expected, benchmark=1),
    ]
    return titled(
        forest_plot(rows, "Estimate"),
        "Slope and level, against those of right forecasts",
        f"With {share(line.confidence)} intervals; right forecasts would sit on the black ticks. A "
        "slope under 1 is too confident. With the slope held at 1, an intercept under 0 is too "
        "high.",
        wording.reason(line.slope.value),
    )


def skill_chart(scores: Scores) -> Spec:
    row = Row.of("Brier skill", scores.skill, wording.fixed_percent)
    return titled(
        forest_plot([row], "Skill", {0: "Base rate"}, format="~%"),
        "How much better than always giving the base rate",
        "The share of the base rate's Brier score that the forecasts save, with its interval.",
        wording.reason(scores.skill.value),
    )


def tests_chart(*tests: CalibrationTest) -> Spec:
    rows = []
    for test in tests:
        place = math.log10(max(test.pvalue, wording.SMALLEST_PVALUE))
        detail, text = f"statistic {number(test.statistic)}", wording.pvalue(test.pvalue)
        rows.append(Row(wording.TESTS[test.method], detail, text, place, place, place))
    least = round(math.log10(wording.SMALLEST_PVALUE))
    ticks = {float(power): f"{10**power:g}" for power in range(least, 1)}
    chart = forest_plot(rows, "p-value", {math.log10(ALPHA): f"{ALPHA:g}"}, (least, 0), ticks=ticks)
    return titled(
        chart,
        "Could the forecasts be exactly right?",
        "Left of the dashed line, a gap exists. That does not say it is large enough to matter.",
    )


def split_chart(split: Split) -> Spec:
    roles = (
        ("Evaluation", split.evaluation_rows, BLUE),
        ("Fitting", split.fitting_rows, FAINT),
        ("No label", split.unlabelled_rows, FAINT),
    )
    rows = [Row.bar(role, "", f"{size:,}", 0, size, colour) for role, size, colour in roles]
    return titled(
        bar_chart(rows, "Rows"), f"Rows by their role in {wording.shortened(split.column)}"
    )


def card(result: Result) -> Spec:
    """Write out a result that has nothing to put on an axis."""
    facts = [f"{field.name}: {getattr(result, field.name)}" for field in fields(result)]
    lines = rows_of(y=range(len(facts)), text=facts)
    bare: Spec = {"labels": False, "grid": False}
    x, y = scale(None, 0, 1, **bare), scale(None, len(facts) - 0.5, -0.5, **bare)
    layers = marks("text", lines, x=0, align="left", color=INK)
    return titled(frame(layers, x, y, 22 * len(facts)), type(result).__name__)


def decomposition_chart(parts: Decomposition) -> Spec:
    rule = SCORES[parts.rule]
    steps = [
        ("Resolution", "telling cases apart", -parts.resolution, BLUE),
        ("Reliability", "miscalibration", parts.reliability, RED),
    ]
    method = "The isotonic split, which is exact and needs no bins."
    if parts.n_bins is not None:
        steps.append(("Residual", "lost in the bins", parts.residual, FAINT))
        method = f"Murphy's split over {parts.n_bins} equal-{parts.method} bins."

    level = parts.uncertainty
    rows = [Row.bar("Uncertainty", "the base rate's score", number(level), 0, level, FAINT)]
    for name, detail, step, colour in steps:
        text = number(step, 2)
        text = f"+{text}" if text[0].isdigit() else text
        rows.append(Row.bar(name, detail, text, level, level + step, colour))
        level += step
    name = wording.capitalised(rule)
    rows.append(Row.bar(name, "lower is better", number(parts.score), 0, parts.score, INK))
    title = f"Where the {rule} comes from{'' if parts.n_bins is None else ', by bins'}"
    return titled(bar_chart(rows, name), title, method, wording.reason(parts.score))


CHARTS: Charts = {
    Decomposition: {"decomposition": decomposition_chart},
    CalibrationError: {"error": error_chart},
    CalibrationLine: {"line": calibration_line_chart},
    CalibrationTest: {"test": tests_chart},
    Scores: {"skill": skill_chart},
    Split: {"split": split_chart},
    Estimate: {"interval": estimate_chart},
    Result: {"card": card},
}

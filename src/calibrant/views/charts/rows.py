"""Charts with a named row for each figure, drawn as an interval or as a bar."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from calibrant.core.result import Estimate
from calibrant.core.wording import number
from calibrant.views.charts import words
from calibrant.views.charts.blocks import DASHED, Spec, frame, haloed, marks, padded, scale
from calibrant.views.charts.theme import BLUE, INK, MUTED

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
            detail = words.interval(estimate, write) if math.isfinite(estimate.value) else ""
        return cls(name, detail, text, estimate.value, estimate.low, estimate.high, **style)

    @classmethod
    def bar(cls, name: str, detail: str, text: str, start: float, end: float, colour: str) -> Self:
        return cls(name, detail, text, end - start, min(start, end), max(start, end), colour)


def interval_rows(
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


def bar_rows(rows: Sequence[Row], axis_title: str) -> Spec:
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
        {"y": y, "text": words.shortened(row.name), "lift": 7 * bool(row.detail)}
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

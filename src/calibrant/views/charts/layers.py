"""The pieces from which every chart is built.

A user's text only ever travels as a value in a row or a title, never as a field or an expression.
"""

import json
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import isotonic_regression

from calibrant.views.charts.theme import MUTED

Spec: TypeAlias = dict[str, Any]
# The charts of each type of result, by the name that `plot` takes. The first is the default.
Charts: TypeAlias = dict[type, dict[str, Callable[[Any], Spec]]]

WIDTH = 520
DASHED = [4, 4]

_POSITION = {"type": "quantitative"}
_AS_GIVEN = {"type": "nominal", "scale": None}
_CHANNELS: dict[str, Spec] = {
    "x": _POSITION,
    "y": _POSITION | {"stack": None},
    "x2": {},
    "y2": {},
    "size": _AS_GIVEN | _POSITION,
    "color": _AS_GIVEN,
    "shape": _AS_GIVEN,
    "text": {"type": "nominal"},
    "tooltip": {"type": "nominal"},
}
_COLUMNS = 3

_LINE_HEIGHT = 14


def rows_of(**columns: Iterable[Any]) -> list[Spec]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def marks(kind: str, rows: list[Spec], **style: Any) -> list[Spec]:
    """Return a layer with a mark for each row, or no layer for no rows.

    A key that names a channel, such as x or color, sets it. Colours, sizes and shapes are literal.
    """
    if not rows:
        return []
    encoding = {name: {"field": name, **_CHANNELS[name]} for name in rows[0] if name in _CHANNELS}
    values = [{name: _compact(value) for name, value in row.items()} for row in rows]
    mark = {"type": kind, "aria": False, **style}
    return [{"data": {"values": values}, "mark": mark, "encoding": encoding}]


def haloed(rows: list[Spec], **style: Any) -> list[Spec]:
    """Write text with a white edge, so that it stays legible across lines."""
    edge = marks("text", rows, stroke="white", strokeWidth=4, strokeJoin="round", **style)
    return edge + marks("text", rows, **style)


def note(text: str, across: float, down: float, **style: Any) -> list[Spec]:
    """Write a remark at a place given in shares of the chart's width and height."""
    place = {"x": {"expr": f"width * {across}"}, "y": {"expr": f"height * {down}"}}
    return marks("text", [{"text": text}], fontStyle="italic", color=MUTED, **place, **style)


def scale(
    title: str | None,
    low: float,
    high: float,
    ticks: Mapping[float, str] | None = None,
    **axis: Any,
) -> Spec:
    """Describe an axis from `low` to `high`. The labels of `ticks` must not be a user's text."""
    if ticks is not None:
        places = [_compact(place) for place in ticks]
        labels = json.dumps(list(ticks.values()))
        axis |= {"values": places, "tickCount": 2 * len(places)}
        axis["labelExpr"] = f"{labels}[indexof({places}, datum.value)]"
    domain = {"domain": [_compact(low), _compact(high)], "nice": False, "zero": False}
    return {"scale": domain, "axis": {"title": title, **axis}}


def padded(values: Iterable[float], share: float = 0.06) -> tuple[float, float]:
    """Return a range that holds the finite values with room to spare, except beyond a zero."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    room = share * ((high - low) or abs(high) or 1)
    return (low - room if low else 0.0), high + room


def frame(layers: list[Spec], x: Spec, y: Spec, height: float, width: float = WIDTH) -> Spec:
    """Put layers on shared axes, which an invisible first layer carries."""
    (axes,) = marks("point", [{"x": x["scale"]["domain"][0], "y": y["scale"]["domain"][0]}], size=0)
    axes["encoding"]["x"] |= x
    axes["encoding"]["y"] |= y
    return {"width": width, "height": height, "layer": [axes, *layers]}


def diagonal(low: float, high: float) -> list[Spec]:
    """Draw the line of perfect calibration."""
    return marks("rule", [{"x": low, "y": low, "x2": high, "y2": high}], strokeDash=DASHED)


def keep_shape(aspect: float) -> Spec:
    """Ask a page to keep the height at this share of whatever width it gives the chart."""
    return {"usermeta": {"aspect": round(aspect, 2)}}


def panels(charts: list[Spec]) -> Spec:
    """Set small titled charts side by side."""
    small = {"fontSize": 13, "subtitleFontSize": 11.5, "subtitlePadding": 4, "offset": 8}
    tiles = [chart | {"title": chart["title"] | small} for chart in charts]
    return {"concat": tiles, "columns": _COLUMNS}


def titled(chart: Spec, title: str, *sentences: str) -> Spec:
    """Add a title and its explanation, broken into lines because Vega does not wrap text."""
    width = chart.get("width", WIDTH) + 50

    def lines(text: str, letter: float) -> list[str]:
        size = int(width / letter)
        return textwrap.wrap(text, size, break_long_words=False, break_on_hyphens=False) or [""]

    explanation = " ".join(filter(None, sentences))
    return chart | {"title": {"text": lines(title, 8.4), "subtitle": lines(explanation, 5.8)}}


def untitled(chart: Spec) -> Spec:
    """Drop a chart's title, for a page that sets it as text, which wraps."""
    return {name: part for name, part in chart.items() if name != "title"}


def _compact(value: Any) -> Any:
    """Drop digits that no screen can show, which halves the size of a page's data."""
    return float(f"{value:.6g}") if isinstance(value, float) else value


def spread(heights: Sequence[float], per_pixel: float) -> list[float]:
    """Move heights as little as will leave a line of text between each two.

    >>> spread([100, 0, 100], 1)
    [93.0, 0.0, 107.0]
    """
    order = np.argsort(heights, kind="stable")
    room = _LINE_HEIGHT * per_pixel * np.arange(len(order))
    moved = isotonic_regression(np.array(heights, float)[order] - room).x + room
    return [float(height) for height in moved[np.argsort(order)]]


def end_labels(ends: Sequence[tuple[float, str, str]], per_pixel: float) -> list[Spec]:
    """Name lines at the right edge, given the height, name and colour of each."""
    heights, names, colours = zip(*ends, strict=True)
    rows = rows_of(y=spread(heights, per_pixel), text=names, color=colours)
    return marks("text", rows, x="width", dx=9, align="left", fontWeight=600, fontSize=11.5)

"""The charts that set several lines side by side, built from the report's blocks."""

import math
from collections.abc import Iterable, Mapping, Sequence

from calibrant.stats.curves import Curve
from calibrant.views import wording
from calibrant.views.charts.layers import (
    DASHED,
    Spec,
    diagonal,
    frame,
    keep_shape,
    marks,
    padded,
    rows_of,
    scale,
)
from calibrant.views.charts.reliability import ProbabilityAxis
from calibrant.views.charts.theme import AMBER, BLUE, FAINT, GREEN, INK, MUTED, RED, VIOLET

STAGE_COLOURS = {"Raw": AMBER, "Calibrated": BLUE}
GROUP_COLOURS = (VIOLET, GREEN, RED, BLUE, AMBER)
# Group curves have no band to show that a point rests on a handful of cases.
FEWEST_IN_A_POINT = 10

_DOTTED = [1, 3]
_SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross")
_HEIGHT = 230


def _lines(x: Sequence[float], named: Mapping[str, Iterable[float]], **style: object) -> list[Spec]:
    """Draw a line for each stage, in that stage's colour."""
    rows = [
        row | {"color": STAGE_COLOURS[name]}
        for name, heights in named.items()
        for row in rows_of(x=x, y=heights)
    ]
    return marks("line", rows, **style)


def _chosen(x: float, named: Mapping[str, list[float]], place: int) -> list[Spec]:
    """Mark each stage's line at the place that the controls pick."""
    dots = [
        {"x": x, "y": named[name][place], "color": colour, "shape": shape}
        for (name, colour), shape in zip(STAGE_COLOURS.items(), _SHAPES, strict=False)
    ]
    return marks("point", dots, size=80, stroke="white")


def _legend(colours: Mapping[str, str]) -> list[Spec]:
    """Name the lines at the top left, each beside the shape of its points."""
    rows = [
        {"text": wording.shortened(name), "color": colour, "shape": shape, "line": line}
        for line, ((name, colour), shape) in enumerate(zip(colours.items(), _SHAPES, strict=False))
    ]
    down = {"expr": "12 + 16 * datum.line"}
    signs = [{part: row[part] for part in ("color", "shape", "line")} for row in rows]
    names = [{part: row[part] for part in ("color", "text", "line")} for row in rows]
    return [
        *marks("point", signs, x=10, y=down),
        *marks("text", names, x=20, y=down, align="left", fontWeight=600, limit=150),
    ]


def _over_counts(
    counts: Sequence[int], layers: list[Spec], heights: Iterable[float], across: str, up: str
) -> Spec:
    """Frame layers whose x is the logarithm of a count, with room above for a key."""
    ticks = {math.log(count): f"{count:,}" for count in counts}
    x = scale(across, min(ticks), max(ticks), ticks, grid=False, labelFlush=True)
    return frame(layers, x, scale(up, *padded(heights, 0.3)), _HEIGHT)


def sweep_chart(
    counts: Sequence[int],
    ece: Mapping[str, list[float]],
    floor: Mapping[str, list[float]],
    truth: Mapping[str, float],
    chosen: int,
) -> Spec:
    """Draw the ECE, in points, against the number of bins."""
    x = [math.log(count) for count in counts]
    layers = [
        *_lines(x, floor, strokeDash=_DOTTED),
        *_lines([x[0], x[-1]], {k: [v, v] for k, v in truth.items()}, strokeDash=DASHED, size=1),
        *_lines(x, ece),
        *_chosen(math.log(chosen), ece, counts.index(chosen)),
        *_legend(STAGE_COLOURS),
    ]
    heights = [0, *truth.values(), *(y for line in (*ece.values(), *floor.values()) for y in line)]
    return _over_counts((2, 5, 10, 20, 50), layers, heights, "Number of bins", "ECE, points")


def groups_chart(curves: Mapping[str, Curve]) -> Spec:
    """Draw the curve of all cases, which comes first, with one for each group."""
    colours = dict(zip(curves, (INK, *GROUP_COLOURS), strict=False))
    axis = ProbabilityAxis.holding(list(curves.values()))
    path, dots = [], []
    for (name, curve), shape in zip(curves.items(), _SHAPES, strict=False):
        assert curve.cases is not None
        steady = curve.cases >= FEWEST_IN_A_POINT
        for row in rows_of(x=axis.place(curve.x[steady]), y=axis.place(curve.y[steady])):
            path.append(row | {"color": colours[name]})
            dots.append(path[-1] | {"shape": shape})
    layers = [
        *diagonal(axis.low, axis.high),
        *marks("line", path, strokeWidth=1.5),
        *marks("point", dots, size=36),
        *_legend(colours),
    ]
    x = scale("Forecast", axis.low, axis.high, axis.ticks(5), grid=False, labelFlush=True)
    y = scale("Happened", axis.low, axis.high, axis.ticks(5))
    return frame(layers, x, y, _HEIGHT) | keep_shape(0.7)


def cost_chart(
    thresholds: Sequence[float], cost: Mapping[str, list[float]], chosen: float, ideal: float
) -> Spec:
    low, high = padded([0, *(y for line in cost.values() for y in line)], 0.3)
    layers = [
        *marks("rule", [{"x": ideal}], strokeDash=DASHED, color=MUTED, y=44, y2="height"),
        *marks("rule", [{"x": chosen}], color=FAINT, y=44, y2="height"),
        *_lines(thresholds, cost),
        *_chosen(chosen, cost, thresholds.index(chosen)),
        *_legend(STAGE_COLOURS),
    ]
    x = scale("Threshold", 0, 1, format="~%", grid=False, labelFlush=True)
    return frame(layers, x, scale("Mean cost a case", low, high), _HEIGHT)


def learning_curve(sizes: Sequence[int], brier: Mapping[str, list[float]]) -> Spec:
    x = [math.log(size) for size in sizes]
    colours = dict(zip(brier, GROUP_COLOURS, strict=False))
    layers = _legend(colours)
    for (name, heights), shape in zip(brier.items(), _SHAPES, strict=False):
        path = rows_of(x=x, y=heights)
        layers += marks("line", path, color=colours[name])
        layers += marks("point", path, color=colours[name], shape=shape)
    scores = [score for line in brier.values() for score in line]
    return _over_counts(sizes, layers, scores, "Cases in the calibration set", "Brier score")

"""Reliability diagrams: the observed rate against the forecast, on plain or logit axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from calibrant.audits import narrative
from calibrant.audits.binary import Audit
from calibrant.audits.evidence import Binned
from calibrant.core.arrays import Flags, Floats, logit
from calibrant.core.errors import counted
from calibrant.core.wording import percent, points
from calibrant.stats.curves import Axis, Curve, Histogram, position
from calibrant.stats.judgement import Judgement
from calibrant.stats.regions import Region
from calibrant.views import wording
from calibrant.views.charts.layers import (
    DASHED,
    Charts,
    Spec,
    diagonal,
    frame,
    keep_shape,
    marks,
    note,
    padded,
    panels,
    rows_of,
    scale,
    titled,
)
from calibrant.views.charts.theme import BLUE, FAINT, GRADE_COLOURS, MUTED, RED

# Exactly 0 and 1 have no logit. They are drawn this share of the axis beyond all other rates.
_GUTTER = 0.09
_TAILS = 10.0 ** np.arange(-6, 0)
_ROUND_RATES = np.concatenate([_TAILS, [0.5], 1 - _TAILS[::-1]])

_SIDE = 420
_PANEL_SIDE = 170
_SMALLEST_POINT = 25
# The histogram hangs under the diagram, in this share of the diagram's height.
_STRIP = 0.2
_TITLES = {
    "binned": "What happened at each level of forecast",
    "isotonic": "The best rising fit to what happened (isotonic)",
    "smooth": "A moving average of what happened (smooth)",
}


@dataclass(frozen=True)
class ProbabilityAxis:
    """An axis from `low` to `high`, in its own units. `ends` holds any exact 0 or 1 on it."""

    kind: Axis
    low: float = 0.0
    high: float = 1.0
    ends: tuple[float, ...] = ()

    @classmethod
    def holding(cls, curves: Sequence[Curve]) -> Self:
        if curves[0].axis == "probability":
            return cls("probability")
        rates = np.concatenate([rates for curve in curves for rates in (curve.x, curve.y)])
        edges = [
            logit(curve.histogram.edges)
            for curve in curves
            if curve.histogram and curve.axis == "logit"
        ]
        places = np.concatenate([position(rates[(rates > 0) & (rates < 1)], "logit"), *edges])
        low, high = (places.min(), places.max()) if len(places) else (0.0, 0.0)
        # Two round rates must fit, or the axis could not be read.
        room = max(0.3, (5 - (high - low)) / 2)
        gutter = _GUTTER * (high - low + 2 * room)
        ends = tuple(end for end in (0.0, 1.0) if end in rates)
        low, high = low - room - gutter * (0 in ends), high + room + gutter * (1 in ends)
        return cls("logit", float(low), float(high), ends)

    @property
    def span(self) -> float:
        return self.high - self.low

    def place(self, rates: ArrayLike) -> Floats:
        given = np.asarray(rates, float).clip(0, 1)
        places = position(given, self.kind).clip(self.low, self.high)
        return np.select([given == 0, given == 1], [self.low, self.high], places)

    def edges(self, histogram: Histogram) -> Floats:
        """Place the bars' edges, which may pass the limit at which rates are held."""
        return logit(histogram.edges) if self.kind == "logit" else histogram.edges

    def ticks(self, room: int) -> dict[float, str]:
        """Label round rates, on an axis with room for about this many labels."""
        rates = np.linspace(0, 1, min(room, 5))
        if self.kind == "logit":
            apart = self.span / room
            places = position(_ROUND_RATES, "logit")
            low = self.low + apart * (0 in self.ends)
            high = self.high - apart * (1 in self.ends)
            inside = _ROUND_RATES[(places >= low) & (places <= high)]
            # Count from the rate nearest to a half, which is the one that readers know best.
            inside = inside[::-1] if self.low + self.high < 0 else inside
            rates = np.sort([*inside[:: math.ceil(apart / math.log(10))], *self.ends])
        labels = (f"{100 * rate:.6g}%" for rate in rates)
        return dict(zip(self.place(rates).tolist(), labels, strict=True))

    def off_scale(self, rates: Floats) -> Flags:
        return np.isin(rates, self.ends)


class Panel(NamedTuple):
    """One of several curves, with a line of text in a `colour` under its name."""

    name: str
    detail: str
    curve: Curve
    colour: str = MUTED
    regions: Sequence[Region] = ()


def curve_chart(curve: Curve) -> Spec:
    return _cumulative(curve) if curve.kind == "cumulative" else _diagram(curve, _title(curve))


def _title(curve: Curve) -> str:
    if curve.top_label and curve.kind == "binned":
        return "How often the top label was right, at each probability"
    return _TITLES[curve.kind]


def _sides(curve: Curve) -> tuple[str, str]:
    """Name the faults above and below the diagonal."""
    if curve.top_label:
        return "Top label too timid", "Top label too confident"
    return "Forecasts too low", "Forecasts too high"


def reliability_diagram(found: Judgement, name: str = "") -> Spec:
    title = _title(found.curve)
    if name:
        title = f"{wording.shortened(name)}: what happened against what was forecast"
    return _diagram(found.curve, title, found.regions)


def binned_diagram(binned: Binned) -> Spec:
    subject = "The top label" if binned.curve.top_label else "What happened"
    return _diagram(binned.curve, f"{subject} in {wording.bins(binned)}")


def audit_binned_diagram(audit: Audit, binned: Binned | None = None) -> Spec:
    """Draw one of an audit's binnings on the same kind of axis as its own curve."""
    binned = binned or audit.binned
    return binned_diagram(replace(binned, curve=replace(binned.curve, axis=audit.curve.axis)))


def small_multiples(named: Sequence[tuple[str, Judgement]], title: str, remark: str = "") -> Spec:
    shown = []
    for name, found in named:
        detail = f"{found.grade.words}, {counted(found.n, 'case')}"
        shown.append(Panel(name, detail, found.curve, GRADE_COLOURS[found.grade], found.regions))
    return side_by_side(shown, title, remark)


def side_by_side(shown: Sequence[Panel], title: str, remark: str) -> Spec:
    curves = [panel.curve for panel in shown]
    axis = ProbabilityAxis.holding(curves)
    ticks = axis.ticks(3)
    x = scale(None, axis.low, axis.high, ticks, labelFlush=True)
    y = scale(None, axis.low, axis.high, ticks)
    tiles = []
    for panel in shown:
        layers = _stripes(panel.regions, axis, panel.curve.top_label)
        layers += _curve(panel.curve, axis, largest_point=50)
        tile = frame(layers, x, y, _PANEL_SIDE, _PANEL_SIDE)
        tile = titled(tile, wording.shortened(panel.name), panel.detail)
        tile["title"]["subtitleColor"] = panel.colour
        tiles.append(tile)
    across = "The top label's probability" if curves[0].top_label else "Forecast"
    reading = f"{across} across, what happened up; right forecasts follow the dashed line."
    regions = any(panel.regions for panel in shown)
    return titled(
        panels(tiles) | keep_shape(0.85), title, reading, *_legend(curves, axis, regions), remark
    )


def histogram_chart(histogram: Histogram) -> Spec:
    edges, shares = histogram.edges, histogram.shares
    bars = rows_of(x=edges[:-1], x2=edges[1:], y=shares, y2=0 * shares)
    x = scale("Forecast", edges[0], edges[-1], format="~%", grid=False)
    y = scale("Share of cases", *padded([0, *shares]), format="~%")
    return titled(frame(marks("rect", bars, color=BLUE), x, y, 200), "Where the forecasts lie")


def _diagram(curve: Curve, title: str, regions: Sequence[Region] = ()) -> Spec:
    axis = ProbabilityAxis.holding([curve])
    strip = _STRIP if curve.histogram else 0.02
    above, below = _sides(curve)
    across, up = (
        ("Top label's probability", "Share that was right")
        if curve.top_label
        else ("Forecast", "Happened")
    )
    layers = [
        *_stripes(regions, axis, curve.top_label),
        *_region_label(regions, axis),
        *_histogram(curve.histogram, axis),
        *_curve(curve, axis, largest_point=100),
        *note(above, 0.03, 0.07 / (1 + strip), align="left"),
        *note(below, 0.97, 0.93 / (1 + strip), align="right"),
    ]
    stretched = " (logit scale)" if axis.kind == "logit" else ""
    x = scale(across + stretched, axis.low, axis.high, axis.ticks(5), grid=False)
    y = scale(up, axis.low - strip * axis.span, axis.high, axis.ticks(12))
    chart = frame(layers, x, y, round(_SIDE * 0.9 * (1 + strip)), _SIDE)
    chart |= keep_shape(0.72 * (1 + strip))
    sizes = "; larger points hold more" if curve.cases is not None and len(curve.x) > 1 else ""
    reading = f"Right forecasts follow the dashed line. {counted(curve.n, 'case')}{sizes}."
    return titled(chart, title, reading, *_legend([curve], axis, bool(regions)))


def _legend(curves: list[Curve], axis: ProbabilityAxis, regions: bool) -> list[str]:
    hollow = any(curve.cases is not None and axis.off_scale(curve.y).any() for curve in curves)
    return [
        wording.band(curves[0].band),
        "Hollow points, at exactly 0% or 100%, lie off the scale." if hollow else "",
        "Red ranges are surely far off on average." if regions else "",
    ]


def _curve(curve: Curve, axis: ProbabilityAxis, largest_point: float) -> list[Spec]:
    x, y, low, high = map(axis.place, (curve.x, curve.y, curve.low, curve.high))
    band = rows_of(x=x, y=low, y2=high)
    # An area needs width, so a lone forecast gets a bar.
    alone = x.min() == x.max()
    layers = [
        *marks("area", band),
        *marks("rule", band[:1] if alone else [], color=BLUE, opacity=0.18, strokeWidth=12),
        *diagonal(axis.low, axis.high),
    ]
    if curve.cases is None:
        return layers + marks("point" if alone else "line", rows_of(x=x, y=y))
    sizes = _SMALLEST_POINT + (largest_point - _SMALLEST_POINT) * curve.cases / curve.cases.max()
    tips = [
        f"Forecast {percent(forecast)}, happened {percent(rate)}, {counted(cases, 'case')}"
        for forecast, rate, cases in zip(curve.x, curve.y, curve.cases, strict=True)
    ]
    dots = rows_of(x=x, y=y, size=sizes.round(), tooltip=tips)
    # The line breaks at a point off the scale, rather than plunge to it and back.
    off = axis.off_scale(curve.y)
    path = rows_of(x=x, y=[None if out else rate for rate, out in zip(y, off, strict=True)])
    return [
        *layers,
        *marks("line", path, strokeWidth=1.5),
        *marks("point", list(compress(dots, off)), fill="white", stroke=BLUE, strokeWidth=1.2),
        *marks("point", list(compress(dots, ~off)), stroke="white", strokeWidth=1),
    ]


def _histogram(histogram: Histogram | None, axis: ProbabilityAxis) -> list[Spec]:
    if histogram is None:
        return []
    edges, shares = axis.edges(histogram), histogram.shares
    floor = axis.low - _STRIP * axis.span
    # Even one case in a million gets a visible sliver.
    tops = floor + 0.6 * _STRIP * axis.span * (shares / shares.max()).clip(0.025)
    bars = rows_of(x=edges[:-1], x2=edges[1:], y=tops, y2=np.full(len(tops), floor))
    bars = [bar for bar, share in zip(bars, shares, strict=True) if share > 0]
    third = len(shares) // 3
    on_left = shares[:third].max() <= shares[-third:].max()
    side: Spec = {"across": 0, "align": "left"} if on_left else {"across": 1, "align": "right"}
    return [
        *marks("rect", bars, color=FAINT, x2Offset=-1),
        *note(
            "Where the forecasts lie", down=1 - 0.73 * _STRIP / (1 + _STRIP), fontSize=11, **side
        ),
    ]


def _stripes(regions: Sequence[Region], axis: ProbabilityAxis, top_label: bool) -> list[Spec]:
    """Tint each region's forecasts, more deeply on the side of the diagonal where they err."""
    stripes, wedges = [], []
    for region in regions:
        low, high = axis.place([region.low, region.high])
        tip = narrative.describe_region(region, top_label)
        stripes.append({"x": low, "x2": high, "y": axis.low, "y2": axis.high, "tooltip": tip})
        edge = axis.low if region.predicted > region.observed else axis.high
        wedge = rows_of(x=(low, high), y=(low, high), y2=(edge, edge))
        wedges += marks("area", wedge, color=RED, opacity=0.07)
    # The offsets keep a region of one forecast visible.
    return wedges + marks("rect", stripes, color=RED, opacity=0.035, xOffset=-2, x2Offset=2)


def _region_label(regions: Sequence[Region], axis: ProbabilityAxis) -> list[Spec]:
    """Name the clearest region alone, since neighbouring labels would collide."""
    if not regions:
        return []
    worst = regions[0]
    low, high = axis.place([worst.low, worst.high])
    on_left = low + high < axis.low + axis.high
    text = f"At least {points(worst.least_gap)} points too "
    text += "high" if worst.predicted > worst.observed else "low"
    label = {"x": low if on_left else high, "y": axis.high, "text": text}
    edge = {"x": low, "x2": high, "y": axis.high}
    align = "left" if on_left else "right"
    return [
        *marks("rule", [edge], color=RED, strokeWidth=2, xOffset=-2, x2Offset=2),
        *marks("text", [label], color=RED, fontWeight=600, align=align, dy=-11),
    ]


def _cumulative(curve: Curve) -> Spec:
    y, low, high = 100 * curve.y, 100 * curve.low, 100 * curve.high
    rising, falling = map(str.lower, _sides(curve))
    layers = [
        *marks("area", rows_of(x=curve.x[[0, -1]], y=low[[0, -1]], y2=high[[0, -1]])),
        *marks("rule", [{"y": 0}], color=MUTED, strokeDash=DASHED),
        *marks("line", rows_of(x=curve.x, y=y)),
        *note(f"Rising: {rising}", 0.03, 0.04, align="left"),
        *note(f"Falling: {falling}", 0.03, 0.96, align="left"),
    ]
    across = scale("Cases, from lowest forecast to highest", 0, 1, format="%", grid=False)
    up = scale("Happened less forecast, points", *padded([*y, *low, *high], 0.12))
    return titled(
        frame(layers, across, up, 280),
        "The gap, added up case by case (cumulative)",
        "The slope over any stretch is the gap there; right forecasts stay level.",
        wording.band(curve.band),
    )


CHARTS: Charts = {
    Judgement: {"reliability": reliability_diagram},
    Curve: {"curve": curve_chart},
    Binned: {"reliability": binned_diagram},
    Histogram: {"histogram": histogram_chart},
}

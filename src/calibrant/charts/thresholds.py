"""Curves over every threshold: cost, net benefit, the Murphy diagram and risk against coverage."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calibrant.charts.blocks import (
    DASHED,
    Spec,
    frame,
    haloed,
    marks,
    padded,
    rows_of,
    scale,
    titled,
)
from calibrant.charts.theme import BLUE, INK, MUTED, VIOLET
from calibrant.core.arrays import Floats
from calibrant.core.wording import percent
from calibrant.decisions.abstention import AbstentionCheck
from calibrant.decisions.advice import share
from calibrant.decisions.benefit import NetBenefit
from calibrant.decisions.capacity import CapacityCheck
from calibrant.decisions.ranked import TopCurve
from calibrant.decisions.threshold import Sweep, ThresholdCheck
from calibrant.maps.rules import Review

_HEIGHT = 260
_KEY_LINE = 16


class _Line(NamedTuple):
    name: str
    values: Floats | float
    colour: str = BLUE


def cost_curve_chart(check: ThresholdCheck) -> Spec:
    rivals = (
        _Line("Act on all", check.cost_of_all, VIOLET),
        _Line("Act on none", check.cost_of_none, MUTED),
    )
    if math.isnan(check.threshold) or isinstance(check.rule, Review):
        return sweep_chart(check.sweep, *rivals, _Line("The rule", check.cost.value, INK))
    rule = _dot(check.threshold, check.cost.value, f"The rule: {percent(check.threshold)}")
    return sweep_chart(check.sweep, *rivals, over=rule)


def sweep_chart(sweep: Sweep, *rivals: _Line, over: Sequence[Spec] = ()) -> Spec:
    lines = [_Line("Act from the threshold", sweep.cost), *rivals]
    return titled(
        _lines(sweep.thresholds, lines, "Threshold", "Mean cost a case", over),
        "Cost against threshold",
        "Lower is better. The lowest point owes something to luck, so it flatters its threshold.",
    )


def net_benefit_chart(benefit: NetBenefit) -> Spec:
    lines = [
        _Line("The model", benefit.value),
        _Line("Act on all", benefit.of_all, VIOLET),
        _Line("Act on none", 0.0, MUTED),
    ]
    # Both curves plunge without limit, which would flatten the part that matters.
    top = max(benefit.value.max(), benefit.of_all.max(), 0) or 1
    return titled(
        _lines(benefit.thresholds, lines, "Threshold", "Net benefit", reach=(-top / 4, top)),
        "Net benefit",
        "Events caught a case, less false alarms weighed at the threshold's odds. The model helps "
        "where it lies above both other lines.",
    )


def murphy_chart(benefit: NetBenefit) -> Spec:
    lines = [
        _Line("The model", benefit.murphy),
        _Line("Always forecast the base rate", benefit.murphy_of_base_rate, MUTED),
    ]
    return titled(
        _lines(benefit.thresholds, lines, "Threshold", "Mean cost a case"),
        "Murphy diagram",
        "The cost at each threshold t, if acting in vain costs t and a miss 1 - t. Lower is "
        "better. Over all thresholds, the area is half the Brier score.",
    )


def risk_coverage_chart(check: AbstentionCheck) -> Spec:
    curve, allowed = check.curve, 1 - check.min_accuracy
    lines = [
        _Line("Wrong answers", 1 - curve.rate),
        _Line(f"Allowed: {share(allowed)}", allowed, INK),
    ]
    over = _band(curve.share, 1 - curve.high, 1 - curve.low)
    if check.pays:
        over += _dot(check.answered, 1 - check.accuracy, f"The rule: {percent(check.answered)}")
    reach = 0, min(1.3 * max(allowed, float(1 - curve.rate.min())), 1)
    return titled(
        _lines(curve.share, lines, "Cases answered", "Wrong among them", over, reach, rates=True),
        "Risk against coverage",
        "The most confident cases come first. The band holds a 95% interval for each point.",
    )


def precision_chart(check: CapacityCheck) -> Spec:
    rule = _dot(check.capacity, check.precision.value, f"The rule: {share(check.capacity)}")
    return top_chart(check.curve, over=rule)


def top_chart(curve: TopCurve, over: Sequence[Spec] = ()) -> Spec:
    lines = [_Line("Highest first", curve.rate), _Line("At random", float(curve.rate[-1]), MUTED)]
    over = [*_band(curve.share, curve.low, curve.high), *over]
    reach = 0, min(1.2 * float(curve.rate.max()), 1) or 1
    return titled(
        _lines(curve.share, lines, "Cases acted on", "Event rate", over, reach, rates=True),
        "The event rate among the highest forecasts",
        "The band holds a 95% interval for each point.",
    )


def _lines(
    x: Floats,
    lines: Sequence[_Line],
    across: str,
    up: str,
    over: Sequence[Spec] = (),
    reach: tuple[float, float] | None = None,
    rates: bool = False,
) -> Spec:
    """Draw the first line whole and the others dashed, under a key that a phone has room for."""
    low, high = padded(reach or np.hstack([line.values for line in lines]).tolist())
    right = float(x.max()) or 1
    layers = []
    for place, (name, values, colour) in enumerate(lines):
        style = {"color": colour, "strokeDash": DASHED if place else [], "strokeWidth": 2}
        if isinstance(values, float):
            layers += marks("rule", [{"y": values}], **style)
        else:
            drawn = rows_of(x=x.tolist(), y=values.tolist())
            layers += marks("line", drawn, clip=True, point=len(x) == 1, **style)
        height = _KEY_LINE * (place - len(lines))
        layers += marks("rule", [{"key": 0}], x=0, x2=20, y=height, **style)
        layers += marks("text", [{"text": name}], x=26, y=height, align="left", color=colour)
    axes = scale(across, 0, right, format="~%"), scale(up, low, high, format="~%" * rates)
    for layer in over:
        if layer["mark"]["type"] == "text":
            leftward = layer["data"]["values"][0]["x"] > right / 2
            layer["mark"] |= {"align": "right" if leftward else "left", "dx": -8 if leftward else 8}
    return frame([*layers, *over], *axes, _HEIGHT)


def _band(x: Floats, low: Floats, high: Floats) -> list[Spec]:
    return marks("area", rows_of(x=x.tolist(), y=low.tolist(), y2=high.tolist()), clip=True)


def _dot(x: float, y: float, name: str) -> list[Spec]:
    place = {"x": x, "y": y}
    label = haloed([place | {"text": name}], dy=-14, color=INK, fontWeight=600)
    return marks("point", [place], color=INK) + label

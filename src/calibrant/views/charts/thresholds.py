"""Curves over every threshold: cost, net benefit, the Murphy diagram and risk against coverage."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.wording import percent
from calibrant.decisions.abstention import AbstentionCheck
from calibrant.decisions.advice import share
from calibrant.decisions.benefit import NetBenefit
from calibrant.decisions.capacity import CapacityCheck
from calibrant.decisions.ranked import TopCurve
from calibrant.decisions.threshold import Sweep, ThresholdCheck
from calibrant.policy.rules import Review
from calibrant.views.charts.blocks import DASHED, Spec, frame, marks, padded, rows_of, scale, titled
from calibrant.views.charts.theme import BLUE, INK, MUTED, VIOLET

_HEIGHT = 260
_KEY_LINE = 16


class _Line(NamedTuple):
    name: str
    values: Floats | float
    colour: str = BLUE


class _Dot(NamedTuple):
    name: str
    x: float
    values: float
    colour: str = INK


def cost_curve_chart(check: ThresholdCheck) -> Spec:
    rivals = (
        _Line("Act on all", check.cost_of_all, VIOLET),
        _Line("Act on none", check.cost_of_none, MUTED),
    )
    if math.isnan(check.threshold) or isinstance(check.rule, Review):
        return sweep_chart(check.sweep, *rivals, _Line("The rule", check.cost.value, INK))
    rule = _Dot(f"The rule: {percent(check.threshold)}", check.threshold, check.cost.value)
    return sweep_chart(check.sweep, *rivals, rule)


def sweep_chart(sweep: Sweep, *others: _Line | _Dot) -> Spec:
    lines = [_Line("Act from the threshold", sweep.cost), *others]
    return titled(
        _lines(sweep.thresholds, lines, "Threshold", "Mean cost a case"),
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
    lines: list[_Line | _Dot] = [
        _Line("Wrong answers", 1 - curve.rate),
        _Line(f"Allowed: {share(allowed)}", allowed, MUTED),
    ]
    if check.pays:
        lines.append(
            _Dot(f"The rule: {percent(check.answered)}", check.answered, 1 - check.accuracy)
        )
    over = _band(curve.share, 1 - curve.high, 1 - curve.low)
    reach = 0, min(1.3 * max(allowed, float(1 - curve.rate.min())), 1)
    return titled(
        _lines(curve.share, lines, "Cases answered", "Wrong among them", over, reach),
        "Risk against coverage",
        "The most confident cases come first. The band holds a 95% interval for each point.",
    )


def precision_chart(check: CapacityCheck) -> Spec:
    rule = _Dot(f"The rule: {share(check.capacity)}", check.capacity, check.precision.value)
    return top_chart(check.curve, rule)


def top_chart(curve: TopCurve, *dots: _Dot) -> Spec:
    at_random = _Line("At random", float(curve.rate[-1]), MUTED)
    lines: list[_Line | _Dot] = [_Line("Highest first", curve.rate), at_random, *dots]
    over = _band(curve.share, curve.low, curve.high)
    reach = 0, min(1.2 * max([float(curve.rate.max()), *(dot.values for dot in dots)]), 1) or 1
    return titled(
        _lines(curve.share, lines, "Cases acted on", "Event rate", over, reach),
        "The event rate among the highest forecasts",
        "The band holds a 95% interval for each point.",
    )


def _lines(
    x: Floats,
    lines: Sequence[_Line | _Dot],
    across: str,
    up: str,
    band: Sequence[Spec] = (),
    reach: tuple[float, float] | None = None,
) -> Spec:
    """Draw the first line whole and the others dashed, under a key that a phone has room for."""
    low, high = padded(reach or np.hstack([line.values for line in lines]).tolist())
    layers = list(band)
    for place, line in enumerate(lines):
        style = {"color": line.colour, "strokeDash": DASHED if place else [], "strokeWidth": 2}
        if isinstance(line, _Dot):
            layers += marks("point", [{"x": line.x, "y": line.values}], color=line.colour)
        elif isinstance(line.values, float):
            layers += marks("rule", [{"y": line.values}], **style)
        else:
            drawn = rows_of(x=x.tolist(), y=line.values.tolist())
            layers += marks("line", drawn, clip=True, point=len(x) == 1, **style)
        layers += _key(line, _KEY_LINE * (place - len(lines)), style)
    # Only rates come with a band.
    rates = "~%" if band else ""
    axes = scale(across, 0, float(x.max()) or 1, format="~%"), scale(up, low, high, format=rates)
    return frame(layers, *axes, _HEIGHT)


def _key(line: _Line | _Dot, height: float, style: Spec) -> list[Spec]:
    name = [{"text": line.name}]
    kind, ends = ("point", {"x": 10}) if isinstance(line, _Dot) else ("rule", {"x": 0, "x2": 20})
    (sign,) = marks(kind, name, **style)
    sign["encoding"] = {channel: {"value": at} for channel, at in (ends | {"y": height}).items()}
    return [sign, *marks("text", name, x=26, y=height, align="left", color=line.colour)]


def _band(x: Floats, low: Floats, high: Floats) -> list[Spec]:
    return marks("area", rows_of(x=x.tolist(), y=low.tolist(), y2=high.tolist()), clip=True)

"""Cost curves, decision curves, Murphy diagrams, risk against coverage, and what a rule saves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.errors import InputError, counted
from calibrant.core.wording import allowance, number, percent, points, share
from calibrant.decisions.advice import growth
from calibrant.decisions.benefit import NetBenefit
from calibrant.decisions.betting import Growth, StakeCheck
from calibrant.decisions.checks import Check, CostCheck, Recalibration, Rival, Window
from calibrant.decisions.expected_cost import Sweep, ThresholdCheck
from calibrant.decisions.selection import AbstentionCheck, CapacityCheck, TopCurve
from calibrant.policy.rules import Review
from calibrant.stats.regions import Region
from calibrant.views import wording
from calibrant.views.charts.estimates import Row, bar_chart, forest_plot
from calibrant.views.charts.layers import (
    DASHED,
    Charts,
    Spec,
    frame,
    marks,
    padded,
    rows_of,
    scale,
    titled,
)
from calibrant.views.charts.theme import BLUE, FAINT, GRADE_COLOURS, INK, MUTED, VIOLET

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


def rule_cost_curve(check: ThresholdCheck) -> Spec:
    rivals = (
        _Line("Act on all", check.cost_of_all, VIOLET),
        _Line("Act on none", check.cost_of_none, MUTED),
    )
    if math.isnan(check.threshold) or isinstance(check.rule, Review):
        return cost_curve(check.sweep, *rivals, _Line("The rule", check.cost.value, INK))
    rule = _Dot(f"The rule: {percent(check.threshold)}", check.threshold, check.cost.value)
    return cost_curve(check.sweep, *rivals, rule)


def cost_curve(sweep: Sweep, *others: _Line | _Dot) -> Spec:
    lines = [_Line("Act from the threshold", sweep.cost), *others]
    return titled(
        _lines(sweep.thresholds, lines, "Threshold", "Mean cost a case"),
        "Cost against threshold",
        "Lower is better. The lowest point owes something to luck, so it flatters its threshold.",
    )


def decision_curve(benefit: NetBenefit) -> Spec:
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


def murphy_diagram(benefit: NetBenefit) -> Spec:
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


def risk_coverage_curve(check: AbstentionCheck) -> Spec:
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
        "The most confident cases come first. The band holds an interval for each point.",
    )


def rule_precision_curve(check: CapacityCheck) -> Spec:
    rule = _Dot(f"The rule: {share(check.capacity)}", check.capacity, check.precision.value)
    return precision_curve(check.curve, rule)


def precision_curve(curve: TopCurve, *dots: _Dot) -> Spec:
    at_random = _Line("At random", float(curve.rate[-1]), MUTED)
    lines: list[_Line | _Dot] = [_Line("Highest first", curve.rate), at_random, *dots]
    over = _band(curve.share, curve.low, curve.high)
    reach = 0, min(1.2 * max([float(curve.rate.max()), *(dot.values for dot in dots)]), 1) or 1
    return titled(
        _lines(curve.share, lines, "Cases acted on", "Event rate", over, reach),
        "The event rate among the highest forecasts",
        "The band holds an interval for each point.",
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
        layers += _legend(line, _KEY_LINE * (place - len(lines)), style)
    # Only rates come with a band.
    rates = "~%" if band else ""
    axes = scale(across, 0, float(x.max()) or 1, format="~%"), scale(up, low, high, format=rates)
    return frame(layers, *axes, _HEIGHT)


def _legend(line: _Line | _Dot, height: float, style: Spec) -> list[Spec]:
    name = [{"text": line.name}]
    kind, ends = ("point", {"x": 10}) if isinstance(line, _Dot) else ("rule", {"x": 0, "x2": 20})
    (sign,) = marks(kind, name, **style)
    sign["encoding"] = {channel: {"value": at} for channel, at in (ends | {"y": height}).items()}
    return [sign, *marks("text", name, x=26, y=height, align="left", color=line.colour)]


def _band(x: Floats, low: Floats, high: Floats) -> list[Spec]:
    return marks("area", rows_of(x=x.tolist(), y=low.tolist(), y2=high.tolist()), clip=True)


def cost_chart(check: CostCheck) -> Spec:
    rules = [("This rule", check.cost.value, BLUE)]
    rules += [(_label(rival), rival.cost, FAINT) for rival in check.rivals]
    rows = [Row.bar(name, "", number(cost), 0, cost, hue) for name, cost, hue in rules]
    return titled(
        bar_chart(rows, "Mean cost a case"),
        "What the rule costs, beside one action for all",
        "Lower is better.",
    )


def savings_chart(check: CostCheck) -> Spec:
    rows = [Row.of(_label(rival), rival.saving) for rival in check.rivals]
    return titled(
        forest_plot(rows, "Saving a case", {0: "No saving"}),
        "What the rule saves over one action for all",
        f"With {share(check.confidence)} intervals. A saving is sure when its whole line lies "
        "right of zero.",
    )


def growth_chart(*fractions: Growth) -> Spec:
    rows = [Row.of(f"{share(f.fraction)} of Kelly's stake", f.growth, growth) for f in fractions]
    return titled(
        forest_plot(rows, "Growth a case", {0: "No bets"}, format="~%"),
        "How the bankroll grows",
        "The mean change in its logarithm, with intervals. Smaller stakes forgive more error.",
    )


def recalibration_chart(check: Check) -> Spec:
    if check.recalibration is None:
        raise InputError("There are too few rows to recalibrate, so there is nothing to draw.")
    return recalibration_gain_chart(check.recalibration, betting=isinstance(check, StakeCheck))


def recalibration_gain_chart(found: Recalibration, betting: bool = False) -> Spec:
    rows = [Row.of("Recalibrating", found.gain, growth if betting else number)]
    unit = "Added growth a case, at Kelly's full stake" if betting else "Saving a case"
    return titled(
        forest_plot(rows, unit, {0: "No change"}, format="~%" * betting),
        "What miscalibration costs",
        "The same rule on probabilities recalibrated on other rows, with its interval. "
        f"It flips {percent(found.flipped)} of decisions.",
    )


def near_threshold_chart(check: Check) -> Spec:
    if check.near is None:
        raise InputError("No forecast lies near the threshold, so there is nothing to draw.")
    return window_chart(check.near)


def window_chart(window: Window) -> Spec:
    gap, allowed = window.gap, 100 * window.tolerance
    row = Row(
        window.verdict.capitalize(),
        f"{wording.interval(gap, points)} points",
        points(gap.value),
        *(100 * gap.value, 100 * gap.low, 100 * gap.high),
        colour=GRADE_COLOURS[window.verdict],
    )
    lines = {-allowed: "", allowed: "Tolerance"}
    return titled(
        forest_plot([row], "Predicted less happened, points", lines),
        f"The gap near the threshold, for forecasts {_range(window)}",
        f"Over {counted(window.n, 'case')}, with a {share(window.confidence)} interval. Dashed "
        f"lines mark the tolerance of {allowance(window.tolerance)}; to their right, forecasts are "
        "too high.",
    )


def region_chart(region: Region) -> Spec:
    levels = ("Predicted", region.predicted, FAINT), ("Happened", region.observed, BLUE)
    rows = [Row.bar(name, "", percent(rate), 0, 100 * rate, hue) for name, rate, hue in levels]
    return titled(
        bar_chart(rows, "Share of cases, %"),
        f"Forecasts {_range(region)}, against what happened",
        f"Over {counted(region.n, 'case')}. The gap is at least {points(region.least_gap)} points.",
    )


def _label(rival: Rival) -> str:
    return wording.capitalised(rival.name.replace(" choosing", "", 1))


def _range(forecasts: Window | Region) -> str:
    return f"from {percent(forecasts.low)} to {percent(forecasts.high)}"


CHARTS: Charts = {
    ThresholdCheck: {
        "cost_curve": rule_cost_curve,
        "cost": cost_chart,
        "savings": savings_chart,
        "net_benefit": lambda check: decision_curve(check.net_benefit),
        "murphy": lambda check: murphy_diagram(check.net_benefit),
        "near_threshold": near_threshold_chart,
        "recalibration": recalibration_chart,
    },
    CostCheck: {
        "cost": cost_chart,
        "savings": savings_chart,
        "recalibration": recalibration_chart,
    },
    CapacityCheck: {"precision": rule_precision_curve},
    AbstentionCheck: {"risk_coverage": risk_coverage_curve},
    StakeCheck: {
        "growth": lambda check: growth_chart(*check.fractions),
        "near_threshold": near_threshold_chart,
        "recalibration": recalibration_chart,
    },
    NetBenefit: {"net_benefit": decision_curve, "murphy": murphy_diagram},
    Sweep: {"cost_curve": cost_curve},
    TopCurve: {"precision": precision_curve},
    Growth: {"growth": growth_chart},
    Recalibration: {"recalibration": recalibration_gain_chart},
    Window: {"gap": window_chart},
    Region: {"levels": region_chart},
}
# The option that asks for a rule with each of these charts.
OPTIONS = dict.fromkeys(CHARTS[ThresholdCheck], "cost") | {
    "precision": "capacity",
    "risk_coverage": "min_accuracy",
    "growth": "odds",
}

"""What a threshold costs, and whether the forecasts in one range hold."""

from calibrant.audits import phrases
from calibrant.charts import words
from calibrant.charts.blocks import Spec, titled
from calibrant.charts.rows import Row, bar_rows, interval_rows
from calibrant.charts.theme import BLUE, FAINT, VERDICT_COLOURS
from calibrant.core.errors import InputError, counted
from calibrant.core.wording import number, percent, points
from calibrant.decisions.threshold import ThresholdCheck, Window
from calibrant.inference.regions import Region


def cost_chart(check: ThresholdCheck) -> Spec:
    threshold = f"Act from {percent(check.threshold)}"
    rules = (
        (threshold, f"on {percent(check.acted)} of cases", check.cost.value, BLUE),
        ("Act on all", "", check.cost_of_all, FAINT),
        ("Act on none", "", check.cost_of_none, FAINT),
    )
    rows = [Row.bar(name, share, number(cost), 0, cost, hue) for name, share, cost, hue in rules]
    return titled(
        bar_rows(rows, "Mean cost a case"),
        "What the threshold costs, beside acting on all or none",
        f"Acting in vain costs {float(check.costs.fp):g}, and missing an event "
        f"{float(check.costs.fn):g}. Shorter is better.",
    )


def savings_chart(check: ThresholdCheck) -> Spec:
    rows = [
        Row.of("Over acting on all", check.saving_over_all),
        Row.of("Over acting on none", check.saving_over_none),
    ]
    return titled(
        interval_rows(rows, "Saving a case", {0: "No saving"}),
        "What the threshold saves",
        "With 95% intervals. A saving is sure when its whole line lies right of zero.",
    )


def near_threshold_chart(check: ThresholdCheck) -> Spec:
    if check.near is None:
        raise InputError("No forecast lies near the threshold, so there is nothing to draw.")
    return window_chart(check.near)


def window_chart(window: Window) -> Spec:
    gap, allowed = window.gap, 100 * window.tolerance
    row = Row(
        window.verdict.capitalize(),
        f"{words.interval(gap, points)} points",
        points(gap.value),
        *(100 * gap.value, 100 * gap.low, 100 * gap.high),
        colour=VERDICT_COLOURS[window.verdict],
    )
    lines = {-allowed: "", allowed: "Tolerance"}
    return titled(
        interval_rows([row], "Predicted less happened, points", lines),
        f"The gap near the threshold, for forecasts {_range(window)}",
        f"Over {counted(window.n, 'case')}, with a 95% interval. Dashed lines mark the tolerance "
        f"of {phrases.allowance(window.tolerance)}; to their right, forecasts are too high.",
    )


def region_chart(region: Region) -> Spec:
    levels = ("Predicted", region.predicted, FAINT), ("Happened", region.observed, BLUE)
    rows = [Row.bar(name, "", percent(rate), 0, 100 * rate, hue) for name, rate, hue in levels]
    return titled(
        bar_rows(rows, "Share of cases, %"),
        f"Forecasts {_range(region)}, against what happened",
        f"Over {counted(region.n, 'case')}. The gap is at least {points(region.least_gap)} points.",
    )


def _range(forecasts: Window | Region) -> str:
    return f"from {percent(forecasts.low)} to {percent(forecasts.high)}"

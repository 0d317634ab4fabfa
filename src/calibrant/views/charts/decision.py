"""What a threshold costs, and whether the forecasts in one range hold."""

from calibrant.core.errors import InputError, counted
from calibrant.core.wording import allowance, number, percent, points
from calibrant.decisions.advice import growth, share
from calibrant.decisions.betting import Growth, StakeCheck
from calibrant.decisions.checks import Check, CostCheck, Rival
from calibrant.decisions.crossing import Recalibration
from calibrant.decisions.window import Window
from calibrant.stats.regions import Region
from calibrant.views.charts import words
from calibrant.views.charts.blocks import Spec, titled
from calibrant.views.charts.rows import Row, bar_rows, interval_rows
from calibrant.views.charts.theme import BLUE, FAINT, VERDICT_COLOURS


def cost_chart(check: CostCheck) -> Spec:
    rules = [("This rule", check.cost.value, BLUE)]
    rules += [(_label(rival), rival.cost, FAINT) for rival in check.rivals]
    rows = [Row.bar(name, "", number(cost), 0, cost, hue) for name, cost, hue in rules]
    return titled(
        bar_rows(rows, "Mean cost a case"),
        "What the rule costs, beside one action for all",
        "Lower is better.",
    )


def savings_chart(check: CostCheck) -> Spec:
    rows = [Row.of(_label(rival), rival.saving) for rival in check.rivals]
    return titled(
        interval_rows(rows, "Saving a case", {0: "No saving"}),
        "What the rule saves over one action for all",
        "With 95% intervals. A saving is sure when its whole line lies right of zero.",
    )


def growth_chart(*fractions: Growth) -> Spec:
    rows = [Row.of(f"{share(f.fraction)} of Kelly's stake", f.growth, growth) for f in fractions]
    return titled(
        interval_rows(rows, "Growth a case", {0: "No bets"}, format="~%"),
        "How the bankroll grows",
        "The mean change in its logarithm, with 95% intervals. Smaller stakes forgive more error.",
    )


def recalibration_chart(check: Check) -> Spec:
    if check.recalibration is None:
        raise InputError("There are too few rows to recalibrate, so there is nothing to draw.")
    return loss_chart(check.recalibration, betting=isinstance(check, StakeCheck))


def loss_chart(found: Recalibration, betting: bool = False) -> Spec:
    rows = [Row.of("Recalibrating", found.gain, growth if betting else number)]
    unit = "Added growth a case, at Kelly's full stake" if betting else "Saving a case"
    return titled(
        interval_rows(rows, unit, {0: "No change"}, format="~%" * betting),
        "What miscalibration costs",
        "The same rule on probabilities recalibrated on other rows, with a 95% interval. "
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
        f"of {allowance(window.tolerance)}; to their right, forecasts are too high.",
    )


def region_chart(region: Region) -> Spec:
    levels = ("Predicted", region.predicted, FAINT), ("Happened", region.observed, BLUE)
    rows = [Row.bar(name, "", percent(rate), 0, 100 * rate, hue) for name, rate, hue in levels]
    return titled(
        bar_rows(rows, "Share of cases, %"),
        f"Forecasts {_range(region)}, against what happened",
        f"Over {counted(region.n, 'case')}. The gap is at least {points(region.least_gap)} points.",
    )


def _label(rival: Rival) -> str:
    return rival.name[0].upper() + rival.name[1:].replace(" choosing", "", 1)


def _range(forecasts: Window | Region) -> str:
    return f"from {percent(forecasts.low)} to {percent(forecasts.high)}"

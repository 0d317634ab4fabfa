"""Charts of single figures and their intervals."""

import math
from dataclasses import fields

from calibrant.audits.scores import Scores
from calibrant.audits.split import Split
from calibrant.core.errors import counted
from calibrant.core.result import Estimate, Result
from calibrant.core.wording import allowance, number, points
from calibrant.stats.error import CalibrationError
from calibrant.stats.regression import CalibrationLine
from calibrant.stats.tails import ALPHA
from calibrant.stats.tests import CalibrationTest
from calibrant.views.charts import words
from calibrant.views.charts.blocks import Spec, frame, marks, rows_of, scale, titled
from calibrant.views.charts.rows import Row, bar_rows, interval_rows
from calibrant.views.charts.theme import BLUE, FAINT, INK

GAP_AXIS = "Mean gap, points"
NOISE_TICK = "The black tick is the gap that a perfect model would show by chance."


def gap_row(name: str, detail: str, error: CalibrationError, colour: str = BLUE) -> Row:
    value, low, high = (100 * gap for gap in (error.value, error.low, error.high))
    return Row(name, detail, points(error.value), value, low, high, colour, 100 * error.noise_floor)


def tolerance_line(tolerance: float) -> dict[float, str]:
    return {100 * tolerance: f"Tolerance: {allowance(tolerance)}"}


def estimate_chart(estimate: Estimate) -> Spec:
    chart = interval_rows([Row.of("Estimate", estimate)], "Value")
    return titled(chart, "An estimate and its 95% interval", words.reason(estimate.value))


def error_chart(error: CalibrationError, tolerance: float | None = None) -> Spec:
    row = gap_row("Gap", f"{words.interval(error, points)} points", error)
    lines = {} if tolerance is None else tolerance_line(tolerance)
    reach = max(row.high, 100 * error.noise_floor, *lines)
    return titled(
        interval_rows([row], GAP_AXIS, lines, (0, reach)),
        "How far the forecasts are from what happened",
        f"The mean gap over {counted(error.n, 'case')}, with a {100 * error.confidence:.4g}% "
        "interval for the true gap.",
        NOISE_TICK,
    )


def line_chart(line: CalibrationLine) -> Spec:
    rows = [
        Row.of("Slope", line.slope, benchmark=1),
        Row.of("Intercept, with that slope", line.joint_intercept, benchmark=0),
        Row.of("Intercept, slope held at 1", line.intercept, benchmark=0),
        Row.of("Observed / expected", line.observed_over_expected, benchmark=1),
    ]
    return titled(
        interval_rows(rows, "Estimate"),
        "Slope and level, against those of right forecasts",
        "With 95% intervals; right forecasts would sit on the black ticks. A slope under 1 is too "
        "confident. With the slope held at 1, an intercept under 0 is too high.",
        words.reason(line.slope.value),
    )


def skill_chart(scores: Scores) -> Spec:
    row = Row.of("Brier skill", scores.skill, "{:z.1%}".format)
    return titled(
        interval_rows([row], "Skill", {0: "Base rate"}, format="~%"),
        "How much better than always giving the base rate",
        "The share of the base rate's Brier score that the forecasts save, with a 95% interval.",
        words.reason(scores.skill.value),
    )


def tests_chart(*tests: CalibrationTest) -> Spec:
    rows = []
    for test in tests:
        place = math.log10(max(test.pvalue, words.SMALLEST_PVALUE))
        detail, text = f"statistic {number(test.statistic)}", words.pvalue(test.pvalue)
        rows.append(Row(words.TESTS[test.method], detail, text, place, place, place))
    least = round(math.log10(words.SMALLEST_PVALUE))
    ticks = {float(power): f"{10**power:g}" for power in range(least, 1)}
    chart = interval_rows(
        rows, "p-value", {math.log10(ALPHA): f"{ALPHA:g}"}, (least, 0), ticks=ticks
    )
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
    return titled(bar_rows(rows, "Rows"), f"Rows by their role in {words.shortened(split.column)}")


def card(result: Result) -> Spec:
    """Write out a result that has nothing to put on an axis."""
    facts = [f"{field.name}: {getattr(result, field.name)}" for field in fields(result)]
    lines = rows_of(y=range(len(facts)), text=facts)
    bare: Spec = {"labels": False, "grid": False}
    x, y = scale(None, 0, 1, **bare), scale(None, len(facts) - 0.5, -0.5, **bare)
    layers = marks("text", lines, x=0, align="left", color=INK)
    return titled(frame(layers, x, y, 22 * len(facts)), type(result).__name__)

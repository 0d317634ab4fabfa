"""What a fix changes, and how the candidates compare."""

from calibrant.core.errors import InputError
from calibrant.core.result import Estimate
from calibrant.core.wording import SCORES, points
from calibrant.fitting.narrative import method_name, scored_on
from calibrant.fitting.result import Fit, Stage, Trial
from calibrant.views import wording
from calibrant.views.charts.estimates import Row, forest_plot
from calibrant.views.charts.layers import Charts, Spec, titled
from calibrant.views.charts.reliability import Panel, curve_chart, side_by_side
from calibrant.views.charts.theme import BLUE, MUTED


def before_and_after_chart(trial: Trial) -> Spec:
    stages = {"Before": trial.before, "After": trial.after}
    tiles = [
        Panel(name, f"mean gap {points(stage.error.value, stage.tolerance)} points", stage.curve)
        for name, stage in stages.items()
        if stage
    ]
    title = "Before and after the fix" if trial.before else "After the fix"
    return side_by_side(tiles, title, f"Drawn from {scored_on(trial)}.")


def stage_chart(stage: Stage | None, name: str) -> Spec:
    if stage is None:
        raise InputError("A raw score is not a probability, so it has no curve before the fix.")
    chart = curve_chart(stage.curve)
    chart["title"]["text"] = [f"{name} the fix"]
    return chart


def candidates_chart(trial: Trial, saved: str = "") -> Spec:
    rule, rows = SCORES[trial.rule], []
    for candidate in trial.candidates:
        name = method_name(candidate.method) + " (saved)" * (candidate.method == saved)
        colour = BLUE if candidate.method == saved else MUTED
        if trial.before is None:
            loss = Estimate(*[candidate.log_loss] * 3)
            rows.append(Row.of(name, loss, detail="", colour=colour))
        elif candidate.method != "none":
            gain = getattr(candidate, f"{trial.rule}_gain")
            rows.append(Row.of(name, gain, wording.difference, colour=colour))
    if trial.before is None:
        return titled(
            forest_plot(rows, "Log loss"), "Each candidate's log loss", "Lower is better."
        )
    return titled(
        forest_plot(rows, f"Gain in {rule}", {0: "Leave it alone"}),
        "What each candidate gains",
        "Right of the dashed line is better than leaving it alone. An interval that crosses "
        "the line could be chance.",
    )


CHARTS: Charts = {
    Fit: {
        "curves": lambda f: before_and_after_chart(f.trial),
        "candidates": lambda f: candidates_chart(f.trial, f.method),
        "before": lambda f: stage_chart(f.trial.before, "Before"),
        "after": lambda f: stage_chart(f.trial.after, "After"),
    },
    Trial: {"curves": before_and_after_chart, "candidates": candidates_chart},
    Stage: {"reliability": lambda stage: curve_chart(stage.curve)},
}

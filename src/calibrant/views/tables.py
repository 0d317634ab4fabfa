"""Every table of a result, described once for the terminal and for pages.

Cells hold plain text. Each medium escapes it, and decides how a note or a status looks.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, TypeAlias

from calibrant.audits import narrative
from calibrant.audits.binary import Audit
from calibrant.audits.compare import Comparison, Difference, Lead, Ranking
from calibrant.audits.leakage import Split
from calibrant.audits.slicing.groupings import SliceKind
from calibrant.audits.slicing.slices import Slice
from calibrant.core.errors import counted
from calibrant.core.result import Estimate
from calibrant.core.wording import (
    SCORES,
    allowance,
    levels,
    number,
    percent,
    points,
    ratio,
    share,
    span_label,
)
from calibrant.decisions.checks import CostCheck
from calibrant.fitting.narrative import method_name, scored_on
from calibrant.fitting.result import Fit, Trial
from calibrant.monitor.status import Drift, MonitorStatus
from calibrant.stats.curves import Curve
from calibrant.stats.judgement import Judgement
from calibrant.views import wording
from calibrant.views.wording import difference, fixed_percent, thousands

GAP = "Mean gap, points"

_MOST_SLICES = 300
_MOST_ALARMS = 200
_TOLERANCES = "In tolerances, the gap has its noise taken out, and fails if it is surely over 1."
_MEASURES = "Measure", "Value", "How to read it"
_HEADINGS = {"brier": "Brier", "log_loss": "Log loss", "auc": "AUC"}


class Cell(NamedTuple):
    """A text with a `note`, such as an interval. Only a page has room for the `detail`.

    `status` is a verdict or a question's status, which gives the cell its colour and sign.
    """

    text: str
    note: str = ""
    detail: str = ""
    status: str = ""


Row: TypeAlias = Sequence[str | Cell]


@dataclass(frozen=True)
class Table:
    """Rows that the first cell names. Only a page has room for the `caption` before the `note`.

    `style` lists the classes in tables.css that fit the table to a phone.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
    caption: str = ""
    note: str = ""
    style: str = "numbers"

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(x) if isinstance(x, str) else x for x in row] for row in self.rows]

    def select(self, *columns: str) -> Self:
        """Keep the names and these columns, in this order."""
        places = [0, *(self.columns.index(column, 1) for column in columns)]
        rows = [[row[place] for place in places] for row in self.rows]
        return replace(self, columns=[self.columns[0], *columns], rows=rows)

    def drop(self, *columns: str) -> Self:
        return self.select(*(column for column in self.columns[1:] if column not in columns))

    def relabel(self, heading: str, names: Iterable[str]) -> Self:
        """Name the first rows anew, and leave out the rest."""
        rows = [[name, *row[1:]] for name, row in zip(names, self.rows, strict=False)]
        return replace(self, columns=[heading, *self.columns[1:]], rows=rows)


def estimate(found: Estimate, write: Callable[[float], str] = number) -> Cell:
    """Write an estimate with its interval.

    >>> estimate(Estimate(1, 0.5, 1.5))[:2], estimate(Estimate.undefined("One outcome."))[:2]
    (('1.00', '0.500 to 1.50'), ('undefined', ''))
    """
    if math.isnan(found.value):
        return Cell(number(found.value))
    text = write(found.value) if math.isfinite(found.value) else number(found.value)
    return Cell(text, wording.interval(found, write))


# Verdicts on slices, classes and models


class Judged(NamedTuple):
    """A row of `verdicts`. Its name has the `detail`, or else the number of cases."""

    name: str
    found: Judgement
    cases: int
    detail: str = ""


def verdicts(title: str, heading: str, judged: Iterable[Judged], caption: str = "") -> Table:
    rows: list[Row] = [
        [
            Cell(name, detail=detail or counted(cases, "case")),
            _verdict(found),
            thousands(cases),
            percent(found.predicted),
            percent(found.observed),
            _gap(found),
            _in_tolerances(found),
            estimate(found.slope),
        ]
        for name, found, cases, detail in judged
    ]
    columns = heading, "Grade", "Cases", "Predicted", "Happened", GAP, "Tolerances", "Slope"
    return Table(title, columns, rows, caption, style="wide verdicts")


def worst_verdicts(
    noun: str, plural: str, judged: Sequence[Judged], total: int, order: str = "The worst first."
) -> Table:
    """List the worst of `total` parts that were tested together."""
    rest = total - len(judged)
    title = f"The {len(judged)} worst {plural}" if rest else f"Every {noun}"
    caption = (
        f"{order} {_TOLERANCES} Intervals for the gap are widened for the number tested; those for "
        "the slope are not." + f" The other {rest:,} are in the JSON output." * bool(rest)
    )
    return verdicts(title, noun.capitalize(), judged, caption)


def _verdict(found: Judgement) -> Cell:
    return Cell(found.grade.words, detail=narrative.faults(found), status=found.grade)


def _gap(found: Judgement) -> Cell:
    return estimate(found.error, partial(points, beside=found.tolerance))


def _in_tolerances(found: Judgement) -> Cell:
    return estimate(wording.in_tolerances(found), ratio) if found.tolerance else Cell("")


def _intervals(confidence: float) -> str:
    return f"Small figures are {share(confidence)} intervals."


# Audits


def worst_slices(audit: Audit, kind: SliceKind, most: int) -> list[Slice]:
    """Pick the worst slices. Periods then go in order of time, each run before its parts."""
    worst = audit.slices_of(kind)[:most]
    return worst if kind == "group" else sorted(worst, key=lambda found: (found.first, -found.last))


def slices(audit: Audit, kind: SliceKind) -> Table:
    listed = worst_slices(audit, kind, _MOST_SLICES)
    order = "The worst first." if kind == "group" else "In order of time."
    if any(found.first < found.last for found in listed):
        order += " A run is a stretch of neighbours, judged together."
    judged = [Judged(wording.slice_name(x), x, x.n) for x in listed]
    return worst_verdicts(kind, f"{kind}s", judged, len(audit.slices_of(kind)), order)


def split(found: Split) -> Table:
    counts = {
        "Rows kept for evaluation": found.evaluation_rows,
        "Rows used for fitting": found.fitting_rows,
        "Rows with no label": found.unlabelled_rows,
        "Clusters on both sides": found.shared_clusters,
    }
    return Table("Counts", ("Role", "Number"), [(k, thousands(n)) for k, n in counts.items()])


class Legend(NamedTuple):
    """How to read an audit's scores, where that depends on the kind of forecast.

    `target` follows the name of each figure that is about one yes-or-no part of the forecast.
    """

    target: str = ""
    brier: str = "Mean squared error. Lower is better."
    certain_misses: str = "Forecasts of exactly 0 or 1 that went the other way."
    auc: str = "Ranking alone: 0.5 is guessing and 1 is perfect. Blind to calibration."
    slope: str = "Ideally 1. Under 1 is too confident, over 1 too timid."
    intercept: str = "Ideally 0. Under 0, forecasts are too high overall."


BINARY = Legend()


def measures(audit: Audit, legend: Legend = BINARY) -> list[Table]:
    return [_scores(audit, legend), _calibration_line(audit, legend), _tests(audit, legend)]


def _measure(
    name: str, value: float | Estimate, meaning: str, write: Callable[[float], str] = number
) -> Row:
    """Say what a figure means, or else why it is not a number."""
    if isinstance(value, Estimate):
        return name, estimate(value, write), wording.reason(value.value) or meaning
    return name, write(value), wording.reason(value) or meaning


def _scores(audit: Audit, legend: Legend) -> Table:
    scores = audit.scores
    rows = [
        _measure("Brier score", scores.brier, legend.brier),
        _measure(
            "Log loss", scores.log_loss, "Punishes confident mistakes hardest. Lower is better."
        ),
    ]
    if scores.certain_misses:
        flatters = "This flatters the model, as its worst mistakes are left out."
        rows += [
            _measure("Certain misses", scores.certain_misses, legend.certain_misses, thousands),
            _measure("Log loss without them", scores.log_loss_without_them, flatters),
        ]
    skill = "The share of the base rate's Brier score that is saved. 0% is no better."
    sharpness = "The variance of the forecasts. Higher is bolder, not better."
    smooth = "The mean gap under a kernel, with no bins. Chance alone keeps it above 0."
    rows += [
        _measure("Skill", scores.skill, skill, fixed_percent),
        _measure("AUC", scores.auc, legend.auc),
        _measure(f"Sharpness{legend.target}", scores.sharpness, sharpness),
        (f"Smooth ECE{legend.target}", f"{points(scores.smooth_ece)} points", smooth),
    ]
    return Table("Scores", _MEASURES, rows, _intervals(audit.confidence), style="terms")


def _calibration_line(audit: Audit, legend: Legend) -> Table:
    line = audit.line
    joint = "Ideally 0. The error in logits at a forecast of 50%."
    ratio = "Ideally 1. Events that happened, over events forecast."
    rows = [
        _measure("Slope", line.slope, legend.slope),
        _measure("Intercept, slope held at 1", line.intercept, legend.intercept),
        _measure("Intercept, fitted with the slope", line.joint_intercept, joint),
        _measure("Observed / expected", line.observed_over_expected, ratio),
    ]
    caption = "From a logistic regression on the forecast's logit."
    if line.certain:
        certain = counted(line.certain, "case")
        caption += f" Slope and intercepts leave out {certain} forecast at exactly 0 or 1."
    return Table(f"Slope and level{legend.target}", _MEASURES, rows, caption, style="terms")


def _tests(audit: Audit, legend: Legend) -> Table:
    subjects = {
        "kuiper": "The range of the running sum of gaps, with no bins.",
        "spiegelhalter": "The Brier score, against what the forecasts themselves expect.",
        "hosmer_lemeshow": "Squared gaps in groups of equal size.",
    }
    rows = []
    for method, test in audit.tests.items():
        statistic = f"statistic {number(test.statistic)}" + f", {test.df} df" * bool(test.df)
        pvalue = Cell(wording.pvalue(test.pvalue), statistic)
        rows.append((wording.TESTS[method], pvalue, subjects[method]))
    return Table(
        f"Tests of exact calibration{legend.target}",
        ("Test", "p-value", "What it looks at"),
        rows,
        "A small p-value says that a gap exists, not that it is large enough to matter.",
        style="terms",
    )


def bins(curve: Curve) -> Table:
    assert curve.cases is not None
    assert curve.smallest is not None
    assert curve.largest is not None
    rows = [
        (
            span_label(percent(curve.smallest[i]), percent(curve.largest[i])),
            thousands(cases),
            percent(curve.x[i]),
            estimate(Estimate(curve.y[i], curve.low[i], curve.high[i]), percent),
        )
        for i, cases in enumerate(curve.cases)
    ]
    return Table(
        "The points of the first diagram",
        ("Forecasts", "Cases", "Predicted", "Happened"),
        rows,
        f"{_intervals(curve.band.level)} They hold for all bins at once.",
    )


def binnings(audit: Audit) -> Table:
    rows = [
        (
            f"{binned.n_bins}, equal {binned.binning}",
            points(binned.ece.value),
            points(binned.ece.noise_floor),
            Cell(binned.verdict, status=binned.verdict),
        )
        for binned in audit.binnings
    ]
    return Table("Every binning", ("Bins", "ECE", "Floor", "Verdict"), rows, "In points.")


def decompositions(audit: Audit) -> Table:
    found = audit.decomposition, audit.log_loss_decomposition, audit.binned_decomposition
    rows = [
        (term.capitalize(), *(number(getattr(each, term)) for each in found))
        for term in ("uncertainty", "resolution", "reliability", "residual", "score")
    ]
    return Table(
        "The three splits",
        ("Part", "Brier", "Log loss", "Brier, by bins"),
        rows,
        "Score = uncertainty - resolution + reliability + residual. Chance alone keeps "
        "reliability above 0.",
    )


# Comparisons


def model_scores(comparison: Comparison) -> Table:
    skill = ["Skill"] * bool(comparison.baseline)
    rows: list[Row] = [
        (
            model.name,
            _verdict(model),
            _gap(model),
            *(
                estimate(model.skill, fixed_percent) if model.skill else Cell("baseline")
                for _ in skill
            ),
            number(model.scores.brier),
            number(model.decomposition.reliability, 2),
            number(model.decomposition.resolution, 2),
            number(model.scores.log_loss),
            number(model.scores.auc),
        )
        for model in comparison.models
    ]
    caption = " ".join(
        f"Without its {counted(model.scores.certain_misses, 'wrong forecast')} of 0 or 1, the log "
        f"loss of {model.name} is {number(model.scores.log_loss_without_them)}."
        for model in comparison.models
        if model.scores.certain_misses
    )
    return Table(
        "Scores, the best Brier score first",
        ("Model", "Grade", GAP, *skill, "Brier", "Reliability", "Resolution", "Log loss", "AUC"),
        rows,
        caption,
        "Reliability is what miscalibration costs. Lower is better, except for resolution and AUC.",
        style="wide",
    )


def model_verdicts(comparison: Comparison) -> Table:
    return verdicts(
        "Calibration",
        "Model",
        (Judged(model.name, model, model.n) for model in comparison.models),
        f"Each as an audit of it alone would judge it, with {share(comparison.confidence)} "
        f"intervals and a tolerance of {allowance(comparison.tolerance)}. {_TOLERANCES}",
    )


def differences(comparison: Comparison) -> Table:
    caption = (
        f"For each score, the {share(comparison.confidence)} intervals hold for all pairs at once. "
        "A difference from an infinite log loss is undefined."
    )
    return _pairs(comparison.differences, list(_HEADINGS), caption, "wide pairs")


def aucs(ranking: Ranking) -> Table:
    rows = [(name, estimate(auc)) for name, auc in ranking.auc.items()]
    return Table("Each score", ("Score", "AUC"), rows, _intervals(ranking.confidence))


def leads(ranking: Ranking) -> Table:
    caption = f"The {share(ranking.confidence)} intervals hold for all pairs at once."
    return _pairs(ranking.leads, ["auc"], caption)


def _pairs(
    pairs: Sequence[Difference | Lead], scores: list[str], caption: str, style: str = "numbers"
) -> Table:
    rows = [
        (
            Cell(pair.first, f"less {pair.second}"),
            *(estimate(getattr(pair, score), difference) for score in scores),
        )
        for pair in pairs
    ]
    columns = "First less second", *(_HEADINGS[score] for score in scores)
    return Table("Every pair", columns, rows, caption, style=style)


# Fits and decisions


def gain_column(rule: str) -> str:
    return f"Gain in {SCORES[rule]}"


def candidates(fit: Fit, trial: Trial) -> Table:
    rows = []
    for found in trial.candidates:
        row: list[str | Cell] = [
            Cell(method_name(found.method), "saved" * (found.method == fit.method))
        ]
        for loss, gain in (found.log_loss, found.log_loss_gain), (found.brier, found.brier_gain):
            row += [number(loss, 4), "" if found.method == "none" else estimate(gain, difference)]
        rows.append(row)
    table = Table(
        "On the test rows" if trial is fit.test else "Within the fitting rows",
        ("Candidate", "Log loss", gain_column("log_loss"), "Brier", gain_column("brier")),
        rows,
        f"On {scored_on(trial)}. Lower losses are better."
        + f" {_intervals(trial.confidence)}" * bool(trial.before),
        "For information: the best row may owe its lead to luck.",
        style="wide candidates",
    )
    # A raw score has no loss to gain on.
    return table if trial.before else table.select("Log loss", "Brier")


def group_changes(fit: Fit) -> Table:
    rows = [
        (x.where, thousands(x.n), f"{100 * x.mean_move:.1f}", f"{100 * x.net_move:+.1f}")
        for x in fit.groups
    ]
    return Table(
        "Where the corrections move forecasts most",
        ("Group", "Cases", "Mean move", "Net move"),
        rows,
        "In points, from the fix for all rows. A group may lie inside another.",
        style="wide",
    )


def costs(check: CostCheck) -> Table:
    rivals = [
        (wording.capitalised(rival.name), number(rival.cost), estimate(rival.saving))
        for rival in check.rivals
    ]
    rows: list[Row] = [("This rule", estimate(check.cost), ""), *rivals]
    return Table(
        "Mean cost a case", ("Rule", "Cost", "The rule saves"), rows, _intervals(check.confidence)
    )


# Monitors


def alarm_state(status: MonitorStatus) -> Cell:
    if status.alarm:
        return Cell("alarm", status="fail")
    if status.is_settled:
        return Cell("no alarm", status="pass")
    return Cell("inconclusive", status="inconclusive")


def alarms(status: MonitorStatus) -> Table:
    rows = [
        (
            Cell(x.label, f"{x.forecasts} {x.fault}" if x.tail else x.fault),
            Cell(points(x.gap), levels(x)),
            x.began,
            x.raised,
        )
        for x in status.alarms[:_MOST_ALARMS]
    ]
    return Table(
        "Every alarm of this watch",
        ("Slice", GAP, "Since about", "Went off"),
        rows,
        "The figures cover the periods from the estimated onset to where the evidence was "
        "strongest. An alarm stays until it is acknowledged.",
        wording.not_drawn(len(rows), len(status.alarms), "strongest"),
        style="wide pairs",
    )


def drift(found: Drift) -> Table:
    rows: list[Row] = [
        (f"Mean forecast in {span_label(*found.reference)}", percent(found.mean_before)),
        (f"Mean forecast in {found.period}", percent(found.mean_now)),
        (
            Cell("Share of cases that moved", "the Kolmogorov-Smirnov distance"),
            Cell(percent(found.distance), f"p-value {wording.pvalue(found.pvalue)}"),
        ),
    ]
    if not math.isnan(found.base_rate.value):
        name = Cell(
            f"Event rate in {found.period}, estimated without labels",
            "if the model was calibrated at first and only that rate has changed "
            "(the label-shift assumption)",
        )
        rows.append((name, estimate(found.base_rate, percent)))
    return Table(
        "Drift in the forecasts",
        ("Figure", "Value"),
        rows,
        "The latest period beside the first of this watch. Drift is no alarm: forecasts can move "
        "and stay right.",
    )


def pending(status: MonitorStatus) -> Table:
    return Table(
        "Pending periods",
        ("Period", "Cases"),
        [(label, thousands(cases)) for label, cases in reversed(status.pending.items())],
        "They have not matured, or were given without outcomes, so they are not judged. The "
        "latest comes first.",
    )


def delays(status: MonitorStatus) -> Table:
    return Table(
        "The same in figures",
        ("Label delay", "Cases", "Predicted", "Happened"),
        [
            (x.delay, thousands(x.n), percent(x.predicted), percent(x.observed))
            for x in status.delays
        ],
        "For the dated labels of the matured periods in this run.",
    )


def periods(status: MonitorStatus) -> Table:
    whole = status.tracks[0]
    rows: list[Row] = [
        (
            Cell(label, "inconclusive" * (label in status.inconclusive)),
            thousands(whole.cases[i]),
            thousands(whole.unlabelled[i]),
            *(
                "no labels" if math.isnan(rate) else percent(rate)
                for rate in (whole.predicted[i], whole.observed[i])
            ),
            "" if math.isnan(whole.margin[i]) else points(whole.margin[i]),
        )
        for i, label in enumerate(status.periods)
    ]
    return Table(
        "Every judged period",
        ("Period", "Cases", "Without a label", "Predicted", "Happened", "Chance margin, points"),
        rows[::-1],
        "The latest comes first. Rates are over the labelled cases. With no label missing, right "
        "forecasts miss by less than the margin in about 95% of periods.",
        style="wide",
    )

"""A chart of any result.

Each chart is a function from a result to a plain Vega-Lite dict, listed in `kinds`. The report
embeds those dicts as they are; only `plot` pays for importing Altair.
"""

import json
import re
from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from calibrant.audits.binary import Audit
from calibrant.audits.binnings import Binned
from calibrant.audits.classes import ClassJudgement, Classwise
from calibrant.audits.comparing.comparison import Comparison, Difference, Model
from calibrant.audits.comparing.ranking import Lead, Ranking
from calibrant.audits.judgement import Judgement
from calibrant.audits.multiclass import ClassAudit
from calibrant.audits.scores import Scores
from calibrant.audits.slicing.slices import Slice
from calibrant.audits.split import Split
from calibrant.audits.words import phrases
from calibrant.core.errors import InputError, require_choice
from calibrant.core.result import Estimate, Result
from calibrant.decisions.abstention import AbstentionCheck
from calibrant.decisions.benefit import NetBenefit
from calibrant.decisions.betting import Growth, StakeCheck
from calibrant.decisions.capacity import CapacityCheck
from calibrant.decisions.checks import CostCheck
from calibrant.decisions.crossing import Recalibration
from calibrant.decisions.decide import Decision
from calibrant.decisions.ranked import TopCurve
from calibrant.decisions.threshold import Sweep, ThresholdCheck
from calibrant.decisions.window import Window
from calibrant.fitting.result import Fit, Stage, Trial
from calibrant.monitor.status import MonitorStatus
from calibrant.stats.calibration_error import CalibrationError
from calibrant.stats.curves import Axis, Curve, Histogram
from calibrant.stats.decomposition import Decomposition
from calibrant.stats.hypothesis_tests import CalibrationTest
from calibrant.stats.regions import Region
from calibrant.stats.regression import CalibrationLine
from calibrant.views.charts import (
    audit,
    comparison,
    decision,
    estimates,
    fit,
    monitor,
    multiclass,
    reliability,
)
from calibrant.views.charts.audit import bin_sweep_chart
from calibrant.views.charts.estimates import decomposition_chart
from calibrant.views.charts.layers import Spec
from calibrant.views.charts.theme import CONFIG

if TYPE_CHECKING:
    import altair as alt

_Part = TypeVar("_Part")


def plot(
    result: Result, kind: str | None = None, *, axis: Axis | None = None
) -> "alt.LayerChart | alt.ConcatChart":
    """Draw a result as an Altair chart, which shows in a notebook and saves as PNG, SVG or PDF.

    `kind` picks among the result's charts; a wrong one lists them. `axis` puts a reliability curve
    on "probability" or "logit" axes, in place of those that suit its forecasts.

    >>> from calibrant import audit, simulate
    >>> model = simulate(1_000)
    >>> chart = plot(audit(model.outcome, model.forecast), "isotonic")
    """
    import altair as alt

    spec = chart_of(result, kind)
    if axis is not None:
        require_choice("axis", axis, get_args(Axis))
        specs = {choice: chart_of(on_axis(result, choice), kind) for choice in get_args(Axis)}
        if specs["probability"] == specs["logit"]:
            raise InputError("axis applies only to charts of reliability curves. Leave it out.")
        spec = specs[axis]
    # Altair's own HTML does not escape text, so an invisible joiner keeps a name from being a tag.
    inert = re.sub("<(?=[/!])", "<\u2060", json.dumps(spec | {"config": CONFIG, "padding": 16}))
    chart = alt.ConcatChart if "concat" in spec else alt.LayerChart
    return chart.from_dict(json.loads(inert), validate=False)


def on_axis(held: Any, axis: Axis) -> Any:
    """Copy a result with all of its curves on one kind of axis."""
    if isinstance(held, Curve):
        # The histogram's bars are even only on the axis that they were counted for.
        return held if held.axis == axis else replace(held, axis=axis, histogram=None)
    if isinstance(held, Result):
        parts = {field.name: on_axis(getattr(held, field.name), axis) for field in fields(held)}
        return replace(held, **parts)
    if isinstance(held, dict):
        return {name: on_axis(part, axis) for name, part in held.items()}
    return tuple(on_axis(part, axis) for part in held) if isinstance(held, tuple) else held


def _given(part: _Part | None, option: str) -> _Part:
    if part is None:
        raise InputError(f"This chart needs an audit made with {phrases.option(option)}.")
    return part


CHARTS: dict[type, dict[str, Callable[[Any], Spec]]] = {
    Audit: {
        "reliability": reliability.reliability_diagram,
        "isotonic": lambda a: reliability.curve_chart(a.curves["isotonic"]),
        "smooth": lambda a: reliability.curve_chart(a.curves["smooth"]),
        "cumulative": lambda a: reliability.curve_chart(a.curves["cumulative"]),
        "bins": reliability.audit_binned_diagram,
        "bin_sweep": bin_sweep_chart,
        "error": lambda a: estimates.error_chart(a.error, a.tolerance),
        "skill": lambda a: estimates.skill_chart(a.scores),
        "line": lambda a: estimates.calibration_line_chart(a.line),
        "tests": lambda a: estimates.tests_chart(*a.tests.values()),
        "decomposition": lambda a: decomposition_chart(a.decomposition),
        "log_loss_decomposition": lambda a: decomposition_chart(a.log_loss_decomposition),
        "binned_decomposition": lambda a: decomposition_chart(a.binned_decomposition),
        "groups": lambda a: audit.gaps_chart(a, "group"),
        "group_curves": lambda a: audit.curves_chart(a, "group"),
        "timeline": audit.timeline_chart,
        "periods": lambda a: audit.gaps_chart(a, "period"),
        "period_curves": lambda a: audit.curves_chart(a, "period"),
        "split": lambda a: estimates.split_chart(_given(a.split, "split")),
    },
    Comparison: {
        "decomposition": comparison.mcb_dsc_plot,
        "curves": comparison.model_curves_chart,
        "brier": lambda c: comparison.differences_chart(c.differences, "brier"),
        "log_loss": lambda c: comparison.differences_chart(c.differences, "log_loss"),
        "auc": lambda c: comparison.differences_chart(c.differences, "auc"),
    },
    Fit: {
        "curves": lambda f: fit.before_and_after_chart(f.trial),
        "candidates": lambda f: fit.candidates_chart(f.trial, f.method),
        "before": lambda f: fit.stage_chart(f.trial.before, "Before"),
        "after": lambda f: fit.stage_chart(f.trial.after, "After"),
    },
    MonitorStatus: {
        "timeline": monitor.timeline_chart,
        "slices": monitor.slices_chart,
        "cost": monitor.cost_chart,
        "delays": monitor.delays_chart,
    },
    Trial: {"curves": fit.before_and_after_chart, "candidates": fit.candidates_chart},
    Stage: {"reliability": lambda stage: reliability.curve_chart(stage.curve)},
    Model: {
        "reliability": lambda model: reliability.reliability_diagram(model, model.name),
        "error": lambda model: estimates.error_chart(model.error),
        "decomposition": lambda model: decomposition_chart(model.decomposition),
    },
    Difference: {
        "brier": lambda pair: comparison.differences_chart([pair], "brier"),
        "log_loss": lambda pair: comparison.differences_chart([pair], "log_loss"),
        "auc": lambda pair: comparison.differences_chart([pair], "auc"),
    },
    Ranking: {
        "auc": comparison.ranking_chart,
        "leads": lambda ranking: comparison.differences_chart(ranking.leads, "auc"),
    },
    Lead: {"auc": lambda lead: comparison.differences_chart([lead], "auc")},
    Slice: {
        "reliability": lambda found: reliability.reliability_diagram(found, found.label),
        "error": lambda found: estimates.error_chart(found.error),
    },
    Judgement: {"reliability": reliability.reliability_diagram},
    Curve: {"curve": reliability.curve_chart},
    Binned: {"reliability": reliability.binned_diagram},
    Histogram: {"histogram": reliability.histogram_chart},
    Decomposition: {"decomposition": decomposition_chart},
    ThresholdCheck: {
        "cost_curve": decision.rule_cost_curve,
        "cost": decision.cost_chart,
        "savings": decision.savings_chart,
        "net_benefit": lambda check: decision.decision_curve(check.net_benefit),
        "murphy": lambda check: decision.murphy_diagram(check.net_benefit),
        "near_threshold": decision.near_threshold_chart,
        "recalibration": decision.recalibration_chart,
    },
    CostCheck: {
        "cost": decision.cost_chart,
        "savings": decision.savings_chart,
        "recalibration": decision.recalibration_chart,
    },
    CapacityCheck: {"precision": decision.rule_precision_curve},
    AbstentionCheck: {"risk_coverage": decision.risk_coverage_curve},
    StakeCheck: {
        "growth": lambda check: decision.growth_chart(*check.fractions),
        "near_threshold": decision.near_threshold_chart,
        "recalibration": decision.recalibration_chart,
    },
    NetBenefit: {"net_benefit": decision.decision_curve, "murphy": decision.murphy_diagram},
    Sweep: {"cost_curve": decision.cost_curve},
    TopCurve: {"precision": decision.precision_curve},
    Growth: {"growth": decision.growth_chart},
    Recalibration: {"recalibration": decision.recalibration_gain_chart},
    Window: {"gap": decision.window_chart},
    Region: {"levels": decision.region_chart},
    CalibrationError: {"error": estimates.error_chart},
    CalibrationLine: {"line": estimates.calibration_line_chart},
    CalibrationTest: {"test": estimates.tests_chart},
    Scores: {"skill": estimates.skill_chart},
    Split: {"split": estimates.split_chart},
    Estimate: {"interval": estimates.estimate_chart},
    Classwise: {"error": multiclass.classwise_chart},
    Result: {"card": estimates.card},
}
CHARTS[ClassAudit] = CHARTS[Audit] | {
    "classes": multiclass.gaps_chart,
    "class_curves": multiclass.curves_chart,
    "class_levels": multiclass.levels_chart,
    "classwise": lambda a: multiclass.classwise_chart(a.classwise),
}
CHARTS[ClassJudgement] = {
    "reliability": lambda found: reliability.reliability_diagram(
        found, multiclass.class_title(found)
    ),
    "error": lambda found: estimates.error_chart(found.error, found.tolerance),
}
# An audit lends the charts of its rule. Each is listed with the option that asks for such a rule.
_OF_RULES = dict.fromkeys(CHARTS[ThresholdCheck], "cost") | {
    "precision": "capacity",
    "risk_coverage": "min_accuracy",
    "growth": "odds",
}


def chart_of(result: object, kind: str | None = None) -> Spec:
    """Return one of a result's charts, as Vega-Lite without the theme."""
    if not isinstance(result, Result):
        known = ", ".join(held.__name__ for held in CHARTS if held is not Result)
        raise InputError(
            f"plot draws a result, such as audit(y, p) returns; got {type(result).__name__}. "
            f"It takes any of {known}."
        )
    if isinstance(result, Decision):
        return chart_of(result.check, kind)
    charts = next(CHARTS[base] for base in type(result).__mro__ if base in CHARTS)
    if isinstance(result, Audit) and isinstance(kind, str) and kind in _OF_RULES:
        return chart_of(_given(result.decision, _OF_RULES[kind]), kind)
    kind = next(iter(charts)) if kind is None else kind
    require_choice(f"For this {type(result).__name__}, kind", kind, charts)
    return charts[kind](result)

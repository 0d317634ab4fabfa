"""Which charts each result has. The first is its default; a subclass uses its nearest base's."""

from collections.abc import Callable
from typing import Any, TypeVar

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
from calibrant.core.errors import InputError
from calibrant.core.result import Estimate, Result
from calibrant.data.validate import require_choice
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
from calibrant.stats.curves import Curve, Histogram
from calibrant.stats.decomposition import Decomposition
from calibrant.stats.error import CalibrationError
from calibrant.stats.regions import Region
from calibrant.stats.regression import CalibrationLine
from calibrant.stats.tests import CalibrationTest
from calibrant.views.charts import (
    classes,
    comparison,
    decision,
    estimates,
    fit,
    monitor,
    reliability,
    slices,
    thresholds,
)
from calibrant.views.charts.bin_sweep import bin_sweep_chart
from calibrant.views.charts.blocks import Spec
from calibrant.views.charts.decomposition import decomposition_chart

_Part = TypeVar("_Part")


def _given(part: _Part | None, option: str) -> _Part:
    if part is None:
        raise InputError(f"This chart needs an audit made with {phrases.option(option)}.")
    return part


KINDS: dict[type, dict[str, Callable[[Any], Spec]]] = {
    Audit: {
        "reliability": reliability.judgement_chart,
        "isotonic": lambda a: reliability.curve_chart(a.curves["isotonic"]),
        "smooth": lambda a: reliability.curve_chart(a.curves["smooth"]),
        "cumulative": lambda a: reliability.curve_chart(a.curves["cumulative"]),
        "bins": reliability.audit_bins_chart,
        "bin_sweep": bin_sweep_chart,
        "error": lambda a: estimates.error_chart(a.error, a.tolerance),
        "skill": lambda a: estimates.skill_chart(a.scores),
        "line": lambda a: estimates.line_chart(a.line),
        "tests": lambda a: estimates.tests_chart(*a.tests.values()),
        "decomposition": lambda a: decomposition_chart(a.decomposition),
        "log_loss_decomposition": lambda a: decomposition_chart(a.log_loss_decomposition),
        "binned_decomposition": lambda a: decomposition_chart(a.binned_decomposition),
        "groups": lambda a: slices.gaps_chart(a, "group"),
        "group_curves": lambda a: slices.curves_chart(a, "group"),
        "timeline": slices.timeline_chart,
        "periods": lambda a: slices.gaps_chart(a, "period"),
        "period_curves": lambda a: slices.curves_chart(a, "period"),
        "split": lambda a: estimates.split_chart(_given(a.split, "split")),
    },
    Comparison: {
        "decomposition": comparison.plane_chart,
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
        "reliability": lambda model: reliability.judgement_chart(model, model.name),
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
        "reliability": lambda found: reliability.judgement_chart(found, found.label),
        "error": lambda found: estimates.error_chart(found.error),
    },
    Judgement: {"reliability": reliability.judgement_chart},
    Curve: {"curve": reliability.curve_chart},
    Binned: {"reliability": reliability.binned_chart},
    Histogram: {"histogram": reliability.histogram_chart},
    Decomposition: {"decomposition": decomposition_chart},
    ThresholdCheck: {
        "cost_curve": thresholds.cost_curve_chart,
        "cost": decision.cost_chart,
        "savings": decision.savings_chart,
        "net_benefit": lambda check: thresholds.net_benefit_chart(check.net_benefit),
        "murphy": lambda check: thresholds.murphy_chart(check.net_benefit),
        "near_threshold": decision.near_threshold_chart,
        "recalibration": decision.recalibration_chart,
    },
    CostCheck: {
        "cost": decision.cost_chart,
        "savings": decision.savings_chart,
        "recalibration": decision.recalibration_chart,
    },
    CapacityCheck: {"precision": thresholds.precision_chart},
    AbstentionCheck: {"risk_coverage": thresholds.risk_coverage_chart},
    StakeCheck: {
        "growth": lambda check: decision.growth_chart(*check.fractions),
        "near_threshold": decision.near_threshold_chart,
        "recalibration": decision.recalibration_chart,
    },
    NetBenefit: {"net_benefit": thresholds.net_benefit_chart, "murphy": thresholds.murphy_chart},
    Sweep: {"cost_curve": thresholds.sweep_chart},
    TopCurve: {"precision": thresholds.top_chart},
    Growth: {"growth": decision.growth_chart},
    Recalibration: {"recalibration": decision.loss_chart},
    Window: {"gap": decision.window_chart},
    Region: {"levels": decision.region_chart},
    CalibrationError: {"error": estimates.error_chart},
    CalibrationLine: {"line": estimates.line_chart},
    CalibrationTest: {"test": estimates.tests_chart},
    Scores: {"skill": estimates.skill_chart},
    Split: {"split": estimates.split_chart},
    Estimate: {"interval": estimates.estimate_chart},
    Classwise: {"error": classes.classwise_chart},
    Result: {"card": estimates.card},
}
KINDS[ClassAudit] = KINDS[Audit] | {
    "classes": classes.gaps_chart,
    "class_curves": classes.curves_chart,
    "class_levels": classes.levels_chart,
    "classwise": lambda a: classes.classwise_chart(a.classwise),
}
KINDS[ClassJudgement] = {
    "reliability": lambda found: reliability.judgement_chart(found, classes.class_title(found)),
    "error": lambda found: estimates.error_chart(found.error, found.tolerance),
}
# An audit lends the charts of its rule. Each is listed with the option that asks for such a rule.
_OF_RULES = dict.fromkeys(KINDS[ThresholdCheck], "cost") | {
    "precision": "capacity",
    "risk_coverage": "min_accuracy",
    "growth": "odds",
}


def chart_of(result: object, kind: str | None = None) -> Spec:
    """Return one of a result's charts, as Vega-Lite without the theme."""
    if not isinstance(result, Result):
        known = ", ".join(held.__name__ for held in KINDS if held is not Result)
        raise InputError(
            f"plot draws a result, such as audit(y, p) returns; got {type(result).__name__}. "
            f"It takes any of {known}."
        )
    if isinstance(result, Decision):
        return chart_of(result.check, kind)
    charts = next(KINDS[base] for base in type(result).__mro__ if base in KINDS)
    if isinstance(result, Audit) and isinstance(kind, str) and kind in _OF_RULES:
        return chart_of(_given(result.decision, _OF_RULES[kind]), kind)
    kind = next(iter(charts)) if kind is None else kind
    require_choice(f"For this {type(result).__name__}, kind", kind, charts)
    return charts[kind](result)

"""Find out whether predicted probabilities mean what they say."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibrant.audits.audit import audit as audit
    from calibrant.audits.binary import Audit as Audit
    from calibrant.audits.compare import Comparison as Comparison
    from calibrant.audits.compare import compare as compare
    from calibrant.audits.compare import ranking as ranking
    from calibrant.audits.multiclass import ClassAudit as ClassAudit
    from calibrant.calibrators.auto import AutoCalibrator as AutoCalibrator
    from calibrant.calibrators.classifier import CalibratedClassifier as CalibratedClassifier
    from calibrant.calibrators.group import GroupCalibrator as GroupCalibrator
    from calibrant.calibrators.histogram import BBQCalibrator as BBQCalibrator
    from calibrant.calibrators.histogram import HistogramCalibrator as HistogramCalibrator
    from calibrant.calibrators.isotonic import IsotonicCalibrator as IsotonicCalibrator
    from calibrant.calibrators.isotonic import VennAbersCalibrator as VennAbersCalibrator
    from calibrant.calibrators.prior_shift import PriorShiftCalibrator as PriorShiftCalibrator
    from calibrant.calibrators.scaling import BetaCalibrator as BetaCalibrator
    from calibrant.calibrators.scaling import PlattCalibrator as PlattCalibrator
    from calibrant.calibrators.scaling import TemperatureCalibrator as TemperatureCalibrator
    from calibrant.calibrators.spline import SplineCalibrator as SplineCalibrator
    from calibrant.calibrators.structured import MatrixCalibrator as MatrixCalibrator
    from calibrant.calibrators.structured import VectorCalibrator as VectorCalibrator
    from calibrant.core.errors import InputError as InputError
    from calibrant.decisions.benefit import net_benefit as net_benefit
    from calibrant.decisions.costs import ClassCosts as ClassCosts
    from calibrant.decisions.costs import Costs as Costs
    from calibrant.decisions.decide import Decision as Decision
    from calibrant.decisions.decide import decide as decide
    from calibrant.fitting.fit import fit as fit
    from calibrant.fitting.result import Fit as Fit
    from calibrant.metrics.calibration import calibration_error as calibration_error
    from calibrant.metrics.calibration import calibration_line as calibration_line
    from calibrant.metrics.calibration import calibration_test as calibration_test
    from calibrant.metrics.calibration import debiased_ece as debiased_ece
    from calibrant.metrics.calibration import ece as ece
    from calibrant.metrics.calibration import mce as mce
    from calibrant.metrics.calibration import reliability_curve as reliability_curve
    from calibrant.metrics.calibration import smooth_ece as smooth_ece
    from calibrant.metrics.scores import auc as auc
    from calibrant.metrics.scores import brier_score as brier_score
    from calibrant.metrics.scores import decompose as decompose
    from calibrant.metrics.scores import log_loss as log_loss
    from calibrant.metrics.scores import top_label as top_label
    from calibrant.monitor.monitor import Monitor as Monitor
    from calibrant.policy.policy import Policy as Policy
    from calibrant.policy.policy import load as load
    from calibrant.scoring.apply import apply as apply
    from calibrant.simulation import simulate as simulate
    from calibrant.simulation import simulate_classes as simulate_classes
    from calibrant.stats.verdict import Grade as Grade
    from calibrant.stats.verdict import Verdict as Verdict
    from calibrant.tally.tally import Tally as Tally
    from calibrant.views.charts.plot import plot as plot
    from calibrant.views.reports.report import report as report

__version__ = "0.3.0"

# Each name loads on first use, so that importing the package and `--help` stay quick.
_NAMES = {
    "audits.audit": ("audit",),
    "audits.binary": ("Audit",),
    "audits.compare": ("Comparison", "compare", "ranking"),
    "audits.multiclass": ("ClassAudit",),
    "calibrators.auto": ("AutoCalibrator",),
    "calibrators.classifier": ("CalibratedClassifier",),
    "calibrators.group": ("GroupCalibrator",),
    "calibrators.histogram": ("BBQCalibrator", "HistogramCalibrator"),
    "calibrators.isotonic": ("IsotonicCalibrator", "VennAbersCalibrator"),
    "calibrators.prior_shift": ("PriorShiftCalibrator",),
    "calibrators.scaling": ("BetaCalibrator", "PlattCalibrator", "TemperatureCalibrator"),
    "calibrators.spline": ("SplineCalibrator",),
    "calibrators.structured": ("MatrixCalibrator", "VectorCalibrator"),
    "core.errors": ("InputError",),
    "decisions.benefit": ("net_benefit",),
    "decisions.costs": ("ClassCosts", "Costs"),
    "decisions.decide": ("Decision", "decide"),
    "fitting.fit": ("fit",),
    "fitting.result": ("Fit",),
    "metrics.calibration": (
        "calibration_error",
        "calibration_line",
        "calibration_test",
        "debiased_ece",
        "ece",
        "mce",
        "reliability_curve",
        "smooth_ece",
    ),
    "metrics.scores": ("auc", "brier_score", "decompose", "log_loss", "top_label"),
    "monitor.monitor": ("Monitor",),
    "policy.policy": ("Policy", "load"),
    "scoring.apply": ("apply",),
    "simulation": ("simulate", "simulate_classes"),
    "stats.verdict": ("Grade", "Verdict"),
    "tally.tally": ("Tally",),
    "views.charts.plot": ("plot",),
    "views.reports.report": ("report",),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'calibrant' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"calibrant.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

"""Find out whether predicted probabilities mean what they say."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibrant.applying.apply import apply as apply
    from calibrant.audits.auditing import audit as audit
    from calibrant.audits.binary import Audit as Audit
    from calibrant.audits.comparing.comparison import Comparison as Comparison
    from calibrant.audits.comparing.comparison import compare as compare
    from calibrant.audits.comparing.ranking import ranking as ranking
    from calibrant.audits.deciding import Decision as Decision
    from calibrant.audits.deciding import decide as decide
    from calibrant.audits.multiclass import ClassAudit as ClassAudit
    from calibrant.calibrators.auto import AutoCalibrator as AutoCalibrator
    from calibrant.calibrators.bbq import BBQCalibrator as BBQCalibrator
    from calibrant.calibrators.beta import BetaCalibrator as BetaCalibrator
    from calibrant.calibrators.classifier import CalibratedClassifier as CalibratedClassifier
    from calibrant.calibrators.group import GroupCalibrator as GroupCalibrator
    from calibrant.calibrators.histogram import HistogramCalibrator as HistogramCalibrator
    from calibrant.calibrators.isotonic import IsotonicCalibrator as IsotonicCalibrator
    from calibrant.calibrators.platt import PlattCalibrator as PlattCalibrator
    from calibrant.calibrators.prior_shift import PriorShiftCalibrator as PriorShiftCalibrator
    from calibrant.calibrators.spline import SplineCalibrator as SplineCalibrator
    from calibrant.calibrators.structured import MatrixCalibrator as MatrixCalibrator
    from calibrant.calibrators.structured import VectorCalibrator as VectorCalibrator
    from calibrant.calibrators.temperature import TemperatureCalibrator as TemperatureCalibrator
    from calibrant.calibrators.venn_abers import VennAbersCalibrator as VennAbersCalibrator
    from calibrant.charts import plot as plot
    from calibrant.core.class_sample import top_label as top_label
    from calibrant.core.errors import InputError as InputError
    from calibrant.curves.reliability import reliability_curve as reliability_curve
    from calibrant.decisions.benefit import net_benefit as net_benefit
    from calibrant.decisions.costs import ClassCosts as ClassCosts
    from calibrant.decisions.costs import Costs as Costs
    from calibrant.fitting.fit import fit as fit
    from calibrant.fitting.result import Fit as Fit
    from calibrant.inference.error import calibration_error as calibration_error
    from calibrant.inference.error import debiased_ece as debiased_ece
    from calibrant.inference.regression import calibration_line as calibration_line
    from calibrant.inference.tests import calibration_test as calibration_test
    from calibrant.inference.verdict import Verdict as Verdict
    from calibrant.metrics.binned import ece as ece
    from calibrant.metrics.binned import mce as mce
    from calibrant.metrics.decomposition import decompose as decompose
    from calibrant.metrics.scores import auc as auc
    from calibrant.metrics.scores import brier_score as brier_score
    from calibrant.metrics.scores import log_loss as log_loss
    from calibrant.metrics.smooth import smooth_ece as smooth_ece
    from calibrant.monitoring.monitor import Monitor as Monitor
    from calibrant.policy import Policy as Policy
    from calibrant.policy import load as load
    from calibrant.reports import report as report
    from calibrant.simulation import simulate as simulate
    from calibrant.simulation import simulate_classes as simulate_classes
    from calibrant.streams.tally import Tally as Tally

__version__ = "0.2.0"

# Each name loads on first use, so that importing the package and `--help` stay quick.
_NAMES = {
    "applying.apply": ("apply",),
    "audits.auditing": ("audit",),
    "audits.binary": ("Audit",),
    "audits.comparing.comparison": ("Comparison", "compare"),
    "audits.deciding": ("Decision", "decide"),
    "audits.multiclass": ("ClassAudit",),
    "audits.comparing.ranking": ("ranking",),
    "calibrators.auto": ("AutoCalibrator",),
    "calibrators.bbq": ("BBQCalibrator",),
    "calibrators.beta": ("BetaCalibrator",),
    "calibrators.classifier": ("CalibratedClassifier",),
    "calibrators.group": ("GroupCalibrator",),
    "calibrators.histogram": ("HistogramCalibrator",),
    "calibrators.isotonic": ("IsotonicCalibrator",),
    "calibrators.platt": ("PlattCalibrator",),
    "calibrators.prior_shift": ("PriorShiftCalibrator",),
    "calibrators.spline": ("SplineCalibrator",),
    "calibrators.structured": ("MatrixCalibrator", "VectorCalibrator"),
    "calibrators.temperature": ("TemperatureCalibrator",),
    "calibrators.venn_abers": ("VennAbersCalibrator",),
    "charts": ("plot",),
    "core.class_sample": ("top_label",),
    "core.errors": ("InputError",),
    "curves.reliability": ("reliability_curve",),
    "decisions.benefit": ("net_benefit",),
    "decisions.costs": ("ClassCosts", "Costs"),
    "fitting.fit": ("fit",),
    "fitting.result": ("Fit",),
    "inference.error": ("calibration_error", "debiased_ece"),
    "inference.regression": ("calibration_line",),
    "inference.tests": ("calibration_test",),
    "inference.verdict": ("Verdict",),
    "metrics.binned": ("ece", "mce"),
    "metrics.decomposition": ("decompose",),
    "metrics.scores": ("auc", "brier_score", "log_loss"),
    "metrics.smooth": ("smooth_ece",),
    "policy": ("Policy", "load"),
    "monitoring.monitor": ("Monitor",),
    "reports": ("report",),
    "simulation": ("simulate", "simulate_classes"),
    "streams.tally": ("Tally",),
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

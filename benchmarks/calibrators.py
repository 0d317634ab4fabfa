"""Fitting and applying calibrators."""

import numpy as np
import probcal
from betacal import BetaCalibration
from probmetrics.calibrators import SMSCalibrator
from sklearn.calibration import _SigmoidCalibration, _TemperatureScaling
from sklearn.isotonic import IsotonicRegression

import calibrant as cal
from benchmarks.audit import rows_of
from benchmarks.race import Race


def isotonic_fit(n):
    y, p = rows_of(n)
    return {
        "calibrant": lambda: cal.IsotonicCalibrator().fit(p, y),
        "scikit-learn": lambda: IsotonicRegression(out_of_bounds="clip").fit(p, y),
    }


def isotonic_transform(n):
    ours, theirs = (fit() for fit in isotonic_fit(n).values())
    new = cal.simulate(n, confidence=1.3, base_rate=0.3, rng=1).forecast
    return {"calibrant": lambda: ours.transform(new), "scikit-learn": lambda: theirs.transform(new)}


def platt(n):
    y, p = rows_of(n)
    logits = np.log(p / (1 - p))
    return {
        "calibrant": lambda: cal.PlattCalibrator().fit(p, y),
        "scikit-learn": lambda: _SigmoidCalibration().fit(logits, y),
        "probcal": lambda: probcal.PlattCalibrator().fit(p, y),
    }


def beta(n):
    y, p = rows_of(n)
    return {
        "calibrant": lambda: cal.BetaCalibrator().fit(p, y),
        "betacal": lambda: BetaCalibration().fit(p, y),
        "probcal": lambda: probcal.BetaCalibrator().fit(p, y),
    }


def default(n):
    y, p = rows_of(n)
    return {
        "calibrant": lambda: cal.AutoCalibrator().fit(p, y),
        "probcal": lambda: probcal.CalibratorSelector().fit(p, y),
    }


def network(n, classes):
    """Logits like those of an overconfident network that is right about two times in three."""
    rng = np.random.default_rng(n)
    logits = rng.normal(0, 2, (n, classes))
    logits[np.arange(n), rng.integers(0, classes, n)] += rng.gamma(4, 2.5, n)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return y, (1.5 * logits + rng.normal(0, 0.3, classes)).astype(np.float32)


def temperature(n):
    y, logits = network(n, 1_000)
    return {
        "calibrant": lambda: cal.TemperatureCalibrator(scale="logit").fit(logits, y),
        "scikit-learn": lambda: _TemperatureScaling().fit(logits, y),
    }


def matrix(n):
    y, logits = network(n, 100)
    p = np.exp(logits - logits.max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    return {
        "calibrant": lambda: cal.MatrixCalibrator().fit(p, y),
        "probmetrics": lambda: SMSCalibrator(print_init_info=False).fit(p, y),
    }


RACES = [
    Race("Isotonic fit", isotonic_fit, 6),
    Race("Isotonic transform", isotonic_transform, 3),
    Race("Platt fit", platt, 8),
    Race("Beta fit", beta, 6),
    Race("Temperature fit, 1,000 classes", temperature, 8, (1_000, 25_000), 25_000),
    Race("Matrix scaling fit, 100 classes", matrix, 2, (1_000, 10_000), 10_000),
    Race("Default calibrator fit", default, 5, (1_000, 5_000), 5_000),
]

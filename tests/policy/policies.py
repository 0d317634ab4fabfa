"""Policies to ship, and the forecasts most likely to trip them."""

from functools import cache

import numpy as np
from scipy.special import expit, logit, softmax

import calibrant as cal
from calibrant.policy.fitted import Fitted
from calibrant.policy.steps import (
    Affine,
    Blend,
    Chain,
    EachClass,
    Line,
    LogOdds,
    Logs,
    Normalise,
    Ramp,
    Sigmoid,
    Softmax,
    Stairs,
)

CLASSES = ("home", "a'b", 3)
_rng = np.random.default_rng(0)


def policy_of(*steps, scale="probability", classes=(), columns=()):
    return cal.Policy(Fitted("example", scale, Chain(steps), 10, classes), columns=columns)


def ramp(knots, values):
    return Ramp(np.array(knots, float), np.array(values, float))


def stairs(edges, values):
    return Stairs(np.array(edges, float), np.array(values, float))


def blend(shares, *chains):
    return Blend(np.array(shares), tuple(Chain(steps) for steps in chains))


def _rising(count):
    return np.sort(_rng.random(count))


def _affine(*shape):
    return Affine(_rng.normal(size=shape), _rng.normal(size=3))


_LOGIT, _SIGMOID = LogOdds(1e-307, 2.0**-54), Sigmoid()
_SPLINE = ramp(np.linspace(-9, 9, 100), 16 * _rising(100) - 8)
_WAVE = ramp([0, 0.3, 0.6, 1], [0.9, 0.1, 0.8, 0.2])
_MIXED = (Softmax(0.7), Line(0.97, 0.01), Logs(1e-300))
_EACH = EachClass(
    (Chain((ramp([0.2, 1], [0, 1]),)), Chain((stairs([0.5], [0, 0.9]),)), Chain((Line(0.0),)))
)

BY_HAND = {
    "identity": policy_of(),
    "constant": policy_of(Line(0.0, 0.3), _SIGMOID, scale="logit"),
    "one knot": policy_of(ramp([0.5], [0.25])),
    "one stair": policy_of(stairs([], [0.25])),
    "spline": policy_of(_LOGIT, _SPLINE, _SIGMOID),
    "spline of scores": policy_of(Line(0.1, 2.0), _SPLINE, _SIGMOID, scale="score"),
    "sharp": policy_of(Line(1e6, -3.0), _SIGMOID, scale="logit"),
    "nearly 1": policy_of(Line(1 + 2e-8), _SIGMOID, scale="logit"),
    "falling": policy_of(LogOdds(1e-9, 1e-9, -0.3, 2.0), _SPLINE, _SIGMOID),
    "many knots": policy_of(ramp(_rising(1200), _rising(1200))),
    "many stairs": policy_of(_SIGMOID, stairs(_rising(1200), _rising(1201)), scale="logit"),
    "tiny knots": policy_of(ramp([0, 1e-300, 1e-100, 0.5, 1], [0, 0.1, 0.2, 0.2, 1])),
    "from zero": policy_of(ramp([0, 1], [0, 0.3])),
    "nested": policy_of(_WAVE, _WAVE, blend([0.3, 0.7], (_WAVE,), ())),
    "masked": policy_of(Logs(), Softmax(0.3), classes=CLASSES),
    "even": policy_of(Softmax(0.0), scale="logit", classes=CLASSES),
    "cold": policy_of(Softmax(40.0), scale="logit", classes=CLASSES),
    "each class": policy_of(_EACH, Normalise(), classes=CLASSES),
    "stack": policy_of(
        Logs(1e-12),
        blend(
            [0.2, 0.3, 0.5],
            (Softmax(),),
            (*_MIXED, _affine(3), Softmax()),
            (*_MIXED, _affine(3, 3), Softmax()),
        ),
        classes=CLASSES,
    ),
}

# Groups bring columns of their own, and are shipped in test_groups.py.
METHODS = [
    name.removesuffix("Calibrator")
    for name in cal.__all__
    if name.endswith("Calibrator") and name != "GroupCalibrator"
]


def training_rows(scale, classes):
    """Give 150 forecasts, whose values become knots and edges, and their outcomes."""
    rng = np.random.default_rng(classes)
    z = rng.normal(size=(150, classes)) * 2
    outcome = (0.6 * z + [0.5, 0, 0][:classes] + rng.gumbel(size=z.shape)).argmax(axis=1)
    forecast = {"probability": softmax(z, axis=1), "logit": z, "score": 1e3 * z}[scale]
    if classes == 2:
        forecast = forecast[:, 1] - (scale != "probability") * forecast[:, 0]
    return forecast, outcome


@cache
def fitted(method, scale, classes):
    calibrator = getattr(cal, f"{method}Calibrator")(scale=scale)
    return cal.Policy(calibrator.fit(*training_rows(scale, classes)))


def hard_forecasts(policy):
    """Give the ends of the scale, the training rows, and every knot and edge."""
    scale, classes = policy.calibrator.scale, policy.calibrator.classes
    seen, _ = training_rows(scale, len(classes) or 2)
    if classes and scale == "probability":
        odd = [[0.5, 0.5, 0], [0.33, 0.33, 0.33], [5e-324, 1e-300, 1.00001], [0.2, 0.4, 0.4]]
        return np.vstack([np.eye(3), odd, seen])
    if classes:
        odd = [[0, 0, 0], [4, 0, -np.inf], [1e9, -1e9, 0], [-800, 0, -720], [5e-324, 0, -1e308]]
        return np.vstack([odd, [[-np.inf, 2, -np.inf]], seen])
    steps = policy.calibrator.chain.steps
    knots = [getattr(step, name, []) for step in steps for name in ("knots", "edges")]
    knots = np.concatenate([[0.5], *knots])
    if scale == "probability":
        ends = [0, 1, 5e-324, 1e-310, 5e-301, 1e-17, 1 - 2**-53, -1e-5, 1.00001]
        knots = np.r_[knots[(knots > 0) & (knots < 1)], expit(knots)]
    else:
        ends = [0, 1, 5e-324, -800, 800, -1e308, 1e308, -np.inf, np.inf]
        knots = np.r_[knots, logit(knots[(knots > 0) & (knots < 1)])]
    knots = knots[:: 1 + len(knots) // 600]
    return np.r_[ends, seen, knots, np.nextafter(knots, -np.inf)]


def refused_forecasts(policy):
    """Give what must come out as NULL or NaN."""
    is_probability, inf, nan = policy.calibrator.scale == "probability", np.inf, np.nan
    if not policy.calibrator.classes:
        return [None, nan, *([-0.01, 1.01, 85, inf, -inf] if is_probability else [])]
    odd = [[0.9, 0.9, 0.9], [1.5, -0.5, 0], [0, 0, 0]] if is_probability else [[-inf] * 3]
    return [[None] * 3, [0.5, None, 0.5], [0.5, 0.5, nan], [inf, 0, 0], *odd]

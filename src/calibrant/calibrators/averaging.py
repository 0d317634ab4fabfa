"""The default for two classes: Bayesian model averaging over families of logistic curves."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import softmax

from calibrant.calibrators.preprocessing import Cells, cells_of
from calibrant.core.arrays import Floats, logit, sigmoid
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Ramp, Sigmoid
from calibrant.stats.logistic import fit_logistic

# Standard deviations, in logits, of a slight and of a gross fault.
_LEVELS = (0.25, 1.5)
_SLOPES = (0.2, 0.8)
# Departures from a line, as a Gaussian process's size and length scale in normal scores.
_GP_PRIORS = ((0.0, 1.0), (0.3, 1.0), (1.0, 1.0))
_FINE_GP_PRIOR = (0.5, 0.3)
_CURVATURE = 0.3
_ANY_LEVEL = 3.0
_ANY_SLOPE = 1.5

# Priors that the model is right, is off by a line, is off by a curve, or has only its order right.
_RIGHT, _LINE, _CURVE, _ORDER_ONLY = 0.35, 0.3, 0.25, 0.1

# No family is exactly true, and evidence taken at face value would settle on one too soon.
_TEMPERING = 0.7
# Added to the curve so that it rises everywhere, too little to move any probability.
_MIN_SLOPE = 1e-4


class Family(NamedTuple):
    """The logits `centre + coefficients @ features`, with standard normal coefficients."""

    prior: float
    offset: Floats
    features: list[Floats]


def families(cells: Cells, at: Floats, has_logits: bool) -> Iterator[Family]:
    """List the families at positions `at`, which begin with the cells' own."""
    x, one, rank = cells.bounded(at), np.ones(len(at)), cells.normal_score(at)
    bases = {
        length_scale: _gp_basis(rank, length_scale)
        for _, length_scale in (*_GP_PRIORS, _FINE_GP_PRIOR)
    }

    def gp_features(size: float, length_scale: float) -> list[Floats]:
        return list(size * bases[length_scale]) if size else []

    def centred(feature: Floats, weight: Floats) -> Floats:
        return feature - float(np.average(feature[: len(weight)], weights=weight))

    for order in (rank, np.arcsinh(x)):
        line = [_ANY_LEVEL * one, _ANY_SLOPE * centred(order, cells.weight)]
        for shape in _GP_PRIORS:
            yield Family(_ORDER_ONLY / 7, order, line + gp_features(*shape))
    yield Family(_ORDER_ONLY / 7, rank, line + gp_features(*_FINE_GP_PRIOR))
    if not has_logits:
        yield Family(_ORDER_ONLY, x, [_ANY_LEVEL * one, _ANY_SLOPE * x])
        return

    yield Family(_RIGHT, x, [0 * one])
    # A slope turns about the point that the data pin down, so that it leaves the level alone.
    information = cells.weight / np.cosh(x[: len(cells.weight)] / 2) ** 2
    slope_feature = centred(x, information)
    for level in _LEVELS:
        yield Family(_LINE / 8, x, [level * one])
    for slope in _SLOPES:
        yield Family(_LINE / 8, x, [slope * x])
        for level in _LEVELS:
            yield Family(_LINE / 8, x, [level * one, slope * slope_feature])
    # Beta calibration's third term, which gives each end its own slope.
    curvature = np.logaddexp(x / 2, -x / 2) * 2 - 2
    for level, slope in zip(_LEVELS, _SLOPES, strict=True):
        line = [level * one, slope * slope_feature, _CURVATURE * slope * curvature]
        for shape in _GP_PRIORS:
            yield Family(_CURVE / 7, x, line + gp_features(*shape))
    yield Family(_CURVE / 7, x, line + gp_features(*_FINE_GP_PRIOR))


def _gp_basis(rank: Floats, length_scale: float) -> Floats:
    """Span a Gaussian process (Matern 3/2) by its values at evenly spaced points."""
    points = np.linspace(-3.5, 3.5, 15 if length_scale >= 1 else 36)

    def kernel(other: Floats) -> Floats:
        distance = math.sqrt(3) / length_scale * np.abs(points[:, None] - other)
        return np.asarray((1 + distance) * np.exp(-distance))

    return np.asarray(np.linalg.solve(np.linalg.cholesky(kernel(points)), kernel(rank)))


def average_curves(rows: Binary) -> Chain:
    cells = cells_of(rows)
    at = np.concatenate([cells.position, cells.knots])
    fits = [_posterior(family, cells) for family in families(cells, at, rows.scale != "score")]
    evidence, curves = zip(*fits, strict=True)
    mean = softmax(evidence) @ np.array(curves)

    nearest = np.searchsorted((cells.knots[1:] + cells.knots[:-1]) / 2, cells.position)
    support = np.bincount(nearest, cells.weight, len(cells.knots)) + 1e-3
    monotone = isotonic_regression(mean, weights=support).x.clip(1e-12, 1 - 1e-9)
    values = logit(monotone) + _MIN_SLOPE * np.arcsinh(cells.knots)
    return cells.link.then(Ramp(cells.knots, values), Sigmoid())


def _posterior(family: Family, cells: Cells) -> tuple[float, Floats]:
    """Return a family's log weight, and its posterior mean probability at the knots."""
    size = len(cells.position)
    features = np.array(family.features)
    seen, new = features[:, :size], features[:, size:]
    offset = family.offset[:size]
    fit = fit_logistic(seen, cells.events, cells.weight, offset, precision=np.eye(len(features)))
    solved = np.linalg.solve(fit.hessian, features)
    variance = np.einsum("kn,kn->n", solved, features)

    # With few events the posterior is skewed, with its mean beyond its mode.
    p = sigmoid(offset + fit.coefficients @ seen)
    skew = cells.weight * p * (1 - p) * (1 - 2 * p) * variance[:size] / (1 + variance[:size] / 3)
    logits = family.offset[size:] + (fit.coefficients - solved[:, :size] @ skew / 2) @ new
    # The mean of a sigmoid over a normal logit (MacKay 1992).
    curve = sigmoid(logits / np.sqrt(1 + np.pi / 8 * variance[size:]))
    return math.log(family.prior) + _TEMPERING * fit.log_evidence, curve

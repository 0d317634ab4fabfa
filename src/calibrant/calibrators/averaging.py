"""The default for two classes: many logistic curves, averaged by their evidence."""

import math

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import softmax

from calibrant.calibrators.cells import Cells, cells_of
from calibrant.calibrators.priors import Family, families
from calibrant.core.arrays import Floats, logit, sigmoid
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Ramp, Sigmoid
from calibrant.stats.logistic import fit_logistic

# No family is exactly true, and evidence taken at face value would settle on one too soon.
_TRUST = 0.7
# Added to the curve so that it rises everywhere, too little to move any probability.
_LEAST_SLOPE = 1e-4


def average_curves(rows: Binary) -> Chain:
    cells = cells_of(rows)
    at = np.concatenate([cells.position, cells.knots])
    fits = [_posterior(family, cells) for family in families(cells, at, rows.scale != "score")]
    evidence, curves = zip(*fits, strict=True)
    mean = softmax(evidence) @ np.array(curves)

    nearest = np.searchsorted((cells.knots[1:] + cells.knots[:-1]) / 2, cells.position)
    support = np.bincount(nearest, cells.weight, len(cells.knots)) + 1e-3
    rising = isotonic_regression(mean, weights=support).x.clip(1e-12, 1 - 1e-9)
    values = logit(rising) + _LEAST_SLOPE * np.arcsinh(cells.knots)
    return cells.reader.then(Ramp(cells.knots, values), Sigmoid())


def _posterior(family: Family, cells: Cells) -> tuple[float, Floats]:
    """Return a family's log weight, and its posterior mean probability at the knots."""
    size = len(cells.position)
    features = np.array(family.features)
    seen, new = features[:, :size], features[:, size:]
    offset = family.centre[:size]
    fit = fit_logistic(seen, cells.events, cells.weight, offset, precision=np.eye(len(features)))
    pull = np.linalg.solve(fit.hessian, features)
    variance = np.einsum("kn,kn->n", pull, features)

    # With few events the posterior is skewed, with its mean beyond its mode.
    p = sigmoid(offset + fit.coefficients @ seen)
    skew = cells.weight * p * (1 - p) * (1 - 2 * p) * variance[:size] / (1 + variance[:size] / 3)
    logits = family.centre[size:] + (fit.coefficients - pull[:, :size] @ skew / 2) @ new
    # The mean of a sigmoid over a normal logit (MacKay 1992).
    curve = sigmoid(logits / np.sqrt(1 + np.pi / 8 * variance[size:]))
    return math.log(family.belief) + _TRUST * fit.log_evidence, curve

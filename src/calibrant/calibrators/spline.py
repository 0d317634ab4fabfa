"""A monotone smoothing spline."""

import numpy as np
from scipy.interpolate import BSpline

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.cells import cells_of
from calibrant.calibrators.rows import Rows
from calibrant.core.arrays import Floats
from calibrant.core.logistic import fit_logistic
from calibrant.maps import Chain, Ramp, Sigmoid

_PIECES = 12
_STIFFNESSES = 10.0 ** np.arange(-0.5, 5)
# A wide prior on the level and on each rise, which keeps separated outcomes finite.
_RIDGE = 0.1
_SAMPLES = 8 * _PIECES + 1


class SplineCalibrator(Calibrator):
    """A rising cubic spline from logit to logit, as stiff as the evidence asks (Eilers, Marx 1996).

    It is stored as 97 points, and is flat beyond the forecasts that it was fitted on.
    """

    method = "spline"

    def _fit_event(self, rows: Rows) -> Chain:
        cells = cells_of(rows)
        position = cells.bounded(cells.position)
        low, high = position[0] - 0.1, position[-1] + 0.1
        features = _rising_basis((position - low) / (high - low))
        size = len(features)
        roughness = np.diff(np.eye(size)[1:], axis=0)
        fits = []
        for stiffness in _STIFFNESSES:
            precision = stiffness * roughness.T @ roughness + _RIDGE * np.eye(size)
            rises = np.arange(size) > 0
            fit = fit_logistic(features, cells.events, cells.weight, None, None, precision, rises)
            fits.append((fit.log_evidence + np.linalg.slogdet(precision)[1] / 2, fit))
        best = max(fits, key=lambda scored: scored[0])[1]
        share = np.linspace(0, 1, _SAMPLES)
        knots = cells.unbounded(low + share * (high - low))
        values = np.maximum.accumulate(best.coefficients @ _rising_basis(share))
        return cells.reader.then(Ramp(knots, values), Sigmoid())


def _rising_basis(share: Floats) -> Floats:
    """Return a constant, then summed B-splines: any mix of those with no negative weight rises."""
    bumps = BSpline.design_matrix(share, np.arange(-3, _PIECES + 4) / _PIECES, 3).toarray().T
    basis: Floats = np.cumsum(bumps[::-1], axis=0)[::-1]
    # Centring each rise puts the prior on the level in the middle, rather than at the low end.
    basis[1:] -= 0.5
    return basis

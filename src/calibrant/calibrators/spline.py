"""A monotone smoothing spline."""

import numpy as np
from scipy.interpolate import BSpline

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.preprocessing import cells_of
from calibrant.core.arrays import Floats
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Ramp, Sigmoid
from calibrant.stats.logistic import fit_logistic

_PIECES = 12
_PENALTIES = 10.0 ** np.arange(-0.5, 5)
# A wide prior on the level and on each rise, which keeps separated outcomes finite.
_RIDGE = 0.1


class SplineCalibrator(Calibrator):
    """A monotone smoothing spline, from the logit or the score to the calibrated logit.

    It is a cubic B-spline of 12 pieces with a penalty on changes of slope, whose strength is
    chosen by the marginal likelihood. It is stored as 97 points, and is flat beyond the forecasts
    that it was fitted on.
    Many classes are fitted one against the rest, and each row is then renormalised.

    Parameters
    ----------
    scale : {"probability", "logit", "score"}, default="probability"
        What the forecasts are. A score is any real number that rises with the probability.

    Attributes
    ----------
    fitted_ : Fitted
        The map as plain steps, which a `Policy` saves and exports.

    References
    ----------
    Eilers and Marx (1996). Flexible smoothing with B-splines and penalties. Statistical Science 11.

    Examples
    --------
    >>> from calibrant import simulate
    >>> model = simulate(20_000, confidence=2)
    >>> SplineCalibrator().fit(model.forecast, model.outcome).transform([0.1, 0.9]).round(2)
    array([0.25, 0.75])
    """

    method = "spline"

    def _fit_binary(self, rows: Binary) -> Chain:
        cells = cells_of(rows)
        position = cells.bounded(cells.position)
        knots = _knots(position, cells.weight)
        padded = np.pad(knots, 3, mode="edge")
        features = _monotone_basis(position, padded)
        size = len(features)
        # A coefficient over the span of its B-spline is a slope; the penalty is on their changes.
        slopes = np.eye(size)[1:] * 3 / (padded[4:-1] - padded[1:-4])[:, None]
        roughness = np.diff(slopes, axis=0)
        fits = []
        for penalty in _PENALTIES:
            precision = penalty * roughness.T @ roughness + _RIDGE * np.eye(size)
            rises = np.arange(size) > 0
            fit = fit_logistic(features, cells.events, cells.weight, None, None, precision, rises)
            fits.append((fit.log_evidence + np.linalg.slogdet(precision)[1] / 2, fit))
        best = max(fits, key=lambda scored: scored[0])[1]
        points = np.interp(np.linspace(0, _PIECES, 8 * _PIECES + 1), range(_PIECES + 1), knots)
        values = np.maximum.accumulate(best.coefficients @ _monotone_basis(points, padded))
        return cells.link.then(Ramp(cells.unbounded(points), values), Sigmoid())


def _knots(position: Floats, weight: Floats) -> Floats:
    """Place the pieces mostly by quantile, and partly evenly, so that none is empty or vast."""
    ends = position[0] - 0.1, position[-1] + 0.1
    share = np.linspace(0, 1, _PIECES + 1)
    quantiles = np.interp(share, (np.cumsum(weight) - weight / 2) / weight.sum(), position)
    quantiles[[0, -1]] = ends
    return np.asarray(0.9 * quantiles + 0.1 * np.linspace(*ends, _PIECES + 1))


def _monotone_basis(position: Floats, padded: Floats) -> Floats:
    """Return a constant, then summed B-splines: any mix of those with no negative weight rises."""
    b_splines = BSpline.design_matrix(position, padded, 3, extrapolate=True).toarray().T
    basis: Floats = np.cumsum(b_splines[::-1], axis=0)[::-1]
    # Centring each rise puts the prior on the level in the middle, rather than at the low end.
    basis[1:] -= 0.5
    return basis

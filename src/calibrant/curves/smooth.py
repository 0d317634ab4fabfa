"""The smooth reliability curve."""

import numpy as np

from calibrant.curves.curve import Axis, Band, Curve, fine_starts, position
from calibrant.inference.residuals import Residuals
from calibrant.inference.tails import ALPHA, rate_interval, widening

_CELLS = 128


def smooth_curve(residuals: Residuals, axis: Axis) -> Curve:
    """Average forecasts and outcomes under one moving Gaussian kernel.

    Plotting one average against the other keeps right forecasts on the diagonal, even at the ends.
    """
    tally = residuals.tally
    gaps = residuals.binned(fine_starts(tally, _CELLS))
    place = position((gaps.predicted / gaps.weight).clip(0, 1), axis)
    spread = np.sqrt(np.cov(place, aweights=gaps.weight, bias=True))
    width = max(1.06 * spread * residuals.whole.effective_cases[0] ** -0.2, 1e-9)
    kernel = np.exp(-(((place[:, None] - place) / width) ** 2) / 2)

    weight = kernel @ gaps.weight
    x, y = ((kernel @ sums / weight).clip(0, 1) for sums in (gaps.predicted, gaps.observed))
    # The number of independent cases whose plain mean would be as precise.
    cases = weight**2 / gaps.variance_of(kernel, gaps.unit * gaps.weight)
    low, high = rate_interval(y, cases / widening(ALPHA / 2, gaps.dependence.df) ** 2, ALPHA / 2)
    return Curve("smooth", x, y, low, high, Band("confidence", "pointwise"), tally.n)

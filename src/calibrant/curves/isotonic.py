"""The isotonic reliability curve (Dimitriadis, Gneiting, Jordan 2021)."""

import numpy as np
from scipy.optimize import isotonic_regression

from calibrant.curves.curve import Band, Curve, fine_starts
from calibrant.inference.residuals import Gaps, Residuals
from calibrant.inference.tails import ALPHA

_CELLS = 256
_DRAWS = 199


def isotonic_curve(residuals: Residuals, coarse: Gaps) -> Curve:
    """Draw the best rising fit, inside the range of fits that right forecasts would give.

    Cells are resampled rather than rows, each with as many cases as its weights and clusters are
    worth. `coarse` holds the wider bins in which the effect of clusters was measured.
    """
    tally = residuals.tally
    starts = fine_starts(tally, _CELLS)
    cells = tally.pooled(starts)
    parent = np.searchsorted(coarse.starts, starts, side="right") - 1
    unit = residuals.binned(starts).unit * coarse.dependence.effect[parent]
    worth = cells.weight / unit
    forecast = cells.forecast.clip(0, 1)

    # A fixed seed keeps the band the same from run to run.
    rng = np.random.default_rng(0)
    # A cell worth 0.3 of a case holds one in three draws of ten, and is empty in the rest.
    cases = (worth + 1e-9 + rng.random((_DRAWS, len(worth))) * (1 - 2e-9)).astype(np.int64)
    rates = np.where(cases > 0, rng.binomial(cases, forecast) / cases.clip(1), forecast)
    weights = (cases + 1e-9) * unit
    # Lifting each draw above the one before lets a single call fit them all, each on its own.
    lift = 2.0 * np.arange(_DRAWS)[:, None]
    lifted = isotonic_regression((rates + lift).ravel(), weights=weights.ravel()).x
    fits = np.sort(lifted.reshape(rates.shape) - lift, axis=0)
    beyond = round((_DRAWS + 1) * ALPHA / 2)
    low, high = fits[[beyond - 1, -beyond]].round(12).clip(0, 1)

    fit = isotonic_regression(cells.events / cells.weight, weights=cells.weight).x
    return Curve("isotonic", forecast, fit, low, high, Band("consistency", "pointwise"), tally.n)

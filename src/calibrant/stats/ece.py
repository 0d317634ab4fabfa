"""Point estimates of the calibration error, over bins or under a kernel."""

import numpy as np
from scipy.fftpack import dct
from scipy.optimize import brentq

from calibrant.core.arrays import Floats
from calibrant.data.sample import Sample
from calibrant.stats.bins import width_index
from calibrant.stats.cells import CellTally

_GRID = 2048
_DECAY = -((np.pi * np.arange(_GRID)) ** 2) / 2


def gap_shares(rows: Sample | CellTally, n_bins: int) -> Floats:
    """Sum forecast minus outcome in each equal-width bin, as a share of all weight. No sorting."""
    sums, mass = np.zeros(n_bins + 1), 0.0
    for forecast, outcome, weight in rows.blocks():
        gaps = forecast - outcome
        if weight is not None:
            gaps *= weight
        found = np.bincount(width_index(forecast, n_bins, rows.rounding), gaps)
        sums[: len(found)] += found
        mass += len(gaps) if weight is None else weight.sum()
    sums[-2] += sums[-1]
    return sums[:-1] / mass


def mean_gap(bins: CellTally) -> float:
    return float(np.abs(bins.weight * bins.forecast - bins.events).sum() / bins.total)


def largest_gap(bins: CellTally) -> float:
    return float(np.abs(bins.forecast - bins.events / bins.weight).max())


def smooth_error(rows: Sample | CellTally) -> float:
    # In the cosine basis, a reflected Gaussian kernel just damps each frequency.
    spectrum = dct(gap_shares(rows, _GRID), 2) / (2 * _GRID)

    def error_at(width: float) -> float:
        kept = min(_GRID, int(3 / width) + 1) if width else _GRID
        damped = np.zeros(_GRID)
        damped[:kept] = spectrum[:kept] * np.exp(_DECAY[:kept] * width**2)
        return float(np.abs(dct(damped, 3, overwrite_x=True)).sum())

    # The error falls as the kernel widens, so any width and its error enclose the fixed point.
    guess = 0.03
    low, high = sorted((guess, error_at(guess)))
    return float(
        brentq(lambda w: error_at(w) - w, low * 0.999, high * 1.001, xtol=1e-12, rtol=1e-9)
    )

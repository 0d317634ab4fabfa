"""Calibration error with a kernel in place of bins."""

import numpy as np
from scipy.fftpack import dct
from scipy.optimize import brentq

from calibrant.core.arrays import Column
from calibrant.core.class_sample import Labels, any_sample, event_of
from calibrant.core.sample import Sample
from calibrant.metrics.binned import gap_shares
from calibrant.tally import CellTally

_GRID = 2048
_DECAY = -((np.pi * np.arange(_GRID)) ** 2) / 2


def smooth_ece(
    y_true: Column,
    y_prob: Column,
    *,
    sample_weight: Column = None,
    positive: object = None,
    classes: Labels = None,
) -> float:
    """Return the smooth ECE (Blasiok, Nakkiran 2024), which has no bins to choose.

    The residuals p - y are smoothed by a Gaussian kernel reflected at 0 and 1, and their absolute
    value is integrated. The kernel's width is the one at which the result equals that width.

    With more than two columns it is about the top label; `classes` names the columns.

    >>> round(smooth_ece([1, 0, 0, 0], [0.5] * 4), 6)
    0.25
    """
    return smooth_error(
        event_of(any_sample(y_true, y_prob, sample_weight, positive=positive, classes=classes))
    )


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

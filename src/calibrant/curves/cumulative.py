"""Cumulative differences, whose slope over any stretch is the gap there."""

import math

import numpy as np

from calibrant.curves.curve import Band, Curve, fine_starts
from calibrant.inference.residuals import Gaps, Residuals
from calibrant.inference.tails import ALPHA, critical
from calibrant.inference.tests import path_variance

_CELLS = 256


def cumulative_curve(residuals: Residuals, gaps: Gaps) -> Curve:
    """Draw the running sum of outcome less forecast, inside the range that chance gives it."""
    tally = residuals.tally
    path = residuals.running_excess()
    ends = np.array([len(tally.forecast), path.argmin(), path.argmax()])
    kept = np.union1d(fine_starts(tally, _CELLS), ends)
    last_cell = (kept - 1).clip(0)

    # By reflection, a random walk passes a bound twice as often as it ends beyond it. The second
    # term is Bernstein's allowance for sums made of few surprises.
    z = float(critical(ALPHA / 4, gaps.dependence.df))
    allowance = z**2 * residuals.contrast().jump / 6
    reach = (allowance + math.sqrt(allowance**2 + z**2 * path_variance(gaps))) / tally.total
    return Curve(
        "cumulative",
        x=np.where(kept > 0, tally.cumulative_weight[last_cell] / tally.total, 0),
        y=path[kept] / tally.total,
        low=np.full(len(kept), -reach),
        high=np.full(len(kept), reach),
        band=Band("consistency", "simultaneous"),
        n=tally.n,
        largest=tally.forecast[last_cell],
    )

"""The same rows under other bins, each beside what a perfect model would score."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from calibrant.core.result import Result
from calibrant.stats.bins import Binning
from calibrant.stats.calibration_error import CalibrationError, bound_error, debiased_error
from calibrant.stats.curves import Curve, binned_curve
from calibrant.stats.residuals import Residuals
from calibrant.stats.verdict import Verdict
from calibrant.tally.form import MOST_EXACT_BINS

BIN_COUNTS = (3, 5, 10, 15, 20, 30, 50)
# A tally keeps no more equal-width bins exact.
MAX_REPORT_BINS = MOST_EXACT_BINS


@dataclass(frozen=True, eq=False)
class Binned(Result):
    """The ECE, MCE and debiased root mean squared gap under one choice of bins."""

    binning: Binning
    n_bins: int
    ece: CalibrationError
    mce: float
    debiased: float
    verdict: Verdict
    curve: Curve


def sweep_bins(residuals: Residuals, n_bins: int, tolerance: float) -> tuple[Binned, ...]:
    tally = residuals.tally
    sweep = []
    for binning in get_args(Binning):
        for count in sorted({*BIN_COUNTS, int(n_bins)}):
            gaps = residuals.binned(tally.starts(count, binning))
            ece = bound_error(gaps, tally.n)
            curve = binned_curve(tally, gaps, simultaneous=False)
            mce = float(np.abs(curve.x - curve.y).max())
            verdict = Verdict.of(ece.low, ece.high, tolerance)
            sweep.append(Binned(binning, count, ece, mce, debiased_error(gaps), verdict, curve))
    return tuple(sweep)

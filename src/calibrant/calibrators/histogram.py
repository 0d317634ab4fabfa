"""Histogram binning."""

import numpy as np

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.isotonic import off_the_ends
from calibrant.core.arrays import Floats, Ints
from calibrant.core.errors import InputError
from calibrant.data.forecasts import Scale
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Stairs
from calibrant.stats.bins import Binning, require_bins, width_index
from calibrant.stats.cells import CellTally

_MOST_BINS = 10_000


class HistogramCalibrator(Calibrator):
    """Each bin's event rate (Zadrozny, Elkan 2001), kept off 0 and 1. It need not keep the order.

    >>> HistogramCalibrator(n_bins=2).fit([0.1, 0.2, 0.3, 0.9], [0, 1, 1, 1]).transform([0.15])
    array([0.5])
    """

    method = "histogram"

    def __init__(
        self, *, scale: Scale = "probability", n_bins: int = 15, binning: Binning = "mass"
    ) -> None:
        super().__init__(scale=scale)
        self.n_bins = n_bins
        self.binning = binning

    def _fit_binary(self, rows: Binary) -> Chain:
        require_bins(self.n_bins, self.binning, _MOST_BINS)
        if self.binning == "width" and rows.scale != "probability":
            raise InputError('Bins of equal width need probabilities. Use binning="mass".')
        tally = rows.tally
        starts = tally.starts(self.n_bins, self.binning)
        edges = edges_before(tally, starts)
        if self.binning == "width":
            index = width_index(tally.forecast[starts[1:]], self.n_bins, tally.rounding)
            edges = index.clip(max=self.n_bins - 1) / self.n_bins / (1 + tally.rounding)
        bins = tally.pooled(starts)
        return Chain((Stairs(edges, off_the_ends(bins.events / bins.weight, bins.weight)),))


def edges_before(tally: CellTally, starts: Ints) -> Floats:
    """Place an edge halfway between each bin's first forecast and the one before it."""
    above, below = tally.forecast[starts[1:]], tally.forecast[starts[1:] - 1]
    return np.maximum(below / 2 + above / 2, np.nextafter(below, above))

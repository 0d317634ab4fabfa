"""Histogram binning, and Bayesian binning into quantiles."""

import numpy as np
from scipy.special import betaln, softmax

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.isotonic import smoothed_rates
from calibrant.calibrators.preprocessing import to_logits
from calibrant.core.arrays import Floats, Ints, sigmoid
from calibrant.core.errors import InputError
from calibrant.data.forecasts import Scale
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Stairs
from calibrant.stats.bins import Binning, require_bins, width_index
from calibrant.stats.cells import CellTally

_MAX_BINS = 10_000

# The paper's settings: bin counts within this factor of the cube root of n, and the prior's weight.
_RANGE = 10
_PRIOR_CASES = 2
_MAX_MODELS = 100
_NEGLIGIBLE = 1e-6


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
        require_bins(self.n_bins, self.binning, _MAX_BINS)
        if self.binning == "width" and rows.scale != "probability":
            raise InputError('Bins of equal width need probabilities. Use binning="mass".')
        tally = rows.tally
        starts = tally.starts(self.n_bins, self.binning)
        edges = edges_before(tally, starts)
        if self.binning == "width":
            index = width_index(tally.forecast[starts[1:]], self.n_bins, tally.rounding)
            edges = index.clip(max=self.n_bins - 1) / self.n_bins / (1 + tally.rounding)
        bins = tally.pooled(starts)
        return Chain((Stairs(edges, smoothed_rates(bins.events / bins.weight, bins.weight)),))


def edges_before(tally: CellTally, starts: Ints) -> Floats:
    """Place an edge halfway between each bin's first forecast and the one before it."""
    above, below = tally.forecast[starts[1:]], tally.forecast[starts[1:] - 1]
    return np.maximum(below / 2 + above / 2, np.nextafter(below, above))


class BBQCalibrator(Calibrator):
    """Equal-mass histograms of many sizes, averaged by their evidence.

    Each bin has a beta prior centred on its mean forecast (Naeini, Cooper, Hauskrecht 2015).
    """

    method = "bbq"

    def _fit_binary(self, rows: Binary) -> Chain:
        tally = rows.tally
        stated = tally.forecast
        if rows.scale != "probability":
            stated = sigmoid(to_logits(rows)(stated))
        running = np.zeros((3, len(stated) + 1))
        np.cumsum([tally.weight, tally.events, tally.weight * stated], axis=1, out=running[:, 1:])

        root = tally.total ** (1 / 3)
        counts = np.geomspace(max(root / _RANGE, 1), min(max(root * _RANGE, 1), 1e4), _MAX_MODELS)
        models, evidence = [], []
        for count in np.unique(counts.round().astype(int)):
            starts = tally.starts(count, "mass")
            weight, events, expected = np.diff(running[:, np.append(starts, len(stated))])
            weight = weight.clip(1e-300)
            strength = _PRIOR_CASES / len(starts)
            hits = strength * (expected / weight).clip(1e-3, 1 - 1e-3)
            after = betaln(hits + events, strength - hits + (weight - events).clip(0))
            evidence.append((after - betaln(hits, strength - hits)).sum())
            rates = ((hits + events) / (strength + weight)).clip(1e-15, 1 - 1e-15)
            models.append(Stairs(edges_before(tally, starts), rates))

        shares = softmax(evidence)
        kept = np.flatnonzero(shares > _NEGLIGIBLE)
        edges = np.unique(np.concatenate([models[i].edges for i in kept]))
        lefts = np.append(-np.inf, edges)
        values = np.average([models[i](lefts) for i in kept], axis=0, weights=shares[kept])
        return Chain((Stairs(edges, values),))

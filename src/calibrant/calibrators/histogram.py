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
    """Histogram binning: replace each forecast by the event rate of its bin.

    A bin of n cases that all had one outcome is kept 0.5 / (n + 1) off 0 or 1. The order of the
    forecasts need not be kept.
    Many classes are fitted one against the rest, and each row is then renormalised.

    Parameters
    ----------
    scale : {"probability", "logit", "score"}, default="probability"
        What the forecasts are. A score is any real number that rises with the probability.
    n_bins : int, default=15
        The number of bins, at most 10,000. Ties and empty bins can leave fewer.
    binning : {"mass", "width"}, default="mass"
        Bins of equal weight or, for probabilities only, of equal width.

    Attributes
    ----------
    fitted_ : Fitted
        The map as plain steps, which a `Policy` saves and exports.

    References
    ----------
    Zadrozny and Elkan (2001). Obtaining calibrated probability estimates from decision trees and
        naive Bayesian classifiers. ICML.

    Examples
    --------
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
    """Bayesian binning into quantiles: equal-mass histograms of many sizes, averaged by evidence.

    The numbers of bins lie within a factor of 10 of the cube root of the number of cases. In a
    histogram of B bins, a bin of n cases whose mean forecast is p gives its posterior mean::

        (events + p * 2 / B) / (n + 2 / B)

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
    Naeini, Cooper and Hauskrecht (2015). Obtaining well calibrated probabilities using Bayesian
        binning. AAAI.

    Examples
    --------
    >>> fix = BBQCalibrator().fit([0.1, 0.1, 0.9, 0.9], [0, 1, 0, 1], count=[700, 300, 300, 700])
    >>> fix.transform([0.1, 0.9]).round(2)
    array([0.3, 0.7])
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

"""Bayesian binning into quantiles."""

import numpy as np
from scipy.special import betaln, softmax

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.histogram import edges_before
from calibrant.calibrators.logits import to_logits
from calibrant.core.arrays import sigmoid
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Stairs

# The paper's settings: bin counts within this factor of the cube root of n, and the prior's weight.
_RANGE = 10
_PRIOR_CASES = 2
_MOST_MODELS = 100
_NEGLIGIBLE = 1e-6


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
        counts = np.geomspace(max(root / _RANGE, 1), min(max(root * _RANGE, 1), 1e4), _MOST_MODELS)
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

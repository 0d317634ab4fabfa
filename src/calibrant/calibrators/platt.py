"""Platt scaling."""

import numpy as np

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.logits import smoothed_events, to_logits
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Line, Sigmoid
from calibrant.stats.logistic import fit_logistic


class PlattCalibrator(Calibrator):
    """sigmoid(a x + b) with a >= 0, fitted to smoothed targets (Platt 1999).

    x is the logit of a probability, so a sound model can be left as it is, or else the score.

    >>> scores, y = [-1e9] * 10 + [1e9] * 10, [1] * 2 + [0] * 8 + [1] * 8 + [0] * 2
    >>> PlattCalibrator(scale="score").fit(scores, y).transform([-1e9, 1e9]).round(6)
    array([0.25, 0.75])
    """

    method = "platt"

    def _fit_binary(self, rows: Binary) -> Chain:
        tally, reader = rows.tally, to_logits(rows)
        features = np.ones((2, len(tally.forecast)))
        reader.fill(features[0], tally.forecast)
        low, high = float(features[0, 0]), float(features[0, -1])
        size, varies = max(-low, high) or 1.0, low < high
        features[0] *= varies / size
        slope, intercept = fit_logistic(
            features,
            smoothed_events(tally),
            tally.weight,
            start=np.array([min(size, 10.0) * varies, 0.0]),
            non_negative=np.array([True, False]),
        ).coefficients.tolist()
        return reader.then(Line(slope / size, intercept), Sigmoid())

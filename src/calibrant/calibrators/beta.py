"""Beta calibration."""

from dataclasses import replace

import numpy as np

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.logits import is_separated, log_odds, smoothed_events, to_logits
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Line, Sigmoid
from calibrant.stats.logistic import fit_logistic


class BetaCalibrator(Calibrator):
    """sigmoid(a ln p - b ln(1 - p) + c) with a, b >= 0 (Kull, Silva Filho, Flach 2017).

    It is Platt scaling with a slope for each end. Where the forecasts separate the outcomes,
    Platt's smoothed targets keep it finite.
    """

    method = "beta"

    def _fit_binary(self, rows: Binary) -> Chain:
        tally = rows.tally
        reader = Chain() if rows.scale == "probability" else to_logits(rows).then(Sigmoid())
        p = reader(tally.forecast)
        logit = log_odds(p)
        features = np.ones((3, len(p)))
        np.log(np.maximum(p, logit.floor, out=features[0]), out=features[0])
        np.subtract(1, p, out=features[1])
        np.log(np.maximum(features[1], logit.headroom, out=features[1]), out=features[1])
        features[1] *= -1
        up, down, intercept = fit_logistic(
            features,
            smoothed_events(tally) if is_separated(tally) else tally.events,
            tally.weight,
            start=np.array([1.0, 1.0, 0.0]),
            non_negative=np.array([True, True, False]),
        ).coefficients.tolist()
        return reader.then(replace(logit, up=up, down=down), Line(1.0, intercept), Sigmoid())

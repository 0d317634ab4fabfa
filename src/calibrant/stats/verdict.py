"""The verdict: an interval held against a tolerance."""

from enum import StrEnum

import numpy as np

from calibrant.core.arrays import Floats


class Verdict(StrEnum):
    """Whether the true gap is surely within the tolerance, surely beyond it, or could be either."""

    CALIBRATED = "calibrated"
    MISCALIBRATED = "miscalibrated"
    INCONCLUSIVE = "inconclusive"

    @classmethod
    def of(cls, low: float, high: float, tolerance: float) -> "Verdict":
        if low > tolerance:
            return cls.MISCALIBRATED
        return cls.CALIBRATED if high < tolerance else cls.INCONCLUSIVE

    @classmethod
    def worst(cls, *verdicts: "Verdict") -> "Verdict":
        return min(verdicts, key=[cls.MISCALIBRATED, cls.INCONCLUSIVE, cls.CALIBRATED].index)


USUAL_TOLERANCE = 0.02


def default_tolerance(rate: float, n: int) -> float:
    """Return 2 points, or a fifth of the rarer outcome's rate if that is less.

    An outcome that never occurred counts as occurring once, so the tolerance is never 0.
    """
    rarer = min(rate, 1 - rate)
    return min(USUAL_TOLERANCE, (rarer if rarer > 1e-15 else 1 / n) / 5)


def local_tolerance(tolerance: float, base_rate: float, forecast: Floats, n: int) -> Floats:
    """Scale a tolerance meant for a rare event up to what suits forecasts of this size.

    Where the event has a rate of 0.1%, a forecast of 30% need not be right to 0.02 points.
    """
    here = np.minimum(USUAL_TOLERANCE, np.minimum(forecast, 1 - forecast) / 5)
    return np.maximum(tolerance, here * min(tolerance / default_tolerance(base_rate, n), 1))

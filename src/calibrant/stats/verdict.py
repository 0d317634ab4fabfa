"""The verdict: a confidence interval held against a tolerance, as in a test of equivalence.

References
----------
Schuirmann (1987). A comparison of the two one-sided tests procedure and the power approach for
    assessing the equivalence of average bioavailability. Journal of Pharmacokinetics and
    Biopharmaceutics 15.
"""

from enum import StrEnum

import numpy as np

from calibrant.core.arrays import Floats


class Verdict(StrEnum):
    """Whether the true gap is surely within the tolerance, surely beyond it, or could be either.

    Each member is a string, and equal to its name in lower case.

    Attributes
    ----------
    CALIBRATED
        The interval for the calibration error lies wholly under the tolerance.
    MISCALIBRATED
        It lies wholly over the tolerance, or some range of forecasts is surely far off.
    INCONCLUSIVE
        The rows cannot tell. This is no evidence that the forecasts are calibrated.

    See Also
    --------
    audit : Gives a verdict, and its grounds.

    Examples
    --------
    >>> from calibrant import audit, simulate
    >>> rows = simulate(2_000, confidence=1.7)
    >>> verdict = audit(rows.outcome, rows.forecast).verdict
    >>> verdict is Verdict.MISCALIBRATED, verdict == "miscalibrated"
    (True, True)
    """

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

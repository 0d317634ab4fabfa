"""The bounds that `transform` keeps to, for every export to keep to as well."""

import math

from calibrant.core.validate import ROUNDING, SUM_ROUNDING
from calibrant.maps.scalar import LARGEST_LOGIT

PROBABILITIES = (-ROUNDING, 1 + ROUNDING)
SIGMOID_INPUTS = (-700.0, LARGEST_LOGIT)


def row_sums(classes: int) -> tuple[float, float]:
    """Give the least and the most that a row of rounded probabilities may sum to."""
    slack = min(SUM_ROUNDING * math.sqrt(classes / 2), 0.1)
    return 1 - slack, 1 + slack

"""The bounds that `transform` keeps to, for every export to keep to as well."""

from calibrant.core.classes import sum_slack
from calibrant.core.validate import ROUNDING
from calibrant.maps.scalar import LARGEST_LOGIT, SMALLEST_LOGIT

PROBABILITIES = (-ROUNDING, 1 + ROUNDING)
SIGMOID_INPUTS = (SMALLEST_LOGIT, LARGEST_LOGIT)


def row_sums(classes: int) -> tuple[float, float]:
    """Give the least and the most that a row of rounded probabilities may sum to."""
    slack = sum_slack(classes)
    return 1 - slack, 1 + slack

"""The bounds that `transform` and `decide` keep to, for every export to keep to as well."""

import numpy as np

from calibrant.data.forecasts import ROUNDING, sum_slack
from calibrant.data.sample import rounding_of
from calibrant.policy.rules import Capacity
from calibrant.policy.steps import LARGEST_LOGIT, SMALLEST_LOGIT

PROBABILITIES = (-ROUNDING, 1 + ROUNDING)
SIGMOID_INPUTS = (SMALLEST_LOGIT, LARGEST_LOGIT)
DOUBLE_ROUNDING = rounding_of(np.empty(0))


def row_sums(classes: int) -> tuple[float, float]:
    """Give the least and the most that a row of rounded probabilities may sum to."""
    slack = sum_slack(classes)
    return 1 - slack, 1 + slack


def least_reaching(threshold: float) -> float:
    """Give the least probability that counts as reaching a threshold."""
    return threshold / (1 + DOUBLE_ROUNDING)


def splits_ties(rule: object) -> bool:
    """Tell whether a rule takes only some of the rows that have one forecast."""
    return isinstance(rule, Capacity) and 0 < rule.share < 1

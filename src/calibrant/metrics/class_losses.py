"""Each row's Brier score and log loss, for forecasts of many classes."""

import math

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.class_sample import ClassSample
from calibrant.core.classes import row_blocks
from calibrant.core.result import Undefined

_CLASS_MISS = "A class that was given a probability of exactly 0 occurred."


def class_squared_error(sample: ClassSample) -> Floats:
    """Sum (p - y)^2 over the classes, which gives 0 to 2."""
    losses = np.empty(len(sample.outcome))
    for rows in row_blocks(sample.chances.values):
        error = sample.chances.at(rows).astype(np.float64)
        error[np.arange(len(error)), sample.outcome[rows]] -= 1
        losses[rows] = np.einsum("nk,nk->n", error, error)
    return losses


@np.errstate(divide="ignore")
def class_surprise(sample: ClassSample) -> Floats:
    """Return -log(the probability given to what happened). From logits, nothing underflows."""
    chances = sample.chances
    given = chances.values[np.arange(len(sample.outcome)), sample.outcome].astype(np.float64)
    losses: Floats = -np.log(given) if chances.peak is None else chances.peak - given
    return losses if chances.total is None else losses + np.log(chances.total)


def mean_of_losses(losses: Floats, weight: Floats | None, why_infinite: str = _CLASS_MISS) -> float:
    mean = float(np.average(losses, weights=weight))
    return Undefined(why_infinite, math.inf) if mean == math.inf else mean

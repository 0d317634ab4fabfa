"""The paired gain of one forecast over another, with an interval that survives rare events."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.class_sample import ClassSample, event_of
from calibrant.core.logistic import logit
from calibrant.core.result import Estimate
from calibrant.core.sample import Sample
from calibrant.inference.means import estimate_mean
from calibrant.inference.tails import ALPHA, critical
from calibrant.metrics.class_losses import class_squared_error, class_surprise
from calibrant.metrics.scores import squared_error, surprise

Rule: TypeAlias = Literal["log_loss", "brier"]

_EDGE = 1e-12


@dataclass(frozen=True, eq=False)
class Losses:
    """Each row's losses, and its `chance`: that of the event, or of the top label."""

    log_loss: Floats
    brier: Floats
    chance: Floats

    @classmethod
    def of(cls, sample: Sample | ClassSample) -> "Losses":
        chance = event_of(sample).forecast
        if isinstance(sample, ClassSample):
            return cls(class_surprise(sample), class_squared_error(sample), chance)
        return cls(surprise(chance, sample.outcome), squared_error(chance, sample.outcome), chance)

    @classmethod
    def joined(cls, parts: list["Losses"]) -> "Losses":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def paired_gain(
    before: Losses, after: Losses, rule: Rule, design: Sample, worth: float
) -> Estimate:
    """Estimate how far the loss falls, over rows that are `worth` so many independent cases."""
    old, new = getattr(before, rule), getattr(after, rule)
    for when, losses in (("before", old), ("after", new)):
        if np.isinf(losses).any():
            return Estimate.undefined(f"The log loss {when} the fix is infinite.")
    gain = estimate_mean(old - new, design)
    # Where rare events happen not to occur, every row gains alike from lower forecasts and the
    # gain looks certain. So allow at least for the luck that the forecasts themselves expect.
    variance = np.average(
        _expected_variance(before.chance, after.chance, rule), weights=design.weight
    )
    margin = float(critical(ALPHA / 2, math.inf)) * math.sqrt(variance / worth)
    return Estimate(
        gain.value, min(gain.low, gain.value - margin), max(gain.high, gain.value + margin)
    )


def _expected_variance(before: Floats, after: Floats, rule: Rule) -> Floats:
    """Return the variance of each row's gain if the truth lay halfway, where neither gains."""
    if rule == "brier":
        swing = 2 * (after - before)
    else:
        swing = logit(after.clip(_EDGE, 1 - _EDGE)) - logit(before.clip(_EDGE, 1 - _EDGE))
    halfway = (before + after) / 2
    return np.asarray(halfway * (1 - halfway) * swing**2)

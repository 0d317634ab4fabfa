"""The scores that an audit reports."""

import math
from dataclasses import dataclass

import numpy as np

from calibrant.core.result import Estimate, Result, Undefined
from calibrant.core.sample import Sample
from calibrant.inference.means import estimate_from_influence
from calibrant.metrics.scores import (
    ONE_OUTCOME,
    area_under_curve,
    mean_loss,
    sharpness,
    squared_error,
    surprise,
)
from calibrant.metrics.smooth import smooth_error
from calibrant.tally import Tally

# A Brier skill under this, for an even base rate, is too small to be of use.
_NEGLIGIBLE_SKILL = 0.01


@dataclass(frozen=True)
class Scores(Result):
    """Proper scores beside ranking.

    `skill` is 1 less the Brier score over that of always giving the base rate. `sharpness` is the
    variance of the forecasts. `certain_misses` counts cases forecast at exactly 0 or 1 that went
    the other way; `log_loss_without_them` leaves those out. `beats_base_rate` is None while that
    is unsettled.
    """

    brier: float
    log_loss: float
    auc: float
    skill: Estimate
    beats_base_rate: bool | None
    sharpness: float
    smooth_ece: float
    certain_misses: int
    log_loss_without_them: float


def score(sample: Sample, tally: Tally) -> Scores:
    brier, log_loss = mean_loss(sample, squared_error), mean_loss(sample, surprise)
    certain_misses, without_them = 0, log_loss
    if log_loss == math.inf:
        missed = sample.forecast == ~sample.outcome
        certain_misses = sample.take(missed).n
        without_them = Undefined("Every forecast is certain and wrong.")
        if not missed.all():
            without_them = mean_loss(sample.take(~missed), surprise)
    skill = _skill(sample, tally.base_rate, brier)
    return Scores(
        brier=brier,
        log_loss=log_loss,
        auc=area_under_curve(tally),
        skill=skill,
        beats_base_rate=_beats_base_rate(skill, tally),
        sharpness=sharpness(tally),
        smooth_ece=smooth_error(sample),
        certain_misses=certain_misses,
        log_loss_without_them=without_them,
    )


def _skill(sample: Sample, rate: float, brier: float) -> Estimate:
    if not 0 < rate < 1 or sample.outcome.all():
        return Estimate.undefined(ONE_OUTCOME)
    uncertainty = rate * (1 - rate)
    ratio = brier / uncertainty
    own = squared_error(sample.forecast.astype(np.float64, copy=False), sample.outcome)
    influence = (ratio * (rate - sample.outcome) ** 2 - own) / uncertainty
    skill = estimate_from_influence(1 - ratio, influence, sample)
    return Estimate(skill.value, skill.low, min(skill.high, 1.0))


def _beats_base_rate(skill: Estimate, tally: Tally) -> bool | None:
    if math.isnan(skill.value):
        return None
    if len(tally.forecast) == 1:
        return False
    if skill.low > 0:
        return True
    # Skill shrinks with the event's rate, even for a model that ranks just as well.
    negligible = _NEGLIGIBLE_SKILL * 4 * tally.base_rate * (1 - tally.base_rate)
    return False if skill.high < negligible else None

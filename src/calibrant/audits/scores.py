"""The scores that an audit reports."""

import math
from dataclasses import dataclass, replace

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.class_sample import ClassSample
from calibrant.core.classes import row_blocks
from calibrant.core.result import Estimate, Result, Undefined
from calibrant.core.sample import Sample
from calibrant.inference.means import estimate_from_influence
from calibrant.metrics.class_losses import class_squared_error, class_surprise, mean_class_loss
from calibrant.metrics.scores import (
    ONE_OUTCOME,
    area_under_curve,
    mean_area,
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
    rate = tally.base_rate
    own = squared_error(sample.forecast.astype(np.float64, copy=False), sample.outcome)
    uncertainty = 0.0 if sample.outcome.all() else rate * (1 - rate)
    skill = _skill(sample, own, (rate - sample.outcome) ** 2, brier, uncertainty)
    return Scores(
        brier=brier,
        log_loss=log_loss,
        auc=area_under_curve(tally),
        skill=skill,
        beats_base_rate=_beats_base_rate(skill, uncertainty, len(tally.forecast) == 1),
        sharpness=sharpness(tally),
        smooth_ece=smooth_error(sample),
        certain_misses=certain_misses,
        log_loss_without_them=without_them,
    )


def score_classes(sample: ClassSample, top: Scores, areas: list[float]) -> Scores:
    """Score all classes together. Sharpness and smooth ECE stay those of the `top` label."""
    rows, weight = sample.top, sample.top.weight
    own, surprises = class_squared_error(sample), class_surprise(sample)
    brier = mean_class_loss(own, weight)
    missed = surprises == math.inf
    without_them: float = Undefined("Every outcome was given a probability of 0.")
    if not missed.all():
        without_them = mean_class_loss(surprises[~missed], rows.take(~missed).weight)
    rates = np.bincount(sample.outcome, weight)
    rates = rates / rates.sum()
    uncertainty = float(rates @ (1 - rates))
    skill = _skill(rows, own, 2 * (1 - rates[sample.outcome]) - uncertainty, brier, uncertainty)
    values = sample.chances.values
    constant = all((values[block] == values[0]).all() for block in row_blocks(values))
    return replace(
        top,
        brier=brier,
        log_loss=mean_class_loss(surprises, weight),
        auc=mean_area(areas),
        skill=skill,
        beats_base_rate=_beats_base_rate(skill, uncertainty / 2, constant),
        certain_misses=rows.take(missed).n,
        log_loss_without_them=without_them,
    )


def _skill(
    sample: Sample, own: Floats, rival: Floats, brier: float, uncertainty: float
) -> Estimate:
    """Hold each row's `own` loss, whose mean is `brier`, against the base rate's."""
    if uncertainty <= 0:
        return Estimate.undefined(ONE_OUTCOME)
    ratio = brier / uncertainty
    skill = estimate_from_influence(1 - ratio, (ratio * rival - own) / uncertainty, sample)
    return Estimate(skill.value, skill.low, min(skill.high, 1.0))


def _beats_base_rate(skill: Estimate, uncertainty: float, constant: bool) -> bool | None:
    if math.isnan(skill.value):
        return None
    if constant:
        return False
    if skill.low > 0:
        return True
    # Skill shrinks with the event's rate, even for a model that ranks just as well.
    return False if skill.high < _NEGLIGIBLE_SKILL * 4 * uncertainty else None

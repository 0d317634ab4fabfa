"""The scores that an audit reports."""

import math
from dataclasses import dataclass, replace

import numpy as np

from calibrant.audits.cases import Cases, ClassCases
from calibrant.core.arrays import Floats
from calibrant.core.result import Estimate, Result
from calibrant.data.sample import Sample
from calibrant.stats.calibration_error import smooth_error
from calibrant.stats.influence import estimate_from_influence
from calibrant.stats.scores import (
    ONE_OUTCOME,
    area_under_curve,
    mean_area,
    sharpness,
    squared_error,
)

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


def score(cases: Cases) -> Scores:
    rows, tally, totals = cases
    rate = tally.base_rate
    own = squared_error(rows.forecast.astype(np.float64, copy=False), rows.outcome)
    uncertainty = 0.0 if rows.outcome.all() else rate * (1 - rate)
    skill = _skill(rows, own, (rate - rows.outcome) ** 2, totals.brier, uncertainty)
    return Scores(
        brier=totals.brier,
        log_loss=totals.log_loss,
        auc=area_under_curve(tally),
        skill=skill,
        beats_base_rate=_beats_base_rate(skill, uncertainty, len(tally.forecast) == 1),
        sharpness=sharpness(tally),
        smooth_ece=smooth_error(rows if tally.clusters is None else tally),
        certain_misses=totals.missed,
        log_loss_without_them=totals.log_loss_without_misses,
    )


def score_classes(cases: ClassCases, top: Scores, areas: list[float]) -> Scores:
    """Score all classes together. Sharpness and smooth ECE stay those of the `top` label."""
    rows, true, totals = cases.losses
    rates = np.bincount(true, rows.weight)
    rates = rates / rates.sum()
    uncertainty = float(rates @ (1 - rates))
    skill = _skill(
        rows, rows.forecast, 2 * (1 - rates[true]) - uncertainty, totals.brier, uncertainty
    )
    return replace(
        top,
        brier=totals.brier,
        log_loss=totals.log_loss,
        auc=mean_area(areas),
        skill=skill,
        beats_base_rate=_beats_base_rate(skill, uncertainty / 2, cases.constant),
        certain_misses=totals.missed,
        log_loss_without_them=totals.log_loss_without_misses,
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

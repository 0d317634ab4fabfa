"""Calibration slope, intercept, and observed over expected (Cox 1958)."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrant.core.arrays import Column, Floats
from calibrant.core.class_sample import Labels, any_sample, event_of
from calibrant.core.logistic import fit_logistic, logit, sigmoid
from calibrant.core.result import Estimate, Result
from calibrant.inference.residuals import Residuals
from calibrant.inference.tails import ALPHA, critical
from calibrant.tally import Tally, tally_of


@dataclass(frozen=True)
class CalibrationLine(Result):
    """A logistic regression of the outcome on the forecast's logit, with 95% intervals.

    A slope under 1 means too confident, and over 1 too timid. `intercept` is fitted with the slope
    held at 1, and is negative for forecasts that are too high; `joint_intercept` goes with `slope`.
    Forecasts of exactly 0 or 1 have no logit: `certain` counts the cases that this leaves out of
    those three.
    """

    slope: Estimate
    intercept: Estimate
    joint_intercept: Estimate
    observed_over_expected: Estimate
    certain: int
    n: int


def calibration_line(
    y_true: Column,
    y_prob: Column,
    *,
    cluster: Any = None,
    sample_weight: Column = None,
    count: Column = None,
    positive: object = None,
    classes: Labels = None,
) -> CalibrationLine:
    """Return the calibration slope, the intercept, and observed over expected events.

    With more than two columns it is about the top label; `classes` names the columns.

    >>> line = calibration_line([1, 0, 0, 0, 1, 1, 1, 0], [0.1] * 4 + [0.9] * 4)
    >>> round(line.slope.value, 6)
    0.5
    """
    sample = event_of(any_sample(y_true, y_prob, sample_weight, count, cluster, positive, classes))
    return fit_line(Residuals(tally_of(sample)))


def fit_line(residuals: Residuals) -> CalibrationLine:
    tally = residuals.tally
    (intercept,) = _regress(tally, free_slope=False)
    joint_intercept, slope = _regress(tally, free_slope=True)
    certain = int(tally.cases[(tally.forecast == 0) | (tally.forecast == 1)].sum())
    return CalibrationLine(slope, intercept, joint_intercept, _ratio(residuals), certain, tally.n)


def fit_slope(tally: Tally) -> Estimate:
    return _regress(tally, free_slope=True, wanted=slice(1, 2))[-1]


def _ratio(residuals: Residuals) -> Estimate:
    tally = residuals.tally
    if not tally.mean_forecast:
        return Estimate.undefined("Every forecast is 0.")
    low, high = residuals.whole.rate_bounds(ALPHA / 2)
    return Estimate(*(float(r) / tally.mean_forecast for r in (tally.base_rate, low[0], high[0])))


def _regress(tally: Tally, free_slope: bool, wanted: slice = slice(None)) -> list[Estimate]:
    size = 1 + free_slope
    usable = (tally.forecast > 0) & (tally.forecast < 1)
    weight, events = tally.weight * usable, tally.events * usable
    obstacle = _obstacle(events, weight - events, free_slope)
    if obstacle:
        return [Estimate.undefined(obstacle)] * size
    # Floats reach no nearer to 1 than this, and the two ends should pull alike.
    logits = logit(tally.forecast.clip(2.0**-53, 1 - 2.0**-53)) * usable
    features = np.stack([np.ones(len(logits)), logits][:size])
    offset = logits * (not free_slope)
    start = np.array([0.0, 1.0][:size])
    fit = fit_logistic(features, events, weight, offset, start)

    # The sandwich: each coefficient's error is a weighted sum of the fitted model's residuals.
    fitted = Residuals(
        replace(tally, forecast=sigmoid(np.einsum("k,kn", fit.coefficients, features) + offset))
    )
    estimates = []
    inverse = np.linalg.pinv(fit.hessian, hermitian=True)
    for value, row in zip(fit.coefficients[wanted].tolist(), inverse[wanted], strict=True):
        error = fitted.contrast(np.einsum("k,kn", row, features) * usable)
        margin = float(critical(ALPHA / 2, error.df)) * math.sqrt(error.safe)
        estimates.append(Estimate(value, value - margin, value + margin))
    return estimates


def _obstacle(events: Floats, misses: Floats, free_slope: bool) -> str | None:
    """Say why the regression has no finite solution, if it has none."""
    with_event, with_miss = np.flatnonzero(events > 0), np.flatnonzero(misses > 0)
    if not len(with_event) or not len(with_miss):
        return "It needs both outcomes among forecasts other than 0 and 1."
    if free_slope and (with_event[0] >= with_miss[-1] or with_miss[0] >= with_event[-1]):
        return "The forecasts do not vary, or they separate the outcomes completely."
    return None

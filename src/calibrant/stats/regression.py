"""Calibration slope, intercept, and observed over expected, with sandwich standard errors.

References
----------
Cox (1958). Two further applications of a model for binary regression. Biometrika 45.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dsyev

from calibrant.core.arrays import Flags, Floats, blockwise, logit, sigmoid
from calibrant.core.result import Estimate, Result
from calibrant.stats.cells import CellTally
from calibrant.stats.logistic import fit_logistic
from calibrant.stats.residuals import Residuals
from calibrant.stats.tails import ALPHA, critical_value


@dataclass(frozen=True)
class CalibrationLine(Result):
    """A logistic regression of the outcome on the forecast's logit.

    Each estimate has a `value` and an interval from `low` to `high`. All three are NaN where it
    does not exist, as when only one outcome occurs.

    Attributes
    ----------
    slope : Estimate
        The calibration slope. Under 1 means too confident, and over 1 too timid.
    intercept : Estimate
        Calibration in the large: the intercept with the slope held at 1. It is negative for
        forecasts that are too high.
    joint_intercept : Estimate
        The intercept that is fitted together with `slope`.
    observed_over_expected : Estimate
        The event rate over the mean forecast.
    certain : int
        The cases with a forecast of exactly 0 or 1. They have no logit, and so are left out of the
        slope and both intercepts.
    n : int
        The number of cases, `certain` ones included.
    confidence : float
        The confidence level of the intervals.
    """

    slope: Estimate
    intercept: Estimate
    joint_intercept: Estimate
    observed_over_expected: Estimate
    certain: int
    n: int
    confidence: float


def fit_line(residuals: Residuals, alpha: float = ALPHA) -> CalibrationLine:
    tally = residuals.tally
    (intercept,) = _regress(tally, alpha, free_slope=False)
    joint_intercept, slope = _regress(tally, alpha, free_slope=True)
    certain = int(tally.cases[(tally.forecast == 0) | (tally.forecast == 1)].sum())
    ratio = _ratio(residuals, alpha)
    return CalibrationLine(slope, intercept, joint_intercept, ratio, certain, tally.n, 1 - alpha)


def fit_slope(tally: CellTally, alpha: float = ALPHA) -> Estimate:
    return _regress(tally, alpha, free_slope=True, wanted=slice(1, 2))[-1]


def _ratio(residuals: Residuals, alpha: float) -> Estimate:
    tally = residuals.tally
    if not tally.mean_forecast:
        return Estimate.undefined("Every forecast is 0.")
    low, high = residuals.whole.rate_bounds(alpha / 2)
    return Estimate(*(float(r) / tally.mean_forecast for r in (tally.base_rate, low[0], high[0])))


def _regress(
    tally: CellTally, alpha: float, free_slope: bool, wanted: slice = slice(None)
) -> list[Estimate]:
    size = 1 + free_slope
    # Forecasts are in order, so the certain ones lie at the two ends.
    usable = slice(tally.forecast.searchsorted(0.0, "right"), tally.forecast.searchsorted(1.0))
    weight, events = tally.weight[usable], tally.events[usable]
    obstacle = _obstacle(events > 0, events < weight, free_slope)
    if obstacle:
        return [Estimate.undefined(obstacle)] * size
    features = np.ones((2, len(weight)))
    logits = features[1] = blockwise(_finite_logit, tally.forecast[usable])
    start = np.array([0.0, 1.0][:size])
    fit = fit_logistic(features[:size], events, weight, None if free_slope else logits, start)

    def line(intercept: float, slope: float = 0.0, *, if_certain: float = 0.0) -> Floats:
        values = np.full(len(tally.forecast), if_certain)
        np.multiply(logits, slope, out=values[usable])
        values[usable] += intercept
        return values

    # The sandwich: each coefficient's error is a weighted sum of the fitted model's residuals.
    coefficients = fit.coefficients.tolist()
    intercept, slope = coefficients[0], coefficients[1] if free_slope else 1.0
    chances = blockwise(sigmoid, line(intercept, slope, if_certain=intercept))
    fitted = Residuals(replace(tally, forecast=chances))
    estimates = []
    for value, row in zip(coefficients[wanted], _inverse(fit.hessian)[wanted], strict=True):
        error = fitted.contrast(line(*row.tolist()))
        margin = float(critical_value(alpha / 2, error.df)) * math.sqrt(error.variance)
        estimates.append(Estimate(value, value - margin, value + margin))
    return estimates


def _finite_logit(forecast: Floats) -> Floats:
    # Floats reach no nearer to 1 than this, and the two ends should pull alike.
    return logit(forecast.clip(2.0**-53, 1 - 2.0**-53))


def _inverse(hessian: Floats) -> Floats:
    """Invert as `np.linalg.pinv` does, without checks that take ten times as long."""
    values, vectors, _ = dsyev(hessian)
    kept = np.abs(values) > 1e-15 * values[-1]
    return np.asarray((vectors * np.divide(1, values, out=0 * values, where=kept)).dot(vectors.T))


def _obstacle(has_event: Flags, has_miss: Flags, free_slope: bool) -> str | None:
    """Say why the regression has no finite solution, if it has none."""
    if not (has_event.any() and has_miss.any()):
        return "It needs both outcomes among forecasts other than 0 and 1."
    overlap = has_miss[has_event.argmax() + 1 :].any() and has_event[has_miss.argmax() + 1 :].any()
    if free_slope and not overlap:
        return "The forecasts do not vary, or they separate the outcomes completely."
    return None

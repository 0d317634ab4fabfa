"""Platt scaling, beta calibration and temperature scaling."""

import math
import warnings
from dataclasses import replace
from typing import Self

import numpy as np

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.preprocessing import is_separated, log_odds, smoothed_events, to_logits
from calibrant.core.arrays import Array, Floats, layout_for, row_blocks, row_maxima
from calibrant.data.dataset import Dataset
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.steps import Chain, Line, Logs, Sigmoid, Softmax
from calibrant.stats.logistic import fit_logistic

_SUBSAMPLE_ROWS = 1_500
_WORTH_A_SUBSAMPLE = 1 << 19
# Stands in for minus infinity: its exponential is 0, and 0 times it is not NaN.
_MASKED = -1e30


class PlattCalibrator(Calibrator):
    """Platt scaling: a logistic regression on the logit of the forecast, or on the score.

    With x as that logit or score, and a >= 0, it is::

        sigmoid(a * x + b)

    The outcomes are smoothed as Platt's are, so the fit is finite even where they are separated.
    Many classes are fitted one against the rest, and each row is then renormalised.

    Parameters
    ----------
    scale : {"probability", "logit", "score"}, default="probability"
        What the forecasts are. A score is any real number that rises with the probability.

    Attributes
    ----------
    fitted_ : Fitted
        The map as plain steps, which a `Policy` saves and exports.

    References
    ----------
    Platt (1999). Probabilistic outputs for support vector machines and comparisons to regularized
        likelihood methods. Advances in Large Margin Classifiers.

    Examples
    --------
    >>> scores, y = [-1e9] * 10 + [1e9] * 10, [1] * 2 + [0] * 8 + [1] * 8 + [0] * 2
    >>> PlattCalibrator(scale="score").fit(scores, y).transform([-1e9, 1e9]).round(6)
    array([0.25, 0.75])
    """

    method = "platt"

    def _fit_binary(self, rows: Binary) -> Chain:
        tally, link = rows.tally, to_logits(rows)
        features = np.ones((2, len(tally.forecast)))
        link.fill(features[0], tally.forecast)
        low, high = float(features[0, 0]), float(features[0, -1])
        size, varies = max(-low, high) or 1.0, low < high
        features[0] *= varies / size
        slope, intercept = fit_logistic(
            features,
            smoothed_events(tally),
            tally.weight,
            start=np.array([min(size, 10.0) * varies, 0.0]),
            non_negative=np.array([True, False]),
        ).coefficients.tolist()
        return link.then(Line(slope / size, intercept), Sigmoid())


class BetaCalibrator(Calibrator):
    """Beta calibration: Platt scaling with a slope for each end.

    With a, b >= 0, it is::

        sigmoid(a * log(p) - b * log(1 - p) + c)

    For logits and standardised scores, p is their sigmoid. Where the forecasts separate the
    outcomes, Platt's smoothed targets keep the fit finite.
    Many classes are fitted one against the rest, and each row is then renormalised.

    Parameters
    ----------
    scale : {"probability", "logit", "score"}, default="probability"
        What the forecasts are. A score is any real number that rises with the probability.

    Attributes
    ----------
    fitted_ : Fitted
        The map as plain steps, which a `Policy` saves and exports.

    References
    ----------
    Kull, Silva Filho and Flach (2017). Beta calibration: a well-founded and easily implemented
        improvement on logistic calibration for binary classifiers. AISTATS.

    Examples
    --------
    >>> from calibrant import simulate
    >>> model = simulate(20_000, confidence=2)
    >>> BetaCalibrator().fit(model.forecast, model.outcome).transform([0.1, 0.9]).round(2)
    array([0.25, 0.75])
    """

    method = "beta"

    def _fit_binary(self, rows: Binary) -> Chain:
        tally = rows.tally
        link = Chain() if rows.scale == "probability" else to_logits(rows).then(Sigmoid())
        p = link(tally.forecast)
        logit = log_odds(p)
        features = np.ones((3, len(p)))
        np.log(np.maximum(p, logit.floor, out=features[0]), out=features[0])
        np.subtract(1, p, out=features[1])
        np.log(np.maximum(features[1], logit.headroom, out=features[1]), out=features[1])
        features[1] *= -1
        up, down, intercept = fit_logistic(
            features,
            smoothed_events(tally) if is_separated(tally) else tally.events,
            tally.weight,
            start=np.array([1.0, 1.0, 0.0]),
            non_negative=np.array([True, True, False]),
        ).coefficients.tolist()
        return link.then(replace(logit, up=up, down=down), Line(1.0, intercept), Sigmoid())


class TemperatureCalibrator(Calibrator):
    """Temperature scaling: divide the logits by the one number that minimises the log loss.

    With z as the logits or scores, and a sigmoid for one event, it is::

        softmax(z / T)

    The predicted class never changes, unless the forecasts point the wrong way. They then get an
    infinite temperature, which makes every class equally likely, and a warning.

    Parameters
    ----------
    scale : {"probability", "logit", "score"}, default="probability"
        What the forecasts are. A score is any real number that rises with the probability.

    Attributes
    ----------
    temperature_ : float
        T. Above 1, the model was overconfident.
    fitted_ : Fitted
        The map as plain steps, which a `Policy` saves and exports.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017). On calibration of modern neural networks. ICML.

    Examples
    --------
    >>> round(TemperatureCalibrator(scale="logit").fit([4] * 4, [1, 1, 1, 0]).temperature_, 3)
    3.641
    """

    method = "temperature"

    def fit_rows(self, rows: Dataset) -> Self:
        steps = super().fit_rows(rows).fitted_.chain.steps
        beta = next(
            step.slope if isinstance(step, Line) else step.sharpness
            for step in steps
            if isinstance(step, Line | Softmax)
        )
        self.temperature_ = 1 / beta if beta else math.inf
        if not beta:
            warnings.warn(
                "The forecasts point the wrong way on average, so the best temperature is infinite "
                "and gives every class the same probability. Check that labels and columns match.",
                stacklevel=3,
            )
        return self

    def _fit_binary(self, rows: Binary) -> Chain:
        return event_temperature(rows)

    def _fit_multiclass(self, rows: Multiclass) -> Chain:
        return class_temperature(rows)


def event_temperature(rows: Binary) -> Chain:
    tally = rows.tally
    link = Chain((log_odds(tally.forecast),) if rows.scale == "probability" else ())
    logits = link(tally.forecast)
    size = float(np.abs(logits[[0, -1]]).max())
    if not size:
        return link.then(Line(1.0), Sigmoid())
    # With no forecast on the wrong side of one half, the best temperature would be 0.
    is_separable = not (tally.events[logits < 0].any() or tally.misses[logits > 0].any())
    events = smoothed_events(tally) if is_separable else tally.events
    fit = fit_logistic(logits[None] / size, events, tally.weight, non_negative=np.array([True]))
    return link.then(Line(float(fit.coefficients[0]) / size), Sigmoid())


def class_temperature(rows: Multiclass) -> Chain:
    link = class_logits(rows)
    stride = len(rows.outcome) // _SUBSAMPLE_ROWS * (rows.forecast.size > _WORTH_A_SUBSAMPLE)
    start = (
        _inverse_temperature(rows.take(slice(None, None, stride)), link, None)
        if stride > 2
        else None
    )
    return link.then(Softmax(_inverse_temperature(rows, link, start or None)))


def class_logits(rows: Multiclass) -> Chain:
    """Return the steps that give logits. A probability of 0 stays 0 unless one came true."""
    if rows.scale != "probability":
        return Chain()
    p = rows.forecast
    if p[np.arange(len(p)), rows.outcome].all():
        return Chain((Logs(),))
    return Chain((Logs(max(min(float(p[p > 0].min()), 0.01 / p.shape[1] ** 0.5) / 2, 1e-37)),))


def _inverse_temperature(rows: Dataset, link: Chain, start: float | None) -> float:
    """Find beta, the inverse temperature, at which the expected logit equals the true class's."""
    weight = np.ones(len(rows.outcome)) if rows.weight is None else rows.weight
    top = link(row_maxima(rows.forecast).astype(np.float64))
    true = link(rows.forecast[np.arange(len(top)), rows.outcome].astype(np.float64)) - top
    # A true class that was ruled out costs the same at every temperature.
    weight = weight * np.isfinite(true)
    target = float(weight @ true.clip(_MASKED))

    def moments(beta: float) -> Floats:
        return _logit_moments(rows.forecast, link, top, weight, beta)

    if start is None:
        even, variance, _ = moments(0)
        if variance <= 0:
            return 1.0
        if not target:
            # Every top label is right. As Platt does, imagine a little doubt.
            target = even * 2 / (weight.sum() + 2)
        if even >= target:
            return 0.0
        start = min(1.0, 10 * math.sqrt(weight.sum() / variance))
    elif not target:
        return _inverse_temperature(rows, link, None)

    low, high, beta = 0.0, math.inf, start
    for _ in range(200):
        mean, variance, third = moments(beta)
        excess = mean - target
        low, high = (low, beta) if excess > 0 else (beta, high)
        # Halley's step triples the correct digits, so a small one is the last.
        denominator = 2 * variance**2 - excess * third
        step = 2 * excess * variance / denominator if denominator > 0 and variance > 0 else math.inf
        if abs(step) < 1e-3 * beta:
            return float(beta - step)
        if low < beta - step < min(high, 8 * beta):
            beta -= step
        else:
            beta = math.sqrt(low * high) if low and high < math.inf else low * 8 or high / 8
    return 0.0 if not low else float(beta)


def _logit_moments(
    forecast: Array, link: Chain, top: Floats, weight: Floats, beta: float
) -> Floats:
    """Sum each row's mean, variance and third cumulant of the logit under the tempered forecast."""
    sums = np.empty((4, len(top)))
    for rows in row_blocks(forecast):
        # Float32 stays float32 here: it halves the work, and each row is summed on its own.
        logits = link(np.asarray(forecast[rows], order=layout_for(forecast)))
        logits = logits - top[rows, None].astype(logits.dtype)
        if logits.min() < _MASKED:
            np.maximum(logits, _MASKED, out=logits)
        with np.errstate(over="ignore"):
            terms = np.exp(logits * float(beta)) if beta else 1.0 * (logits > _MASKED / 2)
        sums[0, rows] = np.einsum("nk->n", terms)
        sums[1, rows] = np.einsum("nk,nk->n", terms, logits)
        for power in (2, 3):
            terms *= logits
            sums[power, rows] = np.einsum("nk,nk->n", terms, logits)
    mean, second, third = sums[1:] / sums[0]
    cumulants = mean, second - mean**2, third - 3 * mean * second + 2 * mean**3
    return np.asarray(np.einsum("kn,n", np.array(cumulants), weight))

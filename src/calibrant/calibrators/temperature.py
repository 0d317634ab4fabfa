"""Temperature scaling."""

import math
import warnings
from typing import Self

import numpy as np

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.logits import log_odds, smoothed_events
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


class TemperatureCalibrator(Calibrator):
    """Divide the logits by one `temperature_` (Guo, Pleiss, Sun, Weinberger 2017).

    The predicted class never changes. Forecasts that point the wrong way get an infinite
    temperature, which makes every class equally likely, and a warning.

    >>> round(TemperatureCalibrator(scale="logit").fit([4] * 4, [1, 1, 1, 0]).temperature_, 3)
    3.641
    """

    method = "temperature"

    def fit_rows(self, rows: Dataset) -> Self:
        steps = super().fit_rows(rows).fitted_.chain.steps
        sharpness = next(
            step.slope if isinstance(step, Line) else step.sharpness
            for step in steps
            if isinstance(step, Line | Softmax)
        )
        self.temperature_ = 1 / sharpness if sharpness else math.inf
        if not sharpness:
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
    reader = Chain((log_odds(tally.forecast),) if rows.scale == "probability" else ())
    logits = reader(tally.forecast)
    size = float(np.abs(logits[[0, -1]]).max())
    if not size:
        return reader.then(Line(1.0), Sigmoid())
    # With no forecast on the wrong side of one half, the best temperature would be 0.
    flawless = not (tally.events[logits < 0].any() or tally.misses[logits > 0].any())
    events = smoothed_events(tally) if flawless else tally.events
    fit = fit_logistic(logits[None] / size, events, tally.weight, non_negative=np.array([True]))
    return reader.then(Line(float(fit.coefficients[0]) / size), Sigmoid())


def class_temperature(rows: Multiclass) -> Chain:
    reader = class_logits(rows)
    stride = len(rows.outcome) // _SUBSAMPLE_ROWS * (rows.forecast.size > _WORTH_A_SUBSAMPLE)
    start = _sharpness(rows.take(slice(None, None, stride)), reader, None) if stride > 2 else None
    return reader.then(Softmax(_sharpness(rows, reader, start or None)))


def class_logits(rows: Multiclass) -> Chain:
    """Return the steps that give logits. A probability of 0 stays 0 unless one came true."""
    if rows.scale != "probability":
        return Chain()
    p = rows.forecast
    if p[np.arange(len(p)), rows.outcome].all():
        return Chain((Logs(),))
    return Chain((Logs(max(min(float(p[p > 0].min()), 0.01 / p.shape[1] ** 0.5) / 2, 1e-37)),))


def _sharpness(rows: Dataset, reader: Chain, start: float | None) -> float:
    """Find the inverse temperature at which the expected logit equals the true class's."""
    weight = np.ones(len(rows.outcome)) if rows.weight is None else rows.weight
    top = reader(row_maxima(rows.forecast).astype(np.float64))
    true = reader(rows.forecast[np.arange(len(top)), rows.outcome].astype(np.float64)) - top
    # A true class that was ruled out costs the same at every temperature.
    weight = weight * np.isfinite(true)
    target = float(weight @ true.clip(_MASKED))

    def moments(sharpness: float) -> Floats:
        return _logit_moments(rows.forecast, reader, top, weight, sharpness)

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
        return _sharpness(rows, reader, None)

    low, high, sharpness = 0.0, math.inf, start
    for _ in range(200):
        mean, variance, third = moments(sharpness)
        excess = mean - target
        low, high = (low, sharpness) if excess > 0 else (sharpness, high)
        # Halley's step triples the correct digits, so a small one is the last.
        bend = 2 * variance**2 - excess * third
        step = 2 * excess * variance / bend if bend > 0 and variance > 0 else math.inf
        if abs(step) < 1e-3 * sharpness:
            return float(sharpness - step)
        if low < sharpness - step < min(high, 8 * sharpness):
            sharpness -= step
        else:
            sharpness = math.sqrt(low * high) if low and high < math.inf else low * 8 or high / 8
    return 0.0 if not low else float(sharpness)


def _logit_moments(
    forecast: Array, reader: Chain, top: Floats, weight: Floats, sharpness: float
) -> Floats:
    """Sum each row's mean, variance and third cumulant of the logit under the tempered forecast."""
    sums = np.empty((4, len(top)))
    for rows in row_blocks(forecast):
        # Float32 stays float32 here: it halves the work, and each row is summed on its own.
        logits = reader(np.asarray(forecast[rows], order=layout_for(forecast)))
        logits = logits - top[rows, None].astype(logits.dtype)
        if logits.min() < _MASKED:
            np.maximum(logits, _MASKED, out=logits)
        with np.errstate(over="ignore"):
            terms = np.exp(logits * float(sharpness)) if sharpness else 1.0 * (logits > _MASKED / 2)
        sums[0, rows] = np.einsum("nk->n", terms)
        sums[1, rows] = np.einsum("nk,nk->n", terms, logits)
        for power in (2, 3):
            terms *= logits
            sums[power, rows] = np.einsum("nk,nk->n", terms, logits)
    mean, second, third = sums[1:] / sums[0]
    cumulants = mean, second - mean**2, third - 3 * mean * second + 2 * mean**3
    return np.asarray(np.einsum("kn,n", np.array(cumulants), weight))

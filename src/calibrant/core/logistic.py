"""The one logistic solver: Newton's method over cells, with an optional normal prior."""

from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Floats

_MAX_STEPS = 100
# Small enough for the cache, and for BLAS to stay on one thread.
_BLOCK = 1 << 13


def logit(p: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(p / (1 - p))


def sigmoid(z: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-z)))


@dataclass(frozen=True)
class LogisticFit:
    """The best coefficients, with the summed loss and its curvature there."""

    coefficients: Floats
    loss: float
    hessian: Floats


def fit_logistic(
    features: Floats, events: Floats, weight: Floats, offset: Floats, start: Floats | None = None
) -> LogisticFit:
    """Minimise the log loss of `sigmoid(offset + coefficients @ features)`.

    `features` has one row a coefficient and one column a cell.
    """
    coefficients = np.zeros(len(features)) if start is None else start
    loss, gradient, hessian = _expand(coefficients, features, events, weight, offset)
    for _ in range(_MAX_STEPS):
        step = np.linalg.lstsq(hessian, gradient, rcond=1e-14)[0]
        # Newton's error is about the square of its step, so a small one needs no checking.
        if step @ gradient < 1e-11 * loss:
            return LogisticFit(coefficients - step, loss, hessian)
        # Far from the optimum the loss is nearly flat, and a full step would overshoot wildly.
        step *= min(1, (5 + np.abs(coefficients).max()) / np.abs(step).max())
        while (trial := _expand(coefficients - step, features, events, weight, offset))[0] > loss:
            step /= 2
        coefficients = coefficients - step
        loss, gradient, hessian = trial
    return LogisticFit(coefficients, loss, hessian)


def _expand(
    coefficients: Floats, features: Floats, events: Floats, weight: Floats, offset: Floats
) -> tuple[float, Floats, Floats]:
    """Sum the loss and its first two derivatives."""
    size = len(coefficients)
    loss, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
    for first in range(0, len(events), _BLOCK):
        cells = slice(first, first + _BLOCK)
        x, hits, total = features[:, cells], events[cells], weight[cells]
        z = (np.dot(coefficients, x) + offset[cells]).clip(-300, 300)
        odds = np.exp(z)
        miss = 1 / (1 + odds)
        expected = total * (odds * miss)
        loss += total @ np.log1p(odds) - hits @ z
        gradient += x @ (expected - hits)
        hessian += (x * (expected * miss)) @ x.T
    return loss, gradient, hessian

"""The one logistic solver: damped Newton's method over cells, with an optional normal prior.

References
----------
Bishop (2006). Pattern Recognition and Machine Learning, sections 4.3.3 (Newton's method) and 4.4
    (Laplace's approximation). Springer.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgesv

from calibrant.core.arrays import Flags, Floats, blocks_of
from calibrant.core.sorting import run_starts

_MAX_STEPS = 100
# Small enough for the cache, and for BLAS to stay on one thread.
_BLOCK = 1 << 13
_COARSE_CELLS = 1 << 12
# The outermost cells lie far apart, so they are pooled least.
_COARSE_PLACES = (1 - np.cos(np.arange(_COARSE_CELLS) * (np.pi / _COARSE_CELLS))) / 2


@dataclass(frozen=True, eq=False)
class LogisticFit:
    """The best coefficients, with the summed loss and its curvature there, the prior's included."""

    coefficients: Floats
    loss: float
    hessian: Floats

    @property
    def log_evidence(self) -> float:
        """Laplace's approximation, less half the log determinant of the prior's precision."""
        return -self.loss - float(np.linalg.slogdet(self.hessian)[1]) / 2


def fit_logistic(
    features: Floats,
    events: Floats,
    weight: Floats,
    offset: Floats | None = None,
    start: Floats | None = None,
    precision: Floats | None = None,
    non_negative: Flags | None = None,
) -> LogisticFit:
    """Minimise the log loss of `sigmoid(offset + coefficients @ features)`.

    `features` has one row a coefficient and one column a cell. `precision` is that of a normal
    prior centred on 0, and `non_negative` marks coefficients that may not go below 0.
    """
    size = len(features)
    lowest = np.full(size, -np.inf) if non_negative is None else np.where(non_negative, 0, -np.inf)

    def objective(point: Floats) -> tuple[float, Floats, Floats]:
        loss, gradient, hessian = _loss_and_derivatives(point, features, events, weight, offset)
        if precision is None:
            return loss, gradient, hessian
        prior_gradient = precision @ point
        return (
            loss + float(point @ prior_gradient) / 2,
            gradient + prior_gradient,
            hessian + precision,
        )

    if len(weight) > 4 * _COARSE_CELLS:
        # Cells come in order, so pooled neighbours give nearly the answer for little work.
        pooled = _pool(features, events, weight, offset)
        start = fit_logistic(*pooled, start, precision, non_negative).coefficients
    point = np.zeros(size) if start is None else np.maximum(start, lowest)
    loss, gradient, hessian = objective(point)
    for _ in range(_MAX_STEPS):
        step = _newton_step(gradient, hessian, point <= lowest)
        gain = float(step @ gradient)
        # Newton's error is about the square of its step, so a small one needs no checking.
        if gain <= 1e-8 * abs(loss) or gain < 1e-300:
            return LogisticFit(np.maximum(point - step, lowest), loss - gain / 2, hessian)
        # Far from the optimum the loss is nearly flat, and a full step would overshoot wildly.
        step *= min(1, (5 + math.hypot(*point.tolist())) / math.hypot(*step.tolist()))
        while (trial := objective(moved := np.maximum(point - step, lowest)))[0] > loss:
            step /= 2
        point, (loss, gradient, hessian) = moved, trial
    return LogisticFit(point, loss, hessian)


def _pool(
    features: Floats, events: Floats, weight: Floats, offset: Floats | None
) -> tuple[Floats, Floats, Floats, Floats | None]:
    starts = (_COARSE_PLACES * len(weight)).astype(np.intp)
    starts = starts[run_starts(starts)]
    total = np.add.reduceat(weight, starts)

    def mean(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values * weight, starts) / total.clip(1e-300))

    pooled = np.array([mean(feature) for feature in features])
    return pooled, np.add.reduceat(events, starts), total, None if offset is None else mean(offset)


def _newton_step(gradient: Floats, hessian: Floats, at_bound: Flags) -> Any:
    """Solve for the step to subtract, holding still what it would push through its bound."""
    # A slight ridge decides what the data leave open, such as the slope of a constant forecast.
    regularised = hessian * _ridge(len(hessian), 1e-12, 1.0) + _ridge(len(hessian), 1e-200, 0.0)
    # On systems this small, NumPy's own solver spends five times as long on its checks.
    step: Any = dgesv(regularised, gradient)[2]
    if not np.count_nonzero(at_bound):
        return step
    held = at_bound & (gradient > 0)
    while True:
        step = dgesv(
            np.where(held[:, None] | held, np.eye(len(held)), regularised), gradient * ~held
        )[2]
        blocked = at_bound & ~held & (step > 0)
        if not blocked.any():
            return step
        held |= blocked


@cache
def _ridge(size: int, extra: float, base: float) -> Floats:
    return base + extra * np.eye(size)


def _loss_and_derivatives(
    coefficients: Floats, features: Floats, events: Floats, weight: Floats, offset: Floats | None
) -> tuple[float, Floats, Floats]:
    if len(events) > _BLOCK:
        parts = (
            _loss_and_derivatives(
                coefficients,
                features[:, b],
                events[b],
                weight[b],
                None if offset is None else offset[b],
            )
            for b in blocks_of(len(events), _BLOCK)
        )
        loss, gradient, hessian = map(sum, zip(*parts, strict=True))
        return float(loss), np.asarray(gradient), np.asarray(hessian)
    z = coefficients.dot(features)
    if offset is not None:
        z += offset
    np.minimum(np.maximum(z, -300.0, out=z), 300.0, out=z)
    odds = np.exp(z)
    loss = weight.dot(np.log1p(odds)) - events.dot(z)
    whole = odds + 1.0
    expected = odds / whole * weight
    curvature = (features * (expected / whole)).dot(features.T)
    return float(loss), features.dot(expected - events), curvature

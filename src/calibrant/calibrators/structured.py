"""Vector and matrix scaling, held near a temperature (Berta, Holzmüller, Jordan, Bach 2025)."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, reduce
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.scaling import class_temperature, event_temperature
from calibrant.core.arrays import Array, Floats, Ints, inner, layout_for, row_blocks
from calibrant.core.errors import InputError
from calibrant.data.dataset import Dataset
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.steps import Affine, Chain, Line, LogOdds, Logs, Sigmoid, Softmax

MAX_MATRIX_CLASSES = 2_000
_MAX_THREADS = 8


class _Structured(Calibrator):
    full: ClassVar[bool]

    def _fit_multiclass(self, rows: Multiclass) -> Chain:
        if self.full and len(rows.classes) > MAX_MATRIX_CLASSES:
            raise InputError(
                f"Matrix scaling takes at most {MAX_MATRIX_CLASSES:,} classes; got "
                f"{len(rows.classes):,}. Use vector scaling or the default."
            )
        tempered = class_temperature(rows)
        return tempered.then(*structured_steps(tempered, rows, self.full))

    def _fit_binary(self, rows: Binary) -> Chain:
        """Fit two columns, then write the result as a function of the second."""
        smoothed = event_temperature(rows).then(_smoothing(rows.total, 2))
        p = smoothed(rows.forecast.astype(np.float64))
        logs = np.log([1 - p, p]).T
        affine = _fit_affine(logs, rows.outcome.astype(np.intp), rows.weight, self.full)
        weights = affine.weights if self.full else np.diag(affine.weights)
        other, own = (weights[1] - weights[0]).tolist()
        bias = float(affine.bias[1] - affine.bias[0])
        return smoothed.then(LogOdds(1e-300, 1e-300, own, -other), Line(1.0, bias), Sigmoid())


class VectorCalibrator(_Structured):
    """Vector scaling: a slope and a bias for each class, on top of a temperature.

    With z as the tempered log-probabilities of K classes, and n cases, it is::

        softmax((1 + d) * z + b), minimising mean log loss + K / n * (sum(d ** 2) + sum(b ** 2))

    Unlike a temperature, it can change the predicted class.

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
    Guo, Pleiss, Sun and Weinberger (2017). On calibration of modern neural networks. ICML.
    Berta, Holzmüller, Jordan and Bach (2025). Structured matrix scaling for multi-class
        calibration.

    Examples
    --------
    >>> from calibrant import log_loss, simulate_classes
    >>> old, new = (simulate_classes(2_000, 3, confidence=2, rng=seed) for seed in (0, 1))
    >>> fix = VectorCalibrator().fit(old.forecast, old.outcome)
    >>> log_loss(new.outcome, fix.transform(new.forecast)) < log_loss(new.outcome, new.forecast)
    True
    """

    method = "vector"
    full = False


class MatrixCalibrator(_Structured):
    """Matrix scaling: vector scaling in which each class also draws on the others.

    With z as the tempered log-probabilities of K classes, and n cases, it is::

        softmax((I + D) @ z + b)

    The squares of b and of D's diagonal are penalised by K / n, as in `VectorCalibrator`, and the
    rest of D by K * (K - 1) / n. It takes at most 2,000 classes.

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
    Guo, Pleiss, Sun and Weinberger (2017). On calibration of modern neural networks. ICML.
    Berta, Holzmüller, Jordan and Bach (2025). Structured matrix scaling for multi-class
        calibration.

    Examples
    --------
    >>> from calibrant import log_loss, simulate_classes
    >>> old, new = (simulate_classes(2_000, 3, confidence=2, rng=seed) for seed in (0, 1))
    >>> fix = MatrixCalibrator().fit(old.forecast, old.outcome)
    >>> log_loss(new.outcome, fix.transform(new.forecast)) < log_loss(new.outcome, new.forecast)
    True
    """

    method = "matrix"
    full = True


def structured_steps(
    tempered: Chain, rows: Dataset, full: bool, tolerance: float = 1e-9, strength: float = 1.0
) -> tuple[Line, Logs, Affine, Softmax]:
    """Fit the steps that follow a chain which already gives probabilities."""
    smoothing, logs = _smoothing(rows.total, len(rows.classes)), Logs(1e-300)
    # Float32 halves the work, and is worth its rounding only where there is much of it.
    dtype = np.float32 if rows.forecast.size >= 100_000 else np.float64
    z = np.empty_like(rows.forecast, dtype, layout_for(rows.forecast))
    tempered.then(smoothing, logs).fill(z, rows.forecast)
    # NumPy and SciPy each bring BLAS threads, which fight for the cores when calls alternate.
    with _thread_pools().limit(limits=1, user_api="blas"):
        affine = _fit_affine(z, rows.outcome, rows.weight, full, tolerance, strength)
    return smoothing, logs, affine, Softmax()


def _smoothing(cases: float, classes: int) -> Line:
    """Blend in one case's worth of even odds, which bounds the logs."""
    return Line(cases / (cases + 1), 1 / (cases + 1) / classes)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _fit_affine(
    z: Array,
    outcome: Ints,
    weight: Floats | None,
    full: bool,
    tolerance: float = 1e-9,
    strength: float = 1.0,
) -> Affine:
    """Minimise by L-BFGS. Row k of the unknowns holds class k's slopes, and its bias last."""
    rows, size = z.shape
    cases = rows if weight is None else weight.sum()
    share = np.full(rows, 1 / rows) if weight is None else weight / cases
    penalty = np.full((size, size + 1 if full else 2), strength * size / cases)
    if full:
        penalty[:, :-1] *= np.where(np.eye(size), 1, size - 1)

    def unpack(unknowns: Floats, dtype: np.dtype[Any]) -> Affine:
        weights = unknowns[:, :-1] + np.eye(size) if full else unknowns[:, 0] + 1
        return Affine(weights.astype(dtype), unknowns[:, -1].astype(dtype))

    def feature_sums(left: Array, right: Array) -> Floats:
        """Sum, for each class, `left` times each of its features."""
        slopes = left.T @ right if full else np.einsum("nk,nk->k", left, right)
        return np.column_stack([slopes, np.einsum("nk->k", left)])

    def block_curvature(block: slice) -> Floats:
        logs = z[block]
        variance = np.exp(logs)
        variance *= (1 - variance) * share[block, None].astype(z.dtype)
        return np.array(
            [feature_sums(variance, logs), feature_sums(variance, logs * logs)], np.float64
        )

    def block_loss(affine: Affine, block: slice) -> tuple[float, Floats]:
        logits = affine(z[block])
        logits -= logits.max(axis=1, keepdims=True)
        true = np.arange(len(logits)), outcome[block]
        hit = logits[true]
        np.exp(logits, out=logits)
        total = np.einsum("nk->n", logits)
        logits *= (share[block] / total).astype(z.dtype)[:, None]
        logits[true] -= share[block]
        return inner(share[block], np.log(total, dtype=np.float64) - hit), feature_sums(
            logits, z[block]
        )

    def objective(flat: Floats) -> tuple[float, Floats]:
        unknowns = precondition(flat.reshape(penalty.shape), False)
        loss, gradient = float((penalty * unknowns**2).sum()), 2 * penalty * unknowns
        for part, slopes in map_blocks(partial(block_loss, unpack(unknowns, z.dtype)), blocks):
            loss += part
            gradient += slopes
        return loss, precondition(gradient, True).ravel()

    options: Any = {"ftol": max(tolerance, 8 * np.finfo(z.dtype).eps), "gtol": 0, "maxiter": 1_000}
    blocks = list(row_blocks(z))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        map_blocks: Any = pool.map if len(blocks) > 1 else map
        first, second = reduce(np.add, map_blocks(block_curvature, blocks))
        precondition = _preconditioner(first, second, 2 * penalty)
        start = np.zeros(penalty.size)
        best = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return unpack(precondition(best.x.reshape(penalty.shape), False), np.dtype(np.float64))


def _preconditioner(
    first: Floats, second: Floats, prior: Floats
) -> Callable[[Floats, bool], Floats]:
    """Return a change of variables, and its transpose, under which the loss is nearly round.

    Log-probabilities are all far below 0, so each class's curvature is one huge direction, that of
    their mean, on top of a diagonal. `first` and `second` are their curvature-weighted sums.
    """
    mass = first[:, -1:].clip(1e-30)
    scale = (prior + (second - first**2 / mass).clip(0)) ** -0.5
    axis = first * scale / np.sqrt(mass)
    length = (axis**2).sum(axis=1, keepdims=True)
    shrink = (1 - (1 + length) ** -0.5) / length.clip(1e-300)

    def precondition(vector: Floats, transposed: bool) -> Floats:
        vector = vector * scale if transposed else vector
        vector = vector - shrink * axis * (axis * vector).sum(axis=1, keepdims=True)
        return np.asarray(vector if transposed else vector * scale)

    return precondition

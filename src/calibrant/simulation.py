"""Simulated forecasts whose truth is known."""

from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Flags, Floats, Ints, logit, sigmoid


@dataclass(frozen=True, eq=False)
class Simulation:
    """Forecasts of one event, the true chance behind each, and what happened.

    Attributes
    ----------
    outcome : ndarray of bool, of shape (n,)
        Whether the event happened.
    forecast : ndarray of shape (n,)
        The probability that the simulated model gives it.
    truth : ndarray of shape (n,)
        The probability with which `outcome` was drawn.
    true_error : float
        The mean absolute gap between `forecast` and `truth`.
    """

    outcome: Flags
    forecast: Floats
    truth: Floats

    @property
    def true_error(self) -> float:
        """The mean gap between forecast and truth."""
        return float(np.abs(self.forecast - self.truth).mean())


def simulate(
    n: int = 10_000,
    *,
    confidence: float | Floats = 1.0,
    shift: float | Floats = 0.0,
    base_rate: float = 0.5,
    spread: float = 1.5,
    rng: int | np.random.Generator = 0,
) -> Simulation:
    """Simulate forecasts of one event, with a miscalibration that is known.

    True logits ``z`` are drawn from a normal law. The event happens with probability
    ``sigmoid(z)``, and the forecast is ``sigmoid(confidence * z + shift)``. The defaults give
    calibrated forecasts.

    Parameters
    ----------
    n : int, default=10_000
        The number of rows.
    confidence : float or ndarray of shape (n,), default=1.0
        Over 1 makes the forecasts too confident, and under 1 too timid. The true calibration slope
        is ``1 / confidence``.
    shift : float or ndarray of shape (n,), default=0.0
        Added to the forecast's logit. Over 0 makes the forecasts too high.
    base_rate : float, default=0.5
        The event's expected rate, between 0 and 1. It sets the mean of ``z``.
    spread : float, default=1.5
        The standard deviation of ``z``. The larger it is, the higher the AUC.
    rng : int or numpy.random.Generator, default=0
        A seed, or a generator to draw from. The same seed gives the same rows.

    Returns
    -------
    Simulation
        The `outcome`, `forecast` and `truth` of each row, and their `true_error`.

    See Also
    --------
    simulate_classes : The same for several classes.

    Examples
    --------
    >>> simulate(100).true_error
    0.0
    >>> rows = simulate(confidence=2.0, base_rate=0.1)
    >>> print(f"{rows.truth.mean():.2f} {rows.true_error:.2f}")
    0.10 0.06
    """
    generator = np.random.default_rng(rng)
    logits = generator.normal(_centre(base_rate, spread), spread, n)
    truth = sigmoid(logits)
    return Simulation(generator.random(n) < truth, sigmoid(confidence * logits + shift), truth)


@dataclass(frozen=True, eq=False)
class ClassSimulation:
    """Forecasts of several classes, the true chances behind them, and what happened.

    Attributes
    ----------
    outcome : ndarray of int, of shape (n,)
        The class that occurred, as the number of its column.
    forecast : ndarray of shape (n, classes)
        The probabilities that the simulated model gives.
    truth : ndarray of shape (n, classes)
        The probabilities with which `outcome` was drawn.
    """

    outcome: Ints
    forecast: Floats
    truth: Floats


def simulate_classes(
    n: int = 10_000,
    classes: int = 10,
    *,
    confidence: float = 1.0,
    bias: float | Floats = 0.0,
    spread: float = 3.0,
    rng: int | np.random.Generator = 0,
) -> ClassSimulation:
    """Simulate forecasts of several classes, with a miscalibration that is known.

    True logits ``z`` are drawn from a normal law with mean 0. The class is drawn from
    ``softmax(z)``, and the forecast is ``softmax(confidence * z + bias)``. The defaults give
    calibrated forecasts.

    Parameters
    ----------
    n : int, default=10_000
        The number of rows.
    classes : int, default=10
        The number of classes.
    confidence : float, default=1.0
        Over 1 makes the forecasts too confident, and under 1 too timid. Without a `bias`, it is the
        temperature that would calibrate them.
    bias : float or ndarray of shape (classes,), default=0.0
        Added to each class's logit. The same value for every class changes nothing.
    spread : float, default=3.0
        The standard deviation of ``z``. The larger it is, the better the classes can be told apart.
    rng : int or numpy.random.Generator, default=0
        A seed, or a generator to draw from. The same seed gives the same rows.

    Returns
    -------
    ClassSimulation
        The `outcome`, `forecast` and `truth` of each row.

    See Also
    --------
    simulate : The same for one event.

    Examples
    --------
    >>> rows = simulate_classes(100, 3, confidence=2.0)
    >>> rows.outcome.shape, rows.forecast.shape
    ((100,), (100, 3))
    >>> bool(rows.forecast.max(axis=1).mean() > rows.truth.max(axis=1).mean())
    True
    """
    from scipy.special import softmax

    generator = np.random.default_rng(rng)
    logits = generator.normal(0, spread, (n, classes))
    truth = softmax(logits, axis=1)
    outcome = (truth.cumsum(axis=1)[:, :-1] < generator.random((n, 1))).sum(axis=1)
    return ClassSimulation(outcome, softmax(confidence * logits + bias, axis=1), truth)


def _centre(base_rate: float, spread: float) -> float:
    """Find the mean logit that gives the base rate."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(48)
    centre = target = float(logit(np.array(base_rate)))
    for _ in range(50):
        rate = np.average(sigmoid(centre + spread * nodes), weights=weights)
        centre += target - float(logit(np.array(rate)))
    return centre

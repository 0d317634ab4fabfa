"""Simulated forecasts whose truth is known."""

from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Flags, Floats, Ints, logit, sigmoid


@dataclass(frozen=True, eq=False)
class Simulation:
    """Forecasts, the true chance behind each, and what happened."""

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
    """Draw true logits from a normal law, and forecast `confidence * logit + shift`.

    A `confidence` over 1 makes the forecasts too confident, and a positive `shift` too high; either
    may have one value a row. `spread` is the standard deviation of the true logits.

    >>> simulate(100).true_error
    0.0
    """
    generator = np.random.default_rng(rng)
    logits = generator.normal(_centre(base_rate, spread), spread, n)
    truth = sigmoid(logits)
    return Simulation(generator.random(n) < truth, sigmoid(confidence * logits + shift), truth)


@dataclass(frozen=True, eq=False)
class ClassSimulation:
    """Each row's class, as a column of the forecasts and of the true chances behind them."""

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
    """Draw true logits from a normal law, and forecast the softmax of `confidence * logit + bias`.

    `bias` has one value a class. `spread` is the standard deviation of the true logits.

    >>> simulate_classes(100, 3).forecast.shape
    (100, 3)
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

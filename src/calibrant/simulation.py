"""Simulated forecasts whose truth is known."""

from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Flags, Floats
from calibrant.core.logistic import logit, sigmoid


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


def _centre(base_rate: float, spread: float) -> float:
    """Find the mean logit that gives the base rate."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(48)
    centre = target = float(logit(np.array(base_rate)))
    for _ in range(50):
        rate = np.average(sigmoid(centre + spread * nodes), weights=weights)
        centre += target - float(logit(np.array(rate)))
    return centre

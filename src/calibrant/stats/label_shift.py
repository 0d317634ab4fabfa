"""Class priors under label shift, estimated by maximum likelihood from forecasts alone.

References
----------
Saerens, Latinne and Decaestecker (2002). Adjusting the outputs of a classifier to new a priori
    probabilities: a simple procedure. Neural Computation 14.
"""

import math

import numpy as np
from scipy.optimize import brentq

from calibrant.core.arrays import Floats, inner
from calibrant.core.result import Estimate
from calibrant.stats.tails import ALPHA, critical_value

_MOST_ROUNDS = 10_000


def class_rates(forecast: Floats, weight: Floats, source: Floats) -> Floats:
    """Find by EM the rates under which forecasts made for the `source` rates are likeliest."""
    likelihood = forecast / source
    rates = source
    for _ in range(_MOST_ROUNDS):
        share = weight / (likelihood @ rates).clip(1e-300) / weight.sum()
        rates, before = rates * (share @ likelihood), rates
        if np.abs(rates - before).max() < 1e-9:
            break
    return rates


def event_rate(
    forecast: Floats, cases: Floats, source: float, source_cases: float = math.inf
) -> Estimate:
    """Return EM's fixed point for one event, with the likelihood ratio's 95% interval.

    It holds only if the model was calibrated at the `source` rate, and nothing but the rate has
    changed since. `source_cases` says how many cases measured that rate.
    """
    event, other = forecast / source, (1 - forecast) / (1 - source)
    ends = 1e-12, 1 - 1e-12

    def log_likelihood(rate: float) -> float:
        return inner(cases, np.log(rate * event + (1 - rate) * other))

    def score(rate: float) -> float:
        return inner(cases, (event - other) / (rate * event + (1 - rate) * other))

    if np.ptp(forecast[cases > 0]) == 0:
        return Estimate.undefined("Forecasts that are all the same say nothing about the rate.")
    best = ends[0] if score(ends[0]) <= 0 else ends[1]
    if score(ends[0]) > 0 > score(ends[1]):
        best = brentq(score, *ends)
    drop = critical_value(ALPHA / 2) ** 2 / 2 * (1 + cases.sum() / source_cases)
    floor = log_likelihood(best) - drop
    low, high = (
        end
        if log_likelihood(end) >= floor
        else brentq(lambda r: log_likelihood(r) - floor, end, best)
        for end in ends
    )
    return Estimate(*(round(float(rate), 10) for rate in (best, low, high)))

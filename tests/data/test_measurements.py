"""Telling codes from measurements."""

import numpy as np
import pytest

from calibrant.data.measurements import is_measurement

N = 20_000


def guess(name, values):
    numbers, counts = np.unique(np.asarray(values, float), return_counts=True)
    return is_measurement(name, numbers, counts.astype(float))


def drawn(rng, values, shares):
    return rng.choice(values, N, p=shares / shares.sum())


CODES = {
    "even": lambda rng: rng.integers(0, 500, N),
    "few": lambda rng: rng.integers(25, 49, N),
    "uneven": lambda rng: drawn(rng, 1_000 + np.arange(500), rng.lognormal(0, 1.2, 500)),
    "scattered": lambda rng: drawn(rng, rng.choice(10**9, 300), rng.lognormal(0, 1, 300)),
    "by popularity": lambda rng: drawn(rng, np.arange(500), 1 / np.arange(1, 501)),
    "in blocks": lambda rng: 100 * rng.binomial(5, 0.5, N) + rng.integers(0, 20, N),
}
MEASUREMENTS = {
    "fractions": lambda rng: rng.integers(0, 40, N) / 4,
    "age": lambda rng: rng.normal(42, 13, N).clip(0, 90).round(),
    "adult's age": lambda rng: rng.integers(18, 80, N),
    "population": lambda rng: drawn(rng, np.arange(96), np.minimum(35, 97 - np.arange(96))),
    "count": lambda rng: rng.negative_binomial(1, 0.05, N),
    "amount": lambda rng: rng.lognormal(5, 1, N).round(),
    "amount or 0": lambda rng: rng.integers(0, 10**6, N) * (rng.random(N) < 0.1),
    "rounded": lambda rng: rng.integers(5, 100, N) // (step := rng.choice([1, 5], N)) * step,
    "year": lambda rng: rng.integers(1990, 2024, N),
    "hour": lambda rng: rng.integers(0, 24, N),
}


@pytest.mark.parametrize("kind", CODES | MEASUREMENTS)
def test_by_the_values(kind):
    values = (CODES | MEASUREMENTS)[kind](np.random.default_rng(0))
    assert guess("x", values) == (kind in MEASUREMENTS)


@pytest.mark.parametrize("name", ["advertiser", "AdvertiserID", "userid", "store_no", "age_code"])
def test_a_name_tells_of_codes(name):
    assert not guess(name, np.random.default_rng(0).poisson(40, N))


@pytest.mark.parametrize("name", ["accountAge", "n_items", "days_since_campaign", "year_built"])
def test_a_name_tells_of_a_measurement(name):
    assert guess(name, np.arange(N) % 500)


def test_a_word_for_codes_may_only_say_whose_measurement_it_is():
    assert guess("customer_karma", np.random.default_rng(0).poisson(40, N))

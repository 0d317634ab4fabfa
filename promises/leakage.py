"""What a policy's sketch promises: no pass on its own rows, and no failure on fresh ones."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, softmax

from calibrant.policy.sketch import Overlap, Sketch
from promises.promise import Promise


def smooth(rng, n):
    return expit(rng.normal(0, 1.5, n))


def rounded(decimals, rng, n):
    return smooth(rng, n).round(decimals)


def forest(rng, n):
    return rng.binomial(300, smooth(rng, n) ** 3) / 300


def saturated(rng, n):
    return expit(rng.normal(8, 6, n)).astype(np.float32)


def sparse_classes(rng, n):
    p = softmax(rng.normal(0, 6, (n, 60)), axis=1)
    return np.where(p > 0.01, p, 0)


def as_is(p):
    return p


def through_float32_text(p):
    return p.astype(np.float32).astype(str).astype(float)


def half_precision(p):
    return p.astype(np.float16).astype(float)


def six_digits(p):
    return np.char.mod("%.6g", p).astype(float)


@dataclass(frozen=True)
class Rows:
    """The audited rows are `shared` of the fitting rows, after `copy`, and `fresh` others."""

    fitted: int
    shared: int = 0
    fresh: int = 0
    model: object = smooth
    copy: object = as_is

    def overlap(self, rng):
        p = self.model(rng, self.fitted + self.fresh)
        y = rng.random(len(p)) < (p if p.ndim == 1 else p.max(axis=1))
        audited = rng.permutation(np.arange(self.fitted - self.shared, len(p)))
        sketch = Sketch.of(p[: self.fitted], y[: self.fitted])
        return sketch.overlap(self.copy(p[audited]), y[audited])


def says(answer, rows, rng):
    return rows.overlap(rng) is answer


def does_not_say(answer, rows, rng):
    return rows.overlap(rng) is not answer


_PLAINLY_FRESH = {
    "2,000 and 2,000 rows": Rows(2_000, fresh=2_000),
    "50 and 50 rows": Rows(50, fresh=50),
    "20,000 and 2,000 rows": Rows(20_000, fresh=2_000),
    "60 sparse classes": Rows(300, fresh=300, model=sparse_classes),
}
FRESH = _PLAINLY_FRESH | {
    "a forest's votes": Rows(500, fresh=5_000, model=forest),
    "saturated float32": Rows(5_000, fresh=5_000, model=saturated),
    "8 and 8 rows, 1 decimal": Rows(8, fresh=8, model=partial(rounded, 1)),
    **{
        f"{decimals} decimals": Rows(2_000, fresh=2_000, model=partial(rounded, decimals))
        for decimals in (2, 3, 4, 6)
    },
}
_PLAINLY_SHARED = {
    "the same rows, shuffled": Rows(2_000, 2_000),
    "the same 30 rows": Rows(30, 30),
    "the same rows, a forest's votes": Rows(2_000, 2_000, model=forest),
    "the same rows, through float32 text": Rows(2_000, 2_000, copy=through_float32_text),
    "a fifth of the rows": Rows(2_000, 400),
    "the rows among ten times as many": Rows(1_000, 1_000, 9_000),
    "a tenth shared": Rows(2_000, 200, 1_800),
    "half shared, 60 sparse classes": Rows(300, 150, 150, sparse_classes),
}
SHARED = _PLAINLY_SHARED | {
    "2% shared": Rows(2_000, 40, 1_960),
    "50 of 20,000 rows": Rows(20_000, 50),
    "5 of 10 rows": Rows(10, 5),
    "half shared, a forest's votes": Rows(500, 250, 250, forest),
    "half shared, 4 decimals": Rows(2_000, 1_000, 1_000, partial(rounded, 4)),
    "a tenth shared, saturated float32": Rows(5_000, 500, 4_500, saturated),
    "a copy with 4 decimals": Rows(2_000, 2_000, copy=partial(np.round, decimals=4)),
    "a copy with 7 decimals": Rows(2_000, 2_000, copy=partial(np.round, decimals=7)),
    "a copy with 6 digits": Rows(2_000, 2_000, copy=six_digits),
    "a copy in float16": Rows(2_000, 2_000, copy=half_precision),
}

PROMISES = [
    Promise(f"The leakage check {claim}", name, partial(trial, answer, rows), allowed, 400)
    for claim, trial, answer, allowed, designs in (
        ("fails fresh rows", says, Overlap.FOUND, 0.01, FRESH),
        ("passes fitting rows", says, Overlap.NONE, 0.05, SHARED),
        ("does not pass fresh rows", does_not_say, Overlap.NONE, 0.05, _PLAINLY_FRESH),
        ("does not fail fitting rows", does_not_say, Overlap.FOUND, 0.05, _PLAINLY_SHARED),
    )
    for name, rows in designs.items()
]

"""Forecasts that strain a grid, and what it means for two results to agree."""

import numpy as np
from scipy.special import expit

import calibrant as cal

# More different forecasts than a tally keeps exactly.
MANY = 400_000
LOGITS = {
    "even": (0, 1.5),
    "rare": (-7, 1),
    "saturated": (8, 12),
    "naive Bayes": (0, 200),
    "narrow": (-0.8, 0.01),
}


def forecasts(kind="even", n=MANY, seed=0):
    rng = np.random.default_rng(seed)
    logits = rng.normal(*LOGITS[kind], n)
    truth = expit(logits / 40 if kind == "naive Bayes" else logits)
    return rng.random(n) < truth, expit(logits), rng


def tallied(y, p, batches=3, **columns):
    def cut(column, rows):
        return {k: v[rows] for k, v in column.items()} if isinstance(column, dict) else column[rows]

    return sum(
        cal.Tally.of(y[rows], p[rows], **{name: cut(c, rows) for name, c in columns.items()})
        for rows in np.array_split(np.arange(len(y)), batches)
    )


def figures(plain, path=""):
    """Flatten a result. Slices and classes go by name, since near ties may swap places."""
    if isinstance(plain, dict):
        for name, value in plain.items():
            yield from figures(value, f"{path}.{name}")
    elif isinstance(plain, list):
        for place, value in enumerate(plain):
            name = (
                value.get("where", value.get("label", place)) if isinstance(value, dict) else place
            )
            yield from figures(value, f"{path}[{name}]")
    else:
        yield path, plain


def assert_alike(exact, pooled, *, only=("",), but=(), rel=0.005, abs=1e-5):
    """Compare the figures whose paths hold one of `only`, and none of `but`."""
    ours, theirs = (
        dict(figures(r if isinstance(r, dict) else r.to_dict())) for r in (exact, pooled)
    )
    paths = [p for p in ours if any(w in p for w in only) and not any(w in p for w in but)]
    assert paths

    def differ(a, b):
        if isinstance(a, float) and isinstance(b, float):
            return np.abs(a - b) > max(rel * np.abs(a), abs)
        return a != b

    assert {p: (ours[p], theirs.get(p)) for p in paths if differ(ours[p], theirs.get(p))} == {}


def assert_same(exact, pooled, **which):
    assert_alike(exact, pooled, rel=1e-9, abs=1e-12, **which)

"""Rows that nobody tuned to. Each input differs from the plain one in a single way."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

import calibrant as cal


class Rows(NamedTuple):
    """Outcomes, forecasts, and the further arguments that describe them."""

    y: object
    p: object
    more: dict


def plain(n, base_rate=0.3):
    model = cal.simulate(n, confidence=1.3, shift=0.2, base_rate=base_rate, rng=n)
    return Rows(model.outcome.astype(np.int64), model.forecast, {})


def _changed(change):
    def rows(n):
        y, p, _ = plain(n)
        return Rows(y, change(p), {})

    return rows


def _with(argument, column):
    return lambda n: plain(n)._replace(more={argument: column(n, np.random.default_rng(0))})


def _ids(n, rng):
    """Ten rows a cluster, so ten million rows have a million, with ids that are far apart."""
    return rng.integers(0, n // 10, n) * 7_919 + 10**12


def _text(numbers):
    return pl.Series(numbers).cast(pl.String)


def _counted(n):
    """Rows as a condensed stream gives them: counted, tied, and in a few thousand clusters."""
    y, p, _ = plain(n)
    rng = np.random.default_rng(0)
    return Rows(
        y, p.round(4), {"count": rng.integers(1, 99, n), "cluster": rng.integers(0, 4096, n)}
    )


def _classes(size, clustered=False):
    def rows(n):
        # As many forecasts as the other inputs have rows, but never fewer than 100 rows.
        model = cal.simulate_classes(max(n // size, 100), size, confidence=1.3, rng=n)
        more = {"cluster": np.arange(len(model.outcome)) // 10} if clustered else {}
        return Rows(model.outcome, model.forecast, more)

    return rows


def _frame(convert, dtype):
    def rows(n):
        y, p, _ = plain(n)
        rng = np.random.default_rng(0)
        labels = {name: _text(rng.integers(0, 5, n)).cast(dtype) for name in ("region", "device")}
        frame = pl.DataFrame({"y": y, "p": p, **labels})
        return Rows("y", "p", {"data": convert(frame), "by": list(labels)})

    return rows


INPUTS = {
    "plain": plain,
    "heavy ties": _changed(lambda p: p.round(2)),
    "rare events": lambda n: plain(n, base_rate=0.002),
    "float32": _changed(lambda p: p.astype(np.float32)),
    "weights": _with("sample_weight", lambda n, rng: rng.lognormal(size=n)),
    "integer clusters": _with("cluster", _ids),
    "text clusters": _with("cluster", lambda n, rng: _text(_ids(n, rng))),
    "counted clusters": _counted,
    "10 slices": _with("by", lambda n, rng: {"region": rng.integers(0, 10, n)}),
    "1,000 slices": _with(
        "by", lambda n, rng: {"store": _text(rng.permutation(n) % min(n // 10, 1_000))}
    ),
    "dates": _with("time", lambda n, rng: np.datetime64("2026-01-01") + rng.integers(0, 365, n)),
    "10 classes": _classes(10),
    "1,000 classes": _classes(1_000),
    "1,000 classes in clusters": _classes(1_000, clustered=True),
    **{
        f"{library} {kind}": _frame(convert, dtype)
        for library, convert in {
            "pandas": pl.DataFrame.to_pandas,
            "polars": pl.DataFrame.clone,
            "Arrow": pl.DataFrame.to_arrow,
        }.items()
        for kind, dtype in {"text": pl.String, "categories": pl.Categorical}.items()
    },
}


@lru_cache(1)
def rows_of(name, n):
    return INPUTS[name](n)

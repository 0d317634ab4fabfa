"""The quick ways to sort, code and sum give what the plain ways do."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import calibrant as cal
from calibrant.core.arrays import as_array
from calibrant.core.sorting import distinct, lexical_order, sort_with_order
from calibrant.data.groups import encode
from calibrant.data.sample import Sample
from calibrant.stats import design_effect
from calibrant.stats.cells import tally_of
from calibrant.stats.residuals import Residuals

ROWS = 5_000
NUMBERS = {
    "probabilities": lambda rng: rng.random(ROWS),
    "float32": lambda rng: rng.normal(size=ROWS).astype(np.float32),
    "ties": lambda rng: rng.choice([-np.inf, -1, -0.0, 0.0, 5e-324, 1, np.inf], ROWS),
    "last digits": lambda rng: np.append(0.5 + rng.integers(0, 999, ROWS) * 2.0**-53, -1e300),
    "small integers": lambda rng: rng.integers(0, 100, ROWS, np.int8),
    "wide integers": lambda rng: rng.choice([-(2**63), -1, 0, 1, 2**63 - 1], ROWS),
    "unsigned": lambda rng: rng.integers(0, 2**64, ROWS, np.uint64),
    "swapped bytes": lambda rng: rng.random(ROWS).astype(">f8"),
    "flags": lambda rng: rng.random(ROWS) < 0.5,
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_orders_are_numpys(kind):
    rng = np.random.default_rng(0)
    values = NUMBERS[kind](rng)
    rising, order = sort_with_order(values)
    assert np.array_equal(order, np.argsort(values, kind="stable"))
    assert np.array_equal(rising, np.sort(values))
    assert all(map(np.array_equal, distinct(values), np.unique(values, return_inverse=True)))
    keys = [rng.integers(0, 3, len(values)), values]
    assert np.array_equal(lexical_order(keys), np.lexsort(keys))


def in_chunks(labels):
    return pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (labels[:2], labels[2:])]
    )


TEXT_COLUMNS = {
    "polars": pl.Series,
    "polars categories": lambda labels: pl.Series(labels, dtype=pl.Categorical),
    "polars enum": lambda labels: pl.Series(labels, dtype=pl.Enum(["z", "é", "B", "a", "", "no"])),
    "pandas": pd.Series,
    "pandas strings": lambda labels: pd.Series(labels, dtype="string[python]"),
    "pandas categories": lambda labels: pd.Series(labels, dtype="category").cat.add_categories(
        "no"
    ),
    "pandas array": lambda labels: pd.Series(labels).array,
    "Arrow": pa.array,
    "Arrow chunks": lambda labels: pa.chunked_array([labels[:2], labels[2:]]),
    "Arrow dictionaries": in_chunks,
}


@pytest.mark.parametrize("missing", [[], [None]])
@pytest.mark.parametrize("kind", TEXT_COLUMNS)
def test_text_in_a_frame_is_coded_as_a_list_is(kind, missing):
    labels = ["z", "a", *missing, "é", "", "B"] * 300
    column = TEXT_COLUMNS[kind](labels)
    found, expected = encode(column, "by"), encode(labels, "by")
    assert found.values == expected.values
    assert np.array_equal(found.codes, expected.codes)
    assert as_array(column, "by").tolist() == labels
    with pytest.raises(cal.InputError, match="one value for each"):
        encode(column, "by", 7)


@pytest.mark.parametrize("size", [3, 40, 3_000])
def test_sums_do_not_depend_on_how_the_work_is_cut(size, monkeypatch):
    rng = np.random.default_rng(size)
    model = cal.simulate(ROWS, confidence=1.5)
    design = rng.random(ROWS), rng.integers(1, 4, ROWS) * 1.0, rng.integers(0, size, ROWS)
    tally = tally_of(Sample(model.outcome.astype(bool), model.forecast.round(4), *design))
    starts = np.array([0, 1, 127, 128, 130, 256, 2_000, len(tally.forecast) - 1])

    def sums():
        residuals = Residuals(tally)
        gaps, contrast = residuals.binned(starts), residuals.contrast(tally.forecast - 0.3)
        covariance = gaps.covariance(gaps.variance).ravel()
        return [*gaps.gap, *gaps.jump, *covariance, gaps.dependence.df, contrast.variance]

    at_once = sums()
    monkeypatch.setattr("calibrant.stats.residuals._KEPT", 0)
    monkeypatch.setattr("calibrant.stats.residuals._STRETCH", 512)
    monkeypatch.setattr(design_effect, "_STRIP", 16)
    monkeypatch.setattr(design_effect, "_DENSE_WORK", 0)
    assert sums() == pytest.approx(at_once, rel=1e-9, abs=1e-12)

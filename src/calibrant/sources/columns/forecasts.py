"""Forecasts, checked against the scale that the user stated."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import InputError, counted, listing
from calibrant.data.forecasts import ROUNDING, Scale, are_probabilities, sums_off
from calibrant.data.frames import NamedColumns
from calibrant.sources.columns.values import to_numbers
from calibrant.sources.table import Column
from calibrant.sources.wording import shell_word, shown

SCALE_OPTIONS: dict[Scale, str] = {"probability": "--prob", "logit": "--logit", "score": "--score"}
Forecasts = NDArray[np.floating[Any]]

# With fewer rows than this, logits may all lie from 0 to 1 by chance.
_TELLING_ROWS = 30


def to_forecasts(column: Column) -> Forecasts:
    """Give a vector, or a matrix with a column for each class. Missing is NaN."""
    dtype = column.values.dtype
    if isinstance(dtype, pl.Array) and dtype.inner.is_numeric():
        matrix = column.values.to_numpy()
        return matrix if matrix.dtype.kind == "f" else matrix.astype(np.float64)
    is_ready = dtype in (pl.Float32, pl.Float64)
    return (column.values if is_ready else to_numbers(column)).to_numpy(writable=True)


def rows_with(marks: NDArray[np.bool_]) -> pl.Series:
    """Mark the rows of a vector or a matrix in which any value is marked."""
    return pl.Series(np.asarray(marks.reshape(len(marks), -1).any(axis=1)))


def check_scale(column: Column, values: Forecasts, scale: Scale) -> tuple[Forecasts, list[str]]:
    """Refuse values that the scale cannot hold. Give the rest, and a notice of any repair."""
    if scale == "score" and (infinite := rows_with(np.isinf(values))).any():
        raise column.error(infinite, "infinite", "If these are log-odds, use --logit.")
    if scale == "logit" and len(values) >= _TELLING_ROWS and 0 <= values.min() < values.max() <= 1:
        return values, [f"Every value of {column} lies from 0 to 1. For probabilities, use --prob."]
    if scale != "probability":
        return values, []
    if are_probabilities(values) or (values.min() >= 0 and values.max() <= 1):
        return values, []
    if (outside := rows_with((values < -ROUNDING) | (values > 1 + ROUNDING))).any():
        raise _not_probabilities(column, values, outside)
    rounded = int(np.count_nonzero((values < 0) | (values > 1)))
    clipped = "some values" if column.table.is_batch else counted(rounded, "value")
    notice = f"Clipped {clipped} of {column} that lay just outside 0 to 1."
    return np.clip(values, 0, 1), [notice]


def _not_probabilities(column: Column, values: Forecasts, outside: pl.Series) -> InputError:
    low, high = values.min(), values.max()
    name = shell_word(column.name)
    cures = []
    if low >= 0 and high <= 100 and values.ndim == 1:
        cures.append(f"If they are percentages: --prob {shell_word(f'{column.sql} / 100')}")
    if low < 0:
        cures.append(f"If they are log-odds: --logit {name}")
    cures.append(f"If they are scores on another scale: --score {name}")
    if values.ndim == 1 and not outside.all():
        where = column.table.where_option(f"{column.sql} BETWEEN 0 AND 1")
        cures.append(f"To leave these rows out: {where}")
    return column.error(outside, "outside 0 to 1", "\n".join(cures))


def joined_forecasts(
    columns: list[Column], forecasts: dict[str, Forecasts], scale: Scale
) -> Forecasts | NamedColumns:
    """Give one forecast as it is, and several as the named classes of one."""
    values = list(forecasts.values())
    wide = [column for column, own in zip(columns, values, strict=True) if own.ndim > 1]
    if wide and len(columns) > 1:
        raise InputError(
            f"{wide[0]} has a column for each class, so it cannot be one class among others. "
            "Name it alone."
        )
    matrix = values[0] if len(values) == 1 else np.stack(values, axis=1)
    if matrix.ndim > 1 and scale == "probability" and (off := sums_off(matrix)).any():
        raise InputError(
            f"The probabilities in {listing(list(map(shown, forecasts)))} are read as classes, so "
            f"they must sum to 1. They do not in {first_of_rows(pl.Series(off), columns[0])}, "
            f"where the sum is {matrix[off.argmax()].sum():.4g}.\n"
            "Give a column for every class or, if these are several models, use calibrant compare."
        )
    return matrix if len(values) == 1 else NamedColumns(matrix, list(forecasts))


def first_of_rows(bad: pl.Series, column: Column) -> str:
    return f"{counted(int(bad.sum()), 'row')}, the first at {column.table.place(bad.arg_true()[0])}"

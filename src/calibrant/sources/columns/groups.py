"""Columns that name groups, clusters or cases, where two different ids must never become one."""

import zlib
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from calibrant.core.arrays import Ints
from calibrant.core.errors import InputError
from calibrant.data.clusters import cluster_keys
from calibrant.sources.columns.values import (
    blank,
    survey_of,
    to_integers,
    to_numbers,
    to_text,
    without_missing,
)
from calibrant.sources.table import Column, Table

# No leading zero, plus sign or bare exponent: 007, +44 and 12E3 are ids.
_INTEGER = r"^(0|-?[1-9]\d*)$"
# A float holds fifteen digits exactly.
_DECIMAL = r"^-?(0|[1-9]\d{0,14})(([.,]\d{3})*[.,]\d+)?([eE][-+]\d+)?$"
_NUMBER = f"{_INTEGER}|{_DECIMAL}"

_WHOLE_WITH_POINT = r"^(0|-?[1-9]\d*)\.0+$"
_LINE_BITS = 40


def to_groups(column: Column) -> pl.Series:
    """Give numbers where every value is a plain one, else stripped text. Missing is null.

    Text that an expression gives stays text.
    """
    values = column.values
    # NumPy has no wider integers, so those go by way of text.
    if values.dtype.is_integer() and values.dtype not in (pl.Int128, pl.UInt128):
        return values
    if values.dtype.is_float():
        return values.fill_nan(None)
    text = to_text(column)
    present = without_missing(text)
    if (column.is_computed and values.dtype == pl.String) or present.count() == 0:
        return text
    if present.str.contains(_INTEGER).all():
        return to_integers(present)
    if _kinds(present)["name"]:
        return text
    if not present.str.contains(_DECIMAL).all():
        return present
    try:
        numbers = to_numbers(column)
    except InputError:
        return present
    # 1 and 1.0 are one value, but versions 1.1 and 1.10 are two.
    spellings = present.str.replace(r"[.,]0+$", "").str.replace(",", ".").n_unique()
    return numbers if numbers.n_unique() == spellings else present


def _kinds(present: pl.Series) -> Counter[str]:
    numbers = int(present.str.contains(_NUMBER).sum())
    return +Counter(number=numbers, name=present.count() - numbers)


def as_written(column: Column) -> pl.Series:
    """Give a batch's groups in a form that `to_groups` can read once all batches are seen."""
    dtype = column.values.dtype
    is_plain = (
        dtype.is_integer() or dtype.is_float() or dtype in (pl.String, pl.Categorical, pl.Enum)
    )
    return column.values if is_plain else to_text(column)


def to_plain(values: pl.Series) -> pl.Series:
    """Give text as numbers if it plainly is, at less cost than `to_groups` and never in error."""
    if values.dtype != pl.String:
        return values
    numbers = values.cast(pl.Float64, strict=False)
    if not numbers.count() or (np.abs(numbers.to_numpy()) >= 2**53).any():
        return values
    is_unread = numbers.count() < values.count()
    has_names = is_unread and without_missing(values.filter(numbers.is_null()).unique()).count()
    return values if has_names else numbers


def to_clusters(column: Column) -> pl.Series:
    """Give ids in which NA is missing among numbers. Among names, it may be North America."""
    ids = cluster_keys(to_ids(column))
    if ids.dtype != pl.String or column.is_computed:
        return ids
    present = without_missing(ids)
    if present.count() == ids.count():
        return ids
    kinds = _kinds(present)
    if "name" not in kinds and (survey := survey_of(column, in_file=False)):
        kinds = survey("names or numbers", _kinds, lambda seen: "name" in seen)
    return to_ids(replace(column, values=present)) if kinds.keys() == {"number"} else ids


def to_hashes(column: Column) -> pl.Series:
    """Give a batch's ids as integers that agree with other batches'. A missing id gets its own."""
    ids = to_clusters(column)
    if ids.dtype == pl.String:
        whole = ids.cast(pl.Int64, strict=False)
        hashes = blank(ids.hash().reinterpret(signed=True), ids.is_null())
        ids = whole.zip_with((whole.cast(pl.String) == ids).fill_null(False), hashes)
    ids = ids.cast(pl.Int64, wrap_numerical=True)
    if not ids.has_nulls():
        return ids
    seed = zlib.crc32(column.table.place(0).encode())
    return ids.fill_null(column.table.kept.hash(seed).reinterpret(signed=True))


def to_ids(column: Column) -> pl.Series:
    """Give integers if no spelling is lost by it, else text. 1, 1.0 and "1" agree; 007 does not."""
    values = column.values
    if values.dtype.is_float():
        values = values.fill_nan(None)
    elif not values.dtype.is_integer():
        values = _without_point(to_text(column))
    if values.dtype == pl.Int64:
        return values
    integers = values.cast(pl.Int64, strict=False)
    if integers.cast(values.dtype).eq_missing(values).all():
        return integers
    return values if values.dtype == pl.String else _without_point(values.cast(pl.String))


def _without_point(text: pl.Series) -> pl.Series:
    has_point = text.str.contains(".0", literal=True).any()
    return text.str.replace(_WHOLE_WITH_POINT, "$1") if has_point else text


class Places:
    """Where rows are in their files, as numbers that outlive the batch."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], int] = {}

    def of(self, table: Table) -> Ints:
        numbers = []
        for part in table.parts:
            file = self._files.setdefault((part.source, part.unit), len(self._files))
            numbers.append(part.line_numbers() + (file << _LINE_BITS))
        return np.take(np.concatenate(numbers), table.kept.to_numpy())

    def describe(self, place: int) -> str:
        file, line = divmod(place, 1 << _LINE_BITS)
        source, unit = list(self._files)[file]
        return f"{unit} {line}" + f" of {source}" * (len(self._files) > 1)

"""Columns that name groups, where two different ids must never become one."""

import zlib

import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.columns.ids import to_ids
from calibrant.sources.columns.numbers import to_integers, to_numbers
from calibrant.sources.columns.text import blank, to_text, without_missing
from calibrant.sources.table import Column

_TELLING_IDS = 100_000
# No leading zero, plus sign or bare exponent: 007, +44 and 12E3 are ids.
_INTEGER = r"^(0|-?[1-9]\d*)$"
# A float holds fifteen digits exactly.
_DECIMAL = r"^-?(0|[1-9]\d{0,14})([.,]\d+)*([eE][-+]\d+)?$"


def to_groups(column: Column) -> pl.Series:
    """Give numbers where every value is a plain one, else stripped text. Missing is null."""
    values = column.values
    # NumPy has no wider integers, so those go by way of text.
    if values.dtype.is_integer() and values.dtype not in (pl.Int128, pl.UInt128):
        return values
    if values.dtype.is_float():
        return values.fill_nan(None)
    text = to_text(column)
    present = without_missing(text)
    if present.count() == 0:
        return text
    if present.str.contains(_INTEGER).all():
        return to_integers(present)
    if not present.str.contains(_DECIMAL).all():
        return text
    try:
        numbers = to_numbers(column)
    except InputError:
        return text
    # 1 and 1.0 are one value, but versions 1.1 and 1.10 are two.
    spellings = present.str.replace(r"[.,]0+$", "").str.replace(",", ".").n_unique()
    return numbers if numbers.n_unique() == spellings else present


def as_written(column: Column) -> pl.Series:
    """Give a batch's groups in a form that `to_groups` can read once all batches are seen."""
    dtype = column.values.dtype
    is_plain = (
        dtype.is_integer() or dtype.is_float() or dtype in (pl.String, pl.Categorical, pl.Enum)
    )
    return column.values if is_plain else to_text(column)


def to_hashes(column: Column) -> pl.Series:
    """Give a batch's ids as integers that agree with other batches'. A missing id gets its own."""
    ids = to_ids(column)
    if ids.dtype == pl.String:
        whole = ids.cast(pl.Int64, strict=False)
        # Among numbers, NA is missing. Among names, it may be North America.
        if without_missing(ids.filter(whole.is_null()).head(_TELLING_IDS)).count():
            whole = whole.fill_null(blank(ids.hash().reinterpret(signed=True), ids.is_null()))
        ids = whole
    ids = ids.cast(pl.Int64, wrap_numerical=True)
    if not ids.has_nulls():
        return ids
    seed = zlib.crc32(column.table.place(0).encode())
    return ids.fill_null(column.table.kept.hash(seed).reinterpret(signed=True))

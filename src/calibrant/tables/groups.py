"""Columns that name groups, where two different ids must never become one."""

import polars as pl

from calibrant.core.errors import InputError
from calibrant.tables.numbers import to_integers, to_numbers
from calibrant.tables.table import Column
from calibrant.tables.text import to_text, without_missing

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

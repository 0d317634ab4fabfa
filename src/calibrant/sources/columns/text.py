"""Cells as text, and the ways in which people write that a value is missing."""

import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.table import Column

# Spellings that no one uses as a name, so they are missing even in a column of names.
_NEVER_A_NAME = ["", "NULL", "null", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "\\N"]
_MISSING = [*map(str.lower, _NEVER_A_NAME), "na", "n.a.", "none", "nat", ".", "?"]
_MISSING += ["-", "--", "\N{EN DASH}", "\N{EM DASH}"]


def to_text(column: Column) -> pl.Series:
    """Give stripped text. "NA" and "None" stay: they may be North America and a real answer."""
    dtype = column.values.dtype
    if dtype.is_nested() or dtype == pl.Binary or dtype == pl.Duration:
        raise InputError(f"{column} holds {dtype}. It needs one number, text or date in each row.")
    text = column.values.cast(pl.String).str.strip_chars()
    return blank(text, text.is_in(_NEVER_A_NAME))


def without_missing(text: pl.Series) -> pl.Series:
    """Blank every spelling of a missing value, for a column of numbers, dates or outcomes."""
    return blank(text, text.str.to_lowercase().is_in(_MISSING))


def blank(values: pl.Series, missing: pl.Series) -> pl.Series:
    """Set the values marked to null."""
    return values.set(missing.fill_null(False), None) if missing.any() else values


def unread(text: pl.Series, converted: pl.Series) -> pl.Series:
    """Mark the values that a conversion could not read."""
    return text.is_not_null() & converted.is_null()

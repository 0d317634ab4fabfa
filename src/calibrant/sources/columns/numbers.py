"""Numbers as people write them: 0.85, 0,85, 85%, 1,234.5 and 1 234,5."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import InputError
from calibrant.sources.columns.text import to_text, unread, without_missing
from calibrant.sources.table import AmbiguousError, Column
from calibrant.sources.wording import shell_word, sql_value

_SAMPLE_ROWS = 100
# One mark before exactly three digits: a decimal mark in some countries, thousands in others.
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_POINT_STYLE = r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$"
_COMMA_STYLE = r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$"
_SPACED_THOUSANDS = r"^[-+]?[1-9]\d{0,2}([\s']\d{3})+([.,]\d*)?$"


def to_numbers(column: Column) -> pl.Series:
    """Give floats, with null for what is missing. float32 stays float32."""
    values = column.values
    if values.dtype.is_float() and values.dtype != pl.Float64:
        numbers = values.cast(pl.Float32)
    elif values.dtype.is_numeric() or values.dtype == pl.Boolean:
        numbers = values.cast(pl.Float64)
    else:
        numbers = _parse(column)
    return numbers.fill_nan(None)


def to_integers(digits: pl.Series) -> pl.Series:
    """Give integers, or the text itself if one is too long: as floats, long ids would merge."""
    integers = digits.cast(pl.Int64, strict=False)
    return digits if unread(digits, integers).any() else integers


def _parse(column: Column) -> pl.Series:
    if column.values.dtype == pl.String:
        plain = column.values.cast(pl.Float64, strict=False)
        if not unread(column.values, plain).any() and not _points_in_doubt(column, column.values):
            return plain
    text = without_missing(to_text(column))
    numbers = text.cast(pl.Float64, strict=False)
    if unread(text, numbers).any() or _points_in_doubt(column, text):
        numbers = _respell(column, text).cast(pl.Float64, strict=False)
    if (bad := unread(text, numbers)).any():
        where = column.table.where_option(f"{column.sql} != {sql_value(text.filter(bad)[0])}")
        cure = "Correct such values, or leave their cells empty."
        if not column.table.is_batch:
            cure += f"\nTo leave such rows out: {where}"
        raise column.error(bad, "not a number", cure)
    return numbers


def _points_in_doubt(column: Column, text: pl.Series) -> bool:
    """Say whether 1.234 may be over a thousand, as it may in a file with decimal commas."""
    pointed = text.filter(text.str.contains(".", literal=True))
    if pointed.is_empty() or not pointed.head(_SAMPLE_ROWS).str.contains(_EITHER).all():
        return False
    samples = column.table.sample(_SAMPLE_ROWS)
    return any(sample.str.contains(r"^\s*-?0,\d+\s*%?\s*$").any() for sample in samples)


def _respell(column: Column, text: pl.Series) -> pl.Series:
    """Rewrite each number in the one spelling that polars reads."""
    text = text.str.replace("\N{MINUS SIGN}", "-", literal=True).str.replace(r"\s*%$", "e-2")
    text = text.str.replace_all(r"[\s']", "").zip_with(text.str.contains(_SPACED_THOUSANDS), text)
    fits_point, fits_comma = text.str.contains(_POINT_STYLE), text.str.contains(_COMMA_STYLE)
    only_point, only_comma = fits_point & ~fits_comma, fits_comma & ~fits_point
    either = fits_point & fits_comma & text.str.contains("[.,]")
    if either.any() and only_point.any() == only_comma.any():
        raise _ambiguity(column, either, "," if "," in text.filter(either)[0] else ".")
    as_point = text.str.replace_all(",", "", literal=True).zip_with(fits_point, text)
    as_comma = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    return as_comma.zip_with(fits_comma if only_comma.any() else only_comma, as_point)


def _ambiguity(column: Column, either: pl.Series, mark: str) -> InputError:
    thousands, decimal = (
        shell_word(f"CAST(REPLACE({column.sql}, '{mark}', '{new}') AS DOUBLE)") for new in ("", ".")
    )
    return column.error(
        either,
        "ambiguous",
        f"If {mark!r} marks thousands, write {thousands} for the column; if decimals, {decimal}.",
        AmbiguousError,
    )


def to_present(column: Column) -> pl.Series:
    """Read numbers of which none may be missing."""
    numbers = to_numbers(column).cast(pl.Float64)
    if numbers.has_nulls():
        where = column.table.where_option(f"{column.sql} IS NOT NULL")
        raise column.error(numbers.is_null(), "missing", f"To leave these rows out: {where}")
    return numbers


def to_amounts(column: Column, *, whole: bool) -> NDArray[np.float64]:
    """Check weights, or counts, which must also be whole."""
    amounts = to_present(column)
    if (bad := (amounts < 0) | amounts.is_infinite()).any():
        raise column.error(bad, "negative or infinite", "Each must be a number from 0 up.")
    if whole and (bad := amounts != amounts.floor()).any():
        raise column.error(bad, "not a whole number", "For sampling weights, use --weight.")
    if not (column.table.is_batch or (amounts > 0).any()):
        raise InputError(f"{column} is 0 in every row, so no cases are left.")
    return amounts.to_numpy(writable=True)

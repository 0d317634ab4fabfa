"""Cells as text, numbers and times, in the ways that people write them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import InputError
from calibrant.data.dates import (
    MOMENT,
    Count,
    DoubtfulDatesError,
    Enough,
    Survey,
    are_dates,
    read_dates,
)
from calibrant.data.missing import MISSING, NEVER_A_NAME
from calibrant.sources.files.part import SAMPLE_ROWS
from calibrant.sources.files.paths import POLARS_ERRORS, reading
from calibrant.sources.table import AmbiguousError, Column
from calibrant.sources.wording import first_line, shell_word, shown, sql_value

# One mark before exactly three digits: a decimal mark in some countries, thousands in others.
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_POINT_STYLE = r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$"
_COMMA_STYLE = r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$"
_SPACED_THOUSANDS = r"^[-+]?[1-9]\d{0,2}([\s']\d{3})+([.,]\d*)?$"


def to_text(column: Column) -> pl.Series:
    """Give stripped text. "NA" and "None" stay: they may be North America and a real answer."""
    dtype = column.values.dtype
    if dtype.is_nested() or dtype == pl.Binary or dtype == pl.Duration:
        raise InputError(f"{column} holds {dtype}. It needs one number, text or date in each row.")
    text = column.values.cast(pl.String).str.strip_chars()
    return blank(text, text.is_in(NEVER_A_NAME))


def without_missing(text: pl.Series) -> pl.Series:
    """Blank every spelling of a missing value, for a column of numbers, dates or outcomes."""
    return blank(text, text.str.to_lowercase().is_in(MISSING))


def blank(values: pl.Series, missing: pl.Series) -> pl.Series:
    """Set the values marked to null."""
    return values.set(missing.fill_null(False), None) if missing.any() else values


def unread(text: pl.Series, converted: pl.Series) -> pl.Series:
    """Mark the values that a conversion could not read."""
    return text.is_not_null() & converted.is_null()


def survey_of(column: Column, *, in_file: bool) -> Survey | None:
    """Give a batch the means to count its column's text in all batches, or in those of its file."""
    if not column.can_look_ahead:
        return None

    def survey(question: str, count: Count, enough: Enough) -> Counter[str]:
        def in_batch(batch: Column) -> Counter[str]:
            return count(without_missing(to_text(batch)))

        return column.look_ahead(question, in_batch, enough, in_file=in_file)

    return survey


def _file_by_file(read: Callable[[Column], pl.Series], column: Column) -> pl.Series:
    return pl.concat([read(own) for own in column.by_file()])


def to_numbers(column: Column) -> pl.Series:
    """Give floats, with null for what is missing. float32 stays float32."""
    values = column.values
    if values.dtype.is_float() and values.dtype != pl.Float64:
        numbers = values.cast(pl.Float32)
    elif values.dtype.is_numeric() or values.dtype == pl.Boolean:
        numbers = values.cast(pl.Float64)
    else:
        numbers = _file_by_file(_parse, column)
    return numbers.fill_nan(None)


def to_integers(digits: pl.Series) -> pl.Series:
    """Give integers, or the text itself if one is too long: as floats, long ids would merge."""
    integers = digits.cast(pl.Int64, strict=False)
    return digits if unread(digits, integers).any() else integers


def to_numbers_or_null(column: Column) -> pl.Series:
    """Read text as floats, with null for every value that is not a number."""
    return _file_by_file(_spelled_numbers, column)


def _parse(column: Column) -> pl.Series:
    numbers = _spelled_numbers(column)
    if numbers.count() == column.values.count():
        return numbers
    text = without_missing(to_text(column))
    if (bad := unread(text, numbers)).any():
        where = column.table.where_option(f"{column.sql} != {sql_value(text.filter(bad)[0])}")
        cure = "Correct such values, or leave their cells empty."
        if not column.table.is_batch:
            cure += f"\nTo leave such rows out: {where}"
        raise column.error(bad, "not a number", cure)
    return numbers


def _spelled_numbers(column: Column) -> pl.Series:
    """Read the text of one file."""
    text = column.values
    if text.dtype != pl.String or unread(text, numbers := _floats(text)).any():
        text = without_missing(to_text(column))
        numbers = _floats(text)
    if unread(text, numbers).any() or _points_in_doubt(column, text):
        return _floats(_respell(column, text))
    return numbers


def _floats(text: pl.Series) -> pl.Series:
    return text.cast(pl.Float64, strict=False)


def _points_in_doubt(column: Column, text: pl.Series) -> bool:
    """Say whether 1.234 may be over a thousand, as it may in a file with decimal commas."""
    for some in (text.head(SAMPLE_ROWS), text):
        pointed = some.filter(some.str.contains(".", literal=True))
        if not pointed.str.contains(_EITHER).all():
            return False
    if pointed.is_empty():
        return False
    if (marks := _marks_ahead(column)).keys() == {"."}:
        return False
    with reading(str(column)):
        samples = column.table.first_texts()
    return "," in marks or any(s.str.contains(r"^\s*-?0,\d+\s*%?\s*$").any() for s in samples)


def _styles(text: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Drop all but digits and marks, and say which numbers fit a decimal point, and a comma."""
    text = text.str.replace("\N{MINUS SIGN}", "-", literal=True).str.replace(r"\s*%$", "e-2")
    text = text.str.replace_all(r"[\s']", "").zip_with(text.str.contains(_SPACED_THOUSANDS), text)
    return text, text.str.contains(_POINT_STYLE), text.str.contains(_COMMA_STYLE)


def _marks(fits_point: pl.Series, fits_comma: pl.Series) -> Counter[str]:
    """Count the numbers that show their decimal mark."""
    only = {".": fits_point & ~fits_comma, ",": fits_comma & ~fits_point}
    return +Counter({mark: int(rows.sum()) for mark, rows in only.items()})


def _marks_ahead(column: Column) -> Counter[str]:
    """Find the decimal marks that a batch's whole file shows."""

    def count(text: pl.Series) -> Counter[str]:
        return _marks(*_styles(text.unique())[1:])

    survey = survey_of(column, in_file=True)
    return survey("decimal mark", count, lambda marks: len(marks) > 1) if survey else Counter()


def _respell(column: Column, text: pl.Series) -> pl.Series:
    """Rewrite each number in the one spelling that polars reads."""
    text, fits_point, fits_comma = _styles(text)
    marks = _marks(fits_point, fits_comma)
    if (either := fits_point & fits_comma & text.str.contains("[.,]")).any():
        marks = marks or _marks_ahead(column)
        if len(marks) != 1:
            raise _ambiguous_mark(column, either, "," if "," in text.filter(either)[0] else ".")
    as_point = text.str.replace_all(",", "", literal=True).zip_with(fits_point, text)
    as_comma = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    return as_comma.zip_with(fits_comma if "," in marks else fits_comma & ~fits_point, as_point)


def _ambiguous_mark(column: Column, either: pl.Series, mark: str) -> InputError:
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


def to_times(column: Column) -> pl.Series:
    """Give dates, or plain numbers such as seasons where the column holds only those."""
    values = column.values
    if not values.dtype.is_temporal() and not column.table.date_format:
        some = replace(column, values=values.unique()) if values.dtype.is_numeric() else column
        text = without_missing(to_text(some))
        if not are_dates(text, survey_of(column, in_file=False)):
            return to_numbers(column).cast(pl.Float64)
    return to_dates(column)


def to_dates(column: Column) -> pl.Series:
    """Give moments in UTC. One that names no zone is taken as it stands."""
    if column.values.dtype in (pl.Date, pl.Datetime):
        return column.values.cast(MOMENT)
    dates = to_dates_or_null(column)
    if dates.has_nulls() and (bad := unread(without_missing(to_text(column)), dates)).any():
        form = column.table.date_format
        problem = f"not a date in the format {shown(form)}" if form else "not a date"
        cure = 'Correct such values, or give their format, as in --date-format "%d.%m.%Y %H:%M"'
        raise column.error(bad, problem, cure)
    return dates


def to_dates_or_null(column: Column) -> pl.Series:
    """Read text as moments, with null for every value that is not one."""
    return _file_by_file(_spelled_dates, column)


def _spelled_dates(column: Column) -> pl.Series:
    """Read the text of one file."""
    text, form = without_missing(to_text(column)), column.table.date_format or None
    try:
        return read_dates(text, form, survey_of(column, in_file=True))
    except DoubtfulDatesError as doubt:
        options = " or ".join(f"--date-format {shell_word(own)}" for own in doubt.formats)
        cure = f"{doubt} {'Try' if form else 'Add'} {options}"
        raise column.error(doubt.rows, "ambiguous", cure, AmbiguousError) from None
    except POLARS_ERRORS as error:
        raise InputError(
            f"Cannot use --date-format {shown(form)}: {first_line(error)}. "
            'It takes strftime codes, such as "%d/%m/%Y".'
        ) from error

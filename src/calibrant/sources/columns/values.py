"""Cells as text, numbers and times, in the ways that people write them."""

import re
import warnings
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import InputError
from calibrant.sources.files.paths import POLARS_ERRORS
from calibrant.sources.table import AmbiguousError, Column
from calibrant.sources.wording import first_line, shell_word, shown, sql_value

# Spellings that no one uses as a name, so they are missing even in a column of names.
_NEVER_A_NAME = ["", "NULL", "null", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "\\N"]
_MISSING = [*map(str.lower, _NEVER_A_NAME), "na", "n.a.", "none", "nat", ".", "?"]

_SAMPLE_ROWS = 100
# One mark before exactly three digits: a decimal mark in some countries, thousands in others.
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_POINT_STYLE = r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$"
_COMMA_STYLE = r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$"
_SPACED_THOUSANDS = r"^[-+]?[1-9]\d{0,2}([\s']\d{3})+([.,]\d*)?$"

_MOMENT = pl.Datetime("us")
_PLAIN_NUMBER = r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$"
_COMPACT_DATE = r"^(19|20)\d\d[01]\d[0-3]\d$"
_ISO_START = r"^\d{4}-"
_ISO_FORMATS = [
    "%F",
    *(f"%F{gap}%T%.f{zone}" for gap, zone in product("T ", ["", "%#z"])),
]
_DAY_AND_CLOCK = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?(?<day>.+?)"
    r"(?:(?:T|,?\s+)(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d(?:[.,]\d+)?))?\s*(?<half>[ap]m)?"
    r"\s*(?:Z|UTC|GMT)?(?:(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
# The shape of a date, once its parts are joined by "-", and the formats that it may be in.
_SHAPES = {
    r"^\d{4}-\d\d?-\d\d?$": ["%Y-%m-%d"],
    r"^\d{4}-\d\d$": ["%Y-%m"],
    r"^\d{8}$": ["%Y%m%d"],
    r"^\d\d?-\d\d?-\d{4}$": ["%d-%m-%Y", "%m-%d-%Y"],
    r"^\d\d?-\d\d?-\d\d$": ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"],
    r"^\d\d?-[a-z]+-\d{4}$": ["%d-%B-%Y"],
    r"^\d\d?-[a-z]+-\d\d$": ["%d-%B-%y"],
    r"^[a-z]+-\d\d?-\d{4}$": ["%B-%d-%Y"],
    r"^\d{4}-[a-z]+-\d\d?$": ["%Y-%B-%d"],
    r"^[a-z]+-\d{4}$": ["%B-%Y"],
}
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
        raise _ambiguous_mark(column, either, "," if "," in text.filter(either)[0] else ".")
    as_point = text.str.replace_all(",", "", literal=True).zip_with(fits_point, text)
    as_comma = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    return as_comma.zip_with(fits_comma if only_comma.any() else only_comma, as_point)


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
    if not column.values.dtype.is_temporal() and not column.table.date_format:
        text = without_missing(to_text(column))
        if text.str.contains(_PLAIN_NUMBER).all() and not text.str.contains(_COMPACT_DATE).all():
            return to_numbers(column).cast(pl.Float64)
    return to_dates(column)


def to_dates(column: Column) -> pl.Series:
    """Give moments in UTC. One that names no zone is taken as it stands."""
    values = column.values
    if values.dtype == pl.Date or values.dtype == pl.Datetime:
        return values.cast(_MOMENT)
    text = without_missing(to_text(column))
    if form := column.table.date_format:
        dates = _in_format(text, form)
        problem = f"not a date in the format {shown(form)}"
    else:
        dates = _in_any_format(column, text)
        problem = "not a date"
    if (bad := unread(text, dates)).any():
        cure = 'Correct such values, or give their format, as in --date-format "%d.%m.%Y %H:%M"'
        raise column.error(bad, problem, cure)
    return dates


def _in_format(text: pl.Series, form: str) -> pl.Series:
    try:
        with warnings.catch_warnings(action="ignore"):
            return text.str.to_datetime(form, time_unit="us", strict=False).cast(_MOMENT)
    except POLARS_ERRORS as error:
        raise InputError(
            f"Cannot use --date-format {shown(form)}: {first_line(error)}. "
            'It takes strftime codes, such as "%d/%m/%Y".'
        ) from error


def _in_any_format(column: Column, text: pl.Series) -> pl.Series:
    if text.str.contains(_ISO_START).all():
        for form in _ISO_FORMATS:  # The usual case, and much the faster.
            if _in_format(text.drop_nulls().head(1), form).is_not_null().all():
                dates = _in_format(text, form)
                if not unread(text, dates).any():
                    return dates
    parts = text.str.extract_groups(_DAY_AND_CLOCK).struct.unnest()
    return _days(column, parts["day"]) + parts.select(_time_of_day()).to_series()


def _days(column: Column, written: pl.Series) -> pl.Series:
    """Read dates of each shape in the one format that fits the most of them."""
    text = written.str.to_lowercase().str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
    text = text.str.replace_all(r"[-/.,\s]+", "-").str.replace("sept-", "sep-", literal=True)
    days = pl.repeat(None, len(text), dtype=_MOMENT, eager=True)
    for shape, forms in _SHAPES.items():
        if not (shaped := text.str.contains(shape)).any():
            continue
        readings = {form: _in_format(blank(text, ~shaped), form) for form in forms}
        most = max(reading.count() for reading in readings.values())
        best, *rivals = (form for form in forms if readings[form].count() == most)
        for rival in rivals:
            if (differs := readings[best].ne_missing(readings[rival])).any():
                raise _ambiguity(column, written, differs, [best, *rivals])
        days = days.fill_null(readings[best])
    return days


def _ambiguity(
    column: Column, written: pl.Series, differs: pl.Series, forms: list[str]
) -> InputError:
    row = differs.arg_true()[0]
    mark = next(char for char in written[row] if not char.isdigit())
    clock = _clock_format(to_text(column)[row].removeprefix(written[row]))
    options = [f"--date-format {shell_word(form.replace('-', mark) + clock)}" for form in forms]
    cure = f"The rows do not settle the order of day, month and year. Add {' or '.join(options)}"
    return column.error(differs, "ambiguous", cure, AmbiguousError)


def _clock_format(clock: str) -> str:
    """Give the strftime codes for what follows a date, such as " 3:05 PM"."""
    hour = "%I" if clock.lower().endswith(("am", "pm")) else "%H"
    codes = {
        r"[-+]\d\d:?\d\d$": "%z",
        r"\d+:\d\d": f"{hour}:%M",
        r":\d\d": ":%S",
        r"\.\d+": "%.f",
        r"(?i)[ap]m$": "%p",
    }
    for pattern, code in codes.items():
        clock = re.sub(pattern, code, clock, count=1)
    return clock


def _time_of_day() -> pl.Expr:
    """Compute the time since midnight UTC from the parts that `_DAY_AND_CLOCK` finds."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    afternoon = pl.col("half").str.to_lowercase() == "pm"
    hour = (part("hour") % 12 + 12 * afternoon).fill_null(part("hour"))
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    minutes = 60 * hour + part("minute") - sign * (60 * part("zone_hour") + part("zone_minute"))
    return (1e6 * (60 * minutes + part("second"))).round().cast(pl.Int64).cast(pl.Duration("us"))

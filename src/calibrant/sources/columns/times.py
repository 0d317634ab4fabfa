"""Dates and times as people write them."""

import re
import warnings
from itertools import product

import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.columns.numbers import to_numbers
from calibrant.sources.columns.text import blank, to_text, unread, without_missing
from calibrant.sources.files.paths import POLARS_ERRORS
from calibrant.sources.table import AmbiguousError, Column
from calibrant.sources.wording import first_line, shell_word, shown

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

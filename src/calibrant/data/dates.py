"""Dates as people write them, in files and in Python alike.

This module needs polars, so the rest of its layer imports it only on meeting such text. Every
function takes stripped text with null for what is missing.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from itertools import product
from typing import TypeAlias

import polars as pl

from calibrant.core.errors import InputError
from calibrant.data.times import EXCEL_DAYS

Count: TypeAlias = Callable[[pl.Series], Counter[str]]
Enough: TypeAlias = Callable[[Counter[str]], bool]
# Adds up what a function counts in each batch of a longer column, until the total is enough.
# The first argument names the question, so that its answer can be kept.
Survey: TypeAlias = Callable[[str, Count, Enough], Counter[str]]

MOMENT = pl.Datetime("us")
EXCEL, UNIX = "excel", "%s"

_NUMBER = r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$"
_COMPACT = {"day": r"^(19|20)\d\d[01]\d[0-3]\d$", "month": r"^(19|20)\d\d(0[1-9]|1[0-2])$"}
_ISO_FORMATS = ["%F", *(f"%F{gap}%T%.f{zone}" for gap, zone in product("T ", ["", "%#z"]))]
# ISO 8601's times without colons or minutes, and its intervals, which stand for their start.
_RARE_ISO = {
    r"(\dT\d\d)(\d\d)(\d\d)": "${1}:${2}:${3}",
    r"(\dT\d\d)(\d\d)": "${1}:${2}",
    r"(\dT\d\d|^\d{4}-\d\d-\d\d \d\d)([-+Z]|$)": "${1}:00${2}",
    r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$": "${1}",
}
_HAS_RARE_ISO = r"\dT\d\d([^:]|$)|^\d{4}-\d\d-\d\d(/| \d\d([^:]|$))"
_DAY_AND_CLOCK = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?(?<day>.+?)"
    r"(?:(?:[T:]|,?\s+)(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d(?:[.,]\d+)?))?\s*(?<half>[ap]m)?"
    r"\s*(?:Z|UTC|GMT)?(?:(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
_MARKS = r"[-/.,'\s]+"
# In this order, these join the parts of a date by "-", and turn a quarter into its first month.
_RESPELLINGS = {
    r"(\d)(st|nd|rd|th)\b": "${1}",
    r"^[a-z]+\.?\s+\d\d$": "a day with no year",
    r"(\d)([a-z])": "${1}-${2}",
    r"([a-z])(\d)": "${1}-${2}",
    _MARKS: "-",
    r"sept-": "sep-",
    r"^(?:q-(\d)|(\d)-q)-(\d{4})$": "${3}-q-${1}${2}",
    **{rf"^(\d{{4}})-q-{quarter + 1}$": f"${{1}}-{3 * quarter + 1:02}" for quarter in range(4)},
    r"^(\d{4}-w-\d\d?)$": "${1}-1",
}
_MONTH_AND_NUMBER = r"^[a-z]+-\d\d$"
# The shape of a date once it is respelled, and the formats that it may be in.
_SHAPES = {
    r"^\d{4}-\d\d?-\d\d?$": ["%Y-%m-%d"],
    r"^\d{8}$": ["%Y%m%d"],
    r"^\d\d?-\d\d?-\d{4}$": ["%d-%m-%Y", "%m-%d-%Y"],
    r"^\d\d?-\d\d?-\d\d$": ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"],
    r"^\d\d?-[a-z]+-\d{4}$": ["%d-%B-%Y"],
    r"^\d\d?-[a-z]+-\d\d$": ["%d-%B-%y"],
    r"^[a-z]+-\d\d?-\d{4}$": ["%B-%d-%Y"],
    r"^\d{4}-[a-z]{3,}-\d\d?$": ["%Y-%B-%d"],
    r"^\d{4}-w-\d\d?-\d$": ["%G-w-%V-%u"],
    r"^\d{4}-\d\d$": ["%Y-%m"],
    r"^\d{4}-m-\d\d?$": ["%Y-m-%m"],
    _COMPACT["month"]: ["%Y%m"],
    r"^\d\d?-\d{4}$": ["%m-%Y"],
    r"^[a-z]+-\d{4}$": ["%B-%Y"],
    r"^\d{4}-[a-z]+$": ["%Y-%B"],
    _MONTH_AND_NUMBER: ["%B-%y"],
}
# Unix times count seconds, or thousandths, millionths or billionths of one. A count is taken to
# lie before the year 2286, and one after 2001 shows its own unit.
_UNIX_SCALES = [1e0, 1e3, 1e6, 1e9]
_RECENT, _LAST_SECOND = 1e9, 1e10
_LAST_EXCEL_DAY = 110_000


class DoubtfulDatesError(InputError):
    """The `rows` marked could be dates in each of the `formats`. The message says why."""

    def __init__(self, reason: str, rows: pl.Series, formats: list[str]) -> None:
        super().__init__(reason)
        self.rows, self.formats = rows, formats


def are_dates(text: pl.Series, survey: Survey | None = None) -> bool:
    """Tell dates, 20240131 among them, from plain numbers such as seasons."""
    kinds = _kinds(text)
    if survey and not _shows_kind(kinds):
        kinds = survey("kind of time", _kinds, _shows_kind)
    return "text" in kinds or "number" not in kinds


def _kinds(text: pl.Series) -> Counter[str]:
    text = text.drop_nulls()
    if not (text.head(1).str.contains(_NUMBER).all() and text.str.contains(_NUMBER).all()):
        return Counter(["text"])
    if (
        text.head(1).str.contains(_COMPACT["day"]).all()
        and text.str.contains(_COMPACT["day"]).all()
    ):
        return Counter(["day"] if len(text) else [])
    return Counter(["number"])


def _shows_kind(kinds: Counter[str]) -> bool:
    return "text" in kinds or "number" in kinds


def read_dates(text: pl.Series, form: str | None = None, survey: Survey | None = None) -> pl.Series:
    """Give moments in UTC, with null for what is not one. One with no zone is taken as it stands.

    `form` holds strftime codes, or is "excel". Where `text` is one batch of a column, `survey`
    lets it be read as the whole would be.
    """
    if form is None:
        return _in_any_format(text, survey)
    if form.lower() == EXCEL:
        days = _numbers(text)
        milliseconds = ((days - 25_569) * 86_400_000).round()
        return _moments(1_000 * milliseconds, days.is_between(1, _LAST_EXCEL_DAY))
    if form == UNIX:
        return _unix_times(text, survey)
    dates = _in_format(text, form)
    if "%Y" in form:
        # %Y would take 24 for the year 24.
        return _only(dates, (dates.dt.year() >= 1_000) | text.str.contains(r"\d{4}"))
    return dates


def _only(values: pl.Series, wanted: pl.Series) -> pl.Series:
    return pl.select(pl.when(wanted).then(values)).to_series()


def _numbers(text: pl.Series) -> pl.Series:
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _moments(microseconds: pl.Series, is_sound: pl.Series) -> pl.Series:
    return _only(microseconds, is_sound).round().cast(pl.Int64).cast(MOMENT)


def _unix_times(text: pl.Series, survey: Survey | None) -> pl.Series:
    ticks = _numbers(text)
    scales = _unix_scales(ticks)
    if not ((ticks >= _RECENT * scales) | (ticks == 0)).all():
        # An early count does not show its unit, so the commonest decides for all.
        seen = survey(UNIX, _unix_units, lambda _: False) if survey else _unix_units(text)
        commonest = max(_UNIX_SCALES, key=lambda scale: seen[str(scale)])
        if not seen[str(commonest)]:
            reason = "As Unix times, they would all lie in 1970."
            raise DoubtfulDatesError(reason, text.is_not_null(), list(seen))
        scales = pl.repeat(commonest, len(ticks), eager=True)
    return _moments(ticks * (1e6 / scales), ticks.abs() < _LAST_SECOND * scales)


def _unix_scales(ticks: pl.Series) -> pl.Series:
    """Give the coarsest unit in which each count is before the year 2286."""
    limits = pl.Series([_LAST_SECOND * scale for scale in _UNIX_SCALES[:-1]])
    return pl.Series(_UNIX_SCALES).gather(limits.search_sorted(ticks.abs().fill_null(0), "right"))


def _unix_units(text: pl.Series) -> Counter[str]:
    """Count the numbers by their coarsest unit, or by the other format that they seem to be in."""
    ticks = _numbers(text)
    units = _unix_scales(ticks).replace_strict({scale: str(scale) for scale in _UNIX_SCALES})
    guess = (
        pl.when(ticks.is_between(*EXCEL_DAYS)).then(pl.lit(EXCEL))
        .when(text.str.contains(_COMPACT["day"])).then(pl.lit("%Y%m%d"))
        .when(text.str.contains(_COMPACT["month"])).then(pl.lit("%Y%m"))
        .when(ticks != 0).then(units)
    )  # fmt: skip
    return Counter(dict(pl.select(unit=guess)["unit"].drop_nulls().value_counts().rows()))


def _in_format(text: pl.Series, form: str) -> pl.Series:
    # polars warns of codes that Python reads otherwise, and then reads them as they were meant.
    with warnings.catch_warnings(action="ignore", category=pl.exceptions.ChronoFormatWarning):
        return text.str.to_datetime(form, time_unit="us", strict=False).cast(MOMENT)


def _in_any_format(text: pl.Series, survey: Survey | None) -> pl.Series:
    if text.str.contains(r"^\d{4}-").all():
        for form in _ISO_FORMATS:  # The usual case, and much the faster.
            if _in_format(text.drop_nulls().head(1), form).is_not_null().all():
                dates = _in_format(text, form)
                if dates.count() == text.count():
                    return dates
    parts = _day_and_clock(text)
    written = parts["day"].unique().drop_nulls()
    days = _respelled(written)
    dates = pl.repeat(None, len(days), dtype=MOMENT, eager=True)
    for shape in _SHAPES:
        if not days.str.contains(shape).any():
            continue
        shaped = _only(days, days.str.contains(shape))
        best, *rivals = forms = _best_formats(shape, shaped, survey)
        reading = _days_in(shaped, best)
        for rival in rivals:
            if (differs := reading.ne_missing(_days_in(shaped, rival))).any():
                rows = parts["day"].is_in(written.filter(differs).implode()).fill_null(False)
                raise _doubt(text.filter(rows)[0], parts["day"].filter(rows)[0], rows, forms)
        if not (dates := dates.fill_null(reading)).has_nulls():
            break
    midnights = parts["day"].replace_strict(written, dates, default=None, return_dtype=MOMENT)
    return midnights + parts.select(_time_of_day()).to_series()


def _day_and_clock(text: pl.Series) -> pl.DataFrame:
    if text.str.contains(_HAS_RARE_ISO).any():
        for pattern, spelling in _RARE_ISO.items():
            text = text.str.replace(pattern, spelling)
    return text.str.extract_groups(_DAY_AND_CLOCK).struct.unnest()


def _respelled(written: pl.Series) -> pl.Series:
    if not written.str.contains("[A-Za-z]").any():
        return written.str.replace_all(_MARKS, "-")
    days = pl.first().str.to_lowercase()
    for pattern, spelling in _RESPELLINGS.items():
        days = days.str.replace_all(pattern, spelling)
    return written.to_frame().select(days).to_series()


def _days_in(days: pl.Series, form: str) -> pl.Series:
    """Read respelled dates. A month stands for its first day."""
    if "%d" in form or "%u" in form:
        return _in_format(days, form)
    return _in_format(days + "-1", form + "-%d")


def _best_formats(shape: str, days: pl.Series, survey: Survey | None) -> list[str]:
    """List the formats that fit the most of a column's dates of one shape."""
    forms = _SHAPES[shape]

    def counted(count: Count, enough: Enough) -> Counter[str]:
        def in_batch(text: pl.Series) -> Counter[str]:
            some = _respelled(_day_and_clock(text)["day"].unique())
            return count(some.filter(some.str.contains(shape)))

        return survey(shape, in_batch, enough) if survey else count(days.drop_nulls())

    def fits(some: pl.Series) -> Counter[str]:
        return Counter({form: _days_in(some, form).count() for form in forms})

    def leaders(counts: Counter[str]) -> list[str]:
        return [form for form in forms if counts[form] == max(counts.values(), default=0)]

    if shape == _MONTH_AND_NUMBER:
        spellings = list(counted(Counter, lambda _: False))
        return [*forms, "%B-%d"] if _may_be_days(spellings) else forms
    if len(forms) == 1:
        return forms
    return leaders(counted(fits, lambda counts: len(leaders(counts)) == 1))


def _may_be_days(spellings: list[str]) -> bool:
    """Tell whether the numbers in Oct-01 and the like could well be days, and not years."""
    months, numbers = map(set, zip(*(day.split("-") for day in spellings), strict=True))
    as_years = _days_in(pl.Series(spellings), "%B-%y").drop_nulls().to_numpy()
    if max(numbers) > "31" or not len(as_years):
        return False
    # A series of months has one at least each quarter.
    is_series = (as_years.max() - as_years.min()).item() <= timedelta(92 * (len(as_years) - 1))
    return not is_series or numbers == {"01"} or len(numbers) > max(len(months), 3)


def _doubt(text: str, day: str, rows: pl.Series, forms: list[str]) -> DoubtfulDatesError:
    """Spell the formats as the first row in doubt is spelled."""
    mark = next((char for char in day if not char.isalnum()), "")
    clock = _clock_format(text.partition(day)[2])
    # A format with no year is no cure.
    spelled = [
        form.replace("-", mark).replace("%B", "%b") + clock for form in forms if "y" in form.lower()
    ]
    return DoubtfulDatesError(
        "The rows do not settle the order of day, month and year.", rows, spelled
    )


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

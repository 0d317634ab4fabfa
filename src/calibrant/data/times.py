"""Times, and the calendar units or steps of equal length that cut them into periods."""

import datetime
import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from calibrant.core.arrays import Array, Column, Floats, as_floats, as_vector
from calibrant.core.errors import InputError, require_choice
from calibrant.data.groups import encode

Unit: TypeAlias = Literal["hour", "day", "week", "month", "quarter", "year", "decade"]

# By default, the finest unit that gives at most this many periods.
_MOST_PERIODS = 36

# Each unit as NumPy's unit, how many of those it spans, and a shift that aligns its start.
# NumPy counts from Thursday, 1 January 1970; weeks start on Mondays.
_CALENDAR = {
    "hour": ("h", 1, 0),
    "day": ("D", 1, 0),
    "week": ("D", 7, 3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("Y", 1, 0),
    "decade": ("Y", 10, 0),
}


def require_time(time: Column, every: Unit | float | None) -> None:
    if every is not None and time is None:
        raise InputError("every sets the length of a period, so it needs a time column too.")


def as_times(column: Column, name: str, length: int) -> Array:
    """Return datetimes in UTC, or plain numbers such as seasons."""
    import narwhals as nw

    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and getattr(series.dtype, "time_zone", None):
        column = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
    array = as_vector(column, name, length)
    if array.dtype.kind != "O":
        return array if array.dtype.kind == "M" else as_floats(array, name).astype(np.float64)
    coded = encode(array, name)
    if coded.values == [None] and isinstance(series, nw.Series) and series.dtype == nw.String:
        # One batch of a column of dates may have none.
        return np.full(length, "NaT", "M8[us]")
    try:
        return np.array([np.nan if v is None else v for v in coded.values], float)[coded.codes]
    except (TypeError, ValueError):
        return np.array([_moment(v, name) for v in coded.values], "M8[us]")[coded.codes]


def _moment(value: Any, name: str) -> datetime.datetime | None:
    if value is None:
        return None
    text = str(value).strip()
    try:
        # A month, such as 2026-03, stands for its first day.
        moment = datetime.datetime.fromisoformat(f"{text}-01" if len(text) == 7 else text)
    except ValueError:
        raise InputError(
            f"{name} holds {value!r}, which is not a date written as 2026-03-31. "
            "Convert the column to dates first."
        ) from None
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if moment.tzinfo else moment


_Cut: TypeAlias = tuple[Array, Callable[[int], tuple[str, str]]]


def cut_times(
    name: str, times: Array, every: Unit | float | None, sizes: Floats | None = None
) -> _Cut:
    """Number the period of each time, and give what names a period's first and last part.

    `sizes` says how many rows have each time, where that is not one.
    """
    if times.dtype.kind != "M":
        return _cut_numbers(name, times, every)
    return _cut_dates(name, times, _default_unit(times, sizes) if every is None else every)


def default_length(times: Array) -> str | float:
    """Choose a length as an audit does, but one that also suits times still to come."""
    if times.dtype.kind == "M":
        return _default_unit(times)
    distinct = np.unique(times)
    if len(distinct) == 1 or (len(distinct) <= _MOST_PERIODS and not (distinct % 1).any()):
        return 1.0
    return _round_step(np.ptp(distinct) / (_MOST_PERIODS - 1))


def _cut_dates(name: str, dates: Array, every: str | float) -> _Cut:
    require_choice(f"With dates in {name}, every", every, get_args(Unit))
    unit = str(every)

    def span_of(period: int) -> tuple[str, str]:
        start = start_of(period, unit)
        label = str(start)
        if unit == "week":
            label = f"{start.item():%G-W%V}"
        elif unit == "quarter":
            label = f"{label[:-3]}-Q{period % 4 + 1}"
        elif unit == "hour":
            label = f"{label.replace('T', ' ')}:00"
        return label, str(start + 9) if unit == "decade" else label

    return _index(dates, unit), span_of


def _index(dates: Array, unit: str) -> Array:
    base, length, shift = _CALENDAR[unit]
    return (dates.astype(f"M8[{base}]").view(np.int64) + shift) // length


def start_of(period: int | Array, unit: str) -> Array:
    """Return the first moment of the period that `cut_times` gave this number."""
    base, length, shift = _CALENDAR[unit]
    return np.asarray(period * length - shift).astype(f"M8[{base}]")


def _default_unit(dates: Array, sizes: Floats | None = None) -> str:
    # A stray date, such as 1900-01-01 for "unknown", must not make all periods coarse.
    ticks = np.quantile(dates.view(np.int64), [0.002, 0.998], method="inverted_cdf", weights=sizes)
    ends = ticks.view(dates.dtype)
    units = [unit for unit in _CALENDAR if unit != "hour" or _have_hours(dates)]
    return next((u for u in units if np.ptp(_index(ends, u)) < _MOST_PERIODS), units[-1])


def _have_hours(dates: Array) -> bool:
    return bool((dates != dates.astype("M8[D]")).any())


def _cut_numbers(name: str, numbers: Floats, every: Unit | float | None) -> _Cut:
    if every is None and len(distinct := np.unique(numbers)) <= _MOST_PERIODS:
        return np.searchsorted(distinct, numbers), lambda i: (f"{distinct[i]:.12g}",) * 2
    step = _round_step(np.ptp(numbers) / (_MOST_PERIODS - 1)) if every is None else every
    if isinstance(step, str) and numbers.min() >= 1000 and numbers.max() <= 3000:
        step = {"year": 1, "decade": 10}.get(step, step)
    if isinstance(step, str) or not np.abs(numbers).max() / 2**53 < step < math.inf:
        raise InputError(
            f"{name} holds numbers, not dates, so every must be a length above 0, such as 5; "
            f"got {every!r}."
        )
    length = step
    # Whole numbers from 1920 up to 1925 read better as "1920 to 1924".
    reach = length - (length % 1 == 0 and not (numbers % 1).any())
    index = np.floor(numbers / length + 1e-9).astype(np.int64)
    return index, lambda i: (f"{i * length:.12g}", f"{i * length + reach:.12g}")


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least)

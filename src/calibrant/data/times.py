"""Times, and the calendar units or steps of equal length that cut them into periods."""

import datetime
import math
import sys
from collections.abc import Callable
from typing import Literal, TypeAlias, get_args

import numpy as np

from calibrant.core.arrays import Array, Column, Floats, as_floats, as_vector
from calibrant.core.errors import InputError, require_choice
from calibrant.data.groups import encode
from calibrant.data.missing import MISSING

Unit: TypeAlias = Literal["hour", "day", "week", "month", "quarter", "year", "decade"]

# By default, the finest unit that gives at most this many periods.
_MOST_PERIODS = 36

# Numbers that would be dates from about 1955 to 2065, and from 1985 to 2065.
EXCEL_DAYS = (20_000, 60_000)
_UNIX_SECONDS = (5e8, 3e9)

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


def require_time(time: Column | None, every: Unit | float | None) -> None:
    if every is not None and time is None:
        raise InputError("every sets the length of a period, so it needs a time column too.")


def as_times(column: Column, name: str, length: int) -> Array:
    """Return datetimes in UTC, or plain numbers such as seasons. Text is read as in a file."""
    import narwhals as nw

    pandas = sys.modules.get("pandas")
    if pandas and isinstance(getattr(column, "dtype", None), pandas.PeriodDtype):
        column = pandas.PeriodIndex(column).start_time
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and getattr(series.dtype, "time_zone", None):
        column = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
    array = as_vector(column, name, length)
    if array.dtype.kind == "M":
        return array
    if array.dtype.kind not in "OUST" and not _may_be_compact_dates(array):
        return as_floats(array, name).astype(np.float64)
    codes, values = encode(array, name)
    present = [value for value in values if value is not None]
    if not present and not (isinstance(series, nw.Series) and series.dtype == nw.String):
        return np.full(length, np.nan)
    if all(isinstance(value, datetime.date) or hasattr(value, "start_time") for value in present):
        # One batch of a column of dates may have none.
        return np.array(list(map(_moment, values)), "M8[us]")[codes]
    return _read_text(values, name)[codes]


def _may_be_compact_dates(numbers: Array) -> bool:
    """Recognise integers as long as 20240131."""
    if numbers.dtype.kind not in "iu" or not len(numbers):
        return False
    return bool(19_000_000 < numbers.min() <= numbers.max() < 21_000_000)


def _moment(value: object) -> object:
    """A pandas Period stands for its start."""
    moment = getattr(value, "start_time", value)
    if isinstance(moment, datetime.datetime) and moment.tzinfo:
        return moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return moment


def _read_text(values: list[object], name: str) -> Array:
    import polars as pl

    from calibrant.data.dates import DoubtfulDatesError, are_dates, read_dates

    cells = [v.decode("latin-1") if isinstance(v, bytes) else str(_moment(v)) for v in values]
    cells = [cell.strip() for cell in cells]
    text = pl.Series([None if cell.lower() in MISSING else cell for cell in cells], dtype=pl.String)
    try:
        times = read_dates(text) if are_dates(text) else text.cast(pl.Float64, strict=False)
    except DoubtfulDatesError as doubt:
        raise InputError(
            f"{name} holds {text.filter(doubt.rows)[0]!r}, which is ambiguous. {doubt} Convert the "
            f"column to dates first, with the format {' or '.join(map(repr, doubt.formats))}."
        ) from None
    for cell in text.filter(times.is_null()).drop_nulls().head(1):
        raise InputError(
            f"{name} holds {cell!r}, which is not a date written as 2026-03-31 or in another "
            "usual way. Correct it, or convert the column to dates first."
        )
    return times.to_numpy()


def as_months(numbers: Array) -> Array | None:
    """Give numbers such as 202401 as months, if all can be. Until then, they might be weeks."""
    if numbers.dtype.kind == "M" or not 190_000 < numbers.min() <= numbers.max() < 210_000:
        return None
    year, month = np.divmod(numbers, 100)
    if not np.isin(month, range(1, 13)).all():
        return None
    return np.asarray((year - 1970) * 12 + month - 1, np.int64).astype("M8[M]").astype("M8[us]")


def time_note(name: str, times: Array) -> str | None:
    """Point out plain numbers that look like dates, and say how to make them so."""
    if times.dtype.kind == "M" or not (known := np.isfinite(times)).any():
        return None
    low, high = times[known].min(), times[known].max()
    if EXCEL_DAYS[0] <= low and high <= EXCEL_DAYS[1]:
        kind, form = "Excel's serial dates", "excel"
    elif as_months(times[known]) is not None:
        kind, form = "months", "%Y%m"
    elif any(_UNIX_SECONDS[0] <= high / 1_000**unit <= _UNIX_SECONDS[1] for unit in range(4)):
        kind, form = "Unix times", "%s"
    else:
        return None
    return (
        f"If the numbers in {name} are {kind}, add --date-format {form} "
        "(or convert them to dates in Python)."
    )


_Cut: TypeAlias = tuple[Array, Callable[[int], tuple[str, str]]]


def cut_times(
    name: str, times: Array, every: Unit | float | None, sizes: Floats | None = None
) -> _Cut:
    """Number the period of each time, and give what names a period's first and last part.

    `sizes` says how many rows have each time, where that is not one.
    """
    if times.dtype.kind != "M":
        return _cut_numbers(name, times, every)
    return _cut_dates(name, times, default_length(times, sizes) if every is None else every)


def default_length(times: Array, sizes: Floats | None = None) -> str | float:
    """Choose the length of a period. For numbers, it is one that suits those still to come."""
    if times.dtype.kind == "M":
        return max(_default_unit(times, sizes), _written_unit(times), key=list(_CALENDAR).index)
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


def _default_unit(dates: Array, sizes: Floats | None) -> str:
    # A stray date, such as 1900-01-01 for "unknown", must not make all periods coarse.
    ticks = np.quantile(dates.view(np.int64), [0.002, 0.998], method="inverted_cdf", weights=sizes)
    ends = ticks.view(dates.dtype)
    units = [unit for unit in _CALENDAR if unit != "hour" or _have_hours(dates)]
    return next((u for u in units if np.ptp(_index(ends, u)) < _MOST_PERIODS), units[-1])


def _written_unit(dates: Array) -> str:
    """Recognise months, quarters or years by their first days, which are not to pass for weeks."""
    for unit in ("year", "quarter", "month"):
        if all((start_of(_index(some, unit), unit) == some).all() for some in (dates[:9], dates)):
            return unit if dates.min() < dates.max() else "hour"
    return "hour"


def _have_hours(dates: Array) -> bool:
    return bool((dates != dates.astype("M8[D]")).any())


def _cut_numbers(name: str, numbers: Floats, every: Unit | float | None) -> _Cut:
    if every is None and len(distinct := np.unique(numbers)) <= _MOST_PERIODS:
        return np.searchsorted(distinct, numbers), lambda i: (f"{distinct[i]:.12g}",) * 2
    step = _round_step(np.ptp(numbers) / (_MOST_PERIODS - 1)) if every is None else every
    if isinstance(step, str) and numbers.min() >= 1000 and numbers.max() <= 3000:
        step = {"year": 1, "decade": 10}.get(step, step)
    if isinstance(step, str) or not np.abs(numbers).max() / 2**53 < step < math.inf:
        problem = (
            f"{name} holds numbers, not dates, so every must be a length above 0, such as 5; "
            f"got {every!r}."
        )
        raise InputError(" ".join(filter(None, [problem, time_note(name, numbers)])))
    length = step
    # Whole numbers from 1920 up to 1925 read better as "1920 to 1924".
    reach = length - (length % 1 == 0 and not (numbers % 1).any())
    index = np.floor(numbers / length + 1e-9).astype(np.int64)
    return index, lambda i: (f"{i * length:.12g}", f"{i * length + reach:.12g}")


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least)

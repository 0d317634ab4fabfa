"""Periods in time: their labels, when each has matured, and whether new rows may replace one.

Labels stay the same from run to run, and no stored row is lost without a word.
"""

import datetime
import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from calibrant.core.arrays import Array, Flags
from calibrant.core.errors import InputError
from calibrant.core.wording import span_label
from calibrant.data.times import as_times, cut_times, start_of
from calibrant.monitor.history import Period

_DURATION = re.compile(r"(\d{1,5}(?:\.\d+)?)\s*(h|hours?|d|days?|w|weeks?)?")
_SECONDS = {"h": 3_600, "d": 86_400, "w": 604_800}
_YEARS = {"year": 1.0, "decade": 10.0}

_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class Schedule:
    """`every` is a calendar unit or a length. `wait` is None where periods need not mature."""

    every: Any
    as_of: Any
    wait: Any

    def numbers(self, times: Array) -> Array:
        """Number each time's period."""
        return self._cut(times)[0]

    def label(self, time: Any) -> str:
        (number,), span_of = self._cut(np.array([time]))
        return span_label(*span_of(int(number)))

    def has_matured(self, time: Any) -> bool:
        """Say whether the period of this time ended at least `wait` before `as_of`."""
        return self.is_mature(int(self.numbers(np.array([time]))[0]))

    def is_mature(self, period: int) -> bool:
        """Say the same of the period that has this number."""
        if self.wait is None:
            return True
        after = period + 1
        if are_dates(self.as_of):
            return bool(start_of(after, self.every) + self.wait <= self.as_of)
        return bool(after * _YEARS.get(self.every, self.every) + self.wait <= self.as_of)

    def _cut(self, times: Array) -> tuple[Array, Any]:
        if not are_dates(times) and (isinstance(self.every, str) or self.every % 1 == 0):
            # Otherwise a period's label would depend on whether its times happen to be whole.
            times = np.floor(times)
        return cut_times("--time", times, self.every)


def are_dates(times: Any) -> bool:
    return bool(np.asarray(times).dtype.kind == "M")


def require_same_kind(name: str, given: Any, times: Array) -> None:
    if given is not None and are_dates(given) != are_dates(times):
        kind, other = ("dates", "plain numbers")[:: 1 if are_dates(times) else -1]
        raise InputError(f"--time holds {kind}, but {name} has {other}. Use one kind for both.")


def read_moment(text: str, name: str) -> Any:
    """Read `now`, an ISO date or time, or a plain number."""
    given = datetime.datetime.now(datetime.UTC) if text.strip().lower() == "now" else text
    (moment,) = as_times(np.array([given], object), name, 1)
    if not np.isfinite(moment):
        raise InputError(f"{name} must be a date such as 2026-03-31, or now; got {text!r}.")
    return moment


def read_wait(text: str, in_dates: bool) -> Any:
    """Read a delay such as `30d`, or a plain number where the times are such."""
    found = _DURATION.fullmatch(text.strip().lower())
    if found and not in_dates and not found[2]:
        return float(found[1])
    if found and in_dates and (found[2] or not float(found[1])):
        return np.timedelta64(round(float(found[1]) * _SECONDS[(found[2] or "d")[0]]), "s")
    form = (
        "hours, days or weeks, as in 12h, 30d or 2w" if in_dates else "a plain number, as --time is"
    )
    raise InputError(f"Cannot read --mature-after {text!r}. Give {form}.")


class Copy(Enum):
    """How new rows stand to the stored period."""

    WHOLE = auto()
    SHORTER = auto()
    TRUNCATED = auto()


def span_of(period: Period) -> list[Array]:
    """Give the times of the first and the last row, if they were stored."""
    return [read_moment(text, "the state") for text in period.span]


def beyond(stored: Period, times: Array) -> Flags:
    """Mark the times that lie outside those of the stored rows."""
    if not stored.span:
        return np.zeros(len(times), bool)
    start, end = span_of(stored)
    return np.asarray((times < start) | (times > end))


def compare(stored: Period, first: Array, last: Array, cases: int, fullest: int) -> Copy:
    """Judge a copy by its first and last time and its cases. Refuse one that is no copy at all.

    `fullest` is the most cases that the period ever had: measured against the stored ones, a
    sliding window could wear it away a little at a time.
    """
    if not stored.span:
        return Copy.WHOLE
    start, end = span_of(stored)
    if first > end or last < start:
        raise InputError(
            f"The state holds {stored.label} from {stored.span[0]} to {stored.span[1]}, and these "
            f"files hold another part of it, from {written(first)} to {written(last)}. A period is "
            "replaced whole, so give all of its files. To keep only the new rows, add --replace."
        )
    if first <= start and last >= end:
        return Copy.WHOLE
    return Copy.TRUNCATED if cases < _NEARLY_ALL * fullest else Copy.SHORTER


def written(time: Array) -> str:
    """Write a time exactly, with no needless zeros."""
    text = str(time).removesuffix(".000000").removesuffix(".0")
    return text.removesuffix("T00:00:00")

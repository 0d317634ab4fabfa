"""Whether new rows may take the place of a stored period. Nothing is lost without a word."""

from enum import Enum, auto

import numpy as np

from calibrant.core.arrays import Array, Flags
from calibrant.core.errors import InputError
from calibrant.monitor.history import Period
from calibrant.monitor.schedule import read_moment

_NEARLY_ALL = 0.9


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

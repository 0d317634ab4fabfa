"""What a monitor remembers."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from calibrant.core.arrays import Floats, Ints
from calibrant.monitor.summary import COLUMNS

# A column and its value, with None for missing. The whole has no column.
SliceKey = tuple[str, str | None]
WHOLE: SliceKey = ("", None)

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True, eq=False)
class Period:
    """`summaries` has a row for each of `slices`, and none while the period is pending.

    `watch` numbers the watch that it counts in. `span` holds the times of its first and last row.
    """

    label: str
    watch: int
    cases: int
    slices: Ints
    summaries: Floats
    counts: Floats
    means: Floats
    span: tuple[str, ...] = ()

    @property
    def is_pending(self) -> bool:
        return not len(self.slices)

    @cached_property
    def shape(self) -> tuple[tuple[str, ...], tuple[int, ...]]:
        """The words and the numbers of the label."""
        parts = re.split(r"(\d{1,18})", self.label)
        return tuple(parts[::2]), tuple(map(int, parts[1::2]))


@dataclass(frozen=True)
class Watch:
    """A watch that has ended: after which period, why, and the alarms that it had raised."""

    last_period: str | None
    reason: str
    alarms: tuple[str, ...]


@dataclass
class History:
    """`settings` holds what a caller wants to stay the same from run to run."""

    slices: dict[SliceKey, int] = field(default_factory=lambda: {WHOLE: 0})
    periods: dict[str, Period] = field(default_factory=dict)
    watches: list[Watch] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)

    def is_closed(self, stored: Period, is_judged: bool) -> bool:
        """Say whether a period stays as it is when its rows come again, judged or not.

        Ended watches are history, and a retry without labels must not erase those that came.
        """
        return not stored.is_pending and (stored.watch < len(self.watches) or not is_judged)

    def in_order(self) -> list[Period]:
        """Sort labels such as 2026-W9 by their numbers. Labels such as "Jan" stay as they came."""
        periods = list(self.periods.values())
        if all(_NUMBER.fullmatch(period.label) for period in periods):
            return sorted(periods, key=lambda period: float(period.label))
        words = {period.shape[0] for period in periods}
        # In 31/01/2026, the first number is not the one that matters most.
        day_first = any(
            len(p.shape[1]) > 1 and p.shape[1][0] < 32 < p.shape[1][-1] for p in periods
        )
        return periods if len(words) > 1 or day_first else sorted(periods, key=lambda p: p.shape[1])

    def table(self, periods: list[Period]) -> Floats:
        """Lay summaries out by period, slice and column, with zeros where a slice had no rows."""
        table = np.zeros((len(periods), len(self.slices), len(COLUMNS)))
        if periods:
            place = np.arange(len(periods)).repeat([len(period.slices) for period in periods])
            slices = np.concatenate([period.slices for period in periods])
            table[place, slices] = np.concatenate([period.summaries for period in periods])
        return table

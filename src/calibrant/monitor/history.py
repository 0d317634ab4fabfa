"""What a monitor remembers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from calibrant.core.arrays import Floats, Ints
from calibrant.data import groups
from calibrant.monitor.summary import CASES, WIDTH

# A column and its value, with None for missing. The whole has no column.
SliceKey = tuple[str, str | None]
WHOLE: SliceKey = ("", None)
# The same as rows give it, where the value may be a number.
GivenKey = tuple[str, object]

Value = TypeVar("Value")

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
    """A watch that has ended.

    Attributes
    ----------
    last_period : str or None
        The last period that it judged.
    reason : str
        Why it ended, as given to `Monitor.acknowledge`.
    alarms : tuple of str
        The alarms that it had raised, in words.
    """

    last_period: str | None
    reason: str
    alarms: tuple[str, ...]


@dataclass
class History:
    """`settings` holds what a caller wants to stay the same from run to run.

    Slices are named by text. `texts` holds those that look like whole numbers but came as text.
    """

    slices: dict[SliceKey, int] = field(default_factory=lambda: {WHOLE: 0})
    periods: dict[str, Period] = field(default_factory=dict)
    watches: list[Watch] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    texts: set[SliceKey] = field(default_factory=set)

    def is_closed(self, stored: Period, is_judged: bool) -> bool:
        """Say whether a period stays as it is when its rows come again, judged or not.

        Ended watches are history, and a retry without labels must not erase those that came.
        """
        return not stored.is_pending and (stored.watch < len(self.watches) or not is_judged)

    @property
    def notes(self) -> tuple[str, ...]:
        """Point out slices whose names differ only in case."""
        columns = _by_column(self.slices).items()
        return tuple(note for name, values in columns for note in groups.case_notes(name, values))

    def keys_for(self, given: Sequence[GivenKey]) -> list[SliceKey]:
        """Find the stored slice that each of a period's groups carries on, or name a new one."""
        stored = _by_column(self.slices)
        found = {
            name: self._carried_on(name, values, stored[name])
            for name, values in _by_column(given).items()
        }
        return [(name, next(found[name])) for name, _ in given]

    def _carried_on(
        self, name: str, values: list[object], stored: list[str | None]
    ) -> Iterator[str | None]:
        keys = groups.group_keys([*values, *self._as_given(name, stored)])
        given, alike = keys[: len(values)], defaultdict(list)
        # Only classes can share a key, and they are told apart by their own rules.
        if len(set(given)) == len(given):
            for key, text in zip(keys[len(values) :], stored, strict=True):
                alike[key].append(text)
        for key, value in zip(given, values, strict=True):
            if key in alike:
                yield self._fullest(name, alike[key])
                continue
            if isinstance(value, str) and groups.WHOLE.fullmatch(key or ""):
                self.texts.add((name, value))
            yield None if value is None else str(value)

    def _as_given(self, name: str, stored: list[str | None]) -> Iterator[object]:
        """Turn stored texts back into numbers, but for a 7 that is stored beside 007."""
        keys = [groups.key_of(text) or "" for text in stored]
        padded = {groups.unpadded(key) for key in keys if key.startswith("0") and key != "0"}
        for text, key in zip(stored, keys, strict=True):
            is_text = key in padded or (name, text) in self.texts
            yield int(key) if groups.WHOLE.fullmatch(key) and not is_text else text

    def _fullest(self, name: str, values: list[str | None]) -> str | None:
        """Choose by cases, where a state holds several spellings of one group."""
        if len(values) == 1:
            return values[0]
        places = [self.slices[name, value] for value in values]
        cases = np.zeros(len(self.slices))
        for period in self.periods.values():
            cases[period.slices] += period.summaries[:, CASES]
        return values[cases[places].argmax()]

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
        table = np.zeros((len(periods), len(self.slices), WIDTH))
        if periods:
            place = np.arange(len(periods)).repeat([len(period.slices) for period in periods])
            slices = np.concatenate([period.slices for period in periods])
            table[place, slices] = np.concatenate([period.summaries for period in periods])
        return table


def _by_column(keys: Iterable[tuple[str, Value]]) -> defaultdict[str, list[Value]]:
    columns = defaultdict(list)
    for name, value in keys:
        columns[name].append(value)
    return columns

"""Add a log of many periods to a monitor, beside the periods that it holds already."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from calibrant.core.arrays import Array, Floats
from calibrant.core.errors import InputError, counted, listing
from calibrant.core.result import LeftOut
from calibrant.data.dataset import Dataset
from calibrant.data.groups import encode
from calibrant.monitor.history import Period
from calibrant.monitor.logs.log import ABSENT, Log
from calibrant.monitor.monitor import Monitor
from calibrant.monitor.pieces import Pieces
from calibrant.monitor.schedule import Copy, Schedule, are_dates, beyond, compare, span_of, written
from calibrant.monitor.state import Memory
from calibrant.monitor.status import Delay, delay_sums, delays_of
from calibrant.monitor.summary import CASES, UNLABELLED

# From rows as they were logged to rows with the probabilities to watch.
Transform = Callable[[Log], Dataset]


@dataclass(frozen=True)
class _Extent:
    """A first look at a period. Its times are those of the rows that lie within it.

    `moved` counts the others, which their clusters brought. `heaviest` is the largest weight.
    """

    first: Array
    last: Array
    rows: int
    cases: int
    moved: int
    heaviest: float


@dataclass
class Ingestion:
    """One run, and what the user should know about it.

    `unwatched` names the groups that only `transform` needs. With `replace`, new rows take a
    stored period's place whatever is lost.
    """

    monitor: Monitor
    memory: Memory
    schedule: Schedule
    transform: Transform
    has_outcomes: bool
    has_label_times: bool
    unwatched: tuple[str, ...] = ()
    missing_means_no: bool = False
    replace: bool = False
    notices: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    delays: tuple[Delay, ...] = ()
    _moved: int = 0
    _kept: dict[str, int] = field(default_factory=dict)
    _unseen: dict[str, int] = field(default_factory=dict)
    _thinned: list[str] = field(default_factory=list)
    _delay_sums: list[Floats] = field(default_factory=list)

    def run(self, periods: Iterable[tuple[int, Pieces[Log]]]) -> None:
        """Take each period's number and rows, in the order of time."""
        given = {self._add(number, pieces) for number, pieces in periods}
        if self._moved:
            self.notices.append(
                f"A cluster counts in one period only, so {counted(self._moved, 'row')} went to "
                "the period in which their cluster first appears. If outcomes are fresh each time, "
                "add the date to --cluster."
            )
        if self._delay_sums:
            in_days = are_dates(self.schedule.as_of)
            self.delays = delays_of(np.sum(self._delay_sums, axis=0), in_days)
        self.left_out.append(LeftOut(sum(self._kept.values()), "in truncated copies of periods"))
        self.left_out.append(
            LeftOut(sum(self._unseen.values()), "that came after their period closed")
        )
        overdue = [
            label
            for label, period in self.monitor.history.periods.items()
            if period.is_pending and period.span and label not in given
            if self.schedule.wait is not None and self.schedule.has_matured(span_of(period)[0])
        ]
        kept = list(self._kept)
        remarks = {
            "Kept as stored, since these files hold only a part (--replace overrides)": kept,
            "Replaced by a copy with fewer cases, fewer labels or a shorter span": self._thinned,
            "Matured, but still pending until a run is given their files": overdue,
        }
        self.notices += [f"{text}: {listing(found)}." for text, found in remarks.items() if found]

    def _add(self, number: int, pieces: Pieces[Log]) -> str:
        extent, history = _extent(pieces), self.monitor.history
        label = self.schedule.label(extent.first)
        self._moved += extent.moved
        is_judged = self.has_outcomes and self.schedule.is_mature(number)
        stored = history.periods.get(label)
        copy = Copy.WHOLE
        is_closed = stored is not None and history.is_closed(stored, is_judged)
        if stored and is_closed:
            unseen = (beyond(stored, _own_times(rows)).sum() for rows in pieces)
            self._unseen[label] = int(sum(unseen))
        elif stored:
            copy = self._compare(stored, extent.first, extent.last, extent.cases)
        if copy is Copy.TRUNCATED:
            self._kept[label] = extent.rows
            return label

        if is_judged and self.has_label_times:
            self._delay_sums.append(sum(map(self._delays_in, pieces), np.zeros(1)))
        if is_closed:
            return label
        given = pieces.map(partial(self._arrivals, is_judged, extent.heaviest))
        span = written(extent.first), written(extent.last)
        self.monitor.add_pieces(given, label, is_judged, span)
        added = history.periods[label]
        if added is not stored and label in self.memory.unpriced:
            self.memory.unpriced.remove(label)
        if stored and (
            copy is Copy.SHORTER
            or added.cases < stored.cases
            or _labelled(added) < _labelled(stored)
        ):
            self._thinned.append(label)
        return label

    def _arrivals(self, is_judged: bool, heaviest: float, log: Log) -> Dataset:
        """Reading has checked the weights and coded the groups, alike for all pieces."""
        rows, known = self.transform(log), np.zeros(len(log.time), bool)
        if self.missing_means_no and rows.classes:
            raise InputError("--missing-means-no needs one event. Leave it out for many classes.")
        if is_judged and log.outcome is not None:
            known = log.outcome >= 0
            if self.missing_means_no:
                codes, periods = encode(log.period - log.home, "--time")
                home = int(log.home[0])
                matured = np.array([self.schedule.is_mature(home + later) for later in periods])
                known |= (log.outcome == ABSENT) & matured[codes]
        # Every piece needs the same scale, and a power of two rescales exactly.
        weight = None if log.weight is None else np.ldexp(log.weight, -math.frexp(heaviest)[1])
        watched = {name: coded for name, coded in log.by.items() if name not in self.unwatched}
        return replace(rows, known=known, sample_weight=weight, groups=watched)

    def _delays_in(self, log: Log) -> Floats:
        assert log.outcome is not None
        assert log.label_time is not None
        waits = (log.label_time - log.time) / (np.timedelta64(1, "D") if are_dates(log.time) else 1)
        dated = (log.outcome >= 0) & np.isfinite(waits)
        return delay_sums(waits[dated], self.transform(log).target.take(dated))

    def _compare(self, stored: Period, first: Array, last: Array, cases: int) -> Copy:
        if self.replace:
            self.memory.fullest.pop(stored.label, None)
            return Copy.WHOLE
        fullest = max(self.memory.fullest.get(stored.label, 0), stored.cases)
        copy = compare(stored, first, last, cases, fullest)
        if copy is Copy.SHORTER:
            self.memory.fullest[stored.label] = fullest
        return copy


def _own_times(rows: Log) -> Array:
    """Give the times of the rows that lie within the period in which they count."""
    return rows.time if rows.cluster is None else rows.time[rows.period == rows.home]


def _extent(pieces: Pieces[Log]) -> _Extent:
    ends, size, cases, within, heaviest = [], 0, 0, 0, 0.0
    for rows in pieces:
        times = _own_times(rows)
        ends += [times.min(), times.max()] if len(times) else []
        size, cases, within = size + len(rows.time), cases + rows.cases, within + len(times)
        heaviest = heaviest if rows.weight is None else max(heaviest, rows.weight.max())
    return _Extent(min(ends), max(ends), size, cases, size - within, heaviest)


def _labelled(period: Period) -> float:
    whole = period.summaries[:1]
    return float((whole[:, CASES] - whole[:, UNLABELLED]).sum())

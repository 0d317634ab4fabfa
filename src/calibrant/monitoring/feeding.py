"""Feed a monitor a log of many periods."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats, Ints
from calibrant.core.class_sample import top_label
from calibrant.core.errors import InputError, counted, listing
from calibrant.core.groups import encode, rows_by_code
from calibrant.core.left_out import LeftOut
from calibrant.core.sample import Sample
from calibrant.monitoring.delays import Delay, delay_sums, delays_of
from calibrant.monitoring.history import Period
from calibrant.monitoring.log import ABSENT, Log
from calibrant.monitoring.memory import Memory
from calibrant.monitoring.monitor import Monitor
from calibrant.monitoring.replacing import Copy, beyond, compare, span_of, written
from calibrant.monitoring.schedule import Schedule, are_dates
from calibrant.monitoring.summary import CASES, UNLABELLED

# From forecasts as they were logged, and their rows' groups, to the probabilities to watch.
Transform = Callable[[Array, dict[str, Array]], Array]


@dataclass
class Feeding:
    """One run, and what the user should know about it.

    `unwatched` names the groups that only `transform` needs. With `replace`, new rows take a
    stored period's place whatever is lost.
    """

    monitor: Monitor
    memory: Memory
    schedule: Schedule
    transform: Transform
    unwatched: tuple[str, ...] = ()
    missing_means_no: bool = False
    replace: bool = False
    notices: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    delays: tuple[Delay, ...] = ()
    _kept: dict[str, int] = field(default_factory=dict)
    _unseen: dict[str, int] = field(default_factory=dict)
    _thinned: list[str] = field(default_factory=list)
    _delay_sums: list[Floats] = field(default_factory=list)

    def run(self, log: Log) -> None:
        if self.missing_means_no and log.forecast.ndim > 1 and log.forecast.shape[1] > 2:
            raise InputError("--missing-means-no needs one event. Leave it out for many classes.")
        fed = {self._feed(log.take(rows), own, ripe) for rows, own, ripe in self._periods(log)}
        if self._delay_sums:
            self.delays = delays_of(np.sum(self._delay_sums, axis=0), are_dates(log.time))
        self.left_out.append(LeftOut(sum(self._kept.values()), "in truncated copies of periods"))
        self.left_out.append(
            LeftOut(sum(self._unseen.values()), "that came after their period closed")
        )
        overdue = [
            label
            for label, period in self.monitor.history.periods.items()
            if period.is_pending and period.span and label not in fed
            if self.schedule.wait is not None and self.schedule.has_matured(span_of(period)[0])
        ]
        kept = list(self._kept)
        remarks = {
            "Kept as stored, since these files hold only a part (--replace overrides)": kept,
            "Replaced by a copy with fewer cases, fewer labels or a shorter span": self._thinned,
            "Matured, but still pending until a run is given their files": overdue,
        }
        self.notices += [f"{text}: {listing(found)}." for text, found in remarks.items() if found]

    def _periods(self, log: Log) -> Iterator[tuple[Ints, Flags, Flags]]:
        """Yield each period's rows, which of them lie within it, and which have matured."""
        numbers = self.schedule.numbers(log.time)
        numbers -= numbers.min()
        codes, distinct = encode(numbers, "--time")
        del numbers
        own = home = codes = codes.astype(np.min_scalar_type(len(distinct)))
        if log.cluster is not None:
            first = np.full(log.cluster.max() + 1, len(distinct), own.dtype)
            np.minimum.at(first, log.cluster, own)
            home = first[log.cluster]
            if moved := int((home != own).sum()):
                self.notices.append(
                    f"A cluster counts in one period only, so {counted(moved, 'row')} went to the "
                    "period in which their cluster first appears. If outcomes are fresh each time, "
                    "add the date to --cluster."
                )
        samples = np.empty(len(distinct), log.time.dtype)
        samples[own] = log.time
        matured = np.array([self.schedule.has_matured(time) for time in samples])
        for code, rows in enumerate(rows_by_code(home, len(distinct))):
            if len(rows):
                yield rows, own[rows] == code, matured[own[rows]]

    def _feed(self, rows: Log, within: Flags, matured: Flags) -> str:
        first, last = rows.time[within].min(), rows.time[within].max()
        label, history = self.schedule.label(first), self.monitor.history
        is_judged = rows.outcome is not None and bool(matured[within].all())
        stored = history.periods.get(label)
        copy = Copy.WHOLE
        is_closed = stored is not None and self._is_closed(stored, is_judged)
        if stored and is_closed:
            self._unseen[label] = int(beyond(stored, rows.time[within]).sum())
        elif stored:
            copy = self._compare(stored, first, last, rows.cases)
        if copy is Copy.TRUNCATED:
            self._kept[label] = len(rows.time)
            return label

        groups = {
            name: np.array(values, object)[codes] for name, (codes, values) in rows.by.items()
        }
        forecast, outcome, labelled = self.transform(rows.forecast, groups), None, None
        if is_judged and rows.outcome is not None:
            labelled = rows.outcome >= 0
            outcome = rows.outcome.clip(0)
            self._add_delays(rows, outcome, forecast, labelled)
            if self.missing_means_no:
                labelled |= (rows.outcome == ABSENT) & matured
            if rows.classes:
                outcome = np.array(rows.classes, object)[outcome]
        if is_closed:
            return label
        self.monitor.add(
            outcome,
            forecast,
            period=label,
            labelled=labelled,
            by={name: column for name, column in groups.items() if name not in self.unwatched},
            cluster=rows.cluster,
            sample_weight=rows.weight,
            count=rows.count,
            classes=rows.classes,
            span=(written(first), written(last)),
        )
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

    def _is_closed(self, stored: Period, is_judged: bool) -> bool:
        """Say whether the monitor will keep a period as it is, whatever it is given."""
        has_ended = stored.watch < len(self.monitor.history.watches)
        return not stored.is_pending and (has_ended or not is_judged)

    def _compare(self, stored: Period, first: Array, last: Array, cases: int) -> Copy:
        if self.replace:
            self.memory.fullest.pop(stored.label, None)
            return Copy.WHOLE
        fullest = max(self.memory.fullest.get(stored.label, 0), stored.cases)
        copy = compare(stored, first, last, cases, fullest)
        if copy is Copy.SHORTER:
            self.memory.fullest[stored.label] = fullest
        return copy

    def _add_delays(self, rows: Log, outcome: Array, forecast: Array, labelled: Flags) -> None:
        if rows.label_time is None:
            return
        waits = (rows.label_time - rows.time) / (
            np.timedelta64(1, "D") if are_dates(rows.time) else 1
        )
        if forecast.ndim > 1:
            outcome, forecast = top_label(outcome, forecast)
        dated = labelled & np.isfinite(waits)
        sample = Sample(outcome, forecast, rows.weight, rows.count).take(dated)
        self._delay_sums.append(delay_sums(waits[dated], sample))


def _labelled(period: Period) -> float:
    whole = period.summaries[:1]
    return float((whole[:, CASES] - whole[:, UNLABELLED]).sum())

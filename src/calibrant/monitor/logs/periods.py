"""A log's rows, in any order, handed out period by period."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from calibrant.core.arrays import Array, Ints
from calibrant.data.groups import Coded, encode, rows_by_code
from calibrant.data.times import default_length
from calibrant.monitor.logs.log import Log
from calibrant.monitor.logs.spool import Spool, by_hash, step
from calibrant.monitor.pieces import Pieces, one_piece
from calibrant.monitor.schedule import Schedule, are_dates

# Enough different numbers for `default_length` to take them for many.
_MANY_NUMBERS = 1_000


@dataclass(frozen=True, eq=False)
class SpooledLog:
    """`rows` has the columns of a `Log`, with each of `groups` as `by 0`, `by 1` and so on.

    `latest` holds the latest time and, if any label has one, the latest label time.
    """

    rows: Spool
    groups: dict[str, list[Any]]
    latest: Array

    def default_length(self) -> str | float:
        """Choose the length of a period from a few times that stand for all."""
        times = (piece["time"].to_numpy() for piece in self.rows)
        if not are_dates(self.latest):
            lowest = np.empty(0)
            for some in times:
                lowest = np.union1d(lowest, some)[:_MANY_NUMBERS]
            return default_length(np.append(lowest, self.latest[0]))
        hours, has_clock = Counter[int](), False
        for some in times:
            _count(some.astype("M8[h]").view(np.int64), hours)
            has_clock = has_clock or bool((some != some.astype("M8[D]")).any())
        found, counts = np.array(sorted(hours.items())).T
        moments = found.astype("M8[h]") + np.timedelta64(int(has_clock), "us")
        return default_length(moments, counts)

    def periods(self, schedule: Schedule) -> Generator[tuple[int, Pieces[Log]], None, None]:
        """Yield each period's number and rows, in the order of time. This uses the rows up."""
        starts, lengths = _runs(self.rows, schedule)

        def run_of(piece: pl.DataFrame) -> Array:
            return np.searchsorted(starts, _homes(schedule, piece), side="right") - 1

        with (
            step("Summing periods", 2 * len(self.rows)) as advance,
            self.rows.split(len(starts), run_of, advance) as runs,
        ):
            for start, length, run in zip(starts.tolist(), lengths, runs, strict=True):
                if length == 1 and len(run) > run.piece_rows:
                    yield from self._long_period(start, run, schedule, advance)
                else:
                    log = self._log(schedule, pl.concat(run))
                    codes, later = encode(log.home - start, "--time")
                    for number, rows in zip(later, rows_by_code(codes, len(later)), strict=True):
                        yield start + number, one_piece(log.take(rows))
                    advance(len(log.time))

    def _long_period(
        self, number: int, rows: Spool, schedule: Schedule, advance: Callable[[int], None]
    ) -> Iterator[tuple[int, Pieces[Log]]]:
        left = len(rows)

        def read(frame: pl.DataFrame) -> Log:
            # The number of passes is not known, so each moves the bar a part of the way left.
            nonlocal left
            done = left * len(frame) // (2 * len(rows))
            advance(done)
            left -= done
            return self._log(schedule, frame)

        count = rows.share_count() if "cluster" in rows.schema else 1
        with rows.split(count, by_hash(["cluster"], count)) as shares:
            yield number, Pieces([share.__iter__ for share in shares]).map(read)
        advance(left)

    def _log(self, schedule: Schedule, frame: pl.DataFrame) -> Log:
        columns = {name: frame[name].to_numpy() for name in frame.columns}
        groups = enumerate(self.groups.items())
        by = {name: Coded(columns.pop(f"by {i}"), values) for i, (name, values) in groups}
        period = schedule.numbers(columns["time"])
        home = schedule.numbers(columns.pop("since")) if "since" in columns else period
        return Log(period=period, home=home, by=by, **columns)


def _homes(schedule: Schedule, frame: pl.DataFrame) -> Ints:
    """Number the period in which each row counts."""
    return schedule.numbers(frame["since" if "since" in frame.columns else "time"].to_numpy())


def _runs(rows: Spool, schedule: Schedule) -> tuple[Ints, list[int]]:
    """Join adjacent periods while they fit in one piece. Give each run's first, and how many."""
    sizes = Counter[int]()
    for piece in rows:
        _count(_homes(schedule, piece), sizes)
    starts: list[int] = []
    lengths, room = [], 0
    for number, size in sorted(sizes.items()):
        if size > room:
            starts.append(number)
            lengths.append(0)
            room = rows.piece_rows
        lengths[-1] += 1
        room -= size
    return np.array(starts), lengths


def _count(numbers: Ints, counts: Counter[int]) -> None:
    counts.update(dict(pl.Series("number", numbers).value_counts().iter_rows()))

"""The monitor's file: versioned JSON of summaries and the command's settings, with no rows."""

import base64
import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Self

import numpy as np

from calibrant.core.arrays import Flags, Floats, Ints
from calibrant.core.documents import Codec, Format, UnsoundError, require
from calibrant.core.errors import InputError
from calibrant.core.files import FilePath
from calibrant.monitor.history import WHOLE, History, Period, Watch
from calibrant.monitor.summary import (
    CASES,
    COLUMNS,
    EDGES,
    SCORE_SQUARES,
    SCORE_WEIGHT,
    TAIL_DISTANCE,
    VARIANCE,
    WIDTH,
)

STATE = Format(
    "calibrant-monitor",
    version=2,
    noun="monitor's state",
    writers="calibrant monitor --state or Monitor.save",
    max_bytes=1024**3,
    shrink="Start a new one, with fewer slices or longer periods.",
    remake="remove it and run the monitor on all past files",
)
_CODEC = Codec()
# Sums of such numbers, and their squares, stay finite.
_LARGEST = 1e100
# The least that each column of a summary can hold.
_LEAST = np.full(WIDTH, -_LARGEST)
_LEAST[[*SCORE_WEIGHT, *SCORE_SQUARES, *VARIANCE, *TAIL_DISTANCE]] = 0
_LEAST[CASES] = np.finfo(float).tiny


# The fields of these records, in their order, are the file format. Add to them; never rename.
# An `object` is whatever a caller gave, and is read as text.
@dataclass(frozen=True)
class _Watch:
    last_period: str | None
    reason: object
    alarms: tuple[str, ...]


@dataclass(frozen=True)
class _Period:
    label: str
    watch: int
    cases: int
    span: tuple[object, ...]
    slices: Ints
    summaries: Floats
    counts: Floats
    means: Floats
    # As JSON numbers, they would take twice as long to read and write as all the rest.
    tails: str | None = field(default=None, metadata={"optional": True})


@dataclass(frozen=True)
class _State:
    tolerance: float | bool | None
    settings: dict[str, object]
    columns: tuple[str, ...]
    slices: list[tuple[str, str | None]]
    watches: list[_Watch]
    periods: list[_Period]
    texts: tuple[int, ...] | None = field(default=None, metadata={"optional": True})


def write_state(path: FilePath, history: History, tolerance: float | None) -> Path:
    watches = [_Watch(w.last_period, w.reason, w.alarms) for w in history.watches]
    periods = list(map(_saved, history.periods.values()))
    settings, slices = dict[str, object](history.settings), list(history.slices)
    texts = tuple(number for key, number in history.slices.items() if key in history.texts)
    content = _CODEC.encode(
        _State(tolerance, settings, COLUMNS, slices, watches, periods, texts or None)
    )
    text = json.dumps(STATE.head | content, allow_nan=False, separators=(",", ":"))
    return STATE.write(path, text)


def _saved(p: Period) -> _Period:
    plain, tails = p.summaries[:, : len(COLUMNS)], p.summaries[:, len(COLUMNS) :]
    packed = base64.b64encode(tails.astype("<f4").tobytes()).decode() if tails.any() else None
    return _Period(p.label, p.watch, p.cases, p.span, p.slices, plain, p.counts, p.means, packed)


def read_state(path: FilePath) -> tuple[History, float | None]:
    """Return the history and the stated tolerance."""
    with STATE.reading(path) as content:
        state: _State = _CODEC.decode(_State, content, "state")
        require(0 <= (state.tolerance or 0) < 1, "state.tolerance must be from 0 to under 1")
        require(state.columns == COLUMNS, "state.columns must name the columns of a summary")
        history = _history(state)
        _check_numbers(list(history.periods.values()), len(history.slices))
    return history, None if state.tolerance is None else float(state.tolerance)


def _history(state: _State) -> History:
    texts = set(state.texts or ())
    history = History(
        slices={key: number for number, key in enumerate(state.slices)},
        watches=[Watch(w.last_period, str(w.reason), w.alarms) for w in state.watches],
        settings={name: str(value) for name, value in state.settings.items()},
        texts={key for number, key in enumerate(state.slices) if number in texts},
    )
    require(
        state.slices[:1] == [WHOLE] and len(history.slices) == len(state.slices),
        "state.slices must begin with the whole, and name no slice twice",
    )
    for i, saved in enumerate(state.periods):
        where = f"state.periods[{i}]"
        require(saved.label not in history.periods, f"{where} has the label of an earlier period")
        history.periods[saved.label] = _period(saved, len(state.watches), where)
    return history


def _period(saved: _Period, watches: int, where: str) -> Period:
    slices, summaries, counts, means = saved.slices, saved.summaries, saved.counts, saved.means
    require(0 <= saved.watch <= watches, f"{where} belongs to an unknown watch")
    if not summaries.size:
        summaries = summaries.reshape(0, len(COLUMNS))
    require(
        slices.ndim == 1 and summaries.shape == (len(slices), len(COLUMNS)),
        f"{where} needs a full summary for each of its slices",
    )
    require(not len(slices) or slices[0] == 0, f"{where}.slices must begin with the whole")
    require(
        counts.shape == means.shape == (len(EDGES) + 1,),
        f"{where} needs a count and a mean for each bin of its histogram",
    )
    summaries = np.hstack([summaries, _tails(saved, where)])
    span = tuple(map(str, saved.span))
    return Period(saved.label, saved.watch, saved.cases, slices, summaries, counts, means, span)


def _tails(saved: _Period, where: str) -> Floats:
    """Version 1 has none. Empty tails take no part in the mixture, so its alarms stay the same."""
    shape = len(saved.slices), WIDTH - len(COLUMNS)
    if saved.tails is None:
        return np.zeros(shape)
    try:
        return np.frombuffer(base64.b64decode(saved.tails, validate=True), "<f4").reshape(shape)
    except ValueError:
        raise UnsoundError(f"{where}.tails needs the sums of each of its slices") from None


def _check_numbers(periods: list[Period], known_slices: int) -> None:
    """Check all periods at once, since a state may have thousands of small ones."""
    if not periods:
        return
    places = np.arange(len(periods))
    by_slice = places.repeat([len(period.slices) for period in periods])

    def require_all(holds: Flags, place: Ints, fault: str) -> None:
        if not holds.all():
            raise UnsoundError(f"state.periods[{place[np.nonzero(~holds)[0][0]]}].{fault}")

    slices = np.concatenate([period.slices for period in periods])
    require_all((slices >= 0) & (slices < known_slices), by_slice, "slices has an unknown slice")
    summaries = np.concatenate([period.summaries for period in periods])
    sound = (summaries >= _LEAST) & (summaries < _LARGEST)
    require_all(sound, by_slice, "summaries has a sum that no rows could give")
    counts = np.array([period.counts for period in periods])
    sound = (counts >= 0) & (counts < _LARGEST) & counts.any(axis=1, keepdims=True)
    require_all(sound, places, "counts must count some cases")
    means = np.array([period.means for period in periods])
    require_all((means >= 0) & (means <= 1), places, "means must be from 0 to 1")


@dataclass
class Memory:
    """The options that last, as they were typed, and notes on stored periods.

    `policy` is a fingerprint. `unpriced` lists periods that were judged without the present costs.
    `fullest` holds the most cases ever seen in periods that a shorter copy has replaced.
    """

    every: str = ""
    cost: str = ""
    policy: str = ""
    subject: str = ""
    by: list[str] = field(default_factory=list)
    unpriced: list[str] = field(default_factory=list)
    fullest: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, history: History) -> Self:
        memory = cls()
        for part in (part for part in fields(cls) if part.name in history.settings):
            text = history.settings[part.name]
            try:
                plain = text if part.type is str else json.loads(text)
                setattr(memory, part.name, Codec().decode(part.type, plain, part.name))
            except ValueError as error:
                raise InputError(
                    f"The state's setting {part.name} is damaged. Restore the state from a copy."
                ) from error
        return memory

    def keep_in(self, history: History) -> None:
        ours = {k: v if isinstance(v, str) else json.dumps(v) for k, v in vars(self).items()}
        history.settings = dict(sorted((history.settings | ours).items()))

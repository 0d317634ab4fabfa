"""The monitor's file: versioned JSON of summaries, with no rows."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.core.documents import Format
from calibrant.core.files import FilePath
from calibrant.monitor.history import WHOLE, History, Period, Watch
from calibrant.monitor.summary import CASES, COLUMNS, EDGES, SQUARES, VARIANCE, WEIGHT

STATE = Format(
    "calibrant-monitor",
    version=1,
    noun="monitor's state",
    writers="calibrant monitor --state or Monitor.save",
    max_bytes=512 * 1024**2,
    shrink="Start a new one, with fewer slices or longer periods.",
    remake="remove it and run the monitor on all past files",
)


def write_state(path: FilePath, history: History, tolerance: float | None) -> Path:
    content = STATE.head | {
        "tolerance": tolerance,
        "settings": history.settings,
        "columns": COLUMNS,
        "slices": list(history.slices),
        "watches": [asdict(watch) for watch in history.watches],
        "periods": [_plain(period) for period in history.periods.values()],
    }
    return STATE.write(path, json.dumps(content, allow_nan=False, separators=(",", ":")))


def _plain(period: Period) -> dict[str, Any]:
    arrays = {
        name: getattr(period, name).tolist() for name in ("slices", "summaries", "counts", "means")
    }
    return {name: getattr(period, name) for name in ("label", "watch", "cases", "span")} | arrays


def read_state(path: FilePath) -> tuple[History, float | None]:
    """Return the history and the tolerance. The file is only ever read as data."""
    content = STATE.read(path)
    try:
        history, tolerance = _history(content), content["tolerance"]
        return history, None if tolerance is None else float(tolerance)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise STATE.damaged(path, "its summaries do not fit together") from error


def _history(content: dict[str, Any]) -> History:
    keys = [(str(name), None if value is None else str(value)) for name, value in content["slices"]]
    history = History(
        slices={key: number for number, key in enumerate(keys)},
        watches=[_watch(**plain) for plain in content["watches"]],
        settings={name: str(value) for name, value in content["settings"].items()},
    )
    tolerance = content["tolerance"] or 0
    _require(keys[0] == WHOLE and len(history.slices) == len(keys) and 0 <= tolerance < 1)
    _require(tuple(content["columns"]) == COLUMNS)
    for plain in content["periods"]:
        slices = np.array(plain["slices"], np.intp)
        summaries = np.array(plain["summaries"], np.float64).reshape(len(slices), len(COLUMNS))
        counts, means = np.array([plain["counts"], plain["means"]], np.float64)
        label, watch, cases = str(plain["label"]), int(plain["watch"]), int(plain["cases"])
        _require(0 <= watch <= len(history.watches) and label not in history.periods)
        _require(((slices >= 0) & (slices < len(keys))).all() and not slices[:1].any())
        _require((np.abs(summaries) < 1e100).all() and (summaries[:, CASES] > 0).all())
        _require((summaries[:, [WEIGHT, SQUARES, *VARIANCE]] >= 0).all())
        _require(
            counts.shape == (len(EDGES) + 1,) and counts.min() >= 0 and 0 < counts.sum() < 1e100
        )
        _require(0 <= means.min() <= means.max() <= 1)
        span = tuple(map(str, plain["span"]))
        history.periods[label] = Period(label, watch, cases, slices, summaries, counts, means, span)
    return history


def _watch(last_period: object, reason: object, alarms: list[object]) -> Watch:
    last = None if last_period is None else str(last_period)
    return Watch(last, str(reason), tuple(map(str, alarms)))


def _require(holds: Any) -> None:
    if not holds:
        raise ValueError

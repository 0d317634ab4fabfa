"""All of a log but its labels and ids, read a batch at a time."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from calibrant.core.arrays import Array, Flags
from calibrant.core.errors import InputError, counted
from calibrant.core.result import NO_WEIGHT
from calibrant.data.frames import NamedColumns
from calibrant.data.groups import Coded
from calibrant.monitor.logs.log import Request
from calibrant.monitor.logs.spool import Spool, by_hash, step
from calibrant.monitor.logs.vocabulary import Vocabulary, recoded
from calibrant.monitor.schedule import require_same_kind
from calibrant.sources.columns.defaults import choose_probability
from calibrant.sources.columns.expressions import select, select_all, split_list
from calibrant.sources.columns.forecasts import (
    SCALE_OPTIONS,
    check_scale,
    joined_forecasts,
    rows_with,
    to_forecasts,
)
from calibrant.sources.columns.groups import to_clusters
from calibrant.sources.columns.values import to_amounts, to_times
from calibrant.sources.table import Column, Table, emptied
from calibrant.sources.wording import choices

_TOO_MANY = "Merge them into fewer groups."
_ENOUGH_ROWS = 1_000


@dataclass
class _Range:
    """What the notices about a forecast's scale need to know of all batches."""

    rows: int = 0
    low: float = np.inf
    high: float = -np.inf
    outside: int = 0

    def add(self, values: Array) -> None:
        low, high = float(values.min()), float(values.max())
        self.rows += len(values)
        self.low, self.high = min(self.low, low), max(self.high, high)
        if low < 0 or high > 1:
            self.outside += int(np.count_nonzero((values < 0) | (values > 1)))

    def notices(self, column: Column, request: Request) -> list[str]:
        if request.scale == "probability" and self.outside:
            clipped = counted(self.outside, "value")
            return [f"Clipped {clipped} of {column} that lay just outside 0 to 1."]
        ends = np.resize([self.low, self.high], min(self.rows, _ENOUGH_ROWS))
        return check_scale(column, ends, request.scale)[1]


class ClusterReader:
    """Reads the columns of `--cluster`, whose values match as ids do."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        self.texts = texts
        self._keys: list[str] = []

    def read(self, table: Table) -> dict[str, pl.Series]:
        texts = enumerate(split_list(self.texts, table))
        keys = {f"key {i}": to_clusters(select(table, "--cluster", text)) for i, text in texts}
        self._keys = list(keys)
        return keys

    def numbered(self, rows: Spool) -> Spool:
        """Replace the keys by `cluster` and `since`, the time of the cluster's first row."""
        keys, count = self._keys, rows.share_count()
        if not keys:
            return rows
        numbered, taken = rows.empty_like(), 0
        with (
            step("Finding clusters", 2 * len(rows)) as advance,
            rows.split(count, by_hash(keys, count), advance) as shares,
        ):
            for share in filter(len, shares):
                firsts = _first_times(share, keys)
                firsts = firsts.with_columns(cluster=pl.Series(taken + np.arange(len(firsts))))
                taken += len(firsts)
                for piece in share:
                    # A row with a missing key finds no match, and is a cluster of its own.
                    found = piece.join(firsts, on=keys, how="left", maintain_order="left")
                    alone = pl.col("cluster").fill_null(taken + pl.int_range(pl.len()))
                    since = pl.col("since").fill_null(pl.col("time"))
                    numbered.add(found.drop(keys).with_columns(alone, since))
                    taken += len(piece)
                    advance(len(piece))
        return numbered


def _first_times(share: Spool, keys: list[str]) -> pl.DataFrame:
    firsts: list[pl.DataFrame] = []
    for piece in share:
        both = pl.concat([*firsts, piece.select(*keys, since="time").drop_nulls()])
        firsts = [both.group_by(keys, maintain_order=True).min()]
    return firsts[0]


class PredictionReader:
    """Reads every batch, and then `settle`s what its groups are.

    `forecasts` are the forecast's columns, without their values. `size` is its number of classes,
    or None for a vector. `moment` is one of the times, to show their kind.
    """

    def __init__(self, request: Request) -> None:
        self.request, self.clusters = request, ClusterReader(request.cluster)
        self.forecasts: list[Column] = []
        self.size: int | None = None
        self.moment: Any = None
        self.groups: dict[str, Coded] = {}
        self.lost = Counter[str]()
        self.notices: list[str] = []
        self._texts: list[str] = []
        self._ranges: dict[str, _Range] = {}
        self._vocabularies: dict[str, Vocabulary] = {}

    def read(self, table: Table) -> tuple[Table, dict[str, pl.Series]]:
        """Give the rows that can be used, and their columns."""
        request = self.request
        if request.time is None:
            raise InputError(
                "Say when each forecast was made, with --time. " + choices("columns", table.names)
            )
        self._texts = self._texts or self._forecast_texts(table)
        columns = select_all(table, SCALE_OPTIONS[request.scale], self._texts)
        values = [to_forecasts(column) for column in columns]
        time = to_times(select(table, "--time", request.time)).to_numpy()
        amounts = {
            name: to_amounts(select(table, f"--{name}", text), whole=name == "count")
            for name, text in (("weight", request.weight), ("count", request.count))
            if text is not None
        }
        gaps = [("with no forecast", rows_with(np.isnan(v)).to_numpy()) for v in values]
        gaps.append(("with no time", ~np.isfinite(time)))
        gaps += [(NO_WEIGHT, amount == 0) for amount in amounts.values()]
        plain = {"time": time, **amounts}
        if not (keep := self._complete(gaps)).all():
            marks = pl.Series(keep)
            table, columns = table.filter(marks), [column.filter(marks) for column in columns]
            values = [forecast[keep] for forecast in values]
            plain = {name: column[keep] for name, column in plain.items()}
        if not len(table):
            return table, {}
        require_same_kind("an earlier part of it", self.moment, time)
        self.moment = plain["time"][0]
        plain["forecast"] = self._forecast(columns, values)
        found = {name: pl.Series(column) for name, column in plain.items()}
        return table, found | self.clusters.read(table) | self._group_codes(table)

    def named(self, forecast: Array) -> Array | NamedColumns:
        """Give a forecast's columns their names, if it has several."""
        names = [column.name for column in self.forecasts]
        return NamedColumns(forecast, names) if len(names) > 1 else forecast

    def settle(self) -> None:
        self.groups = {name: known.groups() for name, known in self._vocabularies.items()}
        for column in self.forecasts:
            self.notices += self._ranges[column.name].notices(column, self.request)

    def settled(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Give the groups their meaning."""
        groups = enumerate(self.groups.values())
        return frame.with_columns(recoded(frame, f"by {i}", coded.codes) for i, coded in groups)

    def _forecast_texts(self, table: Table) -> list[str]:
        if texts := split_list(self.request.forecasts, table):
            return texts
        texts, notices = choose_probability(table)
        if not texts:
            raise InputError(
                "Say which column holds the forecast, with --prob or --logit. "
                + choices("columns", table.names)
            )
        self.notices += notices
        return texts

    def _complete(self, gaps: list[tuple[str, Flags]]) -> Flags:
        keep = np.ones(len(gaps[0][1]), bool)
        for reason, missing in gaps:
            self.lost[reason] += int((keep & missing).sum())
            keep &= ~missing
        return keep

    def _forecast(self, columns: list[Column], values: list[Array]) -> Array:
        for place, column in enumerate(columns):
            self._ranges.setdefault(column.name, _Range()).add(values[place])
            values[place], _ = check_scale(column, values[place], self.request.scale)
        named = dict(zip((column.name for column in columns), values, strict=True))
        forecast = np.asarray(joined_forecasts(columns, named, self.request.scale))
        size = None if forecast.ndim == 1 else forecast.shape[1]
        if self.forecasts and size != self.size:
            raise InputError(
                f"{columns[0]} changes its number of classes near {columns[0].table.place(0)}. "
                "Watch each kind of forecast in a run of its own."
            )
        self.forecasts, self.size = self.forecasts or [emptied(c) for c in columns], size
        return forecast

    def _group_codes(self, table: Table) -> dict[str, pl.Series]:
        columns = (select(table, "--by", text) for text in split_list(self.request.by, table))
        # Files may spell a column's name in different letter case, so its place identifies it.
        distinct = {column.name: column for column in columns}
        self._vocabularies = self._vocabularies or {
            name: Vocabulary(column, _TOO_MANY) for name, column in distinct.items()
        }
        pairs = enumerate(zip(self._vocabularies.values(), distinct.values(), strict=True))
        return {f"by {i}": known.add(column) for i, (known, column) in pairs}

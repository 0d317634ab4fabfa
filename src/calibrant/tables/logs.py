"""From files of predictions and of labels to the log that a monitor is fed."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from calibrant.core.arrays import Flags
from calibrant.core.errors import InputError, listing
from calibrant.core.left_out import LeftOut
from calibrant.monitoring.log import ABSENT, UNKNOWN, Log
from calibrant.monitoring.schedule import require_same_kind
from calibrant.tables.classes import join_classes
from calibrant.tables.defaults import choose_columns, choose_probability
from calibrant.tables.expressions import split_list
from calibrant.tables.forecasts import check_scale, rows_with, to_forecasts
from calibrant.tables.ids import NO_ROW, Index, as_integers, to_ids
from calibrant.tables.labels import Labels, read_class_codes, read_events
from calibrant.tables.lean import read_clusters, read_column, read_groups, read_times, uncached
from calibrant.tables.request import SCALE_OPTIONS, Request
from calibrant.tables.rows import apply_where, select_all, to_amounts
from calibrant.tables.table import Column, Table, open_table
from calibrant.tables.wording import choices, shown


@dataclass(frozen=True)
class LabelRequest:
    """Where labels come from: `files`, or else the predictions' own. Those after `as_of` wait."""

    files: tuple[str, ...] = ()
    id: str | None = None
    time: str | None = None
    as_of: Any = None


@dataclass
class LogReader:
    """One reading, and what the user should know about it."""

    request: Request
    source: LabelRequest
    forecast_name: str = ""
    outcome_name: str | None = None
    left_out: list[LeftOut] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def read(self) -> Log:
        if self.source.files and self.source.id is None:
            raise InputError("--labels needs --id: the column that both kinds of file share.")
        table, excluded = apply_where(self._open(self.request.files), self.request.where)
        self.left_out += excluded
        table, columns, log = self._predictions(table)
        holder = self._open(self.source.files) if self.source.files else table
        try:
            labels, classes = self._labels(holder, columns, log)
        except InputError as error:
            if holder is table or "--where" not in str(error):
                raise
            raise _without_where(error) from error
        repeated = None
        if self.source.id is not None:
            labels, repeated = self._join(table, holder, self.source.id, log, labels)
        if labels is not None:
            self.left_out += labels.left_out
            log = replace(log, outcome=labels.codes, label_time=labels.times, classes=classes)
        return log if repeated is None or not repeated.any() else log.take(~repeated)

    def _open(self, files: tuple[str, ...]) -> Table:
        table = open_table(files, sheet=self.request.sheet, date_format=self.request.date_format)
        self.notices += [notice for part in table.parts for notice in part.notices]
        return table

    def _predictions(self, table: Table) -> tuple[Table, list[Column], Log]:
        """Read all but the outcome, and leave out the rows that cannot be used."""
        request = self.request
        if request.time is None:
            raise InputError(
                "Say when each forecast was made, with --time. " + choices("columns", table.names)
            )
        option = SCALE_OPTIONS[request.scale]
        columns = select_all(uncached(table), option, self._forecast_texts(table))
        self.forecast_name = listing([column.name for column in columns])
        values = [to_forecasts(column) for column in columns]
        time = read_times(table, "--time", request.time)
        weight, count = (
            None if text is None else to_amounts(read_column(table, option, text), whole=whole)
            for option, text, whole in (
                ("--weight", request.weight, False),
                ("--count", request.count, True),
            )
        )
        gaps = [("with no forecast", rows_with(np.isnan(v)).to_numpy()) for v in values]
        gaps.append(("with no time", ~np.isfinite(time)))
        gaps += [("with a weight or count of 0", a == 0) for a in (weight, count) if a is not None]
        keep = self._complete(gaps)
        if not keep.all():
            table, columns = (
                table.filter(pl.Series(keep)),
                [c.filter(pl.Series(keep)) for c in columns],
            )
            values, time = [forecast[keep] for forecast in values], time[keep]
            weight, count = (None if a is None else a[keep] for a in (weight, count))
        for place, column in enumerate(columns):
            values[place], repairs = check_scale(column, values[place], request.scale)
            self.notices += repairs
        is_vector = len(values) == 1 and values[0].ndim == 1
        forecast = values[0] if is_vector else join_classes(columns, values, request)
        cluster = read_clusters(table, request.cluster)
        log = Log(forecast, time, read_groups(table, "--by", request.by), cluster, weight, count)
        table = uncached(table)
        return table, [replace(c, values=c.values.clear(), table=table) for c in columns], log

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
        keep, lost = np.ones(len(gaps[0][1]), bool), dict[str, int]()
        for reason, missing in gaps:
            lost[reason] = lost.get(reason, 0) + int((keep & missing).sum())
            keep &= ~missing
        dropped = [LeftOut(rows, reason) for reason, rows in lost.items() if rows]
        if not keep.any():
            raise InputError(f"No rows are left: {listing(dropped)}. Check the columns.")
        self.left_out += dropped
        return keep

    def _labels(
        self, table: Table, forecasts: list[Column], log: Log
    ) -> tuple[Labels | None, list[Any] | None]:
        request, source = self.request, self.source
        try:
            _, self.outcome_name, chosen = choose_columns(table, request, [self.forecast_name])
        except InputError:
            cure = f"Name their column with --outcome. {choices('columns', table.names)}"
            if source.files or source.time:
                raise InputError(f"It is unclear where the labels are. {cure}") from None
            self.notices.append("No --outcome or --labels, so these periods are pending.")
            return None, None
        classes, text = None, self.outcome_name
        if log.forecast.ndim == 1:
            codes, merged = read_events(uncached(table), text, request.positive)
            chosen += merged
        else:
            size = log.forecast.shape[1]
            codes, classes = read_class_codes(uncached(table), text, forecasts, size, request)
        self.notices += chosen
        times = None if source.time is None else read_times(table, "--label-time", source.time)
        if times is not None:
            require_same_kind("--label-time", times, log.time)
            require_same_kind("--as-of", source.as_of, log.time)
        return Labels(codes, times).known_by(source.as_of), classes

    def _join(
        self, table: Table, holder: Table, text: str, log: Log, labels: Labels | None
    ) -> tuple[Labels | None, Flags]:
        """Move each label to its prediction, and mark the predictions that repeat another."""
        apart = holder is not table
        tables = [table, holder] if apart else [table]
        ids = as_integers(*(to_ids(read_column(one, "--id", text)) for one in tables))
        unnamed = ids[0].is_null().to_numpy()
        index = Index.of(ids.pop(0) if apart else ids[0])
        repeated = _repeated(table, text, log, index)
        self.left_out.append(LeftOut(int(repeated.sum()), "of predictions given before"))
        if labels is None or not (apart or repeated.any()):
            return labels, repeated
        rows = index.find(ids.pop())
        if not apart:
            rows[unnamed] = np.flatnonzero(unnamed)
        elif (rows == NO_ROW).all():
            ours, theirs = (shown(read_column(one, "--id", text).values[0]) for one in tables)
            raise InputError(
                f"No label has the id of any prediction: --id {shown(text)} starts with {ours} in "
                f"the predictions, and {theirs} in the labels. Check that both spell ids alike. "
                "If no label has come yet, leave out --labels and --outcome."
            )
        labels = labels.joined(rows, len(table), count_repeats=apart)
        # No label could find these rows, so its absence says nothing.
        labels.codes[unnamed & apart & (labels.codes == ABSENT)] = UNKNOWN
        return labels, repeated


def _without_where(error: InputError) -> InputError:
    """Replace the advice to use --where, which does not reach the labels' files."""
    fault, *cures = str(error).split("\n")
    blank = 'To ignore a label, blank it, as in --outcome "NULLIF(y, 0.5)"'
    return InputError("\n".join([fault, blank, *(cure for cure in cures if "--where" not in cure)]))


def _repeated(table: Table, text: str, log: Log, index: Index) -> Flags:
    """Mark exact repeats, and refuse an id that stands for different predictions."""
    rows, others = index.repeats()
    parts = {"forecast": log.forecast, "time": log.time, "weight": log.weight, "count": log.count}
    parts |= {f"value of {shown(name)}": coded.codes for name, coded in log.by.items()}
    marks = np.zeros(len(table), bool)
    for name, part in parts.items():
        if part is not None and len(rows):
            differs = rows_with(part[rows] != part[others]).to_numpy()
            if differs.any():
                marks[rows[differs]] = marks[others[differs]] = True
                raise read_column(table, "--id", text).error(
                    pl.Series(marks),
                    f"repeated with another {name}",
                    "An id must stand for one prediction. Keep one of each with --where, or join "
                    """columns into an id, as in --id "customer || '/' || day".""",
                )
    marks[rows] = True
    return marks

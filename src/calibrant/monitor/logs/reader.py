"""From files of predictions and of labels to the log that a monitor is fed."""

from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from functools import cache

import polars as pl

from calibrant.core.arrays import Array
from calibrant.core.errors import InputError, listing
from calibrant.core.result import LeftOut
from calibrant.monitor.logs.joining import Join
from calibrant.monitor.logs.labels import LabelReader, LabelRequest
from calibrant.monitor.logs.log import ABSENT, Request
from calibrant.monitor.logs.periods import SpooledLog
from calibrant.monitor.logs.predictions import PredictionReader
from calibrant.monitor.logs.spool import Spool
from calibrant.sources.columns.expressions import select, split_list
from calibrant.sources.columns.groups import Places, to_ids
from calibrant.sources.rows import EXCLUDED, apply_where
from calibrant.sources.source import NoRowsError
from calibrant.sources.stream import is_large, read_tables
from calibrant.sources.table import Table, open_table
from calibrant.sources.wording import shown

BATCH_ROWS = 1 << 19
# A forecast with more columns than this is read in shorter batches.
_FEW_CLASSES = 8


class LogReader:
    """One reading, and what the user should know about it. `cleanup` closes temporary files."""

    def __init__(self, request: Request, source: LabelRequest, cleanup: ExitStack) -> None:
        self.request, self.source, self.cleanup = request, source, cleanup
        self.left_out: list[LeftOut] = []
        self.notices: list[str] = []
        self.predictions = PredictionReader(request)
        self.labels = LabelReader(request, source, self.predictions)
        self._is_large = cache(is_large)
        self._places = Places()
        self._first_ids: list[object] = []
        self._id_name = ""

    @property
    def forecast_name(self) -> str:
        return listing([column.name for column in self.predictions.forecasts])

    def read(self) -> SpooledLog:
        if self.source.files and self.source.id is None:
            raise InputError("--labels needs --id: the column that both kinds of file share.")
        if self.source.files and self._is_large(self.source.files):
            self._try_label_options()
        rows = self._read_predictions()
        labels = self._read_labels() if self.source.files else None
        self.predictions.settle()
        self.labels.settle()
        self.notices = [*dict.fromkeys(self.notices), *self.predictions.notices]
        self.notices += self.labels.notices
        late = self._settle(rows, labels)
        if self.source.id is not None:
            rows, (repeated, *others) = self._join(rows, labels)
            late = [repeated, *late, *others]
        self.left_out += late
        rows = self.predictions.clusters.numbered(rows)
        groups = {name: coded.values for name, coded in self.predictions.groups.items()}
        return SpooledLog(rows, groups, _latest(rows))

    def _tables(
        self, files: tuple[str, ...], task: str = "Reading"
    ) -> Generator[Table, None, None]:
        """Yield batches or, if the files are small, the whole, where SQL may sum up rows."""
        sheet, form = self.request.sheet, self.request.date_format
        tables: Iterable[Table]
        if self._is_large(files):
            width = max(len(split_list(self.request.forecasts)), _FEW_CLASSES)
            rows = max(BATCH_ROWS * _FEW_CLASSES // width, 1)
            tables = read_tables(files, sheet=sheet, date_format=form, rows=rows, task=task)
        else:
            tables = [open_table(files, sheet=sheet, date_format=form)]
        for table in tables:
            self.notices += [notice for part in table.parts for notice in part.notices]
            yield table

    def _spool(self, files: tuple[str, ...]) -> Spool:
        return Spool(self.cleanup, is_small=not self._is_large(files))

    def _kept(self, table: Table) -> Table:
        try:
            return apply_where(table, self.request.where)[0]
        except NoRowsError:
            if not table.is_batch:
                raise
            return table.filter(pl.repeat(False, len(table), eager=True))

    def _try_label_options(self) -> None:
        """Refuse what cannot be read in batches now, and not after all the predictions."""
        typed = {"--outcome": self.request.outcome, "--label-time": self.source.time}
        with closing(self._tables(self.source.files)) as tables:
            first = next(tables)
            for option, text in (typed | {"--id": self.source.id}).items():
                for part in split_list([text or ""], first):
                    select(first, option, part)

    def _read_predictions(self) -> Spool:
        rows, excluded = self._spool(self.request.files), 0
        for whole in self._tables(self.request.files, "Reading predictions"):
            table = self._kept(whole)
            excluded += len(whole) - len(table)
            table, columns = self.predictions.read(table) if len(table) else (table, {})
            if not len(table):
                continue
            if not self.source.files:
                columns |= self.labels.read(table)
            if self.source.id is not None:
                columns["id"] = self._ids(table, is_first=not len(rows))
                columns["place"] = pl.Series(self._places.of(table))
            rows.add(pl.DataFrame(columns))
        lost = {EXCLUDED: excluded, **self.predictions.lost}
        self.left_out += [LeftOut(count, reason) for reason, count in lost.items() if count]
        if not len(rows):
            check = "the columns" if self.predictions.lost else "its values and their letter case"
            raise InputError(f"No rows are left: {listing(self.left_out)}. Check {check}.")
        return rows

    def _read_labels(self) -> Spool:
        labels = self._spool(self.source.files)
        for table in self._tables(self.source.files, "Reading labels"):
            columns = self.labels.read(table)
            labels.add(pl.DataFrame(columns | {"id": self._ids(table, is_first=not len(labels))}))
        return labels

    def _ids(self, table: Table, *, is_first: bool) -> pl.Series:
        assert self.source.id is not None
        column = select(table, "--id", self.source.id)
        if is_first:
            self._first_ids.append(column.values[0])
            self._id_name = self._id_name or str(column)
        return to_ids(column)

    def _settle(self, rows: Spool, labels: Spool | None) -> list[LeftOut]:
        """Have the spools give what their codes mean. Count the labels that have not arrived."""
        holder = rows if labels is None else labels
        holder.then(self.labels.settled)
        late = []
        if self.source.time is not None and self.source.as_of is not None:
            is_later = (pl.col("label_time") > self.source.as_of.item()).fill_null(False)
            is_late = is_later & (pl.col("outcome") != ABSENT)
            count = sum(piece.select(is_late.sum()).item() for piece in holder)
            late = [LeftOut(count, "of labels dated after --as-of")]
            arrived = pl.when(is_late).then(pl.lit(ABSENT, pl.Int16)).otherwise("outcome")
            holder.then(lambda frame: frame.with_columns(outcome=arrived))
        rows.then(self.predictions.settled)
        if labels is not None and rows.schema["id"] != labels.schema["id"]:
            for spool in (rows, labels):
                spool.then(lambda frame: frame.cast({"id": pl.String}))
        return late

    def _join(self, rows: Spool, labels: Spool | None) -> tuple[Spool, list[LeftOut]]:
        compared = {n: n for n in ("forecast", "time", "weight", "count") if n in rows.schema}
        groups = enumerate(self.predictions.groups)
        compared |= {f"by {i}": f"value of {shown(name)}" for i, name in groups}
        join = Join(self._id_name, compared, self._places)
        joined = join.run(rows, labels)
        if labels is not None and not join.has_matched:
            ours, theirs = map(shown, self._first_ids)
            raise InputError(
                f"No label has the id of any prediction: {self._id_name} starts with {ours} in "
                f"the predictions, and {theirs} in the labels. Check that both spell ids alike. "
                "If no label has come yet, leave out --labels and --outcome."
            )
        return joined, join.left_out


def _latest(rows: Spool) -> Array:
    names = [name for name in ("time", "label_time") if name in rows.schema]
    ends = pl.concat(piece.select(pl.col(names).max()) for piece in rows).max()
    return pl.concat(ends.get_columns()).drop_nulls().to_numpy()

"""Labels, read a batch at a time, as the codes that a `Log` holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from calibrant.core.arrays import Array
from calibrant.core.errors import InputError
from calibrant.data.dataset import Dataset
from calibrant.kinds.reading import read_dataset
from calibrant.monitor.logs.log import ABSENT, Log, Request
from calibrant.monitor.logs.predictions import PredictionReader
from calibrant.monitor.logs.vocabulary import Vocabulary, recoded
from calibrant.monitor.schedule import require_same_kind
from calibrant.sources.columns.defaults import choose_columns
from calibrant.sources.columns.expressions import select, split_list
from calibrant.sources.columns.outcomes import (
    check_labels,
    distinct_labels,
    joined_outcomes,
    to_labels,
    worded_for_files,
)
from calibrant.sources.columns.values import to_times
from calibrant.sources.table import Column, Table
from calibrant.sources.wording import choices

_TOO_MANY = "Name the column of outcomes, or write a condition, as in --outcome \"y = 'yes'\"."


@dataclass(frozen=True)
class LabelRequest:
    """Where labels come from: `files`, or else the predictions' own. Those after `as_of` wait."""

    files: tuple[str, ...] = ()
    id: str | None = None
    time: str | None = None
    as_of: Any = None


class LabelReader:
    """Reads every batch, and then `settle`s what its labels mean. `name` is their column's."""

    def __init__(
        self, request: Request, source: LabelRequest, predictions: PredictionReader
    ) -> None:
        self.request, self.source, self._predictions = request, source, predictions
        self.name: str | None = None
        self._example: Dataset | None = None
        self.notices: list[str] = []
        self._has_chosen = False
        self._vocabulary: Vocabulary | None = None
        self._meanings: Array | None = None

    def read(self, table: Table) -> dict[str, pl.Series]:
        """Give the columns `outcome` and `label_time`, where there are such."""
        self._choose(table)
        if self.name is None:
            return {}
        with self._cures_that_work():
            found = {"outcome": self._outcomes(table, self.name)}
            if self.source.time is not None:
                times = to_times(select(table, "--label-time", self.source.time))
                found["label_time"] = self._checked(times)
        return found

    def settle(self) -> None:
        if self._vocabulary is not None:
            with self._cures_that_work():
                self._meanings = self._codes([self._vocabulary.column()])

    def settled(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Give the outcomes their meaning."""
        if self._meanings is None:
            return frame
        return frame.with_columns(recoded(frame, "outcome", self._meanings))

    def _checked(self, times: pl.Series) -> pl.Series:
        moment = self._predictions.moment
        require_same_kind("--as-of", self.source.as_of, moment)
        if not times.count():
            return pl.Series(np.full(len(times), None, moment.dtype), nan_to_null=True)
        require_same_kind("--label-time", times.head(1).to_numpy(), moment)
        return times

    def _choose(self, table: Table) -> None:
        try:
            forecasts = [column.name for column in self._predictions.forecasts]
            request = self.request
            _, name, notices = choose_columns(table, forecasts, request.outcome, request.scale, [])
        except InputError:
            name, notices = None, ["No --outcome or --labels, so these periods are pending."]
        if not self._has_chosen:
            self.name, self.notices, self._has_chosen = name, notices, True
        if name != self.name or (name is None and (self.source.files or self.source.time)):
            raise InputError(
                "It is unclear where the labels are. Name their column with --outcome. "
                + choices("columns", table.names)
            )

    def _outcomes(self, table: Table, text: str) -> pl.Series:
        texts = [text] if self._predictions.size is None else split_list([text], table)
        columns = [select(table, "--outcome", part) for part in texts]
        if len(columns) > 1 or columns[0].values.dtype.is_nested():
            # A mark for each class means the same in any batch.
            return pl.Series(self._codes(columns))
        self._vocabulary = self._vocabulary or Vocabulary(columns[0], _TOO_MANY)
        codes = self._vocabulary.add(columns[0])
        self._vocabulary.note_rows(columns[0], codes)
        return codes

    def _codes(self, columns: list[Column]) -> Array:
        """Give 0 and 1 for a yes-or-no outcome, and otherwise each row's place among classes."""
        arguments, forecasts = self.request.arguments, self._predictions.forecasts
        of_classes = forecasts if self._predictions.size else []
        labels = [to_labels(column, arguments, of_classes) for column in columns]
        given = pl.select(pl.all_horizontal(pl.lit(found.is_not_null()) for found in labels))[:, 0]
        codes = np.full(len(given), ABSENT, np.int16)
        if not given.any():
            return codes
        columns, labels = [c.filter(given) for c in columns], [own.filter(given) for own in labels]
        even = self._predictions.named(self._even_forecasts(len(labels[0])))
        with worded_for_files(columns, labels, forecasts, arguments):
            y_true = joined_outcomes(columns, labels)
            rows = read_dataset(arguments._replace(y_true=y_true, y_prob=even))
        if len(columns) == 1 and not (rows.classes or labels[0].dtype.is_nested()):
            self.notices += check_labels(columns[0], distinct_labels(labels[0]), arguments.positive)
        codes[given.to_numpy()], self._example = rows.outcome, rows
        return codes

    def _even_forecasts(self, rows: int) -> Array:
        """Stand in for the forecasts: labels are matched to columns before they are joined."""
        size = self._predictions.size
        return np.full(rows, 0.5) if size is None else np.full((rows, size), 1 / size)

    def rows_of(self, log: Log) -> Dataset:
        """Give joined rows their forecasts and outcomes, read as the labels were."""
        arguments, example = self.request.arguments, self._example
        if example is not None:
            arguments = arguments._replace(like=example.layout, positive=None)
        rows = read_dataset(arguments._replace(y_prob=self._predictions.named(log.forecast)))
        rows = replace(rows, sample_weight=log.weight, count=log.count, cluster=log.cluster)
        if example is None or log.outcome is None:
            return rows
        outcome, known = log.outcome.clip(0).astype(rows.outcome.dtype), log.outcome >= 0
        rows = replace(
            rows, outcome=outcome, known=known, order_is_assumed=example.order_is_assumed
        )
        rows.check_order()
        return rows

    @contextmanager
    def _cures_that_work(self) -> Iterator[None]:
        """Replace the advice to use --where, which does not reach the labels' files."""
        try:
            yield
        except InputError as error:
            if not self.source.files or "--where" not in str(error):
                raise
            fault, *cures = str(error).split("\n")
            blank = 'To ignore a label, blank it, as in --outcome "NULLIF(y, 0.5)"'
            others = (cure for cure in cures if "--where" not in cure)
            raise InputError("\n".join([fault, blank, *others])) from error

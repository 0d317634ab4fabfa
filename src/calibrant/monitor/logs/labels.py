"""Labels, read a batch at a time, as the codes that a `Log` holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from calibrant.core.arrays import Array
from calibrant.core.errors import InputError
from calibrant.data.groups import encode
from calibrant.data.labels import meaning
from calibrant.monitor.log import ABSENT
from calibrant.monitor.logs.predictions import PredictionReader
from calibrant.monitor.logs.vocabulary import Vocabulary, recoded
from calibrant.monitor.schedule import require_same_kind
from calibrant.sources.columns.classes import class_labels, read_classes
from calibrant.sources.columns.defaults import choose_columns
from calibrant.sources.columns.expressions import select, split_list
from calibrant.sources.columns.outcomes import distinct_labels, merged_labels, to_events, to_labels
from calibrant.sources.columns.values import to_times
from calibrant.sources.request import Request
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
        self.classes: list[Any] | None = None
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
            _, name, notices = choose_columns(table, self.request, forecasts)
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
        request, forecasts, size = self.request, self._predictions.forecasts, self._predictions.size
        if size is None:
            labels = [to_labels(columns[0], request.positive)]
        else:
            labels = [class_labels(column, forecasts, request) for column in columns]
        given = pl.select(pl.all_horizontal(pl.lit(found.is_not_null()) for found in labels))[:, 0]
        codes = np.full(len(given), ABSENT, np.int16)
        if not given.any():
            return codes
        columns, labels = [c.filter(given) for c in columns], [own.filter(given) for own in labels]
        if size is None:
            codes[given.to_numpy()] = to_events(columns[0], labels[0], request.positive)
            self.notices += merged_labels(distinct_labels(labels[0]), request.positive)
            return codes
        outcomes, classes = read_classes(columns, labels, forecasts, size, request)
        if classes is not None:
            coded = encode(outcomes, "--outcome")
            place = {meaning(label): i for i, label in enumerate(classes)}
            outcomes = np.array([place[meaning(label)] for label in coded.values])[coded.codes]
        codes[given.to_numpy()] = outcomes
        self.classes = classes if size > 2 else None
        return codes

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

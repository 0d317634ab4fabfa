"""Large files as a source of validated batches, with the checks that need all rows made last."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from calibrant.core.errors import InputError, listing
from calibrant.core.result import LeftOut
from calibrant.data.groups import whole_as_int
from calibrant.sources.columns.groups import to_groups
from calibrant.sources.columns.outcomes import check_all_labels
from calibrant.sources.files.paths import expand
from calibrant.sources.request import Request
from calibrant.sources.rows.leaving_out import EXCLUDED, NO_OUTCOME, NoRowsError
from calibrant.sources.rows.reading import frame_of
from calibrant.sources.rows.rows import Rows, further_texts, rows_of
from calibrant.sources.source import Source, Total, UnstreamableError, Work, batch_rows, folded
from calibrant.sources.stream import read_tables
from calibrant.sources.table import Column, Table
from calibrant.sources.wording import sql_name


@dataclass
class _Seen:
    """What the batches of one pass have shown."""

    rows: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    labels: set[Any] = field(default_factory=set)
    notices: dict[str, None] = field(default_factory=dict)
    lock: Lock = field(default_factory=Lock)

    @property
    def reasons(self) -> tuple[LeftOut, ...]:
        return tuple(
            LeftOut(self.left_out[why], why) for why in sorted(self.left_out, key=_in_order)
        )


class FileSource(Source):
    """Opening it reads as far as the `first` rows that can be used. Close it when done."""

    def __init__(self, request: Request, width: int) -> None:
        """`width` is the number of forecasts in a row."""
        # A weight brings its square and its cube, for either outcome.
        powers = 0 if request.weight is None else 5
        self._rows = batch_rows(width + len(further_texts(request)) + powers)
        self._request, self._paths = request, tuple(expand(request.files))
        self._seen, self._tables = _Seen(), self._open()
        self._is_first_pass = True
        try:
            self._table, self.first = self._first_rows()
        except BaseException:
            self.close()
            raise
        # One batch need not hold every class, so the first one's reading of them is kept.
        classes = request.classes
        if not classes and len(self.first.outcome_texts) == 1:
            classes = tuple(map(str, self.first.classes or ()))
        self._request = replace(request, classes=classes, id=None)
        self.left_out: tuple[LeftOut, ...] = ()
        self.notices: tuple[str, ...] = self.first.notices

    def close(self) -> None:
        self._tables.close()

    def reduce(self, names: list[str], work: Work[Total]) -> Total:
        total = folded(self._begin_pass(), work)
        assert total is not None
        seen, notices = self._seen, []
        self.left_out = seen.reasons
        if seen.labels:
            outcome = self._column("--outcome", self.first.outcome_name, pl.Series([]))
            positive, blanks = self._request.positive, seen.left_out[NO_OUTCOME]
            notices = check_all_labels(outcome, seen.labels, positive, blanks, seen.rows)
        self.notices = (*seen.notices, *notices)
        return total

    def settled(self, name: str, values: list[Any]) -> list[Any]:
        """Whether 007 is a number, or NA is missing, depends on the column's other values."""
        read = to_groups(self._column("--by", name, pl.Series(values, strict=False)))
        return list(map(whole_as_int, read))

    def _begin_pass(self) -> Iterator[Callable[[], dict[str, Any] | None]]:
        """Carry on from the first rows or, on a later pass, open the files again."""
        if self._is_first_pass:
            begun = [partial(frame_of, self.first)]
        elif all(Path(path).is_file() for path in self._paths):
            self.close()
            begun, self._seen, self._tables = [], _Seen(), self._open()
        else:
            raise UnstreamableError("This reads the rows twice, which a pipe does not allow.")
        self._is_first_pass = False
        return chain(begun, (partial(self._frame, table) for table in self._tables))

    def _open(self) -> Generator[Table]:
        request = self._request
        return read_tables(
            request.files, sheet=request.sheet, date_format=request.date_format, rows=self._rows
        )

    def _first_rows(self) -> tuple[Table, Rows]:
        errors = []
        for table in self._tables:
            try:
                return table.without_rows(), self._read(table)
            except NoRowsError as error:
                errors.append(str(error))
        if len(errors) == 1:
            raise InputError(errors[0])
        reasons = listing(list(map(str, self._seen.reasons)))
        raise InputError(f"No rows are left: {reasons}. Check the columns, and any --where.")

    def _frame(self, table: Table) -> dict[str, Any] | None:
        try:
            rows, first = self._read(table), self.first
        except NoRowsError:
            return None
        if rows.time is not None and first.time is not None and rows.time.dtype != first.time.dtype:
            if np.isfinite(rows.time).any():
                raise UnstreamableError(
                    "--time holds dates in some rows, and only numbers or nothing in others."
                )
            rows = replace(rows, time=rows.time.astype(first.time.dtype))
        if (rows.classes is None) != (first.classes is None):
            raise UnstreamableError("It takes all rows to tell the classes apart. Give --classes.")
        return frame_of(rows)

    def _read(self, table: Table) -> Rows:
        seen = self._seen
        try:
            rows = rows_of(table, self._request, self._paths)
        except NoRowsError as error:
            with seen.lock:
                seen.left_out.update({part.reason: part.rows for part in error.left_out})
            raise
        with seen.lock:
            seen.rows += len(rows.outcome)
            seen.left_out.update({part.reason: part.rows for part in rows.left_out})
            seen.labels.update(rows.labels)
            seen.notices |= dict.fromkeys(rows.notices)
        return rows

    def _column(self, option: str, name: str, values: pl.Series) -> Column:
        return Column(option, name, sql_name(name), values, self._table)


def _in_order(reason: str) -> tuple[bool, bool, str]:
    """List the reasons as they are checked, whichever batch met each first."""
    return reason != EXCLUDED, reason != NO_OUTCOME, reason

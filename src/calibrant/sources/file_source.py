"""Files as a source: held whole or, where they are large, read a batch at a time."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np
import polars as pl

from calibrant.core.errors import InputError, listing
from calibrant.core.result import NO_WEIGHT, LeftOut
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.groups import whole_as_int
from calibrant.data.labels import label_order
from calibrant.sources.columns.expressions import split_list
from calibrant.sources.columns.groups import to_groups, to_plain
from calibrant.sources.columns.outcomes import check_blanks, check_labels
from calibrant.sources.files.arrays import names_array
from calibrant.sources.files.paths import expand
from calibrant.sources.rows import EXCLUDED, NO_OUTCOME, Reading, read_table, texts_in
from calibrant.sources.source import (
    FIRST_ROWS,
    NoRowsError,
    Probe,
    SideColumns,
    Source,
    Total,
    UnstreamableError,
    Work,
    batch_rows,
    folded,
    listed,
    require_rows,
)
from calibrant.sources.stream import Size, read_tables, size_of
from calibrant.sources.table import Column, Table, emptied, open_table
from calibrant.sources.wording import sql_name

# What cannot be streamed is read into memory instead, up to this many rows.
MAX_ROWS_IN_MEMORY = 50_000_000
_BYTES_A_ROW = 250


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
        """List them as they are checked, whichever batch met each first."""
        order = sorted(self.left_out, key=lambda why: (why != EXCLUDED, why != NO_OUTCOME, why))
        return tuple(LeftOut(self.left_out[why], why) for why in order)


@dataclass(eq=False)
class FileSource(Source):
    """Columns are named, or computed in SQL, as on the command line. Use it in a `with` block.

    `stream` forces or forbids batches, `command` starts any command that an error suggests, and
    `prefix` any error in reading.
    """

    files: Sequence[str]
    notify: Callable[[str], None]
    where: str | None = None
    sheet: str | None = None
    date_format: str | None = None
    stream: bool | None = None
    command: str = "audit"
    prefix: str = ""

    def __post_init__(self) -> None:
        self._size, self._told = Size(0, 0), set[str]()
        self._tables: Generator[Table] | None = None
        # The first batch that has rows to use, how it was read, and what led up to it.
        self._first: Reading | None = None
        self._begun: tuple[Arguments, _Seen] | None = None
        # The rows that were read whole or as the first batch, for their other columns.
        self._table: Table | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._close()
        if isinstance(error, UnstreamableError):
            need = self._size.rows * max(_BYTES_A_ROW, 30 * self._size.width) / 1e9
            raise InputError(
                f"This cannot be streamed. {error}\n"
                f"To hold all rows instead, in roughly {max(need, 1):,.0f} GB, use --no-stream."
            ) from error

    def streams(self, arguments: Arguments, probe: Probe) -> bool:
        """Stream large files, unless the request or their first batch shows that it will not do."""
        texts = texts_in(arguments)
        arrays = any(map(names_array, texts))
        if arrays and self.stream:
            raise InputError(
                "A .npy file is read whole. Drop --stream, or put its values in the table."
            )
        with self.located():
            self._size = size_of(self.files, listed(arguments.y_prob) + listed(arguments.models))
        if not (self.stream or (self.stream is None and self._size.is_large and not arrays)):
            return False
        try:
            probe(None)
            probe(self._begin(arguments).rows)
        except UnstreamableError as error:
            if self.stream or self._size.rows > MAX_ROWS_IN_MEMORY:
                raise
            self._close()
            self._tell([f"This cannot be streamed, so all rows are read into memory. {error}"])
            return False
        return True

    def read(self, arguments: Arguments) -> Dataset:
        with self.located():
            arrays = list(filter(names_array, texts_in(arguments)))
            table = open_table(
                self.files, arrays=arrays, sheet=self.sheet, date_format=self.date_format
            )
            found = self._read(table, arguments)
        self._tell(found.notices)
        return found.rows

    def reduce(self, arguments: Arguments, work: Work[Total]) -> Total:
        if self._begun is None or self._begun[0] != arguments:
            self._begin(arguments)
        assert self._first and self._begun and self._tables  # noqa: PT018
        first, (_, seen), self._begun = self._first, self._begun, None
        # One batch need not hold every class, so the first one's reading of them is kept.
        alike = arguments._replace(like=arguments.like or first.rows.layout)
        later = (partial(self._batch, table, alike, seen, first.rows) for table in self._tables)
        total = require_rows(folded(chain([lambda: first.rows], later), work))
        self.left_out = seen.reasons
        with self.located():
            labels = sorted(seen.labels, key=label_order)
            blanks = seen.left_out[NO_OUTCOME]
            check_blanks(first.outcome, labels, arguments.positive, blanks, blanks + seen.rows)
            self._tell([*seen.notices, *check_labels(first.outcome, labels, arguments.positive)])
        return total

    def settled(self, name: str, values: list[Any]) -> list[Any]:
        """Whether 007 is a number, or NA is missing, depends on the column's other values."""
        assert self._first is not None
        written = pl.Series(values, strict=False)
        column = Column("--by", name, sql_name(name), written, self._first.outcome.table)
        return list(map(whole_as_int, to_groups(column)))

    def side_columns(self, arguments: Arguments) -> SideColumns | None:
        if (table := self._table) is None or not table.parts:
            return None

        def read(names: list[str], rows: int) -> list[Any]:
            head = table.head(rows)
            head.load(names)
            return [to_plain(head.values(name)) for name in names]

        # Only a name that every file has, and has once, can be read.
        counts = [Counter(part.names) for part in table.parts]
        names = [name for name in counts[0] if name and all(own[name] == 1 for own in counts)]
        first = self._first.rows.take(slice(FIRST_ROWS)) if self._first and table.is_batch else None
        return SideColumns(names, read, first)

    def _begin(self, arguments: Arguments) -> Reading:
        """Open the files, and read as far as the first rows that can be used."""
        if self._tables and not all(Path(path).is_file() for path in expand(self.files)):
            raise UnstreamableError("This reads the rows twice, which a pipe does not allow.")
        self._close()
        self._table = None
        # A weight brings its square and its cube, for either outcome.
        powers = 0 if arguments.sample_weight is None else 5
        forecasts = split_list(listed(arguments.y_prob) + listed(arguments.models))
        further = len(texts_in(arguments._replace(y_true=None))) - len(forecasts)
        rows = batch_rows(self._size.width + further + powers)
        self._tables = read_tables(
            self.files, sheet=self.sheet, date_format=self.date_format, rows=rows
        )
        seen, errors = _Seen(), []
        with self.located():
            for table in self._tables:
                try:
                    self._first = self._noted(table, arguments, seen)
                except NoRowsError as error:
                    errors.append(str(error))
                    continue
                self._begun = arguments, seen
                return self._first
            left = f"No rows are left: {listing(seen.reasons)}. Check the columns, and any --where."
            raise InputError(errors[0] if len(errors) == 1 else left)

    def _batch(
        self, table: Table, arguments: Arguments, seen: _Seen, first: Dataset
    ) -> Dataset | None:
        with self.located():
            try:
                rows = self._noted(table, arguments, seen).rows
            except NoRowsError:
                return None
        time = rows.time
        if time is not None and first.time is not None and time.dtype != first.time.dtype:
            if np.isfinite(time).any():
                raise UnstreamableError(
                    "--time holds dates in some rows, and only numbers or nothing in others."
                )
            time = time.astype(first.time.dtype)
        # Another file may spell the same columns' names in another case.
        groups = dict(zip(first.groups, rows.groups.values(), strict=True))
        models = dict(zip(first.models, rows.models.values(), strict=True))
        return replace(rows, time=time, groups=groups, models=models, names=first.names)

    def _noted(self, table: Table, arguments: Arguments, seen: _Seen) -> Reading:
        """Read a batch, and add to what has been seen."""
        try:
            found = self._read(table, arguments)
        except NoRowsError as error:
            with seen.lock:
                seen.left_out.update({part.reason: part.rows for part in error.left_out})
            raise
        dropped = {p.reason: p.rows for p in found.rows.left_out if p.reason != NO_WEIGHT}
        with seen.lock:
            seen.rows += len(found.rows)
            seen.left_out.update(dropped)
            seen.labels.update(found.labels)
            seen.notices |= dict.fromkeys(found.notices)
        return found._replace(outcome=emptied(found.outcome))

    def _read(self, table: Table, arguments: Arguments) -> Reading:
        found = read_table(table, arguments, self.where, [self.command, *self.files])
        if self._table is None or not table.is_batch:
            self._table = found.outcome.table.head(len(table))
        return found

    def _close(self) -> None:
        if self._tables:
            self._tables.close()
        self._begun = None

    def _tell(self, notices: Sequence[str]) -> None:
        for notice in notices:
            if notice not in self._told:
                self._told.add(notice)
                self.notify(notice)

    @contextmanager
    def located(self) -> Iterator[None]:
        """Begin any error with the `prefix`."""
        try:
            yield
        except InputError as error:
            if not self.prefix or isinstance(error, UnstreamableError):
                raise
            raise InputError(f"{self.prefix}{error}") from error

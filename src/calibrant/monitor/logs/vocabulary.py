"""Columns of few values, read in batches but understood as a whole.

Whether "007" is a number, or "NA" is missing, depends on the other rows. So rows are first coded
by what is written in them, and only the distinct values are converted, once all are known.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from calibrant.core.arrays import Array, Ints
from calibrant.core.errors import InputError
from calibrant.data.groups import Coded, encode_groups
from calibrant.sources.columns.groups import to_groups
from calibrant.sources.columns.values import to_text
from calibrant.sources.table import Column, emptied
from calibrant.sources.wording import EXAMPLES, rows_error

MAX_VALUES = 200_000

_MOST_PLACES = 1_000


@dataclass(frozen=True)
class _Distinct(Column):
    """One row for each value, whose errors count and name the rows of the files."""

    counts: Ints
    places: list[tuple[int, str]]

    def error(
        self, bad: pl.Series, problem: str, cure: str, kind: type[InputError] = InputError
    ) -> InputError:
        row_of = dict(zip(self.table.kept.filter(bad), bad.arg_true(), strict=True))
        examples = [
            f"{self._show(row_of[code])} ({at})" for code, at in self.places if code in row_of
        ]
        examples = examples or [self._show(row) for row in row_of.values()]
        return kind(rows_error(self, problem, int(self.counts[list(row_of)].sum()), examples, cure))


class Vocabulary:
    """The values of one column so far. `cure` is the advice if a stream has too many."""

    def __init__(self, column: Column, cure: str) -> None:
        self._column, self._cure = emptied(column), cure
        self._values: pl.Series | None = None
        self._counts = np.zeros(0, np.intp)
        self._places: list[tuple[int, str]] = []

    def add(self, column: Column) -> pl.Series:
        """Give each row's code."""
        values = column.values
        if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Categorical, pl.Enum):
            values = to_text(column)
        known = values.clear() if self._values is None else self._values
        if known.dtype != values.dtype:
            # Text is the one type that holds every other without loss.
            known, values = known.cast(pl.String), values.cast(pl.String)
        self._values = known = pl.concat([known, values.unique()]).unique(maintain_order=True)
        if column.table.is_batch and len(known) > MAX_VALUES:
            raise InputError(f"{column} has over {MAX_VALUES:,} different values. {self._cure}")
        codes = pl.int_range(len(known), dtype=pl.UInt32, eager=True)
        return values.replace_strict(known, codes, return_dtype=pl.UInt32)

    def note_rows(self, column: Column, codes: pl.Series) -> None:
        """Count the rows that `add` coded, and note where each value first occurs, for errors."""
        assert self._values is not None
        before = np.pad(self._counts, (0, len(self._values) - len(self._counts)))
        self._counts = before + np.bincount(codes.to_numpy(), minlength=len(before))
        room = _MOST_PLACES - len(self._places)
        if room and ((before < EXAMPLES) & (before < self._counts)).any():
            rows = pl.DataFrame({"code": codes}).with_row_index()
            firsts = rows.group_by("code").head(EXAMPLES).sort("index").head(room)
            self._places += [(code, column.table.place(row)) for code, row in firsts.iter_rows()]

    def column(self) -> Column:
        """Give the values, in the order of their codes."""
        assert self._values is not None
        first, kept = self._column, pl.int_range(len(self._values), dtype=pl.UInt32, eager=True)
        named = first.option, first.name, first.sql
        table = replace(first.table, kept=kept, is_batch=False)
        return _Distinct(*named, self._values, table, self._counts, self._places)

    def groups(self) -> Coded:
        """Give the group that each code stands for."""
        column = self.column()
        codes, values = encode_groups(np.array(to_groups(column).to_list(), object), column.name)
        return Coded(codes.astype(np.min_scalar_type(len(values))), values)


def recoded(frame: pl.DataFrame, name: str, meanings: Array) -> pl.Series:
    """Replace the codes in a column by what they stand for."""
    return pl.Series(name, meanings[frame[name].to_numpy()])

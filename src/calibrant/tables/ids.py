"""Ids, which tell a repeated prediction from a new one and tie labels to predictions."""

import numpy as np
import polars as pl

from calibrant.core.arrays import Ints
from calibrant.core.errors import counted, listing
from calibrant.tables.table import Column, Table
from calibrant.tables.text import to_text

EXAMPLES = 3

_WHOLE_WITH_POINT = r"^(0|-?[1-9]\d*)\.0+$"
_LINE_BITS = 40


def to_ids(column: Column) -> pl.Series:
    """Give integers if no spelling is lost by it, else text. 1, 1.0 and "1" agree; 007 does not."""
    values = column.values
    if values.dtype.is_float():
        values = values.fill_nan(None)
    elif not values.dtype.is_integer():
        values = _without_point(to_text(column))
    if values.dtype == pl.Int64:
        return values
    integers = values.cast(pl.Int64, strict=False)
    if integers.cast(values.dtype).eq_missing(values).all():
        return integers
    return values if values.dtype == pl.String else _without_point(values.cast(pl.String))


def _without_point(text: pl.Series) -> pl.Series:
    return (
        text.str.replace(_WHOLE_WITH_POINT, "$1")
        if text.str.contains(".0", literal=True).any()
        else text
    )


class Places:
    """Where rows are in their files, as numbers that outlive the batch."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], int] = {}

    def of(self, table: Table) -> Ints:
        numbers = []
        for part in table.parts:
            file, lines = (
                self._files.setdefault((part.source, part.unit), len(self._files)),
                part.lines,
            )
            if isinstance(lines, range):
                own = np.arange(lines.start, lines.stop, lines.step)
            else:
                own = np.asarray(lines, np.int64)
            numbers.append(own + (file << _LINE_BITS))
        return np.take(np.concatenate(numbers), table.kept.to_numpy())

    def describe(self, place: int) -> str:
        file, line = divmod(place, 1 << _LINE_BITS)
        source, unit = list(self._files)[file]
        return f"{unit} {line}" + f" of {source}" * (len(self._files) > 1)


def rows_error(subject: object, problem: str, rows: int, examples: list[str], cure: str) -> str:
    """Word an error as `Column.error` does, for rows that are no longer at hand."""
    shown = listing(examples[:EXAMPLES], total=rows)
    return f"{subject} is {problem} in {counted(rows, 'row')}: {shown}.\n{cure}"

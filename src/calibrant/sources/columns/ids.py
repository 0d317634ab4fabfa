"""Ids, which tell a repeated prediction from a new one and tie labels to predictions."""

import numpy as np
import polars as pl

from calibrant.core.arrays import Ints
from calibrant.sources.columns.text import to_text
from calibrant.sources.table import Column, Table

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
    has_point = text.str.contains(".0", literal=True).any()
    return text.str.replace(_WHOLE_WITH_POINT, "$1") if has_point else text


class Places:
    """Where rows are in their files, as numbers that outlive the batch."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], int] = {}

    def of(self, table: Table) -> Ints:
        numbers = []
        for part in table.parts:
            file = self._files.setdefault((part.source, part.unit), len(self._files))
            lines = part.lines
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

"""Ids, which tell a repeated prediction from a new one and tie labels to predictions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from calibrant.core.arrays import Array, Ints
from calibrant.tables.table import Column
from calibrant.tables.text import blank, to_text

NO_ROW = -1

_WHOLE_WITH_POINT = r"^(0|-?[1-9]\d*)\.0+$"
_AT_ONCE = 1 << 20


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


def as_integers(*ids: pl.Series) -> list[pl.Series]:
    """Number the ids of several files alike."""
    if all(column.dtype == pl.Int64 for column in ids):
        return list(ids)
    text = pl.concat([column.cast(pl.String) for column in ids])
    # Ranking text is exact but slow, so hashes stand in unless two different ids share one.
    numbers = blank(text.hash().reinterpret(signed=True), text.is_null())
    if _collide(text, numbers):
        numbers = text.rank("dense").cast(pl.Int64)
    starts = np.cumsum([0, *map(len, ids)]).tolist()
    return [numbers.slice(start, len(column)) for start, column in zip(starts, ids, strict=False)]


def _collide(text: pl.Series, hashes: pl.Series) -> bool:
    rows, others = Index.of(hashes).repeats()
    pieces = (slice(start, start + _AT_ONCE) for start in range(0, len(rows), _AT_ONCE))
    return any((text.gather(rows[some]) != text.gather(others[some])).any() for some in pieces)


@dataclass(frozen=True, eq=False)
class Index:
    """Integer ids in order, and the row of each. Sorting needs far less memory than hashing."""

    ids: Array
    rows: Array

    @classmethod
    def of(cls, ids: pl.Series) -> Self:
        present = ids.drop_nulls().to_numpy()
        order = np.argsort(present).astype(np.int32)
        rows = ids.is_not_null().arg_true().to_numpy()[order] if ids.has_nulls() else order
        return cls(present[order], rows)

    def repeats(self) -> tuple[Ints, Ints]:
        """Give the rows that repeat an id, and for each another row that has it."""
        places = np.flatnonzero(self.ids[1:] == self.ids[:-1])
        return self.rows[places + 1], self.rows[places]

    def find(self, ids: pl.Series) -> Array:
        """Give the row of each id that is no repeat, or `NO_ROW`."""
        found = np.full(len(ids), NO_ROW, np.int32)
        for start in range(0, len(ids) if len(self.ids) else 0, _AT_ONCE):
            some = Index.of(ids.slice(start, _AT_ONCE))
            places = np.searchsorted(self.ids, some.ids).clip(max=len(self.ids) - 1)
            matched = self.ids[places] == some.ids
            found[start + some.rows[matched]] = self.rows[places[matched]]
        return found

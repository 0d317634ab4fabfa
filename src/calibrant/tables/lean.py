"""Columns read once and kept small, so that a long log fits in memory."""

from dataclasses import replace

import numpy as np
import polars as pl

from calibrant.core.arrays import Array, Ints
from calibrant.core.groups import Coded, encode, encode_clusters
from calibrant.tables.expressions import select, split_list
from calibrant.tables.groups import to_groups
from calibrant.tables.table import Column, Table
from calibrant.tables.times import to_times

_ROWS_AT_ONCE = 1 << 19


def uncached(table: Table) -> Table:
    """Give a copy that holds no columns, and whose own go when it does."""
    return replace(table, _loaded={})


def read_column(table: Table, option: str, text: str) -> Column:
    return select(uncached(table), option, text)


def read_times(table: Table, option: str, text: str) -> Array:
    return to_times(read_column(table, option, text)).to_numpy()


def read_groups(table: Table, option: str, texts: tuple[str, ...]) -> dict[str, Coded]:
    columns = (read_column(table, option, text) for text in split_list(texts, table))
    return {column.name: _coded(column) for column in columns}


def read_clusters(table: Table, texts: tuple[str, ...]) -> Ints | None:
    numbers = {}
    for name, coded in read_groups(table, "--cluster", texts).items():
        missing = coded.has_missing & (coded.codes == len(coded.values) - 1)
        numbers[name] = np.where(missing, np.nan, coded.codes) if missing.any() else coded.codes
    return encode_clusters(numbers, len(table)) if numbers else None


def _coded(column: Column) -> Coded:
    """Convert only the distinct values, and look rows up a piece at a time."""
    starts = range(0, len(column.values), _ROWS_AT_ONCE)
    pieces = [column.values.slice(start, _ROWS_AT_ONCE) for start in starts]
    distinct = pl.concat(piece.unique() for piece in pieces).unique()
    read = to_groups(replace(column, values=distinct))
    codes, values = encode(np.array(read.to_list(), object), column.name)
    small = pl.Series(codes.astype(np.min_scalar_type(len(values))))
    coded = [piece.replace_strict(distinct, small, return_dtype=small.dtype) for piece in pieces]
    plain = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    return Coded(pl.concat(coded).to_numpy(), plain)

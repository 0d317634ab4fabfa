"""A policy's columns beside the forecast: groups, amounts and ids going in, decisions out."""

import numpy as np
import polars as pl

from calibrant.core.arrays import Array, Flags, Floats
from calibrant.core.groups import Coded, encode
from calibrant.maps import rules
from calibrant.maps.groups import GroupFix
from calibrant.tables.columns.groups import to_groups
from calibrant.tables.columns.numbers import to_numbers
from calibrant.tables.columns.text import blank, to_text, without_missing
from calibrant.tables.table import Column


def read_groups(column: Column, fix: GroupFix, name: str) -> Coded:
    """Read a column as the fit knew it, since a batch alone may look like another kind."""
    if fix.is_numeric(name):
        values = to_groups(column)
        return encode(without_missing(values) if values.dtype == pl.String else values, name)
    known = [label for cut in fix.cuts if cut.column == name for label in cut.labels]
    is_missing = to_text(column).is_null()
    written = column.values.cast(pl.String).str.strip_chars()
    return encode(blank(written, is_missing & ~written.is_in(known)), name)


def read_amounts(column: Column, name: str) -> Floats:
    """Read a cost or the odds for each row. Missing is NaN."""
    amounts = to_numbers(column).cast(pl.Float64)
    if (bad := amounts.is_infinite()).any():
        raise column.error(bad, "infinite", "Correct or empty those cells.")
    if name == "odds" and (bad := amounts <= 1).any():
        raise column.error(bad, "1 or less", "Give decimal odds, such as 2.5 for 3 to 2.")
    return amounts.to_numpy()


def read_ids(column: Column) -> pl.Series:
    """Read ids so that a missing one cannot round the others into floats."""
    ids = to_groups(column)
    return ids.cast(pl.String) if ids.dtype.is_integer() else ids


def decision_type(rule: rules.Rule | None) -> pl.DataType:
    """Give the one type that every batch's decisions must have. Mixed actions become text."""
    match rule:
        case rules.Review():
            return pl.String()
        case rules.CostMatrix():
            mixed = len(set(map(type, rule.actions))) > 1
            return pl.String() if mixed else pl.Series(rule.actions).dtype
        case rules.Stake():
            return pl.Float64()
    return pl.Boolean()


def spread(decisions: Array, rows: Flags, dtype: pl.DataType) -> pl.Series:
    """Put decisions in the `rows` marked, with null in the others."""
    values = pl.Series(decisions.astype(str) if dtype == pl.String else decisions, dtype=dtype)
    return values.gather(blank(pl.Series(np.cumsum(rows) - 1), pl.Series(~rows)))

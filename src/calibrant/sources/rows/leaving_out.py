"""The rows that are left out: by --where, or for want of an outcome or a forecast."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from calibrant.core.errors import InputError, listing
from calibrant.core.result import LeftOut
from calibrant.sources.columns.expressions import select, to_operand
from calibrant.sources.columns.forecasts import Forecasts, rows_with
from calibrant.sources.table import Column, Table
from calibrant.sources.wording import shown

EXCLUDED = "excluded by --where"
NO_OUTCOME = "with no outcome"


class NoRowsError(InputError):
    """Every row was `left_out`. In one batch of many, that is no fault."""

    def __init__(self, message: str, left_out: list[LeftOut]) -> None:
        super().__init__(message)
        self.left_out = left_out


def apply_where(table: Table, where: str | None) -> tuple[Table, list[LeftOut]]:
    if where is None:
        return table, []
    condition = select(table, "--where", where)
    keep = to_operand(condition)
    if keep.dtype.is_numeric() and keep.cast(pl.Float64).is_in([0.0, 1.0]).all():
        keep = keep == 1
    if keep.dtype != pl.Boolean:
        raise InputError(
            f"{condition} is not true or false for each row. Write a condition, "
            """such as "year >= 2020" or "region = 'EU'"."""
        )
    kept = replace(table.filter(keep), where=where)
    dropped = len(table) - len(kept)
    left_out = [LeftOut(dropped, EXCLUDED)] if dropped else []
    if len(kept) == 0:
        raise NoRowsError(
            f"No rows are left: {condition} is true for none of the {len(table):,}. "
            "Check its values; text must match in letter case.",
            left_out,
        )
    return kept, left_out


def complete_rows(
    outcomes: list[Column],
    labels: list[pl.Series],
    columns: list[Column],
    values: list[Forecasts],
    excluded: list[LeftOut],
) -> tuple[pl.Series | None, list[LeftOut]]:
    """Mark the rows that lack nothing, if some do. Count each of those for the first it lacks."""
    pairs = zip(outcomes, labels, strict=True)
    gaps = [(outcome, found.is_null(), NO_OUTCOME) for outcome, found in pairs if found.has_nulls()]
    for column, forecast in zip(columns, values, strict=True):
        which = f" in {shown(column.name)}" if len(columns) > 1 else ""
        if np.isnan(forecast.max()):
            gaps.append((column, rows_with(np.isnan(forecast)), f"with no forecast{which}"))
    if not gaps:
        return None, excluded
    keep, lost = pl.repeat(True, len(labels[0]), eager=True), Counter[str]()
    for _, missing, reason in gaps:
        lost[reason] += int((keep & missing).sum())
        keep &= ~missing
    incomplete = [LeftOut(rows, reason) for reason, rows in (+lost).items()]
    if keep.any():
        return keep, excluded + incomplete
    reasons = listing(list(map(str, incomplete)))
    message = f"No rows are left: {reasons}. A row needs its outcome and every forecast."
    if empty := [column for column, missing, _ in gaps if missing.all()]:
        rows = "row that --where keeps" if empty[0].table.where else "row"
        message = f"{empty[0]} is missing in every {rows}. Choose another column."
    raise NoRowsError(message, excluded + incomplete)

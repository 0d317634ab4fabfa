"""From a request to the validated rows that an audit rests on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import InputError, listing
from calibrant.core.left_out import LeftOut
from calibrant.tables.arrays import names_array
from calibrant.tables.defaults import choose_columns
from calibrant.tables.expressions import select, split_list, to_operand
from calibrant.tables.forecasts import Forecasts, check_scale, rows_with, to_forecasts
from calibrant.tables.groups import to_groups
from calibrant.tables.numbers import to_numbers
from calibrant.tables.outcomes import check_not_swapped, to_events, to_labels
from calibrant.tables.request import SCALE_OPTIONS, Request
from calibrant.tables.sources import expand
from calibrant.tables.table import Column, Table, open_table
from calibrant.tables.times import to_times
from calibrant.tables.wording import shown


@dataclass(frozen=True)
class Rows:
    """Columns of equal length, in which no forecast or outcome is missing.

    `forecasts` are on the stated scale. `time` holds moments in UTC, or plain numbers such as
    seasons. `split`, `by` and `cluster` hold numbers or text, and null for what is missing.
    `paths` lists every file that was read.
    """

    outcome: NDArray[np.bool_]
    forecasts: dict[str, Forecasts]
    outcome_name: str
    weight: NDArray[np.float64] | None
    count: NDArray[np.float64] | None
    time: NDArray[Any] | None
    split: pl.Series | None
    by: dict[str, pl.Series]
    cluster: dict[str, pl.Series]
    left_out: tuple[LeftOut, ...]
    notices: tuple[str, ...]
    paths: tuple[str, ...]


def read_rows(request: Request) -> Rows:
    """Read the files, leave out the rows that cannot be used, and check all the others."""
    arrays = _arrays(request)
    table = open_table(
        request.files, arrays=arrays, sheet=request.sheet, date_format=request.date_format
    )
    notices = [notice for part in table.parts for notice in part.notices]
    forecast_texts, outcome_text, chosen = choose_columns(
        table, request, split_list(request.forecasts, table)
    )
    notices += chosen
    table, left_out = _apply_where(table, request.where)

    outcome = select(table, "--outcome", outcome_text)
    columns = _select_all(table, SCALE_OPTIONS[request.scale], forecast_texts)
    try:
        labels = to_labels(outcome, request.positive)
        values = [to_forecasts(column) for column in columns]
        keep, incomplete = _complete_rows(outcome, labels, columns, values)
        _check_two_classes(columns, values)
        events = to_events(outcome.filter(keep), labels.filter(keep), request.positive)
    except InputError:
        check_not_swapped(columns[0], outcome)
        raise
    forecasts = {}
    for column, forecast in zip(columns, values, strict=True):
        checked, repairs = check_scale(
            column.filter(keep), forecast[keep.to_numpy()], request.scale
        )
        forecasts[column.name] = checked
        notices += repairs

    table = table.filter(keep)
    weight = _select_optional(table, "--weight", request.weight)
    count = _select_optional(table, "--count", request.count)
    time = _select_optional(table, "--time", request.time)
    split = _select_optional(table, "--split", request.split)
    return Rows(
        outcome=events,
        forecasts=forecasts,
        outcome_name=outcome.name,
        weight=_amounts(weight, whole=False) if weight else None,
        count=_amounts(count, whole=True) if count else None,
        time=to_times(time).to_numpy(writable=True) if time else None,
        split=to_groups(split) if split else None,
        by=_groups(table, "--by", request.by),
        cluster=_groups(table, "--cluster", request.cluster),
        left_out=(*left_out, *incomplete),
        notices=tuple(notices),
        paths=tuple(expand(request.files) + [path for typed in arrays for path in expand([typed])]),
    )


def _arrays(request: Request) -> list[str]:
    texts = split_list([*request.forecasts, *request.by, *request.cluster])
    singles = (request.outcome, request.weight, request.count, request.time, request.split)
    return [text for text in (*texts, *singles) if text and names_array(text)]


def _select_optional(table: Table, option: str, text: str | None) -> Column | None:
    return None if text is None else select(table, option, text)


def _select_all(table: Table, option: str, texts: list[str]) -> list[Column]:
    columns: dict[str, Column] = {}
    for text in texts:
        column = select(table, option, text)
        if column.name in columns:
            raise InputError(f"{column} is named twice. Name each column once.")
        columns[column.name] = column
    return list(columns.values())


def _apply_where(table: Table, where: str | None) -> tuple[Table, list[LeftOut]]:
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
    if len(kept) == 0:
        raise InputError(
            f"No rows are left: {condition} is true for none of the {len(table):,}. "
            "Check its values; text must match in letter case."
        )
    dropped = len(table) - len(kept)
    return kept, [LeftOut(dropped, "excluded by --where")] if dropped else []


def _complete_rows(
    outcome: Column, labels: pl.Series, columns: list[Column], values: list[Forecasts]
) -> tuple[pl.Series, list[LeftOut]]:
    """Mark the rows that lack nothing. Count each of the others once, for the first it lacks."""
    gaps = [(outcome, labels.is_null(), "with no outcome")]
    for column, forecast in zip(columns, values, strict=True):
        which = f" in {shown(column.name)}" if len(columns) > 1 else ""
        gaps.append((column, rows_with(np.isnan(forecast)), f"with no forecast{which}"))
    keep = pl.repeat(True, len(labels), eager=True)
    left_out = []
    for column, missing, reason in gaps:
        if missing.all():
            rows = "row that --where keeps" if column.table.where else "row"
            raise InputError(f"{column} is missing in every {rows}. Choose another column.")
        if lost := int((keep & missing).sum()):
            left_out.append(LeftOut(lost, reason))
            keep &= ~missing
    if not keep.any():
        reasons = list(map(str, left_out))
        raise InputError(
            f"No rows are left: {listing(reasons)}. A row needs its outcome and every forecast."
        )
    return keep, left_out


def _check_two_classes(columns: list[Column], values: list[Forecasts]) -> None:
    for column, forecast in zip(columns, values, strict=True):
        if forecast.ndim == 2 and forecast.shape[1] > 2:
            raise InputError(
                f"{column} has {forecast.shape[1]:,} classes, but only yes-or-no outcomes can be "
                "read. Save the probability of the top class, and whether that class was right."
            )


def _amounts(column: Column, *, whole: bool) -> NDArray[np.float64]:
    """Check weights, or counts, which must also be whole."""
    amounts = to_numbers(column).cast(pl.Float64)
    if amounts.has_nulls():
        where = column.table.where_option(f"{column.sql} IS NOT NULL")
        raise column.error(amounts.is_null(), "missing", f"To leave these rows out: {where}")
    if (bad := (amounts < 0) | amounts.is_infinite()).any():
        raise column.error(bad, "negative or infinite", "Each must be a number from 0 up.")
    if whole and (bad := amounts != amounts.floor()).any():
        raise column.error(bad, "not a whole number", "For sampling weights, use --weight.")
    if not (amounts > 0).any():
        raise InputError(f"{column} is 0 in every row, so no cases are left.")
    return amounts.to_numpy(writable=True)


def _groups(table: Table, option: str, texts: tuple[str, ...]) -> dict[str, pl.Series]:
    columns = _select_all(table, option, split_list(texts, table))
    return {column.name: to_groups(column).alias(column.name) for column in columns}

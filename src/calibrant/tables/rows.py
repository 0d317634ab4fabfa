"""From a request to the validated rows that an audit rests on."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import InputError, listing
from calibrant.core.left_out import LeftOut
from calibrant.tables.arrays import names_array
from calibrant.tables.classes import class_labels, join_classes, read_classes
from calibrant.tables.defaults import choose_columns
from calibrant.tables.expressions import select, split_list, to_operand
from calibrant.tables.forecasts import Forecasts, check_scale, rows_with, to_forecasts
from calibrant.tables.groups import as_written, to_groups, to_hashes
from calibrant.tables.numbers import to_numbers
from calibrant.tables.outcomes import (
    check_blanks,
    check_not_swapped,
    distinct_labels,
    merged_labels,
    to_events,
    to_labels,
)
from calibrant.tables.request import SCALE_OPTIONS, Request
from calibrant.tables.sources import expand
from calibrant.tables.table import Column, Table, open_table
from calibrant.tables.text import to_text
from calibrant.tables.times import to_times
from calibrant.tables.wording import shown

NO_OUTCOME = "with no outcome"


class NoRowsError(InputError):
    """Every row was `left_out`. In one batch of many, that is no fault."""

    def __init__(self, message: str, left_out: list[LeftOut]) -> None:
        super().__init__(message)
        self.left_out = left_out


@dataclass(frozen=True)
class Rows:
    """Columns of equal length, in which no forecast or outcome is missing.

    `forecasts` are on the stated scale. `time` holds moments in UTC, or plain numbers such as
    seasons. `split`, `by` and `cluster` hold numbers or text, and null for what is missing.
    `paths` lists every file that was read. `amounts` are found by the text that asked for them.

    `outcome` marks events or, where `classes` labels the columns of the forecast, holds those
    labels. The texts are the names or expressions that the columns came from.

    In a batch, `by` is as written, `cluster` holds hashes, and `labels` lists the outcomes seen.
    """

    outcome: NDArray[Any]
    forecasts: dict[str, Forecasts]
    outcome_name: str
    classes: list[Any] | None
    forecast_texts: tuple[str, ...]
    outcome_texts: tuple[str, ...]
    weight: NDArray[np.float64] | None
    count: NDArray[np.float64] | None
    time: NDArray[Any] | None
    split: pl.Series | None
    by: dict[str, pl.Series]
    cluster: dict[str, pl.Series]
    amounts: dict[str, pl.Series]
    ids: pl.Series | None
    left_out: tuple[LeftOut, ...]
    notices: tuple[str, ...]
    paths: tuple[str, ...]
    labels: list[Any]
    request: Request

    @property
    def forecast(self) -> Forecasts:
        """The one forecast that `as_classes` gives: a vector, or a column for each class."""
        (values,) = self.forecasts.values()
        return values


def read_rows(request: Request) -> Rows:
    """Read the files, leave out the rows that cannot be used, and check all the others."""
    arrays = arrays_in(request)
    table = open_table(
        request.files, arrays=arrays, sheet=request.sheet, date_format=request.date_format
    )
    paths = expand(request.files) + [path for typed in arrays for path in expand([typed])]
    return rows_of(table, request, tuple(paths))


def rows_of(table: Table, request: Request, paths: tuple[str, ...]) -> Rows:
    notices = [notice for part in table.parts for notice in part.notices]
    forecast_texts, outcome_text, chosen = choose_columns(
        table, request, split_list(request.forecasts, table)
    )
    notices += chosen
    _load(table, [*forecast_texts, outcome_text, *further_texts(request)])
    table, left_out = apply_where(table, request.where)

    columns = select_all(table, SCALE_OPTIONS[request.scale], forecast_texts)
    by_class = request.as_classes and (len(columns) > 1 or columns[0].values.dtype == pl.Array)
    outcome_texts = split_list([outcome_text], table) if by_class else []
    outcomes = select_all(table, "--outcome", outcome_texts or [outcome_text])
    try:
        labels = [
            class_labels(outcome, columns, request)
            if by_class
            else to_labels(outcome, request.positive)
            for outcome in outcomes
        ]
        values = [to_forecasts(column) for column in columns]
        keep, left_out = _complete_rows(outcomes, labels, columns, values, left_out)
        if not by_class:
            _check_one_event(columns, values, request)
            check_blanks(outcomes[0], labels[0])
        if keep is not None:
            table, labels = table.filter(keep), [found.filter(keep) for found in labels]
            outcomes, columns = ([c.filter(keep) for c in part] for part in (outcomes, columns))
            values = [forecast[keep.to_numpy()] for forecast in values]
        seen = [] if by_class else distinct_labels(labels[0])
        if not by_class:
            events = to_events(outcomes[0], labels[0], request.positive, seen)
            notices += [] if table.is_batch else merged_labels(seen, request.positive)
    except InputError:
        check_not_swapped(columns[0], outcomes[0])
        raise
    forecasts, classes = {}, None
    for column, forecast in zip(columns, values, strict=True):
        forecasts[column.name], repairs = check_scale(column, forecast, request.scale)
        notices += repairs
    if by_class:
        matrix = join_classes(columns, list(forecasts.values()), request)
        events, classes = read_classes(outcomes, labels, columns, matrix.shape[1], request)
        forecasts = {listing(list(forecasts)): matrix}
        if matrix.shape[1] == len(columns) == 2:
            notices.append(f"Reading two classes; the event is that of {shown(columns[1].name)}.")

    weight = _select_optional(table, "--weight", request.weight)
    count = _select_optional(table, "--count", request.count)
    time = _select_optional(table, "--time", request.time)
    split = _select_optional(table, "--split", request.split)
    ids = _select_optional(table, "--id", request.id)
    amounts = {text: select(table, option, text) for option, text in request.amounts}
    return Rows(
        outcome=events,
        forecasts=forecasts,
        outcome_name=listing([outcome.name for outcome in outcomes]),
        classes=classes,
        forecast_texts=tuple(column.name for column in columns),
        outcome_texts=tuple(outcome.name for outcome in outcomes),
        weight=to_amounts(weight, whole=False) if weight else None,
        count=to_amounts(count, whole=True) if count else None,
        time=to_times(time).to_numpy(writable=True) if time else None,
        split=to_groups(split) if split else None,
        by=_groups(
            table,
            "--by",
            request.by,
            (to_text if request.by_policy else as_written) if table.is_batch else to_groups,
        ),
        cluster=_groups(
            table, "--cluster", request.cluster, to_hashes if table.is_batch else to_groups
        ),
        amounts={text: _present(column).alias(column.name) for text, column in amounts.items()},
        ids=to_groups(ids) if ids else None,
        left_out=tuple(left_out),
        notices=tuple(notices),
        paths=paths,
        labels=seen,
        request=request,
    )


def arrays_in(request: Request) -> list[str]:
    texts = *split_list(request.forecasts), request.outcome or "", *further_texts(request)
    return list(filter(names_array, texts))


def further_texts(request: Request) -> list[str]:
    """List the columns asked for beside the forecast and the outcome."""
    singles = request.weight, request.count, request.time, request.split, request.id
    amounts = [text for _, text in request.amounts]
    return [*split_list([*request.by, *request.cluster]), *filter(None, singles), *amounts]


def _load(table: Table, texts: list[str]) -> None:
    table.load([name for text in texts if (name := table.find(text))])


def _select_optional(table: Table, option: str, text: str | None) -> Column | None:
    return None if text is None else select(table, option, text)


def select_all(table: Table, option: str, texts: list[str]) -> list[Column]:
    _load(table, texts)
    columns: dict[str, Column] = {}
    for text in texts:
        column = select(table, option, text)
        if column.name in columns:
            raise InputError(f"{column} is named twice. Name each column once.")
        columns[column.name] = column
    return list(columns.values())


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
    left_out = [LeftOut(dropped, "excluded by --where")] if dropped else []
    if len(kept) == 0:
        raise NoRowsError(
            f"No rows are left: {condition} is true for none of the {len(table):,}. "
            "Check its values; text must match in letter case.",
            left_out,
        )
    return kept, left_out


def _complete_rows(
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
    for column in [column for column, missing, _ in gaps if missing.all()][:1]:
        rows = "row that --where keeps" if column.table.where else "row"
        message = f"{column} is missing in every {rows}. Choose another column."
    raise NoRowsError(message, excluded + incomplete)


def _check_one_event(columns: list[Column], values: list[Forecasts], request: Request) -> None:
    if request.classes:
        raise InputError(
            "--classes labels the columns of one forecast with a column for each class. "
            "To name the event of a yes-or-no forecast, use --positive."
        )
    for column, forecast in zip(columns, values, strict=True):
        if forecast.ndim == 2 and forecast.shape[1] > 2:
            raise InputError(
                f"{column} has {forecast.shape[1]:,} classes, but only yes-or-no outcomes can be "
                "read here. To judge classes, use calibrant audit with --prob or --logit."
            )


def _present(column: Column) -> pl.Series:
    """Read numbers of which none may be missing."""
    numbers = to_numbers(column).cast(pl.Float64)
    if numbers.has_nulls():
        where = column.table.where_option(f"{column.sql} IS NOT NULL")
        raise column.error(numbers.is_null(), "missing", f"To leave these rows out: {where}")
    return numbers


def to_amounts(column: Column, *, whole: bool) -> NDArray[np.float64]:
    """Check weights, or counts, which must also be whole."""
    amounts = _present(column)
    if (bad := (amounts < 0) | amounts.is_infinite()).any():
        raise column.error(bad, "negative or infinite", "Each must be a number from 0 up.")
    if whole and (bad := amounts != amounts.floor()).any():
        raise column.error(bad, "not a whole number", "For sampling weights, use --weight.")
    if not (column.table.is_batch or (amounts > 0).any()):
        raise InputError(f"{column} is 0 in every row, so no cases are left.")
    return amounts.to_numpy(writable=True)


def _groups(
    table: Table, option: str, texts: tuple[str, ...], read: Callable[[Column], pl.Series]
) -> dict[str, pl.Series]:
    columns = select_all(table, option, split_list(texts, table))
    return {column.name: read(column).alias(column.name) for column in columns}

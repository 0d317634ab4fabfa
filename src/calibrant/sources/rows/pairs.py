"""Each row's forecast and outcome, which are read together since either can leave the row out."""

from typing import Any, NamedTuple

import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import InputError, listing
from calibrant.core.result import LeftOut
from calibrant.sources.columns.classes import class_labels, join_classes, read_classes
from calibrant.sources.columns.forecasts import Forecasts, check_scale, to_forecasts
from calibrant.sources.columns.outcomes import (
    check_blanks,
    check_not_swapped,
    distinct_labels,
    merged_labels,
    to_events,
    to_labels,
)
from calibrant.sources.request import Request
from calibrant.sources.rows.leaving_out import complete_rows
from calibrant.sources.table import Column
from calibrant.sources.wording import shown


class Pairs(NamedTuple):
    """`kept` marks the rows that have both, unless all do. The other fields are those of `Rows`."""

    outcome: NDArray[Any]
    forecasts: dict[str, Forecasts]
    classes: list[Any] | None
    labels: list[Any]
    kept: pl.Series | None
    left_out: list[LeftOut]
    notices: list[str]


def read_pairs(
    outcomes: list[Column],
    columns: list[Column],
    request: Request,
    excluded: list[LeftOut],
    *,
    by_class: bool,
) -> Pairs:
    """The forecast `columns` are the classes of one forecast, or else rival models."""
    seen: list[Any] = []
    notices: list[str] = []
    try:
        if by_class:
            labels = [class_labels(outcome, columns, request) for outcome in outcomes]
        else:
            labels = [to_labels(outcomes[0], request.positive)]
        values = [to_forecasts(column) for column in columns]
        kept, left_out = complete_rows(outcomes, labels, columns, values, excluded)
        if not by_class:
            _check_one_event(columns, values, request)
            check_blanks(outcomes[0], labels[0])
        if kept is not None:
            outcomes = [outcome.filter(kept) for outcome in outcomes]
            columns = [column.filter(kept) for column in columns]
            labels = [found.filter(kept) for found in labels]
            values = [forecast[kept.to_numpy()] for forecast in values]
        if not by_class:
            seen = distinct_labels(labels[0])
            events = to_events(outcomes[0], labels[0], request.positive, seen)
            if not outcomes[0].table.is_batch:
                notices += merged_labels(seen, request.positive)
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
    return Pairs(events, forecasts, classes, seen, kept, left_out, notices)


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

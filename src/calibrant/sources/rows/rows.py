"""From a request to the validated rows that an audit rests on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import listing
from calibrant.core.result import LeftOut
from calibrant.sources.columns.defaults import choose_columns
from calibrant.sources.columns.expressions import select, select_all, split_list
from calibrant.sources.columns.forecasts import Forecasts
from calibrant.sources.columns.groups import as_written, to_groups, to_hashes
from calibrant.sources.columns.values import to_amounts, to_present, to_text, to_times
from calibrant.sources.files.arrays import names_array
from calibrant.sources.files.paths import expand
from calibrant.sources.request import SCALE_OPTIONS, Request
from calibrant.sources.rows.leaving_out import apply_where
from calibrant.sources.rows.pairs import read_pairs
from calibrant.sources.table import Column, Table, open_table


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
    table.load_named([*forecast_texts, outcome_text, *further_texts(request)])
    table, left_out = apply_where(table, request.where)

    columns = select_all(table, SCALE_OPTIONS[request.scale], forecast_texts)
    by_class = request.as_classes and (len(columns) > 1 or columns[0].values.dtype == pl.Array)
    outcome_texts = split_list([outcome_text], table) if by_class else []
    outcomes = select_all(table, "--outcome", outcome_texts or [outcome_text])
    pairs = read_pairs(outcomes, columns, request, left_out, by_class=by_class)
    if pairs.kept is not None:
        table = table.filter(pairs.kept)

    weight = _select_optional(table, "--weight", request.weight)
    count = _select_optional(table, "--count", request.count)
    time = _select_optional(table, "--time", request.time)
    split = _select_optional(table, "--split", request.split)
    ids = _select_optional(table, "--id", request.id)
    amounts = {text: select(table, option, text) for option, text in request.amounts}
    read_by = read_cluster = to_groups
    if table.is_batch:
        # What a group's value means depends on the column's other values, which a batch lacks.
        read_by, read_cluster = to_text if request.by_policy else as_written, to_hashes
    return Rows(
        outcome=pairs.outcome,
        forecasts=pairs.forecasts,
        outcome_name=listing([outcome.name for outcome in outcomes]),
        classes=pairs.classes,
        forecast_texts=tuple(column.name for column in columns),
        outcome_texts=tuple(outcome.name for outcome in outcomes),
        weight=to_amounts(weight, whole=False) if weight else None,
        count=to_amounts(count, whole=True) if count else None,
        time=to_times(time).to_numpy(writable=True) if time else None,
        split=to_groups(split) if split else None,
        by=_groups(table, "--by", request.by, read_by),
        cluster=_groups(table, "--cluster", request.cluster, read_cluster),
        amounts={text: to_present(column).alias(column.name) for text, column in amounts.items()},
        ids=to_groups(ids) if ids else None,
        left_out=tuple(pairs.left_out),
        notices=(*notices, *pairs.notices),
        paths=paths,
        labels=pairs.labels,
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


def _select_optional(table: Table, option: str, text: str | None) -> Column | None:
    return None if text is None else select(table, option, text)


def _groups(
    table: Table, option: str, texts: tuple[str, ...], read: Callable[[Column], pl.Series]
) -> dict[str, pl.Series]:
    columns = select_all(table, option, split_list(texts, table))
    return {column.name: read(column).alias(column.name) for column in columns}

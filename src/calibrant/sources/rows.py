"""From a table of cells to a `Dataset`: find each column, convert it, and drop incomplete rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from calibrant.core.errors import InputError, listing
from calibrant.core.result import LeftOut
from calibrant.data.dataset import Arguments, Dataset, Names
from calibrant.data.frames import name_of
from calibrant.kinds.binary import Binary
from calibrant.kinds.reading import read_dataset
from calibrant.sources.columns.defaults import choose_columns
from calibrant.sources.columns.expressions import select, select_all, split_list, to_operand
from calibrant.sources.columns.forecasts import (
    SCALE_OPTIONS,
    Forecasts,
    check_scale,
    joined_forecasts,
    rows_with,
    to_forecasts,
)
from calibrant.sources.columns.groups import as_written, to_groups, to_hashes
from calibrant.sources.columns.outcomes import (
    check_blanks,
    check_labels,
    check_not_swapped,
    distinct_labels,
    joined_outcomes,
    to_labels,
    worded_for_files,
)
from calibrant.sources.columns.values import to_amounts, to_present, to_text, to_times
from calibrant.sources.source import NoRowsError, listed
from calibrant.sources.table import Column, Table
from calibrant.sources.wording import shown

EXCLUDED = "excluded by --where"
NO_OUTCOME = "with no outcome"

_OPTIONS = {
    "sample_weight": "--weight",
    "count": "--count",
    "time": "--time",
    "split": "--split",
    "ids": "--id",
}


class Reading(NamedTuple):
    """Rows, what the user should know of how they were read, and their `outcome` column."""

    rows: Dataset
    notices: list[str]
    outcome: Column
    labels: list[Any]


def texts_in(arguments: Arguments) -> list[str]:
    """List every column or expression that is asked for, the forecasts first."""
    lists = arguments.y_prob, arguments.models, arguments.by, arguments.policy_by, arguments.cluster
    singles = arguments.y_true, arguments.amounts, *(getattr(arguments, name) for name in _OPTIONS)
    return [*split_list(chain(*map(listed, lists))), *chain(*map(listed, singles))]


def read_table(
    table: Table, arguments: Arguments, where: str | None, command: Sequence[str]
) -> Reading:
    """Read the columns that the arguments name or compute. `command` starts a suggested one."""
    notices = [notice for part in table.parts for notice in part.notices]
    typed = split_list(listed(arguments.y_prob) + listed(arguments.models), table)
    outcome_text = next(iter(listed(arguments.y_true)), None)
    typed, outcome_text, chosen = choose_columns(
        table, typed, outcome_text, arguments.scale, command
    )
    table.load_named([*typed, outcome_text, *texts_in(arguments)])
    table, excluded = apply_where(table, where)

    columns = select_all(table, SCALE_OPTIONS[arguments.scale], typed)
    are_classes = arguments.models is None and (
        len(columns) > 1 or columns[0].values.dtype == pl.Array
    )
    outcome_texts = split_list([outcome_text], table) if are_classes else []
    outcomes = select_all(table, "--outcome", outcome_texts or [outcome_text])
    notes: list[str] = []
    try:
        labels = [
            to_labels(column, arguments, columns if are_classes else []) for column in outcomes
        ]
        values = [to_forecasts(column) for column in columns]
        kept, left_out = _complete_rows(outcomes, labels, columns, values, excluded)
        if not are_classes and not table.is_batch and labels[0].has_nulls():
            seen = distinct_labels(labels[0].drop_nulls())
            check_blanks(outcomes[0], seen, arguments.positive, labels[0].null_count(), len(table))
        if kept is not None:
            notes = [] if table.is_batch else _lost_groups(table, kept, arguments)
            table, labels = table.filter(kept), [found.filter(kept) for found in labels]
            outcomes, columns = ([c.filter(kept) for c in each] for each in (outcomes, columns))
            values = [forecast[kept.to_numpy()] for forecast in values]
        forecasts = {}
        for column, forecast in zip(columns, values, strict=True):
            forecasts[column.name], repairs = check_scale(column, forecast, arguments.scale)
            chosen += repairs
        found = _further(table, arguments)._replace(y_true=joined_outcomes(outcomes, labels))
        if arguments.models is None:
            found = found._replace(y_prob=joined_forecasts(columns, forecasts, arguments.scale))
        else:
            found = found._replace(models=forecasts)
        with worded_for_files(outcomes, labels, columns, arguments):
            rows = read_dataset(found, is_batch=table.is_batch)
    except InputError:
        check_not_swapped(columns[0], outcomes[0])
        raise

    seen = (
        []
        if rows.classes or len(outcomes) > 1 or labels[0].dtype.is_nested()
        else distinct_labels(labels[0])
    )
    if not table.is_batch:
        chosen += check_labels(outcomes[0], seen, arguments.positive)
    if isinstance(rows, Binary) and rows.given_column is not None and len(columns) == 2:
        event = shown(columns[rows.given_column].name)
        chosen += [f"Reading two classes; the event is that of {event}."] * are_classes
    names = Names(
        listing([column.name for column in outcomes]),
        listing(list(forecasts)),
        tuple(forecasts),
        name_of(arguments.time, "time"),
        name_of(arguments.split, "split"),
    )
    rows = replace(
        rows, names=names, left_out=(*left_out, *rows.left_out), notes=(*rows.notes, *notes)
    )
    return Reading(rows, notices + chosen, outcomes[0], seen)


def _lost_groups(table: Table, kept: pl.Series, arguments: Arguments) -> list[str]:
    """Name the groups that have no complete row, which would otherwise vanish unseen."""
    notes = []
    for column in select_all(table, "--by", split_list(listed(arguments.by), table)):
        values = to_text(column)
        lost = values.filter(~kept).drop_nulls().unique(maintain_order=True)
        if len(lost := lost.filter(~lost.is_in(values.filter(kept).implode()))):
            named = listing(list(map(shown, lost.head(5))), total=len(lost))
            notes.append(f"Not judged, as it has no complete row: {column.name} = {named}.")
    return notes


def _further(table: Table, arguments: Arguments) -> Arguments:
    """Convert the columns beside the forecast and the outcome."""
    converters: dict[str, Callable[[Column], Any]] = {
        "sample_weight": partial(to_amounts, whole=False),
        "count": partial(to_amounts, whole=True),
        "time": lambda column: to_times(column).to_numpy(writable=True),
        "split": to_groups,
        "ids": to_groups,
    }
    found: dict[str, Any] = {
        name: convert(select(table, _OPTIONS[name], text))
        for name, convert in converters.items()
        for text in listed(getattr(arguments, name))
    }
    found["amounts"] = {
        name: to_present(select(table, "--odds" if name == "odds" else "--cost", str(text)))
        for name, text in arguments.amounts.items()
    }
    read_by = read_cluster = to_groups
    if table.is_batch:
        # What a group's value means depends on the column's other values, which a batch lacks.
        read_by, read_cluster = to_text if arguments.policy_by else as_written, to_hashes

    def each(option: str, given: object, read: Callable[[Column], pl.Series]) -> dict[str, Any]:
        columns = select_all(table, option, split_list(listed(given), table))
        return {column.name: read(column) for column in columns}

    by = each("--by", arguments.by, read_by)
    unlisted = [name for name in arguments.policy_by if name not in by]
    return arguments._replace(
        by=by or None,
        policy_by={name: read_by(select(table, "--by", name)) for name in unlisted},
        cluster=each("--cluster", arguments.cluster, read_cluster) or None,
        **found,
    )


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
    if empty := [column for column, missing, _ in gaps if missing.all()]:
        rows = "row that --where keeps" if empty[0].table.where else "row"
        message = f"{empty[0]} is missing in every {rows}. Choose another column."
    raise NoRowsError(message, excluded + incomplete)

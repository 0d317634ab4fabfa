"""Outcomes: from the labels in a file to whether the event happened."""

from contextlib import suppress
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import SHOWN, InputError, listing
from calibrant.data.labels import UnclearOutcomesError, mark_events, meaning
from calibrant.sources.columns.values import to_numbers, to_text, without_missing
from calibrant.sources.table import AmbiguousError, Column
from calibrant.sources.wording import shell_word, shown, sql_value

_MANY_BLANKS = 10


def to_labels(column: Column, positive: str | None = None) -> pl.Series:
    """Give numbers where every label is one, else text. Missing is null."""
    if column.values.dtype.is_integer():
        return column.values
    with suppress(InputError):
        numbers = to_numbers(column)
        if numbers.count() or not column.table.is_batch:
            return numbers
    text = to_text(column)
    labels = without_missing(text)
    if positive is not None and labels.drop_nulls().str.to_lowercase().n_unique() <= 1:
        # Beside one other label, as in None and Fraud, None is an outcome.
        return text.zip_with(text.str.to_lowercase() == "none", labels)
    return labels


def distinct_labels(labels: pl.Series) -> list[Any]:
    if labels.dtype.is_integer():
        low, high = cast(int, labels.min()), cast(int, labels.max())
        if high - low <= 1:
            return sorted({low, high})
    return labels.unique().sort().to_list()


def to_events(
    column: Column, labels: pl.Series, positive: str | None, distinct: list[Any] | None = None
) -> NDArray[np.bool_]:
    """Mark the events among labels of which none is missing. One batch need not hold any."""
    distinct = distinct or distinct_labels(labels)
    expected = [positive] * (column.table.is_batch and positive is not None)
    try:
        marks = mark_events(distinct + expected, positive)
    except UnclearOutcomesError as error:
        raise _unclear(column, labels, positive, error) from error
    events = pl.Series(distinct, dtype=labels.dtype).filter(pl.Series(marks[: len(distinct)]))
    if len(events) == 1 and labels.dtype.is_numeric():
        return (labels == events).to_numpy(writable=True)
    return labels.is_in(events.implode()).to_numpy(writable=True)


def check_blanks(column: Column, labels: pl.Series) -> None:
    """Refuse a column that marks one outcome and leaves the other blank."""
    if labels.has_nulls() and not column.table.is_batch:
        seen = labels.drop_nulls().unique().to_list()
        _check_blanks(column, seen, labels.null_count(), len(labels))


def _check_blanks(column: Column, seen: list[Any], blanks: int, rows: int) -> None:
    if blanks >= max(_MANY_BLANKS, rows / 10) and len(seen) == 1:
        marked = f"{column.sql} IS NOT NULL"
        raise InputError(
            f"{column} is {shown(seen[0])} or, in {blanks:,} rows, missing."
            f"\nIf missing means no event, drop --positive and use: --outcome {shell_word(marked)}"
            f"\nTo leave those rows out: {column.table.where_option(marked)}"
        )


def check_all_labels(
    column: Column, labels: set[Any], positive: str | None, blanks: int, rows: int
) -> list[str]:
    """Make the checks that no one batch could, given the `labels` of all. Give any notice."""
    seen = sorted({meaning(label): label for label in labels}.values(), key=str)
    _check_blanks(column, seen, blanks, blanks + rows)
    if "none" in map(meaning, seen) and len(seen) > 2:
        raise AmbiguousError(f"In {column}, None may be an outcome or a missing one. Use --where.")
    try:
        mark_events(seen, positive)
    except UnclearOutcomesError:
        raise _unclear(column, pl.Series(), positive, UnclearOutcomesError(seen)) from None
    return merged_labels(seen, positive)


def merged_labels(labels: list[Any], positive: str | None) -> list[str]:
    """Give notice when several labels all count as no event: one may mean "not known yet"."""
    others = [label for label in labels if meaning(label) != meaning(positive)]
    if positive is None or len(set(map(meaning, others))) < 2:
        return []
    return [f"Counted as no event: {listing([*map(shown, others[:SHOWN])], total=len(others))}."]


def _unclear(
    column: Column, labels: pl.Series, positive: str | None, error: UnclearOutcomesError
) -> InputError:
    found = listing([*map(shown, error.labels[:SHOWN])], total=len(error.labels))
    last = error.labels[-1]
    example = f"--positive {shell_word(last if isinstance(last, str) else shown(last))}"
    if positive is not None:
        return InputError(
            f"--positive {shown(positive)} does not occur in {column}, which holds {found}. "
            "Name one of those."
        )
    if (
        not error.strays
        and labels.dtype.is_float()
        and labels.is_between(0, 1, closed="none").any()
    ):
        return InputError(
            f"{column} holds rates, such as {found}, but an outcome is an event or none. For "
            "totals, give each forecast two rows, outcomes 1 and 0, with their numbers as --count."
        )
    if not error.strays:
        return InputError(f"{column} holds {found}. Say which is the event, as in {example}")
    stray = labels.is_in(error.strays)
    clear = labels.filter(~stray).unique().sort().to_list()
    if len(error.strays) == 1:
        condition = f"{column.sql} != {sql_value(error.strays[0])}"
    else:
        condition = f"{column.sql} IN ({', '.join(map(sql_value, clear))})"
    return column.error(
        stray,
        "neither " + " nor ".join(map(shown, clear)),
        f"To leave these rows out: {column.table.where_option(condition)}\n"
        "To count every label but one as no event, name that one with --positive.",
    )


def check_not_swapped(forecast: Column, outcome: Column) -> None:
    """Refuse a forecast that looks like outcomes beside outcomes that look like probabilities."""
    try:
        mark_events(to_labels(forecast).drop_nulls().unique().to_list())
        numbers = to_numbers(outcome).drop_nulls()
    except InputError:
        return
    fractions = numbers.is_between(0, 1, closed="none")
    if numbers.is_between(0, 1).all() and 2 * fractions.sum() > len(numbers):
        raise InputError(
            f"The options look swapped: {forecast} holds outcomes and {outcome} holds "
            f"probabilities.\nTry: --prob {shell_word(outcome.name)} "
            f"--outcome {shell_word(forecast.name)}"
        )

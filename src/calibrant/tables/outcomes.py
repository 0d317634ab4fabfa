"""Outcomes: from the labels in a file to whether the event happened."""

from contextlib import suppress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import SHOWN, InputError, listing
from calibrant.core.outcomes import UnclearOutcomesError, mark_events, meaning
from calibrant.tables.numbers import to_numbers
from calibrant.tables.table import Column
from calibrant.tables.text import to_text, without_missing
from calibrant.tables.wording import shell_word, shown, sql_value

_MANY_BLANKS = 10


def to_labels(column: Column, positive: str | None = None) -> pl.Series:
    """Give numbers where every label is one, else text. Missing is null."""
    if column.values.dtype.is_integer():
        return column.values
    with suppress(InputError):
        return to_numbers(column)
    text = to_text(column)
    labels = without_missing(text)
    if positive is not None and labels.drop_nulls().str.to_lowercase().n_unique() == 1:
        # Beside one other label, as in None and Fraud, None is an outcome.
        return text.zip_with(text.str.to_lowercase() == "none", labels)
    return labels


def to_events(column: Column, labels: pl.Series, positive: str | None) -> NDArray[np.bool_]:
    """Mark the events among labels of which none is missing."""
    distinct = labels.unique().sort()
    try:
        marks = mark_events(distinct.to_list(), positive)
    except UnclearOutcomesError as error:
        raise _unclear(column, labels, positive, error) from error
    return labels.is_in(distinct.filter(pl.Series(marks)).implode()).to_numpy(writable=True)


def check_blanks(column: Column, labels: pl.Series) -> None:
    """Refuse a column that marks one outcome and leaves the other blank."""
    blanks = labels.null_count()
    if blanks >= max(_MANY_BLANKS, len(labels) / 10) and labels.drop_nulls().n_unique() == 1:
        marked = f"{column.sql} IS NOT NULL"
        raise InputError(
            f"{column} is {shown(labels.drop_nulls()[0])} or, in {blanks:,} rows, missing."
            f"\nIf missing means no event, drop --positive and use: --outcome {shell_word(marked)}"
            f"\nTo leave those rows out: {column.table.where_option(marked)}"
        )


def merged_labels(labels: pl.Series, events: NDArray[np.bool_]) -> list[str]:
    """Give notice when several labels all count as no event: one may mean "not known yet"."""
    others = labels.filter(~events).unique().sort().to_list()
    if len(set(map(meaning, others))) < 2:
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

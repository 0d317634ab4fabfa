"""Outcomes as a file holds them, and what is wrong with them in the command line's words.

Which label is the event, and which class each column is, is settled in `calibrant.data`.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast

import numpy as np
import polars as pl

from calibrant.core.errors import SHOWN, InputError, listing
from calibrant.data.classes import labels_in_names
from calibrant.data.dataset import Arguments
from calibrant.data.frames import NamedColumns
from calibrant.data.labels import (
    Fault,
    LabelError,
    are_counts,
    are_marks,
    clear_pair,
    meaning,
    meanings,
    read_events,
    sorted_labels,
)
from calibrant.sources.columns.forecasts import first_of_rows
from calibrant.sources.columns.values import to_numbers, to_text, without_missing
from calibrant.sources.table import Column
from calibrant.sources.wording import shell_word, shown, sql_value

_MANY_BLANKS = 10
# Beside labels such as Mild and Severe, these may say that nothing happened.
_MAYBE_NO_EVENT = ["none", "-", "--", "\N{EN DASH}", "\N{EM DASH}"]


def to_labels(column: Column, arguments: Arguments, forecasts: Sequence[Column] = ()) -> pl.Series:
    """Give numbers where every label is one, else text. Missing is null.

    A word such as None is kept where it names one of the `forecasts`' classes, or may be the
    opposite of a `positive` label.
    """
    dtype = column.values.dtype
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Array):
        return column.values
    if forecasts and not dtype.is_numeric():
        text = to_text(column)
        if words := _words_for_classes(text, arguments, forecasts):
            return text.zip_with(text.is_in(words), without_missing(text))
    with suppress(InputError):
        numbers = to_numbers(column)
        if numbers.count() or not column.table.is_batch:
            return numbers
    text = to_text(column)
    labels = without_missing(text)
    others = labels.drop_nulls().unique()
    if arguments.positive is None or (len(meanings(others)) > 1 and clear_pair(others)):
        return labels
    return text.zip_with(text.str.to_lowercase().is_in(_MAYBE_NO_EVENT), labels)


def _words_for_classes(
    text: pl.Series, arguments: Arguments, columns: Sequence[Column]
) -> list[str]:
    fitted = arguments.like.classes if arguments.like else ()
    names = arguments.classes or [column.name for column in columns]
    written = text.unique().drop_nulls()
    blanks = written.filter(without_missing(written).is_null())
    return [
        word
        for word in blanks
        if labels_in_names(names, [word]) or meaning(word) in meanings(fitted)
    ]


def distinct_labels(labels: pl.Series) -> list[Any]:
    if labels.dtype.is_integer() and len(labels):
        low, high = cast(int, labels.min()), cast(int, labels.max())
        if high - low <= 1:
            return sorted({low, high})
    return labels.unique().sort().to_list()


def joined_outcomes(outcomes: list[Column], labels: list[pl.Series]) -> Any:
    """Give one column of labels as it is, and a column for each class as one matrix."""
    if len(outcomes) == 1:
        return labels[0]
    marks = []
    for column, found in zip(outcomes, labels, strict=True):
        with worded_for_files([column], [found], [], Arguments(None)):
            marks.append(read_events(found, len(found)))
    return NamedColumns(np.stack(marks, axis=1), [column.name for column in outcomes])


def check_blanks(column: Column, seen: list[Any], positive: object, blanks: int, rows: int) -> None:
    """Refuse a column that may mark the events and leave their absence blank."""
    is_lone = len(meanings(seen)) == 1 and blanks >= rows / 10
    is_mostly_blank = positive is not None and not clear_pair(seen) and blanks > rows / 2
    if blanks >= _MANY_BLANKS and (is_lone or is_mostly_blank):
        event = _is(column, seen, seen[0] if is_lone else positive)
        raise InputError(
            f"{column} is {_listed(seen)} or, in {blanks:,} rows, missing."
            f"\nIf missing means no event, {'drop --positive and ' * (positive is not None)}use: "
            f"--outcome {shell_word(f'COALESCE({event}, false)')}"
            f"\nTo leave those rows out: {column.table.where_option(_among(column, seen))}"
        )


def check_labels(column: Column, seen: list[Any], positive: object) -> list[str]:
    """Make the checks that need every label of a yes-or-no outcome. Give any notice."""
    others = sorted_labels(label for label in seen if meaning(label) != meaning(positive))
    if positive is None:
        if len(seen) > 2 and not clear_pair(seen):
            raise _no_event_named(column, seen)
        return []
    if len(others) > 1 and len(others) == len(meanings(seen)):
        raise _positive_absent(column, seen, positive)
    if len(others) < 2:
        return []
    if none := [label for label in others if meaning(label) in _MAYBE_NO_EVENT]:
        known = column.table.where_option(f"{column.sql} != {sql_value(none[0])}")
        raise InputError(
            f"In {column}, {shown(none[0])} may be an outcome or a missing one.\nIf it means no "
            f"event, drop --positive and use: --outcome {shell_word(_is(column, seen, positive))}"
            f"\nTo leave those rows out: {known}"
        )
    # One of them may mean "not known yet".
    return [f"Counted as no event: {_listed(others)}."]


@contextmanager
def worded_for_files(
    outcomes: list[Column], labels: list[pl.Series], forecasts: list[Column], arguments: Arguments
) -> Iterator[None]:
    """Say what is wrong with labels by the options to type and the lines of the file."""
    try:
        yield
    except LabelError as error:
        raise _reworded(error, outcomes, labels[0], forecasts, arguments) from error


def _reworded(
    error: LabelError,
    outcomes: list[Column],
    labels: pl.Series,
    forecasts: list[Column],
    arguments: Arguments,
) -> InputError:
    column, found = outcomes[0], list(error.labels)
    rows = pl.Series(error.rows if error.rows is not None else [], dtype=pl.Boolean)
    names = [forecast.name for forecast in forecasts] if len(forecasts) > 1 else []
    match error.fault:
        case Fault.NO_EVENT_NAMED:
            return _no_event_named(column, found)
        case Fault.POSITIVE_ABSENT:
            return _positive_absent(column, found, arguments.positive)
        case Fault.NEITHER_OUTCOME:
            return _neither_outcome(column, labels, found, rows)
        case Fault.NOT_A_CLASS:
            cure = "Correct --classes, or leave these rows out with --where."
            return column.error(rows, f"not one of --classes {listing(found)}", cure)
        case Fault.NOT_A_COLUMN_NUMBER:
            return column.error(
                rows,
                "not a column number",
                f"If it marks rows to ignore: {_without(column, found)}\n"
                "If it is a class, list the label of each column, in order, with --classes.",
            )
        case Fault.NOT_ONE_HOT:
            return InputError(
                f"Exactly one class must be marked in {_listed([c.name for c in outcomes])}, which "
                f"fails in {first_of_rows(rows, column)}. Leave such rows out with --where."
            )
        case Fault.UNCLEAR_ORDER:
            blanks = [f"LABEL_OF_{name}" for name in names[:SHOWN]] + ["..."] * (len(names) > SHOWN)
            held = _listed(distinct_labels(labels)) if len(outcomes) == 1 else "a column a class"
            which = f"columns {_listed(names)}" if names else "forecast's columns"
            return InputError(
                f"{column} holds {held}, and it is unclear which of the {which} belongs to each. "
                "List the label of each column, in order: "
                f"--classes {shell_word(','.join(blanks) or 'FIRST,SECOND,...')}"
            )
    return InputError(re.sub(r"^(positive|classes)\b|\bpositive(?=\.$)", r"--\g<0>", str(error)))


def _no_event_named(column: Column, labels: list[Any]) -> InputError:
    if any(isinstance(label, float) and 0 < label < 1 for label in labels):
        return InputError(
            f"{column} holds rates, such as {_listed(labels)}, but an outcome is an event or none. "
            "For totals, give each forecast two rows, outcomes 1 and 0, with their numbers as "
            "--count."
        )
    last = labels[-1] if isinstance(labels[-1], str) else shown(labels[-1])
    return InputError(
        f"{column} holds {_listed(labels)}. Say which is the event, as in "
        f"--positive {shell_word(last)}"
    )


def _positive_absent(column: Column, labels: list[Any], positive: object) -> InputError:
    return InputError(
        f"--positive {shown(positive)} does not occur in {column}, which holds {_listed(labels)}. "
        "Name one of those."
    )


def _neither_outcome(
    column: Column, labels: pl.Series, strays: list[Any], rows: pl.Series
) -> InputError:
    clear = distinct_labels(labels.filter(~rows))
    listed = _among(column, clear)
    leaving = _without(column, strays) if len(strays) == 1 else column.table.where_option(listed)
    cure = f"To leave these rows out: {leaving}"
    if are_counts(strays):
        cure = f"For any event at all: --outcome {shell_word(f'{column.sql} > 0')}"
    elif are_marks(strays):
        cure = f"If it marks rows to ignore: {leaving}"
    cure += "\nTo count every label but one as no event, name that one with --positive."
    return column.error(rows, "neither " + " nor ".join(map(shown, clear)), cure)


def _without(column: Column, labels: list[Any]) -> str:
    unequal = (f"{column.sql} != {sql_value(label)}" for label in labels)
    return column.table.where_option(" AND ".join(unequal))


def _is(column: Column, seen: list[Any], positive: object) -> str:
    """Write the condition for the event, as the file spells it."""
    spellings = [label for label in seen if meaning(label) == meaning(positive)] or [positive]
    return _among(column, spellings)


def _among(column: Column, labels: list[Any]) -> str:
    if len(labels) == 1:
        return f"{column.sql} = {sql_value(labels[0])}"
    return f"{column.sql} IN ({', '.join(map(sql_value, labels))})"


def _listed(labels: Sequence[Any]) -> str:
    return listing([*map(shown, labels[:SHOWN])], total=len(labels))


def check_not_swapped(forecast: Column, outcome: Column) -> None:
    """Refuse a forecast that looks like outcomes beside outcomes that look like probabilities."""
    try:
        labels = to_labels(forecast, Arguments(None)).drop_nulls().unique()
        numbers = to_numbers(outcome).drop_nulls()
    except InputError:
        return
    are_rates = numbers.is_between(0, 1).all()
    fractions = numbers.is_between(0, 1, closed="none")
    if are_rates and 2 * fractions.sum() > len(numbers) and clear_pair(labels.head(5)):
        raise InputError(
            f"The options look swapped: {forecast} holds outcomes and {outcome} holds "
            f"probabilities.\nTry: --prob {shell_word(outcome.name)} "
            f"--outcome {shell_word(forecast.name)}"
        )

"""Several forecast columns as the classes of one forecast, and the outcomes that go with them."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.core.errors import SHOWN, InputError, counted, listing
from calibrant.data.forecasts import sums_off
from calibrant.data.labels import labels_in_names, meaning, pairing
from calibrant.sources.columns.forecasts import Forecasts
from calibrant.sources.columns.outcomes import to_events, to_labels
from calibrant.sources.columns.values import to_text, without_missing
from calibrant.sources.request import Request
from calibrant.sources.table import Column
from calibrant.sources.wording import shell_word, shown

Outcomes = NDArray[Any]


def class_labels(outcome: Column, columns: list[Column], request: Request) -> pl.Series:
    """Read outcomes as `to_labels` does, but keep a word such as None where it names a class."""
    if outcome.values.dtype == pl.Array:
        return outcome.values
    labels = to_labels(outcome, request.positive)
    if outcome.values.dtype.is_numeric() or not labels.has_nulls():
        return labels
    text = to_text(outcome)
    names = _listed(request) or [column.name for column in columns]
    blanks = text.filter(labels.is_null()).drop_nulls().unique()
    words = [word for word in blanks if labels_in_names(names, [word])]
    return text.zip_with(text.is_in(words), without_missing(text)) if words else labels


def join_classes(columns: list[Column], values: list[Forecasts], request: Request) -> Forecasts:
    """Give one matrix, with a column for each class."""
    if len(columns) > 1 and (
        wide := [c for c, v in zip(columns, values, strict=True) if v.ndim > 1]
    ):
        raise InputError(
            f"{wide[0]} has a column for each class, so it cannot be one class among others. "
            "Name it alone."
        )
    matrix = values[0] if len(values) == 1 else np.stack(values, axis=1)
    if request.scale == "probability" and (off := sums_off(matrix)).any():
        total = matrix[off.argmax()].sum()
        raise InputError(
            f"The probabilities in {_names(columns)} are read as classes, so they must sum to 1. "
            f"They do not in {_rows(off, columns[0])}, where the sum is {total:.4g}.\n"
            "Give a column for every class or, if these are several models, use calibrant compare."
        )
    return matrix


def read_classes(
    outcomes: list[Column],
    labels: list[pl.Series],
    columns: list[Column],
    size: int,
    request: Request,
) -> tuple[Outcomes, list[Any] | None]:
    """Give each row's label, and the label of each of `size` columns.

    Two columns that the labels do not name give events instead, and no labels: the second column
    is then the event's.
    """
    names = [column.name for column in columns] if len(columns) > 1 else None
    stated = _stated(request, size)
    if len(outcomes) > 1 or labels[0].dtype.is_nested():
        _refuse_positive(request, size)
        marked = _marked(outcomes, labels, size)
        if names and len(outcomes) > 1:
            marked = np.array(pairing(names, [column.name for column in outcomes]))[marked]
        classes: list[Any] = stated or names or list(range(size))
        return np.array(classes, object)[marked], classes

    (outcome,), (found,) = outcomes, labels
    distinct = found.unique().sort().to_list()
    named: list[Any] | None = stated or (labels_in_names(names, distinct) if names else None)
    if size == 2 and (named is None or _is_second(request.positive, named)):
        try:
            return to_events(outcome, found, request.positive), None
        except InputError:
            if request.positive is not None or not names:
                raise
    _refuse_positive(request, size)
    if named is None and names:
        raise _unmatched(outcome, distinct, names)
    classes = named or list(range(size))
    known = set(map(meaning, classes))
    if strays := [label for label in distinct if meaning(label) not in known]:
        which = f"one of --classes {listing(classes)}"
        cure = "Correct --classes, or leave these rows out with --where."
        if not stated:
            which = f"a column number from 0 to {size - 1:,}"
            cure = "List the label of each column, in order, with --classes."
        raise outcome.error(found.is_in(strays), f"not {which}", cure)
    return found.to_numpy(), classes


def _names(columns: list[Column]) -> str:
    return listing([shown(column.name) for column in columns])


def _rows(bad: NDArray[np.bool_], column: Column) -> str:
    return f"{counted(int(bad.sum()), 'row')}, the first at {column.table.place(int(bad.argmax()))}"


def _listed(request: Request) -> list[str]:
    return [label.strip() for text in request.classes for label in text.split(",")]


def _stated(request: Request, size: int) -> list[str] | None:
    stated = _listed(request)
    if stated and not len(stated) == len(set(map(meaning, stated))) == size:
        raise InputError(
            f"--classes must give a different label for each of the {size:,} columns, in their "
            f"order, but gives {listing(list(map(shown, stated)))}."
        )
    return stated or None


def _is_second(positive: str | None, classes: list[Any]) -> bool:
    return positive is not None and meaning(positive) == meaning(classes[1])


def _refuse_positive(request: Request, size: int) -> None:
    if request.positive is not None:
        raise InputError(
            f"--positive names one event, but there is a column for each of {size:,} classes. "
            "Leave it out or, to judge one class, name its column alone."
        )


def _marked(outcomes: list[Column], labels: list[pl.Series], size: int) -> NDArray[np.intp]:
    """Find the one outcome column that is set in each row."""
    if len(outcomes) > 1:
        pairs = zip(outcomes, labels, strict=True)
        marks = np.stack([to_events(column, found, None) for column, found in pairs], axis=1)
    else:
        marks = labels[0].to_numpy()
    if marks.shape[1] != size:
        raise InputError(
            f"--outcome has {counted(marks.shape[1], 'column')} and the forecast has {size:,}. "
            "Give one for each class, or a single column of labels."
        )
    if (bad := ((marks == 1).sum(axis=1) != 1) | ((marks != 0).sum(axis=1) != 1)).any():
        raise InputError(
            f"Exactly one class must be marked in {_names(outcomes)}, which fails in "
            f"{_rows(bad, outcomes[0])}. Leave such rows out with --where."
        )
    return np.asarray(marks.argmax(axis=1))


def _unmatched(outcome: Column, distinct: list[Any], names: list[str]) -> InputError:
    found = listing([*map(shown, distinct[:SHOWN])], total=len(distinct))
    blanks = ",".join(f"LABEL_OF_{name}" for name in names[:SHOWN]) + ",..." * (len(names) > SHOWN)
    return InputError(
        f"{outcome} holds {found}, and it is unclear which of the columns "
        f"{listing(list(map(shown, names)))} belongs to each. List the label of each column, in "
        f"order: --classes {shell_word(blanks)}"
    )

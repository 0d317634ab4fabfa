"""Validation for forecasts with one column a class."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from calibrant.core.arrays import (
    Array,
    Column,
    Ints,
    as_array,
    as_floats,
    as_vector,
    at_rows,
    missing_error,
)
from calibrant.core.errors import InputError, counted, listing
from calibrant.data.groups import encode
from calibrant.data.labels import meaning


def class_outcomes(
    y_true: Column, forecast: Array, classes: Sequence[Any] | None = None
) -> tuple[Ints, list[Any]]:
    """Return the column of each row's outcome, and the label of each column.

    Outcomes are one-hot rows, labels found in `classes`, or column numbers from 0. Other labels are
    taken in sorted order, as scikit-learn does, unless the forecasts show that order to be wrong.
    """
    rows, size = forecast.shape
    names = list(range(size)) if classes is None else _class_names(classes, size)
    array = as_array(y_true, "y_true")
    if array.shape == forecast.shape:
        return _one_hot(as_floats(array, "y_true")), names
    coded = encode(as_vector(array, "y_true", rows), "y_true")
    if coded.has_missing:
        raise missing_error("y_true", coded.codes == len(coded.values) - 1)
    column_of = {meaning(name): column for column, name in enumerate(names)}
    strays = [label for label in coded.values if meaning(label) not in column_of]
    if not strays:
        return np.array([column_of[meaning(label)] for label in coded.values])[coded.codes], names
    shown = listing([repr(label) for label in strays[:5]], total=len(strays))
    if classes is not None:
        raise InputError(f"y_true holds {shown}, but the classes are {listing(names, shown=10)}.")
    if len(coded.values) != size or _another_order_fits(coded.codes, forecast):
        raise InputError(
            f"It is unclear which of the {size:,} columns belongs to {shown} in y_true. "
            "List the label of each column, in order, with classes=."
        )
    return coded.codes, coded.values


def _class_names(classes: Sequence[Any], size: int) -> list[Any]:
    names = [name.item() if isinstance(name, np.generic) else name for name in classes]
    if len(names) != size or len(set(map(meaning, names))) != size:
        raise InputError(
            f"classes must give a different label for each of {counted(size, 'column')}; "
            f"got {listing(names, shown=10)}."
        )
    return names


def _one_hot(marks: Array) -> Ints:
    bad = ((marks == 1).sum(axis=1) != 1) | ((marks == 0).sum(axis=1) != marks.shape[1] - 1)
    if bad.any():
        raise InputError(
            f"y_true has a column for each class, so each row needs one 1 among zeros; see "
            f"{at_rows(bad)}. If it holds the forecasts, the arguments look swapped."
        )
    return np.asarray(marks.argmax(axis=1))


def _another_order_fits(outcome: Ints, forecast: Array) -> bool:
    """Tell whether swapping two columns would make clearly more of the top labels right."""
    size = forecast.shape[1]
    pairs, votes = np.unique(outcome * size + forecast.argmax(axis=1), return_counts=True)
    seen = dict(zip(pairs.tolist(), votes.tolist(), strict=True))
    for pair, count in seen.items():
        a, b = divmod(pair, size)
        swapped = count + seen.get(b * size + a, 0)
        kept = seen.get(a * size + a, 0) + seen.get(b * size + b, 0)
        if a != b and swapped - kept > 4 * math.sqrt(swapped + kept) and swapped > 2 * kept:
            return True
    return False

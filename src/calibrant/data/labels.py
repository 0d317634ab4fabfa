"""What labels mean: which is the event, and which column each class has."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, TypeAlias

import numpy as np

from calibrant.core.arrays import Array, Flags, at_rows, largest_bits, missing_error
from calibrant.core.errors import InputError, counted, listing
from calibrant.data.forecasts import are_probabilities
from calibrant.data.groups import encode

# Spellings that leave no doubt about which side is the event.
_PAIRS = (
    (1.0, 0.0),
    (1.0, -1.0),
    ("yes", "no"),
    ("y", "n"),
    ("t", "f"),
)
_BOOLEANS = {"true": 1.0, "false": 0.0}

Label = str | int | float | bool
Labels: TypeAlias = Sequence[Any] | None


class UnclearOutcomesError(InputError):
    """The labels do not say which of them is the event.

    `strays` holds the labels that spoil an otherwise clear pair, such as 0.5 among 0 and 1.
    Callers reword this error for their own interface.
    """

    def __init__(self, labels: Sequence[object], strays: Sequence[object] = ()) -> None:
        super().__init__(labels, strays)
        self.labels = list(labels)
        self.strays = list(strays)


def meaning(label: object) -> float | str:
    """Reduce a label to what it says, so that 1, "1.0" and True, or "Yes" and "yes ", agree."""
    text = str(label).strip().casefold()
    try:
        return float(text)
    except ValueError:
        return _BOOLEANS.get(text, text)


def mark_events(labels: Sequence[object], positive: object = None) -> list[bool]:
    """Say for each distinct label whether it is the event.

    With `positive`, that label is the event and every other is not. It must occur, unless all
    outcomes are the same: otherwise a misspelling would pass for a sample with no events.
    """
    meanings = [meaning(label) for label in labels]
    distinct = set(meanings)
    if positive is not None:
        event = meaning(positive)
        if event not in distinct and len(distinct) > 1:
            raise UnclearOutcomesError(labels)
        return [said == event for said in meanings]
    for pair in _PAIRS:
        if distinct <= set(pair):
            return [said == pair[0] for said in meanings]
    for pair in _PAIRS:
        if distinct > set(pair):
            strays = [label for label in labels if meaning(label) not in pair]
            raise UnclearOutcomesError(labels, strays)
    raise UnclearOutcomesError(labels)


def labels_in_names(names: Sequence[str], outcomes: Sequence[object]) -> list[str] | None:
    """Give each column's label, if every distinct outcome is found among them.

    >>> labels_in_names(["prob_home", "prob_draw", "prob_away"], ["Away", "Home"])
    ['home', 'draw', 'away']
    >>> labels_in_names(["home", "draw", "away"], ["A", "H"]) is None
    True
    """
    wanted = set(map(meaning, outcomes))
    return next((stems for stems in _stems(names) if wanted <= set(map(meaning, stems))), None)


def pairing(names: Sequence[str], marks: Sequence[str]) -> list[int]:
    """Give the column of `names` that each one-hot column marks: by name, or else by place.

    >>> pairing(["p_a", "p_b", "p_c"], ["c_won", "a_won", "b_won"])
    [2, 0, 1]
    """
    for stems in _stems(marks):
        if labels := labels_in_names(names, stems):
            column_of = {meaning(label): column for column, label in enumerate(labels)}
            return [column_of[meaning(stem)] for stem in stems]
    return list(range(len(names)))


def _stems(names: Sequence[str]) -> Iterator[list[str]]:
    """Strip more and more of the start and the end that all names share."""
    start, end = _shared_start(names), _shared_start([name[::-1] for name in names])
    for front in range(start + 1):
        for back in range(end + 1):
            stems = [name[front : len(name) - back] for name in names]
            if all(stems) and len(set(map(meaning, stems))) == len(names):
                yield stems


def _shared_start(names: Sequence[str]) -> int:
    letters = zip(*map(str.lower, names), strict=False)
    return len(list(takewhile(lambda place: len(set(place)) == 1, letters)))


def outcomes(array: Array, positive: object, forecast: Array) -> Flags:
    if positive is None:
        kind = array.dtype.kind
        if kind == "b":
            return array
        if kind in "iu" and largest_bits(array) <= 1:
            return array.astype(bool)
        if kind in "iuf":
            events: Flags = array == 1
            if np.count_nonzero(events) + np.count_nonzero(array == 0) == len(array):
                return events
    coded = encode(array, "y_true")
    if coded.has_missing:
        raise missing_error("y_true", coded.codes == len(coded.values) - 1)
    try:
        return np.array(mark_events(coded.values, positive))[coded.codes]
    except UnclearOutcomesError as error:
        raise InputError(_explain_outcomes(error, array, positive, forecast)) from None


def _explain_outcomes(
    error: UnclearOutcomesError, array: Array, positive: object, forecast: Array
) -> str:
    labels = listing([repr(label) for label in error.labels[:5]], total=len(error.labels))
    if positive is not None:
        return f"positive={positive!r} never occurs in y_true, which holds {labels}."
    if array.dtype.kind == "f" and are_probabilities(array) and np.isin(forecast, (0, 1)).all():
        return "y_true and y_prob look swapped: pass the outcomes first, then the probabilities."
    if 0 < len(error.strays) <= 5:
        stray = np.isin(array, np.array(error.strays, array.dtype))
        return (
            f"y_true holds {listing(error.strays)} in {counted(stray.sum(), 'row')} "
            f"({at_rows(stray)}), which is neither an event nor its absence. "
            "Drop such rows, or name the event with positive=."
        )
    return f"y_true holds {labels}. Which is the event? Name it with positive=."

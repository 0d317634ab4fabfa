"""Which class each column of a forecast is.

Where columns have names, the names decide. Without names the classes are the sorted labels, as in
scikit-learn. An order that is only assumed is marked so, for the forecasts to contradict.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Flags, Ints, as_array, as_floats, as_vector, at_rows
from calibrant.core.errors import InputError, counted, listing
from calibrant.data.frames import Columns, column_names
from calibrant.data.groups import Coded
from calibrant.data.labels import (
    Fault,
    Label,
    LabelError,
    Labels,
    are_marks,
    clear_pair,
    coded_labels,
    key_for,
    meaning,
    meanings,
    plain_label,
    rows_among,
    shown_labels,
    sorted_labels,
)

# Names of two columns that say which is the event's, whatever the outcomes are called.
_SIDES = ({"neg": 0, "pos": 1}, {"negative": 0, "positive": 1})


@dataclass(frozen=True)
class Layout:
    """The class of each column of a forecast, in the order given, and the columns' `names`.

    Of two columns, `event` is the event's. A fitted calibrator keeps this, to read new forecasts.
    """

    classes: tuple[Label, ...]
    names: tuple[str, ...] = ()
    event: int | None = None

    def order(self, names: Sequence[Label] | None) -> list[int]:
        """Find among new columns, which may have `names`, each class's. An event's comes second."""
        order = self._by_name(list(names)) if names else None
        order = order or list(range(len(self.classes)))
        return order[::-1] if self.event == 0 else order

    def aligned(self, y_prob: Columns) -> tuple[Array, list[int] | None]:
        """Put new forecasts in that order, and give it if that moved any column."""
        values = as_array(y_prob, "y_prob")
        if values.shape[1:] != (len(self.classes),):
            return values, None
        order = self.order(column_names(y_prob))
        return (values, None) if order == sorted(order) else (values[:, order], order)

    def named(self, names: Sequence[str]) -> "Layout":
        """Take the names of the columns, which come in this order unless they hold the classes."""
        order = _places(labels_in_names(names, self.classes), self.classes)
        order = order if order and not are_numbered(names) else list(range(len(names)))
        return replace(self, names=tuple(names[column] for column in order))

    def _by_name(self, names: list[Label]) -> list[int] | None:
        if self.names and (same := _places(names, self.names)):
            return same
        if are_numbered(names) and are_numbered(self.names):
            return None
        own = self.names or range(len(self.classes))
        if order := _places(labels_in_names(names, self.classes), self.classes) or pairing(
            own, names
        ):
            return order
        shared = _shared_places(names, self.classes) | _shared_places(names, self.names)
        if self.event is not None and not are_numbered(names):
            side, own_side = event_column(names), event_column(self.classes)
            shared |= (
                set() if side is None else {(self.event if own_side is None else own_side, side)}
            )
            if len(crossed := {ours != theirs for ours, theirs in shared}) == 1:
                return [1, 0] if crossed.pop() else [0, 1]
        if shared:
            raise InputError(
                f"The columns {listing(names)} match only some of those that were fitted on, "
                f"{listing(self.names or self.classes)}. Give each class's column its name."
            )
        return None


# Two columns of which nothing more is known.
USUAL_PAIR = Layout((0, 1), event=1)


class Matched(NamedTuple):
    """Each row's outcome as a column number, and the class of each column."""

    outcome: Ints
    classes: list[Label]
    is_assumed: bool


def match_classes(
    y_true: Columns,
    forecast: Array,
    names: list[Label] | None,
    classes: Labels,
    known: Labels = None,
) -> Matched:
    """Match labels to columns: by `classes`, by those `known` before, by name or by order."""
    rows, size = forecast.shape
    if names is classes is known is None and isinstance(y_true, np.ndarray):
        # The usual case needs no look at each label.
        array = as_vector(y_true, "y_true", rows)
        if array.dtype.kind in "iu" and array.min() == 0 and array.max() == size - 1:
            return Matched(array.astype(np.intp, copy=False), list(range(size)), False)
    coded = coded_labels(y_true, rows)
    labels, is_assumed = sorted_labels(coded.values), False
    numbers: list[Label] = list(range(size))
    if classes is not None:
        found = shown = checked_classes(classes, size, names)
    elif known is not None and meanings(labels) <= meanings(known):
        found = shown = list(known)
    elif names and (named := labels_in_names(names, coded.values)):
        found = shown = named
    elif meanings(labels) <= set(numbers):
        found, shown, is_assumed = numbers, list(known or names or numbers), not are_numbered(names)
    else:
        _refuse_marks(labels, size, rows_among(coded, numbers))
        # Where the count fits, "A" and "a" are two classes.
        labels = list(map(plain_label, coded.values)) if len(coded.values) == size else labels
        if len(labels) != size or not are_numbered(names):
            raise unclear_order(labels, names, size)
        found, shown, is_assumed = labels, labels, True
    key = key_for(found)
    column_of = {key(label): column for column, label in enumerate(found)}
    columns = [column_of.get(key(label), -1) for label in coded.values]
    if strays := [label for label, at in zip(coded.values, columns, strict=True) if at < 0]:
        message = f"y_true holds {shown_labels(strays)}, but the classes are "
        message += f"{listing(found, shown=10)}."
        raise LabelError(message, Fault.NOT_A_CLASS, found, rows_among(coded, strays))
    if classes is None and len(columns) > 1 and are_numbered(names):
        # Without the first or the last class, 1 and 2 may be counted from 1 as well as from 0.
        is_assumed |= not {0, size - 1} <= set(columns)
    return Matched(np.array(columns)[coded.codes], shown, is_assumed and known is None)


def match_one_hot(
    y_true: Columns, forecast: Array, names: list[Label] | None, classes: Labels
) -> Matched:
    """Match one-hot outcomes to columns: by their names, or else by place."""
    marks, size = as_floats(as_array(y_true, "y_true"), "y_true"), forecast.shape[1]
    stated = None if classes is None else checked_classes(classes, size, names)
    marked = column_names(y_true)
    places = marked and next(filter(None, (pairing(marked, n) for n in (stated, names) if n)), None)
    if len(marks) != len(forecast) or (marks.shape[1] != size and not places):
        raise InputError(
            f"The outcomes have the shape {marks.shape} and the forecasts {forecast.shape}. Give "
            "a 0/1 column for each class, or a single column of labels."
        )
    if (bad := ((marks == 1).sum(axis=1) != 1) | ((marks != 0).sum(axis=1) != 1)).any():
        raise LabelError(
            f"y_true has a column for each class, so each row needs one 1 among zeros; see "
            f"{at_rows(bad)}. If it holds the forecasts, the arguments look swapped.",
            Fault.NOT_ONE_HOT,
            rows=bad,
        )
    outcome = marks.argmax(axis=1)
    if places:
        outcome = np.array(places)[outcome]
    is_assumed = not (places or stated or are_numbered(marked))
    return Matched(outcome, stated or names or list(range(size)), is_assumed)


def match_pair(
    coded: Coded, names: list[Label] | None, classes: Labels, positive: object
) -> Matched:
    """Match labels to two columns, of which one may hold every label but the `positive` one."""
    is_absent = positive is not None and meaning(positive) not in meanings(coded.values)
    labels = sorted_labels([*coded.values, *[positive] * is_absent])
    event = next((label for label in labels if meaning(label) == meaning(positive)), None)
    event = None if positive is None else event
    if event is not None and len(labels) > 2:
        labels = [rest_of(event), event]
    labels = list(clear_pair(labels) or labels)
    named = checked_classes(classes, 2, names) if classes else _named_pair(labels, names, event)
    # Names that hold no label say nothing for an event that sorts first.
    if not named and (len(labels) != 2 or not (are_numbered(names) or event in (None, labels[1]))):
        raise unclear_order(labels, names, 2)
    found = list(named or labels)
    wanted = meanings(labels if event is None else [event])
    column = int(meaning(found[1]) in wanted)
    outcome = (rows_among(coded, [found[column]]) == column).astype(np.intp)
    is_usual = not names and clear_pair(labels) and column == 1
    return Matched(outcome, found, not (named or is_usual))


def _named_pair(labels: list[Label], names: list[Label] | None, event: Label | None) -> Labels:
    if not names:
        return None
    side, is_clear = event_column(names), clear_pair(labels) is not None
    if not (is_clear and side is not None) and (named := labels_in_names(names, labels)):
        return named
    # One name settles both, as in p_fraud and p_other, or negative and positive.
    shared = _shared_places(names, labels)
    if side is not None and is_clear:
        shared = {(1, side)}
    elif side is not None and event is not None and not are_numbered(names):
        shared = {(labels.index(event), side)}
    if len(labels) != 2 or len(shared) != 1:
        return None
    ((place, column),) = shared
    return labels if place == column else labels[::-1]


def require_width(fitted: int, given: int) -> None:
    if fitted != given:
        raise InputError(
            f"The calibrator was fitted on {fitted:,} classes, but these forecasts have {given:,}. "
            "Give them in the form that it was fitted on."
        )


def rest_of(label: Label) -> str:
    """Name the class that holds every other label."""
    return f"not {label}"


def event_column(names: Sequence[Label]) -> int | None:
    """Find which of two columns is the event's, where their names are a pair such as no and yes."""
    for stems in _stems(names):
        if pair := clear_pair(stems):
            return int(meaning(stems[1]) == pair[1])
        for sides in _SIDES:
            if meanings(stems) == sides.keys():
                return sides[str(meaning(stems[1]))]
    return None


def checked_classes(classes: Sequence[Label], size: int, names: list[Label] | None) -> list[Label]:
    stated = list(map(plain_label, classes))
    cure = f"classes must give a different label for each of {counted(size, 'column')}, in order"
    if not len(stated) == len(set(map(str, stated))) == size:
        raise LabelError(f"{cure}; got {listing(stated, shown=10)}.", Fault.WRONG_CLASSES, stated)
    if any(place != column for place, column in _shared_places(names or (), stated)):
        message = f"{cure}; got {listing(stated)} for the columns {listing(names or ())}."
        raise LabelError(message, Fault.WRONG_CLASSES, stated)
    return stated


def unclear_order(labels: Sequence[Label], names: Labels, size: int) -> LabelError:
    columns = f"columns {listing(names)}" if names else f"{size:,} columns"
    return LabelError(
        f"It is unclear which of the {columns} belongs to {shown_labels(labels)} in y_true. "
        "List the label of each column, in order, with classes=.",
        Fault.UNCLEAR_ORDER,
        labels,
    )


def _refuse_marks(labels: list[Label], size: int, is_class: Flags) -> None:
    """Refuse a label such as 255 among column numbers, even where it would fill a free column."""
    strays = [label for label in labels if meaning(label) not in range(size)]
    # The labels -1, 0 and 1 are three classes, and 1 to 100 are a hundred.
    is_run = any(meanings(labels) == set(range(first, first + size)) for first in (-1, 1))
    if are_marks(strays) and len(labels) > 2 * len(strays) and not is_run:
        raise LabelError(
            f"y_true holds {listing(strays)} ({at_rows(~is_class)}), which is no column number "
            f"from 0 to {size - 1:,}. If it marks rows to ignore, drop them. If it is a class, "
            "list the label of each column with classes=.",
            Fault.NOT_A_COLUMN_NUMBER,
            strays,
            ~is_class,
        )


def labels_in_names(names: Sequence[Label], labels: Sequence[object]) -> list[Label] | None:
    """Give each column's class, if every one of the labels is found among them.

    >>> labels_in_names(["prob_home", "prob_draw", "prob_away"], ["Away", "Home"])
    ['home', 'draw', 'away']
    >>> labels_in_names(["home", "draw", "away"], ["A", "H"]) is None
    True
    """
    if key_for(names) is str:
        return list(names) if set(map(str, labels)) <= set(map(str, names)) else None
    wanted = meanings(labels)
    # A name seldom holds a space, and stands for one by an underscore.
    spaced = {meaning(label.replace(" ", "_")): label for label in labels if isinstance(label, str)}
    for stems in _stems(names):
        found = [s if meaning(s) in wanted else spaced.get(meaning(s), s) for s in stems]
        if wanted <= meanings(found):
            return found
    return None


def pairing(ours: Sequence[Label], theirs: Sequence[Label]) -> list[int] | None:
    """Give the place among `theirs` of each of our columns, if their names tell.

    >>> pairing(["c_won", "a_won", "b_won"], ["p_a", "p_b", "p_c"])
    [2, 0, 1]
    """
    found = (_places(labels_in_names(theirs, stems), stems) for stems in _stems(ours))
    return next(filter(None, found), None)


def are_numbered(names: Sequence[Label] | None) -> bool:
    """Tell whether columns have no names, or names that only count them, as p0, p1 and p2 do."""
    if not names:
        return True
    counts = [list(range(first, first + len(names))) for first in (0, 1)]
    return any(list(map(meaning, stems)) in counts for stems in _stems(names))


def _places(names: Labels, labels: Sequence[Label]) -> list[int] | None:
    key = key_for(labels)
    column_of = {key(name): column for column, name in enumerate(names or ())}
    places = [column_of.get(key(label), -1) for label in labels]
    return None if -1 in places else places


def _shared_places(names: Sequence[Label], labels: Sequence[Label]) -> set[tuple[int, int]]:
    """Pair the place of each word among the labels with any column that is named for it."""
    if key_for(labels) is str:
        return set()
    place_of = {said: i for i, said in enumerate(map(meaning, labels)) if isinstance(said, str)}
    said = (enumerate(map(meaning, stems)) for stems in (_stems(names) if names else ()))
    return {(place_of[word], column) for column, word in chain(*said) if word in place_of}


def _stems(names: Sequence[Label]) -> Iterator[list[Label]]:
    """Strip more and more of the start and the end that all names share."""
    texts = list(map(str, names))
    start, end = _shared_start(texts), _shared_start([text[::-1] for text in texts])
    for front in range(start + 1):
        for back in range(end + 1):
            stems: list[Label] = [text[front : len(text) - back] for text in texts]
            if all(stems) and len(meanings(stems)) == len(names):
                yield stems if front or back else list(names)


def _shared_start(names: Sequence[str]) -> int:
    letters = zip(*map(str.lower, names), strict=False)
    return len(list(takewhile(lambda place: len(set(place)) == 1, letters)))

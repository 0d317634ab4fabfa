"""What the labels of outcomes mean, and which of them is the event."""

import math
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import TypeAlias
from unicodedata import normalize

import numpy as np

from calibrant.core.arrays import Column, Flags, as_vector, at_rows, largest_bits, missing_error
from calibrant.core.errors import SHOWN, InputError, counted, listing
from calibrant.data.frames import Columns
from calibrant.data.groups import Coded, encode

Label: TypeAlias = str | int | float | bool
Labels: TypeAlias = Sequence[Label] | None

# Spellings that leave no doubt about which side is the event. It comes second.
_CLEAR_PAIRS: tuple[tuple[Label, Label], ...] = (
    (0, 1),
    (-1, 1),
    ("no", "yes"),
    ("n", "y"),
    ("f", "t"),
)
_BOOLEANS = {"true": 1.0, "false": 0.0}
# How the names of frames' types for text begin. Converting those to NumPy is slow.
_TEXT = ("str", "cat", "enu")
# From here up, a lone whole number among small ones is a mark such as 99 or 255, not a count.
_LEAST_MARK = 99


class Fault(Enum):
    """What is wrong with some labels."""

    NO_EVENT_NAMED = auto()
    POSITIVE_ABSENT = auto()
    POSITIVE_AMONG_CLASSES = auto()
    CLASSES_OF_ONE_EVENT = auto()
    NEITHER_OUTCOME = auto()
    WRONG_CLASSES = auto()
    NOT_A_CLASS = auto()
    NOT_A_COLUMN_NUMBER = auto()
    UNCLEAR_ORDER = auto()
    NOT_ONE_HOT = auto()


class LabelError(InputError):
    """Labels that cannot be read. A source of files says the same by option and by line.

    `labels` are those that the message lists, and `rows` marks the rows at fault.
    """

    def __init__(
        self,
        message: str,
        fault: Fault = Fault.NO_EVENT_NAMED,
        labels: Sequence[Label] = (),
        rows: Flags | None = None,
    ) -> None:
        super().__init__(message)
        self.fault, self.labels, self.rows = fault, labels, rows


def meaning(label: object) -> float | str:
    """Reduce a label to what it says, so that 1, "1.0" and True, or "Yes" and "yes ", agree."""
    if type(label) is int and label.bit_length() < 64:  # Spares a thousand classes their spelling.
        return float(label)
    text = normalize("NFC", str(label)).strip().casefold()
    try:
        return text if math.isnan(number := float(text)) else number
    except ValueError:
        return _BOOLEANS.get(text, text)


def meanings(labels: Iterable[object]) -> set[float | str]:
    return set(map(meaning, labels))


def key_for(labels: Sequence[object]) -> Callable[[object], float | str]:
    """Compare with these labels by meaning, unless only their spelling tells them apart."""
    return meaning if len(meanings(labels)) == len(labels) else str


def plain_label(label: object) -> Label:
    """Keep what a saved file can hold, and spell out anything else, such as a date."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, Label) else str(label)


def label_order(label: Label) -> tuple[bool, Label]:
    """Put numbers before text, since the two cannot be compared."""
    return isinstance(label, str), label


def sorted_labels(labels: Iterable[object]) -> list[Label]:
    """Sort labels as scikit-learn does, with one spelling of each."""
    ordered = sorted(map(plain_label, labels), key=label_order)
    spellings: dict[float | str, Label] = {}
    for label in ordered:
        spellings.setdefault(meaning(label), label)
    return list(spellings.values())


def clear_pair(labels: Iterable[object]) -> tuple[Label, Label] | None:
    """Give the non-event and the event, if the labels are all of one pair such as no and yes."""
    said = meanings(labels)
    return next((pair for pair in _CLEAR_PAIRS if said <= set(pair)), None)


def shown_labels(labels: Sequence[object]) -> str:
    return listing([repr(label) for label in labels[:SHOWN]], total=len(labels))


def coded_labels(y_true: Columns, rows: int) -> Coded:
    coded = encode(y_true, "y_true", rows)
    if coded.has_missing:
        raise missing_error("y_true", coded.codes == len(coded.values) - 1)
    return coded


def rows_among(coded: Coded, labels: Iterable[object]) -> Flags:
    """Mark the rows that have one of these labels."""
    said = meanings(labels)
    return np.array([meaning(label) in said for label in coded.values], bool)[coded.codes]


def plain_events(y_true: Columns, rows: int) -> Flags | None:
    """Read booleans, or zeros and ones, without looking for their labels. Pass over all else."""
    if type(y_true) is not np.ndarray and str(getattr(y_true, "dtype", ""))[:3].lower() in _TEXT:
        return None
    array = as_vector(y_true, "y_true", rows)
    kind = array.dtype.kind
    if kind == "b":
        return array
    if kind in "iu" and largest_bits(array) <= 1:
        return array.astype(bool)
    if kind in "iuf":
        events: Flags = array == 1
        if np.count_nonzero(events) + np.count_nonzero(array == 0) == len(array):
            return events
    return None


def event_label(coded: Coded, positive: object, *, is_batch: bool = False) -> Label:
    """Find the label of the event. Every other label is then a non-event.

    `positive` must occur, unless all outcomes are the same or these are one batch of many:
    otherwise a misspelling would pass for a sample with no events.
    """
    labels = coded.values
    said = meanings(labels)
    if positive is not None:
        if meaning(positive) not in said and len(said) > 1 and not is_batch:
            message = f"positive={positive!r} never occurs in y_true, which holds "
            raise LabelError(f"{message}{shown_labels(labels)}.", Fault.POSITIVE_ABSENT, labels)
        return plain_label(positive)
    if pair := clear_pair(labels):
        return pair[1]
    pair = next((pair for pair in _CLEAR_PAIRS if said > set(pair)), None)
    # Counts need not hold a 1.
    pair = pair or ((0, 1) if 0 in said and len(said) > 2 and are_counts(labels) else None)
    if pair is None:
        message = (
            f"y_true holds {shown_labels(labels)}. Which is the event? Name it with positive=."
        )
        raise LabelError(message, Fault.NO_EVENT_NAMED, labels)
    strays = [label for label in labels if meaning(label) not in pair]
    rows = rows_among(coded, strays)
    cure = "If they are no outcome, drop such rows; or name the event with positive=."
    if are_counts(strays):
        cure = "For any event at all, pass y_true > 0. For one kind, name it with positive=."
    elif are_marks(strays):
        cure = "If it marks rows to ignore, drop them; or name the event with positive=."
    raise LabelError(
        f"y_true holds {listing(strays)} in {counted(rows.sum(), 'row')} ({at_rows(rows)}), which "
        f"is neither an event nor its absence. {cure}",
        Fault.NEITHER_OUTCOME,
        strays,
        rows,
    )


def read_events(column: Column, rows: int) -> Flags:
    """Read a column whose labels leave no doubt, such as 0 and 1, or no and yes."""
    if (events := plain_events(column, rows)) is not None:
        return events
    coded = coded_labels(column, rows)
    return rows_among(coded, [event_label(coded, None)])


def are_marks(strays: Sequence[object]) -> bool:
    """Tell whether labels beside the usual ones only mark rows to ignore, as 255 and -100 do."""
    numbers = [said for said in meanings(strays) if isinstance(said, float)]
    return len(numbers) == len(strays) <= 2 and all(n < 0 or n >= _LEAST_MARK for n in numbers)


def are_counts(strays: Sequence[object]) -> bool:
    """Tell whether labels beside 0 and 1 are counts, amounts or further statuses.

    Those rows are events of some kind, so leaving them out would bias the rate.
    """
    numbers = [said for said in meanings(strays) if isinstance(said, float)]
    return any(number > 1 for number in numbers) and not are_marks(strays)

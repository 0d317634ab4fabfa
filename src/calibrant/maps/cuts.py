"""How a column puts rows into groups: by its labels, or by ranges of its numbers."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant.core.arrays import Floats, Ints
from calibrant.core.groups import Coded

MISSING_TEXTS = ("", "nan", "NaN")
BOOLEAN_TEXTS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}
# A float holds fifteen digits exactly. With a leading zero, as in 007, it is a name.
WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")


def spellings(label: str | None) -> list[str]:
    """List the texts that mean a label, other than by spaces or zeros after the point."""
    if label is None:
        return list(MISSING_TEXTS)
    return [label, *(text for text, meant in BOOLEAN_TEXTS.items() if meant == label)]


def label_of(value: Any) -> str | None:
    """Spell a value in the one way that it is saved. None is a missing one.

    >>> [label_of(value) for value in (1, 1.0, "1", " 1.00", True, "007", "v1.0", "")]
    ['1', '1', '1', '1', '1', '007', 'v1.0', None]
    """
    text = "" if value is None else str(value).strip(" ")
    if text in MISSING_TEXTS:
        return None
    whole, point, zeros = text.partition(".")
    if point and set(zeros) == {"0"} and WHOLE.fullmatch(whole):
        return whole
    return BOOLEAN_TEXTS.get(text, text)


@dataclass(frozen=True, eq=False)
class Cut:
    """The groups of `column`: one for each of `labels`, or the ranges that `edges` part.

    They are numbered from 0. Then comes the group of missing values, and last all that is unseen.
    """

    column: str
    labels: tuple[str, ...] = ()
    edges: Floats | None = None

    @property
    def missing(self) -> int:
        return len(self.labels) if self.edges is None else len(self.edges) + 1

    @property
    def unseen(self) -> int:
        return self.missing + 1

    @property
    def is_numeric(self) -> bool:
        return all(map(WHOLE.fullmatch, self.labels))

    def groups_of(self, column: Coded) -> Ints:
        """Give each row the number of its group."""
        if self.edges is None:
            known = {label: group for group, label in enumerate((*self.labels, None))}
            groups = [known.get(label_of(value), self.unseen) for value in column.values]
            return np.array(groups, np.intp)[column.codes]
        numbers = numbers_in(column.values)
        ranges = np.searchsorted(self.edges, numbers, side="right")
        for place in np.flatnonzero(np.isnan(numbers)):
            ranges[place] = self.missing if label_of(column.values[place]) is None else self.unseen
        return ranges[column.codes]

    def describe(self, group: int) -> str:
        if group == self.missing:
            return f"{self.column} is missing"
        if self.edges is None:
            return f"{self.column} = {self.labels[group]}"
        low = [f"from {edge:g}" for edge in self.edges[:group][-1:]]
        high = [f"under {edge:g}" for edge in self.edges[group:][:1]]
        return f"{self.column} {' to '.join(low + high)}"


def numbers_in(values: list[Any]) -> Floats:
    """Read numbers, also from text. Anything else gives NaN."""
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError):
        return np.array([_number(value) for value in values])


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan

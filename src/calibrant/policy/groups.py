"""Groups of rows, and their corrections of level and slope on top of a fit to all rows."""

import math
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, cast

import numpy as np

from calibrant.core.arrays import Array, Column, Flags, Floats, Ints, require_same_index
from calibrant.core.errors import InputError, listing
from calibrant.data.frames import columns_of
from calibrant.data.groups import (
    NO_BREAK_SPACE,
    RESPELT_TEXTS,
    WHOLE,
    Coded,
    by_casefold,
    encode_exactly,
    key_of,
    label_of,
    padded_keys,
    unpadded,
)
from calibrant.policy.steps import Chain

# Whatever the corrections add up to, each group's curve still rises.
LEAST_SLOPE = 0.05
# The most columns in one intersection.
MAX_CROSSED = 3
# What a single column is called when it has no name of its own.
UNNAMED = "by"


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

    @cached_property
    def is_numeric(self) -> bool:
        return all(map(WHOLE.fullmatch, self.labels))

    @cached_property
    def _groups(self) -> dict[str | None, int]:
        """The group of each label, of each label's key, and of each number that a label pads."""
        labels = {label: group for group, label in enumerate((*self.labels, None))}
        keys = {key_of(label): group for label, group in labels.items()}
        return {number: keys[key] for number, key in padded_keys(keys).items()} | keys | labels

    def group_of(self, value: object) -> int:
        """Find a label's group, whatever its type and the other rows: files and SQL show neither.

        So "1" finds a lone "01", and where all labels are numbers "01" finds 1.
        """
        if (label := label_of(value)) in self._groups:
            return self._groups[label]
        key = key_of(value)
        return self._groups.get(unpadded(key) if key and self.is_numeric else key, self.unseen)

    def spellings(self) -> dict[str, int]:
        """List the likely texts of each group, for engines that cannot compute `key_of`."""
        texts = list(RESPELT_TEXTS)
        for text in filter(None, self._groups):
            texts += [text, unicodedata.normalize("NFD", text), text.replace(" ", NO_BREAK_SPACE)]
            texts += [time for time in _times(text) if key_of(time) == text]
        return {text: group for text in texts if (group := self.group_of(text)) != self.unseen}

    def groups_of(self, column: Coded) -> Ints:
        """Give each row the number of its group."""
        if self.edges is None:
            return np.array(list(map(self.group_of, column.values)), np.intp)[column.codes]
        numbers = numbers_in(column.values)
        ranges = np.searchsorted(self.edges, numbers, side="right")
        for place in np.flatnonzero(np.isnan(numbers)):
            ranges[place] = self.missing if key_of(column.values[place]) is None else self.unseen
        return ranges[column.codes]

    def describe(self, group: int) -> str:
        if group == self.missing:
            return f"{self.column} is missing"
        if self.edges is None:
            return f"{self.column} = {self.labels[group]}"
        low = [f"from {edge:g}" for edge in self.edges[:group][-1:]]
        high = [f"under {edge:g}" for edge in self.edges[group:][:1]]
        return f"{self.column} {' to '.join(low + high)}"


def _times(key: str) -> list[str]:
    """Spell a date or a time as ISO 8601 and the databases do."""
    day, _, clock = key.partition(" ")
    clock = clock or "00:00:00"
    fractions, zones = ("", ".000", ".000000"), ("", "Z", "+00", "+00:00")
    return list(map("".join, product([day], "T ", [clock], fractions, zones)))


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


@dataclass(frozen=True, eq=False)
class Correction:
    """A level and a slope for each of `cells`, which hold one group of each of the `cuts`.

    `cuts` are places in the fix's list of them. A row in none of the cells is left alone.
    """

    cuts: tuple[int, ...]
    cells: tuple[tuple[int, ...], ...]
    levels: Floats
    slopes: Floats


@dataclass(frozen=True, eq=False)
class GroupFix:
    """Turns the logit z into pivot + (z - pivot) * max(1 + slopes, 0.05) + levels.

    `slopes` and `levels` are the row's sums over the `corrections`, and `columns` are those that
    it was fitted by. z comes from the fit to all rows. Groups that lie far apart bend that fit, so
    `straightened` may give z in its place, for rows that are in any known group.
    """

    columns: tuple[str, ...]
    pivot: float
    cuts: tuple[Cut, ...]
    corrections: tuple[Correction, ...]
    straightened: Chain | None = None

    def __call__(self, forecast: Array, logits: Floats, columns: Mapping[str, Coded]) -> Floats:
        if self.straightened:
            known = [cut.groups_of(columns[cut.column]) != cut.unseen for cut in self.cuts]
            straight = self.straightened.fill(np.empty(len(forecast)), forecast)
            logits = np.where(np.any(known, axis=0), straight, logits)
        level, slope = np.zeros((2, len(logits)))
        for correction, cell in zip(self.corrections, self.cells_of(columns), strict=True):
            level += np.append(correction.levels, 0)[cell]
            slope += np.append(correction.slopes, 0)[cell]
        return logits + (logits - self.pivot) * np.maximum(slope, LEAST_SLOPE - 1) + level

    def cells_of(self, columns: Mapping[str, Coded]) -> Iterator[Ints]:
        """Find each row's cell in each correction, or -1 where it has none."""
        groups = [cut.groups_of(columns[cut.column]) for cut in self.cuts]
        for correction, keys in zip(self.corrections, self.keys, strict=True):
            wanted = np.ravel_multi_index(
                [groups[cut] for cut in correction.cuts], self.shape_of(correction)
            )
            cell = np.searchsorted(keys[:-1], wanted)
            yield np.where(keys[cell] == wanted, cell, -1)

    @cached_property
    def keys(self) -> list[Ints]:
        """Each correction's cells as single numbers, which rise."""
        return [
            np.ravel_multi_index(tuple(np.array(each.cells).T), self.shape_of(each))
            for each in self.corrections
        ]

    def shape_of(self, correction: Correction) -> list[int]:
        return [self.cuts[cut].unseen + 1 for cut in correction.cuts]

    def is_numeric(self, column: str) -> bool:
        return all(cut.is_numeric for cut in self.cuts if cut.column == column)

    def count_unseen(self, columns: Mapping[str, Coded]) -> dict[str, int]:
        """Count each column's rows that fall in none of its groups."""
        unseen: dict[str, Flags] = {}
        for cut in self.cuts:
            rows = cut.groups_of(columns[cut.column]) == cut.unseen
            unseen[cut.column] = unseen.get(cut.column, rows) & rows
        return {name: int(rows.sum()) for name, rows in unseen.items()}

    def case_notes(self, columns: Mapping[str, Coded]) -> Iterator[str]:
        """Point out unseen values that differ from a label only in case."""
        for cut in self.cuts:
            values = columns[cut.column].values if cut.labels else []
            unseen = by_casefold(value for value in values if cut.group_of(value) == cut.unseen)
            known = by_casefold(cut.labels) if unseen else {}
            if pairs := [f"{unseen[k][0]!r} for {known[k][0]!r}" for k in unseen if k in known]:
                yield (
                    f"{cut.column} has names that differ only in case from those of the fit, and "
                    f"so get no correction: {listing(pairs)}. If they mean the same, spell them "
                    "as then."
                )

    def read(self, by: Any, forecasts: Column, size: int) -> dict[str, Coded]:
        """Find the fix's columns in `by`, which may hold others too."""
        given = columns_of(None, by, UNNAMED)
        if len(given) == len(self.columns) == 1 and UNNAMED in (*given, *self.columns):
            given = dict(zip(self.columns, given.values(), strict=True))
        if absent := [name for name in self.columns if name not in given]:
            raise InputError(_lacking(absent, list(given)))
        needed = {name: given[name] for name in self.columns}
        require_same_index(needed | {"y_prob": forecasts})
        if all(isinstance(column, Coded) for column in needed.values()):
            return cast(dict[str, Coded], needed)
        # Values stay as they are written, so that no row's group depends on the other rows.
        coded = {name: encode_exactly(column, name, size) for name, column in needed.items()}
        for note in self.case_notes(coded):
            warnings.warn(note, stacklevel=4)
        return coded


def take_rows(columns: Mapping[str, Coded], rows: Any) -> dict[str, Coded]:
    return {name: Coded(column.codes[rows], column.values) for name, column in columns.items()}


def _lacking(absent: Sequence[str], given: Sequence[str]) -> str:
    if not given:
        return (
            f"This calibrator corrects each group, so it needs each row's {listing(absent)}. "
            "Pass by=, as when it was fitted."
        )
    return (
        f"by lacks {listing(list(map(repr, absent)))}, which this calibrator was fitted by. It has "
        f"{listing(list(map(repr, given)))}. Pass a frame or a dict with the same names as then."
    )

"""Columns of labels as small integer codes."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Column, Flags, Ints, as_vector, coded_text, is_missing
from calibrant.core.errors import InputError, listing
from calibrant.core.sorting import distinct


class Coded(NamedTuple):
    """`values[codes[i]]` is row i's label. Values are sorted; None, for missing, comes last."""

    codes: Ints
    values: list[Any]

    @property
    def has_missing(self) -> bool:
        return bool(self.values) and self.values[-1] is None

    def take(self, rows: Ints | Flags | slice) -> "Coded":
        """Keep some rows, and only the labels that they have."""
        used, codes = distinct(self.codes[rows])
        return Coded(codes, [self.values[code] for code in used.tolist()])


def encode(column: Column, name: str, length: int | None = None) -> Coded:
    """Code the labels in sorted order, so that the order of rows cannot matter."""
    if text := coded_text(column):
        return Coded(as_vector(text[0], name, length), text[1]).take(slice(None))
    array = as_vector(column, name, length)
    if array.dtype.kind == "O":
        return _encode_objects(array.tolist(), name)
    if array.dtype.kind in "iub" or (array.dtype.kind == "f" and not np.isnan(array).any()):
        values, codes = distinct(array)
    else:
        values, codes = np.unique(array, return_inverse=True)
    return Coded(codes, _plain_values(values))


def _plain_values(found: Array) -> list[Any]:
    if found.dtype.kind in "iub":
        return list(found.tolist())
    if found.dtype.kind == "M":
        return [None if t == "NaT" else t for t in np.datetime_as_string(found, "auto").tolist()]
    return [None if value != value else whole_as_int(value) for value in found.tolist()]


def whole_as_int(label: Any) -> Any:
    """One missing value turns a column of integers into floats; show them as they were."""
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _encode_objects(labels: list[Any], name: str) -> Coded:
    try:
        code_of = dict.fromkeys(labels, 0)
    except TypeError as error:
        raise InputError(f"{name} must hold plain labels ({error}).") from error
    present = [label for label in code_of if type(label) is str or not is_missing(label)]
    try:
        present.sort()
    except TypeError:
        present.sort(key=repr)
    values = [label.item() if isinstance(label, np.generic) else label for label in present]
    if len(present) < len(code_of):
        code_of = dict.fromkeys(code_of, len(present))
        values.append(None)
    code_of.update(zip(present, range(len(present)), strict=True))
    return Coded(np.fromiter(map(code_of.__getitem__, labels), np.intp, len(labels)), values)


def encode_groups(column: Column, name: str, length: int | None = None) -> Coded:
    """Code a column of groups. One that is coded already passes through."""
    return column if isinstance(column, Coded) else encode(column, name, length)


def group_notes(groups: Mapping[str, Coded]) -> list[str]:
    """Point out names that differ only in case, which may be one group or two."""
    notes = []
    for name, coded in groups.items():
        alike = defaultdict(list)
        for value in coded.values:
            if isinstance(value, str):
                alike[value.casefold()].append(repr(value))
        if sets := [" and ".join(names) for names in alike.values() if len(names) > 1]:
            notes.append(
                f"{name} has names that differ only in case, and each is a group of its own: "
                f"{listing(sets)}. If they mean the same, spell them alike."
            )
    return notes


def encode_clusters(columns: Mapping[str, Column], length: int) -> Ints:
    """Give rows that agree in every column one code. A row with a missing value stands alone."""
    combined = np.zeros(length, np.intp)
    alone = np.zeros(length, bool)
    for position, (name, column) in enumerate(columns.items()):
        coded = encode(column, name, length)
        combined = (
            distinct(combined * len(coded.values) + coded.codes)[1] if position else coded.codes
        )
        if coded.has_missing:
            alone |= coded.codes == len(coded.values) - 1
    combined[alone] = combined.max() + 1 + np.arange(alone.sum())
    return combined


def rows_by_code(codes: Ints, size: int) -> list[Ints]:
    """Split the row numbers by code, in one pass."""
    order = np.argsort(codes.astype(np.min_scalar_type(size)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=size))[:-1])

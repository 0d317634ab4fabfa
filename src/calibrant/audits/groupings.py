"""The ways in which `by` columns cut the rows."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from calibrant.core.arrays import Array, Ints
from calibrant.core.errors import InputError
from calibrant.core.groups import Coded, encode

SliceKind: TypeAlias = Literal["group", "period"]

MAX_SLICES = 5_000
# Up to this many distinct numbers are just labels. More of them also form ranges.
_FEW_NUMBERS = 12
_MOST_WHOLE_NUMBERS = 1_000
_RANGES = 10


@dataclass(frozen=True, eq=False)
class Grouping:
    """One column's slices. `values[codes[i]]` names row i's slice, with None for missing.

    Where slices have an order, `spans` gives the first and last label of each but the missing one.
    """

    name: str
    kind: SliceKind
    codes: Ints
    values: list[Any]
    spans: list[tuple[str, str]] | None = None


def span_label(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def group_by(name: str, column: Array) -> Grouping:
    """Make a slice of each label, or of each tenth of a measurement."""
    coded = encode(column, name)
    present = coded.values[: len(coded.values) - coded.has_missing]
    if len(present) > _FEW_NUMBERS and all(isinstance(value, int | float) for value in present):
        if len(present) > _MOST_WHOLE_NUMBERS or any(value % 1 for value in present):
            return _ranges(name, coded, present)
        return Grouping(name, "group", *coded, spans=[(str(v), str(v)) for v in present])
    if len(present) > MAX_SLICES:
        raise InputError(
            f"{name} has {len(present):,} different values, and the limit for groups is "
            f"{MAX_SLICES:,}. Merge them into fewer or, if it is an id, make it the cluster."
        )
    return Grouping(name, "group", *coded)


def _ranges(name: str, coded: Coded, numbers: list[float]) -> Grouping:
    below = np.cumsum(np.bincount(coded.codes)[: len(numbers)])
    lasts = np.unique(np.searchsorted(below, below[-1] * np.arange(1, _RANGES + 1) / _RANGES))
    ends = [numbers[i] for pair in zip([0, *(lasts[:-1] + 1)], lasts, strict=True) for i in pair]
    labels = _short_labels(ends)
    spans = list(zip(labels[::2], labels[1::2], strict=True))
    values: list[Any] = [span_label(*span) for span in spans] + [None] * coded.has_missing
    return Grouping(name, "group", np.searchsorted(lasts, coded.codes), values, spans)


def _short_labels(ends: list[float]) -> list[str]:
    """Use the fewest digits, from three, that keep the starts of the ranges apart."""
    for digits in range(3, 18):
        labels = [f"{end:.0f}" if abs(end) >= 10**digits else f"{end:.{digits}g}" for end in ends]
        if len(set(labels[::2])) == len(ends) // 2:
            break
    return labels

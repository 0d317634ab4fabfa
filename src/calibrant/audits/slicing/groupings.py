"""The ways in which `by` and `time` columns cut the rows."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints
from calibrant.core.errors import InputError
from calibrant.data.groups import Coded, encode
from calibrant.data.times import Unit, cut_times

SliceKind: TypeAlias = Literal["group", "period"]

MAX_SLICES = 5_000
# Up to this many distinct numbers are just labels. More of them also form ranges.
_FEW_NUMBERS = 12
_MOST_WHOLE_NUMBERS = 50
_RANGES = 10


@dataclass(frozen=True, eq=False)
class Grouping:
    """One column's slices. `values[codes[i]]` names row i's slice, with None for missing.

    Where slices have an order, `spans` gives the first and last label of each but the missing one.
    Slices that are not `listed` are only searched.
    """

    name: str
    kind: SliceKind
    codes: Ints
    values: list[Any]
    spans: list[tuple[str, str]] | None = None
    listed: bool = True

    def label(self, first: int, last: int) -> Any:
        """Name one slice, or a run of them."""
        if first == last or self.spans is None:
            return self.values[first]
        return span_label(self.spans[first][0], self.spans[last][1])


def span_label(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def group_by(name: str, coded: Coded, sizes: Floats | None = None) -> list[Grouping]:
    """Make a slice of each label, or of each tenth of a measurement.

    `sizes` says how many rows each of the codes stands for, where that is not one.
    """
    rows = len(coded.codes) if sizes is None else int(sizes.sum())
    present = coded.values[: len(coded.values) - coded.has_missing]
    if len(present) > _FEW_NUMBERS and all(isinstance(value, int | float) for value in present):
        whole = not any(value % 1 for value in present)
        if whole and len(present) <= _MOST_WHOLE_NUMBERS:
            return [Grouping(name, "group", *coded, spans=[(str(v), str(v)) for v in present])]
        # Whole numbers may be codes, such as stores, so single ones are searched as well.
        singles = [Grouping(name, "group", *coded, listed=False)]
        return [
            _ranges(name, coded, present, sizes),
            *singles * (whole and len(present) <= MAX_SLICES),
        ]
    if len(present) > min(MAX_SLICES, max(rows / 2, _MOST_WHOLE_NUMBERS)):
        raise InputError(
            f"{name} has {len(present):,} different values in {rows:,} rows. Groups need "
            f"several rows each, and at most {MAX_SLICES:,} are judged. Merge them into fewer "
            "or, if it is an id, make it the cluster."
        )
    return [Grouping(name, "group", *coded)]


def group_by_time(
    name: str, times: Array, every: Unit | float | None, sizes: Floats | None = None
) -> Grouping:
    """Cut dates by the calendar, and numbers into steps of equal length."""
    known = np.isfinite(times)
    if not known.any():
        raise InputError(f"{name} is missing in every row, so there are no periods to compare.")
    index, span_of = cut_times(name, times[known], every, None if sizes is None else sizes[known])
    first = index.min()
    coded = encode(index - first, name)
    if len(coded.values) > MAX_SLICES:
        raise InputError(
            f"{name} gives {len(coded.values):,} periods, and the limit is {MAX_SLICES:,}. "
            "Choose longer periods."
        )
    spans = [span_of(int(value + first)) for value in coded.values]
    codes = np.full(len(times), len(spans))
    codes[known] = coded.codes
    values: list[Any] = [span_label(*span) for span in spans] + [None] * (not known.all())
    return Grouping(name, "period", codes, values, spans)


def _ranges(name: str, coded: Coded, numbers: list[float], sizes: Floats | None) -> Grouping:
    below = np.cumsum(np.bincount(coded.codes, sizes)[: len(numbers)])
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

"""The ways in which `by` and `time` columns cut the rows."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints
from calibrant.core.errors import InputError, listing
from calibrant.core.wording import fold, span_label
from calibrant.data.groups import Coded, encode
from calibrant.data.measurements import FEW_LABELS, FEW_NUMBERS, are_whole, is_measurement
from calibrant.data.times import Unit, as_months, cut_times, time_note

SliceKind: TypeAlias = Literal["group", "period"]

MAX_SLICES = 5_000
_RANGES = 10


@dataclass(frozen=True, eq=False)
class Grouping:
    """One column's slices. `values[codes[i]]` names row i's slice, with None for missing.

    Where slices have an order, `spans` gives the first and last label of each but the missing one.
    Slices that are not `listed` are only searched. `note` tells the user how numbers were read.
    """

    name: str
    kind: SliceKind
    codes: Ints
    values: list[Any]
    spans: list[tuple[str, str]] | None = None
    listed: bool = True
    note: str | None = None

    def label(self, first: int, last: int) -> Any:
        """Name one slice, or a run of them."""
        if first == last or self.spans is None:
            return self.values[first]
        return span_label(self.spans[first][0], self.spans[last][1])


def checked_ranges(ranges: str | Iterable[str] | None, by: Collection[str]) -> list[str] | None:
    """Find the columns of `by` that `ranges` names, in any letter case. None leaves it open."""
    if ranges is None:
        return None
    names = list(ranges) if isinstance(ranges, Iterable) and type(ranges) is not str else [ranges]
    return [_column_named(name, by) for name in names]


def _column_named(name: object, by: Collection[str]) -> str:
    if isinstance(name, str):
        found = [str(name)] if name in by else [own for own in by if fold(own) == fold(name)]
        if len(found) == 1:
            return found[0]
    known = listing(list(map(repr, by)), shown=20) or "none"
    raise InputError(
        f"--ranges (ranges= in Python) takes names of the columns to group by; got {name!r}, and "
        f"those are {known}."
    )


def group_by(
    name: str, coded: Coded, sizes: Floats | None = None, ranges: Collection[str] | None = None
) -> list[Grouping]:
    """Make a slice of each label or code, or of each tenth of a measurement.

    `sizes` says how many rows each of the codes stands for, where that is not one. `ranges` names
    all the columns that are measurements; without it, that is guessed.
    """
    present = coded.values[: len(coded.values) - coded.has_missing]
    counts = np.bincount(coded.codes, sizes, len(coded.values)).astype(np.float64)
    is_numeric = set(map(type, present)) <= {int, float, bool}
    is_chosen = ranges is not None and name in ranges
    if is_chosen and not is_numeric:
        example = next(value for value in present if not isinstance(value, int | float))
        raise InputError(
            f"Only numbers form ranges, but {name} holds text, such as {example!r}. Convert it, or "
            "leave it out of --ranges (ranges= in Python)."
        )
    if not is_numeric or len(present) <= (1 if is_chosen else FEW_NUMBERS):
        _require_few(name, len(present), counts.sum(), "")
        return [Grouping(name, "group", *coded)]

    numbers = np.array(present, np.float64)
    if not (is_measurement(name, numbers, counts[: len(present)]) if ranges is None else is_chosen):
        cure = f"if it is a measurement, name it in --ranges (ranges=[{name!r}] in Python)."
        _require_few(name, len(present), counts.sum(), f" Or, {cure}")
        note = f"{name} was read as {len(present):,} codes, each a group of its own; {cure}"
        return [Grouping(name, "group", *coded, note=note)]

    note = (
        f"{name} was read as a measurement, so neighbouring values are judged together; if they "
        "are codes, give --ranges without it, or --ranges none (ranges=[] in Python)."
    )
    whole = are_whole(numbers)
    if len(present) <= (FEW_LABELS if whole else FEW_NUMBERS):
        spans = [(str(value), str(value)) for value in present]
        told = note if len(present) > FEW_NUMBERS else None
        return [Grouping(name, "group", *coded, spans=spans, note=told)]
    # One value may be off alone, as a code for "unknown" is, so single ones are searched as well.
    singles = [Grouping(name, "group", *coded, listed=False)]
    tenths = _tenths(name, coded, present, counts[: len(present)], note)
    return [tenths, *singles * (whole and len(present) <= MAX_SLICES)]


def _require_few(name: str, values: int, rows: float, cure: str) -> None:
    if values > min(MAX_SLICES, max(rows / 2, FEW_LABELS)):
        raise InputError(
            f"{name} has {values:,} different values in {rows:,.0f} rows. Groups need "
            f"several rows each, and at most {MAX_SLICES:,} are judged. Merge them into fewer "
            f"or, if it is an id, make it the cluster.{cure}"
        )


def group_by_time(
    name: str, times: Array, every: Unit | float | None, sizes: Floats | None = None
) -> Grouping:
    """Cut dates by the calendar, and numbers into steps of equal length."""
    known = np.isfinite(times)
    if not known.any():
        raise InputError(f"{name} is missing in every row, so there are no periods to compare.")
    present, note = times[known], time_note(name, times)
    if not isinstance(every, Real) and (months := as_months(present)) is not None:
        present = months
        note = f"{name} was read as months. If it counts something else, give --every 1 (every=1)."
    index, span_of = cut_times(name, present, every, None if sizes is None else sizes[known])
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
    return Grouping(name, "period", codes, values, spans, note=note)


def _tenths(name: str, coded: Coded, numbers: list[float], counts: Floats, note: str) -> Grouping:
    below = counts.cumsum()
    lasts = np.unique(np.searchsorted(below, below[-1] * np.arange(1, _RANGES + 1) / _RANGES))
    ends = [numbers[i] for pair in zip([0, *(lasts[:-1] + 1)], lasts, strict=True) for i in pair]
    labels = _short_labels(ends)
    spans = list(zip(labels[::2], labels[1::2], strict=True))
    values: list[Any] = [span_label(*span) for span in spans] + [None] * coded.has_missing
    return Grouping(name, "group", np.searchsorted(lasts, coded.codes), values, spans, note=note)


def _short_labels(ends: list[float]) -> list[str]:
    """Use the fewest digits, from three, that keep the starts of the ranges apart."""
    for digits in range(3, 18):
        labels = [f"{end:.0f}" if abs(end) >= 10**digits else f"{end:.{digits}g}" for end in ends]
        if len(set(labels[::2])) == len(ends) // 2:
            break
    return labels

"""One way of slicing the rows, by groups or by rounded times: its slices' labels and pools."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self, TypeAlias

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats, Ints
from calibrant.core.errors import listing
from calibrant.core.sorting import distinct
from calibrant.data.groups import Coded, encode_groups, key_of
from calibrant.data.sample import Sample
from calibrant.data.times import Unit, as_months, cut_times, start_of
from calibrant.sources.source import UnstreamableError
from calibrant.tally.grids import Grid, Level
from calibrant.tally.pool import Counted, Pool, counted, merge, pool_of

# More times than this span over 36 of the next larger unit, so an audit would not use this one.
_MOST_TIMES = 400
_UNITS = "hDMY"
_NOT_ROUNDED = -400
_LAST_HOUR = 2**63 // 3_600_000_000

# The combinations of groups, the periods or the classes that one tally keeps apart.
MAX_PARTS = 8_192
MAX_CLASS_PARTS = 500_000

# A slice's value in each column, with None for missing.
Label: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class Clock:
    """Rounds to periods of length `every` or, without one, by `step`.

    A step is a place in hour, day, month and year, or for plain numbers a power of ten. Rounded
    dates are held as hours since 1970.
    """

    dates: bool
    every: Unit | float | None = None
    step: int = _NOT_ROUNDED

    def coarser(self, other: Self) -> Self:
        return replace(self, step=max(self.step, other.step))

    def times(self, rounded: Floats) -> Array:
        """Turn rounded times back into dates, if that is what they were."""
        return rounded.astype("M8[h]") if self.dates else rounded

    def rounded(self, times: Array, name: str) -> Floats:
        """Round times of which none is missing."""
        if not self.dates:
            if self.every is not None and as_months(times) is None:
                cut_times(name, times, self.every)  # This refuses a length that does not fit.
            step = 10.0**self.step if self.every is None else self.every
            if isinstance(step, str) or not step:
                return times
            return np.asarray(np.floor(times / step + 1e-9) * step)
        if self.every is None:
            starts = times.astype(f"M8[{_UNITS[max(self.step, 0)]}]")
        else:
            starts = start_of(cut_times(name, times, self.every)[0], str(self.every))
        return starts.astype("M8[h]").view(np.int64).astype(np.float64)

    def holds(self, rounded: list[float]) -> bool:
        """Tell whether this clock could have given these times."""
        steps = range(len(_UNITS)) if self.dates else range(_NOT_ROUNDED, 309)
        most = _LAST_HOUR if self.dates else 1e300
        return (self.step in steps or self.step == _NOT_ROUNDED) and all(
            abs(t) < most for t in rounded
        )

    def fitting(self, rounded: Floats) -> Self:
        """Coarsen until few of these distinct times are left."""
        clock = self
        while self.every is None and len(rounded) > _MOST_TIMES:
            if self.dates and clock.step == len(_UNITS) - 1:
                break
            least = 0 if self.dates else math.ceil(math.log10(np.abs(rounded).max())) - 13
            clock = replace(clock, step=max(clock.step, least) + 1)
            rounded = np.unique(clock.rounded(clock.times(rounded), ""))
        return clock


@dataclass(frozen=True, eq=False)
class Slicing:
    """`labels[part[i]]` names row i's slice by its values in `columns`."""

    columns: tuple[str, ...] = ()
    labels: Sequence[Label] = ((),)
    part: Ints | None = None
    clock: Clock | None = None

    def take(self, rows: Flags | slice) -> Self:
        return replace(self, part=None if self.part is None else self.part[rows])


@dataclass(frozen=True, eq=False)
class Layer:
    """The `fine` pool has no clusters. They are in the `clustered` one, on a coarser grid.

    With a `clock`, labels are rounded times. Slices of many classes have their `class_sums`.
    """

    columns: tuple[str, ...]
    labels: Sequence[Label]
    clock: Clock | None
    fine: Pool
    clustered: Pool | None
    class_sums: Floats | None = None

    @classmethod
    def of(
        cls, sample: Sample, slicing: Slicing, grids: tuple[Grid, Grid], like: Self | None
    ) -> Self:
        """Pool rows, no more finely than those `like` them have already had to be."""
        part, parts, least = slicing.part, len(slicing.labels), [Level(), Level()]
        if like is not None:
            numbers = _numbers(like.labels, dict(zip(slicing.labels, range(parts), strict=True)))
            least = [pool.level.renumbered(numbers, parts) for pool in like.pools]
        fine = pool_of(sample._replace(cluster=None), part, parts, grids[0], least[0])
        clustered = (
            None if sample.cluster is None else pool_of(sample, part, parts, grids[1], least[1])
        )
        return cls(slicing.columns, slicing.labels, slicing.clock, fine, clustered)

    @property
    def pools(self) -> list[Pool]:
        return [self.fine] if self.clustered is None else [self.fine, self.clustered]

    def column(self, name: str) -> Array:
        """Give each slice's value in one column."""
        values = [label[self.columns.index(name)] for label in self.labels]
        if self.clock is None:
            return np.array(values, object)
        return self.clock.times(np.array(values, np.float64))

    def groups(self) -> dict[str, Coded]:
        """Give each slice's groups. Spellings join only now, so the order of adding is moot."""
        return {name: encode_groups(self.column(name), name) for name in self.columns}

    def rows(self, grids: tuple[Grid, Grid]) -> Counted:
        if self.clustered is None:
            return counted(self.fine, grids[0])
        clustered = counted(self.clustered, grids[1])
        if self.clustered.level.is_exact:
            return clustered
        return replace(counted(self.fine, grids[0]), clustered=clustered)


def merge_layers(layers: Sequence[Layer], grids: tuple[Grid, Grid]) -> Layer:
    columns, clock = layers[0].columns, layers[0].clock
    own = [layer.labels for layer in layers]
    if clock is not None:
        clock = reduce(Clock.coarser, (layer.clock or clock for layer in layers))
        times = {time for labels in own for time in _rounded(labels, clock) if time is not None}
        clock = clock.fitting(np.array(sorted(times)))
        own = [[(time,) for time in _rounded(labels, clock)] for labels in own]
    # A slice can be left with no rows, if all had a weight of 0.
    held = (
        map(labels.__getitem__, distinct(layer.fine.part)[0].tolist())
        for labels, layer in zip(own, layers, strict=True)
    )
    labels = sorted(set().union(*held), key=_order)
    require_few(len(labels), columns)
    number = {label: place for place, label in enumerate(labels)}
    numbers = [_numbers(its, number) for its in own]
    alike = zip(*(layer.pools for layer in layers), strict=True)
    fine, *clustered = (
        merge(
            [pool.renumbered(new, len(labels)) for pool, new in zip(pools, numbers, strict=True)],
            grid,
        )
        for pools, grid in zip(alike, grids, strict=False)
    )
    class_sums = _added([layer.class_sums for layer in layers], numbers, len(labels))
    return Layer(columns, labels, clock, fine, clustered[0] if clustered else None, class_sums)


def _added(sums: list[Floats | None], numbers: list[Ints], slices: int) -> Floats | None:
    """Add each layer's sums under its slices' new numbers, unless one layer has none."""
    held = [each for each in sums if each is not None]
    if len(held) < len(sums):
        return None
    require_few_classes(slices, held[0].shape[2])
    # The spare last slice takes those that were dropped.
    total = np.zeros((slices + 1, *held[0].shape[1:]))
    for each, new in zip(held, numbers, strict=True):
        np.add.at(total, new, each)
    return total[:-1]


def by_groups(groups: Mapping[str, Coded]) -> Slicing:
    """Make a slice of each combination of values that occurs."""
    (codes, values), *others = groups.values()
    part, labels = codes, [(value,) for value in values]
    for codes, values in others:
        require_few(len(labels), list(groups))
        held, part = distinct(part.astype(np.intp) * len(values) + codes)
        require_few(len(held), list(groups))
        pairs = (divmod(both, len(values)) for both in held.tolist())
        labels = [(*labels[before], values[code]) for before, code in pairs]
    require_few(len(labels), list(groups))
    plain = [tuple(map(_plain, label)) for label in labels]
    return Slicing(tuple(groups), plain, part.astype(np.intp, copy=False))


def by_time(name: str, times: Array, clock: Clock) -> Slicing:
    known = np.isfinite(times)
    if not known.any():
        return Slicing((name,), [(None,)], np.zeros(len(times), np.intp), clock)
    present = times if known.all() else times[known]
    if clock.dates:
        # Calendars are slow, so only the distinct hours are put through one.
        hours = present.astype("M8[h]").view(np.int64)
        held, place = distinct(hours - hours.min())
        present = clock.times(held + hours.min())
    else:
        present, place = distinct(present)
    clock = clock.fitting(np.unique(clock.rounded(present, name)))
    held, period = np.unique(clock.rounded(present, name), return_inverse=True)
    require_few(len(held), [name])
    part = np.full(len(times), len(held))
    part[known] = period[place]
    labels: list[Label] = [(time,) for time in held.tolist()]
    return Slicing((name,), labels + [(None,)] * (not known.all()), part, clock)


def require_few(slices: int, columns: Sequence[str]) -> None:
    if slices > MAX_PARTS:
        raise UnstreamableError(
            f"{listing(columns)} would cut the rows into more than {MAX_PARTS:,} parts, which is "
            "the most that a tally keeps. Use fewer columns, round numbers, or take longer periods."
        )


def require_few_classes(slices: int, classes: int) -> None:
    if slices * classes > MAX_CLASS_PARTS:
        raise UnstreamableError(
            f"A tally keeps the classes of each slice apart, for up to {MAX_CLASS_PARTS:,} of them "
            f"in all; got {classes:,} in each of {slices:,} slices. Use fewer groups or periods."
        )


def _numbers(labels: Sequence[Label], number: Mapping[Label, int]) -> Ints:
    return np.array([number.get(label, -1) for label in labels])


def _rounded(labels: Sequence[Label], clock: Clock) -> list[float | None]:
    known = np.array([time for (time,) in labels if time is not None])
    rounded = iter(clock.rounded(clock.times(known), "").tolist() if len(known) else ())
    return [None if time is None else next(rounded) for (time,) in labels]


def _plain(value: Any) -> Any:
    """Keep what JSON can hold, and give anything else as its key."""
    is_plain = value is None or isinstance(value, int | str)
    return value if is_plain or (isinstance(value, float) and np.isfinite(value)) else key_of(value)


def _order(label: Label) -> list[tuple[bool, bool, Any]]:
    return [(value is None, isinstance(value, str), value) for value in label]

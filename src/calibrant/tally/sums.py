"""All that is kept of some rows: what was asked for, layers of pools, and the exact sums."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

from calibrant.core.errors import InputError, listing
from calibrant.core.result import NO_WEIGHT, Approximation, LeftOut
from calibrant.data.classes import Layout
from calibrant.data.clusters import IdForm, joined_forms
from calibrant.data.forecasts import Scale
from calibrant.data.labels import meaning
from calibrant.data.times import Unit
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.sketch import Overlap, Sketch
from calibrant.stats.bins import EXACT_ENTRIES
from calibrant.stats.scores import Totals
from calibrant.tally.grids import Grid, buckets
from calibrant.tally.layer import Layer, merge_layers
from calibrant.tally.pool import Counted

# "classes" has each class against the rest; "losses" has each row's Brier score, by its true class.
LayerName: TypeAlias = Literal["whole", "groups", "periods", "classes", "losses"]

MOST_EXACT_BINS = 200
_EVERY_BINNING = tuple(range(1, MOST_EXACT_BINS + 1))
_SLICE_CELLS = 1 << 13
_LOSS_CELLS = 1 << 10


_GIVE = {"classes": "columns, and list their labels with classes=", "dates": "kind of time"}

LABELS_KEPT = 5
_MOST_WAITING = 1 << 9


@dataclass(frozen=True)
class Form:
    """Tallies add only if their forms agree.

    No cell reaches across one of the `cuts`. With `few_buckets`, clusters make room for more cells.
    """

    by: tuple[str, ...] = ()
    time: str | None = None
    dates: bool = False
    every: Unit | float | None = None
    cluster: bool = False
    sample_weight: bool = False
    classes: tuple[Any, ...] = ()
    positive: str | float | None = None
    scale: Scale = "probability"
    cuts: tuple[float, ...] = ()
    few_buckets: bool = False

    def grids(self, layer: LayerName) -> tuple[Grid, Grid]:
        """Give a layer's fine grid, and the one for its clusters."""
        is_probability = self.scale == "probability"
        fine = Grid(_SLICE_CELLS, cuts=self.cuts, probabilities=is_probability)
        clustered = replace(fine, pairs=1 << (8 if self.few_buckets else 11))
        match layer:
            case "whole":
                fine = replace(fine, cells=EXACT_ENTRIES, bins=_EVERY_BINNING * is_probability)
                clustered = replace(clustered, bins=(100,) * is_probability)
            case "classes":
                fine = replace(fine, cells=EXACT_ENTRIES, share=1)
            case "losses":
                fine = Grid(_LOSS_CELLS, probabilities=False)
            case _ if not self.few_buckets:
                # A slice's clusters only set the widths of intervals, where buckets matter most.
                clustered = replace(clustered, pairs=1 << 13, share=1 / 4)
        return fine, clustered

    def require_same(self, other: Self) -> None:
        for name in (field.name for field in fields(self)):
            ours, theirs = getattr(self, name), getattr(other, name)
            if ours != theirs and (name != "classes" or _meanings(ours) != _meanings(theirs)):
                raise InputError(
                    f"These tallies cannot be added: {name} is {_shown(ours)} in one and "
                    f"{_shown(theirs)} in the other. "
                    f"Give every batch the same {_GIVE.get(name, 'arguments')}."
                )


def _meanings(labels: tuple[Any, ...]) -> list[float | str]:
    return list(map(meaning, labels))


def _shown(value: Any) -> str:
    if not value:
        return "not given"
    return "given" if value is True else listing(value) if isinstance(value, tuple) else repr(value)


@dataclass(frozen=True, eq=False)
class Sums:
    """There are no `layers` if every row was `weightless`.

    `labels` holds a few of the outcomes seen, in case the positive one never is. The fields after
    `cluster_forms` are not saved: `layout`, `columns` and `notes` are the rows' own, and `dropped`
    counts the rows that their source left out.
    """

    form: Form
    subject: str
    layers: dict[LayerName, Layer]
    totals: Totals = Totals()  # noqa: RUF009 (a tuple)
    weightless: int = 0
    labels: tuple[str, ...] = ()
    cluster_forms: tuple[IdForm, ...] = ()
    sketch: Sketch | None = None
    layout: Layout | None = None
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    dropped: tuple[LeftOut, ...] = ()

    @property
    def kind(self) -> str:
        return Multiclass.kind if self.form.classes else Binary.kind

    @property
    def n(self) -> int:
        return int(self.layers["whole"].fine.cases) if self.layers else 0

    @property
    def entries(self) -> int:
        return max((len(pool) for layer in self.layers.values() for pool in layer.pools), default=0)

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        return self.dropped + (LeftOut(self.weightless, NO_WEIGHT),) * bool(self.weightless)

    @property
    def approximation(self) -> Approximation | None:
        pools = [pool for layer in self.layers.values() for pool in layer.pools]
        if all(pool.level.is_exact for pool in pools):
            return None
        whole = self.layers["whole"]
        fewest = min(pool.level.bucket_bits for pool in pools)
        return Approximation(
            len(whole.fine),
            buckets(whole.pools[-1].level.bucket_bits),
            buckets(fewest),
            self.form.scale == "probability",
        )

    def rows(self, layer: LayerName = "whole") -> Counted:
        return self.layers[layer].rows(self.form.grids(layer))

    def overlap(self, sketch: Sketch | None) -> Overlap:
        """Tell whether these are the very rows that were sketched."""
        if sketch is None or self.sketch is None:
            return Overlap.UNKNOWN
        counts = self.layers["whole"].fine.moments[0]
        return sketch.overlap_in_sums(self.sketch, counts[counts > 0])

    def require_sound(self) -> Self:
        """Make the checks that no one batch could."""
        if not self.layers:
            raise InputError("Every weight or count is 0, so there are no rows to judge.")
        if len(self.labels) > 1 and not self.layers["whole"].fine.moments[0, 1].any():
            raise InputError(
                f"positive={self.form.positive!r} never occurs in y_true, which holds "
                f"{listing(list(map(repr, self.labels)))}."
            )
        return self


def added(parts: Sequence[Sums]) -> Sums:
    held = [part for part in parts if part.layers] or parts[:1]
    first, sketches = held[0], [part.sketch for part in held if part.sketch]
    return replace(
        first,
        layers={
            name: merge_layers([part.layers[name] for part in held], first.form.grids(name))
            for name in first.layers
        },
        totals=Totals.added([part.totals for part in held]),
        weightless=sum(part.weightless for part in parts),
        labels=tuple(sorted({label for part in parts for label in part.labels})[:LABELS_KEPT]),
        cluster_forms=joined_forms({part.cluster_forms for part in held}),
        sketch=Sketch.added(sketches) if sketches else None,
    )


@dataclass(frozen=True, eq=False)
class Pile:
    """Sums that wait to be added until that is worth its cost, which small batches are not."""

    parts: tuple[Sums, ...]
    waiting: int = 0
    is_added: bool = False

    def __add__(self, other: "Pile") -> "Pile":
        self.parts[0].form.require_same(other.parts[0].form)
        parts = self.parts + other.parts
        joined_forms({part.cluster_forms for part in parts})
        waiting = self.waiting + other.parts[0].entries + other.waiting
        if waiting >= max(parts[0].entries, EXACT_ENTRIES) or len(parts) > _MOST_WAITING:
            return Pile((added(parts),), is_added=True)
        return Pile(parts, waiting)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send another process only the total."""
        return Pile, ((self.total,), 0, True)

    @cached_property
    def total(self) -> Sums:
        return self.parts[0] if self.is_added else added(self.parts)

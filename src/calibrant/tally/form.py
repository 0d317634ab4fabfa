"""What a tally was asked to keep, and so the grids of its layers."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, TypeAlias

from calibrant.core.errors import InputError, listing
from calibrant.data.forecasts import Scale
from calibrant.data.labels import meaning
from calibrant.data.times import Unit
from calibrant.stats.bins import EXACT_ENTRIES
from calibrant.tally.grids import Grid

# "classes" has each class against the rest; "losses" has each row's Brier score, by its true class.
LayerName: TypeAlias = Literal["whole", "groups", "periods", "classes", "losses"]

MOST_EXACT_BINS = 200
_EVERY_BINNING = tuple(range(1, MOST_EXACT_BINS + 1))
_SLICE_CELLS = 1 << 13
_LOSS_CELLS = 1 << 10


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


_GIVE = {"classes": "columns, and list their labels with classes=", "dates": "kind of time"}


def _meanings(labels: tuple[Any, ...]) -> list[float | str]:
    return list(map(meaning, labels))


def _shown(value: Any) -> str:
    if not value:
        return "not given"
    return "given" if value is True else listing(value) if isinstance(value, tuple) else repr(value)

"""What the evidence is gathered from, whether the rows are in memory or were tallied."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

from calibrant.audits.slicing.groupings import Grouping
from calibrant.core.arrays import Flags, Ints, row_blocks
from calibrant.data.sample import Sample
from calibrant.kinds.multiclass import Multiclass
from calibrant.stats.cells import CellTally, tally_of
from calibrant.stats.scores import Totals


class Cases(NamedTuple):
    """Forecasts of one event. The `rows` may be counted ones; the `totals` are always exact."""

    rows: Sample
    tally: CellTally
    totals: Totals

    @classmethod
    def of(cls, sample: Sample) -> Self:
        return cls(sample, tally_of(sample), Totals.of(sample))


class ClassLosses(NamedTuple):
    """Rows whose forecast is their Brier score over all classes, and the class that was `true`."""

    rows: Sample
    true: Ints
    totals: Totals


class ClassCases(NamedTuple):
    """Forecasts of many classes: the `top` label, and `each` class against the rest."""

    labels: list[Any]
    top: Cases
    each: Iterable[Sample]
    losses: ClassLosses
    constant: bool

    @classmethod
    def of(cls, rows: Multiclass) -> Self:
        squared, values, top = rows.losses("brier"), rows.forecast, rows.target
        totals = Totals.of_losses(squared, rows.losses("log_loss"), top)
        return cls(
            list(rows.classes),
            Cases.of(top),
            rows.class_targets(),
            ClassLosses(top._replace(forecast=squared), rows.outcome, totals),
            all((values[block] == values[0]).all() for block in row_blocks(values)),
        )


class Sliced(NamedTuple):
    """Rows, the ways to cut them, and what tallies some of them."""

    rows: Sample
    groupings: list[Grouping]
    tally: Callable[[Ints | Flags], CellTally]

    @classmethod
    def of(cls, sample: Sample, groupings: list[Grouping]) -> Self:
        return cls(sample, groupings, lambda rows: tally_of(sample.take(rows)))

"""The sums of a tally, in the form that audits take."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from calibrant.audits.cases import Cases, ClassCases, ClassLosses, Sliced
from calibrant.audits.slicing.groupings import Grouping, group_by, group_by_time
from calibrant.core.arrays import Floats
from calibrant.data.groups import Coded
from calibrant.tally.layer import Layer
from calibrant.tally.sums import Sums


def tallied_cases(sums: Sums) -> Cases:
    whole = sums.rows()
    return Cases(whole.with_clusters.sample, whole.tally(), sums.totals)


def class_cases_of(sums: Sums) -> ClassCases:
    labels, classes, losses = list(sums.form.classes), sums.rows("classes"), sums.rows("losses")
    return ClassCases(
        labels,
        tallied_cases(sums),
        (classes.of_parts(np.array([column])) for column in range(len(labels))),
        ClassLosses(
            losses.sample,
            sums.layers["losses"].column("class").astype(int)[losses.part],
            sums.totals,
        ),
        constant=len(sums.layers["classes"].fine) == len(labels),
    )


def groups_of(sums: Sums) -> dict[str, Coded]:
    """Give each slice's group in each column."""
    layer = sums.layers.get("groups")
    return {} if layer is None else layer.groups()


def slicings_of(sums: Sums, ranges: Collection[str] | None = None) -> Iterator[Sliced]:
    for name in ("groups", "periods"):
        if name in sums.layers:
            rows = sums.rows(name)
            sizes = np.bincount(rows.part, rows.sample.cases).astype(np.float64)
            cuts = _groupings(sums.layers[name], sizes, ranges)
            yield Sliced(
                rows.sample, [replace(cut, codes=cut.codes[rows.part]) for cut in cuts], rows.tally
            )


def _groupings(layer: Layer, sizes: Floats, ranges: Collection[str] | None) -> list[Grouping]:
    """Cut the layer's slices, of so many cases each, as if they were rows."""
    if layer.clock is None:
        return [
            cut
            for name, coded in layer.groups().items()
            for cut in group_by(name, coded, sizes, ranges)
        ]
    (name,) = layer.columns
    return [group_by_time(name, layer.column(name), layer.clock.every, sizes)]

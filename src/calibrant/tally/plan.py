"""From a batch of rows, as the user gave them, to its sums."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from calibrant.core.arrays import (
    Array,
    Column,
    Flags,
    Floats,
    blocks_of,
    missing_error,
    require_same_index,
)
from calibrant.data.class_sample import ClassSample, event_of
from calibrant.data.clusters import cluster_hashes
from calibrant.data.frames import name_of
from calibrant.data.groups import encode, encode_groups
from calibrant.data.labels import meaning
from calibrant.data.sample import Sample
from calibrant.data.times import as_times
from calibrant.data.validate import amounts, case_counts
from calibrant.kinds.arguments import Arguments, Given
from calibrant.kinds.stated import Stated
from calibrant.policy.sketch import Sketch
from calibrant.sources.source import Source, UnstreamableError, batch_rows, names_in
from calibrant.stats.scores import Totals, class_squared_error, class_surprise
from calibrant.tally.clock import Clock
from calibrant.tally.form import Form, LayerName
from calibrant.tally.grids import MOST_ENTRIES
from calibrant.tally.layer import Layer, Slicing, by_groups, by_time, merge_layers, require_few
from calibrant.tally.sums import LABELS_KEPT, Pile, Sums

# The cube of a weight must stay within what a float holds.
_LIGHTEST, _HEAVIEST = 1e-90, 1e90


class Batch(NamedTuple):
    """Sums with no layers yet, the `rows` that count, and the ways to slice those."""

    empty: Sums
    rows: Sample | ClassSample
    slicings: dict[LayerName, Slicing]


@dataclass(frozen=True, eq=False)
class Plan:
    """What to keep of the rows that the `arguments` name.

    Forecasts become probabilities, unless they are to stay `as_stated`. With `sketch`, the sums can
    recognise the rows again. The request named by `one_event` cannot take classes. `cuts` and
    `few_buckets` go into the `Form`. `within` keeps only one range of forecasts.
    """

    arguments: Arguments
    _: KW_ONLY
    as_stated: bool = False
    sketch: bool = False
    one_event: str = ""
    cuts: tuple[float, ...] = ()
    few_buckets: bool = False
    within: tuple[float, float] | None = None

    def without(self, *names: str) -> "Plan":
        """Drop some of the arguments."""
        dropped: dict[str, Any] = dict.fromkeys(names)
        return replace(self, arguments=replace(self.arguments, **dropped))

    def total(self, data: Any) -> Sums:
        return self.pile(data).total.require_sound()

    def pile(self, data: Any) -> Pile:
        """Sum a frame, a source of batches or, without `data`, the columns themselves."""
        if not isinstance(data, Source):
            return self.of_batch(data, None)
        pile = data.reduce(names_in(*self.arguments.columns), self.of_batch)
        return Pile((_settled(pile.total, data),), is_added=True)

    def of_batch(self, data: Any, so_far: Pile | None) -> Pile:
        """Validate a batch and sum it. What was summed `so_far` only saves work."""
        empty, rows, slicings = self.read(data)
        pile = None
        for block in _blocks(rows, bool(slicings)):
            like = (so_far or pile or Pile((empty,))).parts[0]
            cut = {name: slicing.take(block) for name, slicing in slicings.items()}
            part = Pile((_summed(empty, rows.take(block), cut, like),))
            pile = pile + part if pile else part
            # These describe the whole batch, so only its first block carries them.
            empty = replace(empty, weightless=0, sketch=None)
        return pile or Pile((empty,))

    def read(self, data: Any) -> Batch:
        given = self.arguments.given(data)
        require_same_index(given.everything)
        rows, stated, labels = self._judged(given, data)
        size = len(rows.outcome)
        event = self._as_drawn(event_of(rows), given)
        kept = self._kept(event)
        rows = (replace(rows, top=event) if isinstance(rows, ClassSample) else event).take(kept)
        form, slicings = self._form(given, rows), dict[LayerName, Slicing]()
        if given.groups:
            coded = {name: encode_groups(by, name, size) for name, by in given.groups.items()}
            slicings["groups"] = by_groups(coded).take(kept)
        if self.arguments.time is not None:
            name = name_of(self.arguments.time, "time")
            times = as_times(given.time, name, size)
            form = replace(form, time=name, dates=times.dtype.kind == "M")
            slicings["periods"] = by_time(name, times, Clock(form.dates, form.every)).take(kept)
        left, sketch = len(rows.outcome), None
        if self.sketch and left:
            sketch = Sketch.of(stated.forecast[kept], stated.outcome[kept])
        empty = Sums(form, given.subject, {}, weightless=size - left, labels=labels, sketch=sketch)
        return Batch(empty, rows, slicings)

    def _judged(
        self, given: Given, data: Any
    ) -> tuple[Sample | ClassSample, Stated | Sample, tuple[str, ...]]:
        """Give the rows with no weights yet, the same as stated, and some labels of outcomes."""
        asked = self.arguments
        bare = given._replace(rows=given.rows | {"sample_weight": None, "count": None}, clusters={})
        labels: tuple[str, ...] = ()
        if asked.positive is not None and not asked.has_classes(given):
            bare.rows["y_true"], labels = _events(given.rows["y_true"], asked.positive)
            asked = replace(asked, positive=None)
        rows: Sample | ClassSample
        stated: Stated | None
        if self.as_stated:
            stated = asked.stated(bare)
            rows = stated.design._replace(forecast=stated.forecast)
        else:
            rows, stated = asked.judged(bare, data)
        many = isinstance(rows, ClassSample) or (stated is not None and stated.classes)
        if many and (self.one_event or asked.cluster is not None):
            raise UnstreamableError(
                f"With more than two classes, {self.one_event or 'allowing for clusters'} needs "
                "all rows at once. Use a sample of them, or one class's column alone."
            )
        return rows, stated or event_of(rows), labels

    def _as_drawn(self, event: Sample, given: Given) -> Sample:
        """Add weights, counts and clusters in a form that means the same in every batch."""
        size = len(event.outcome)
        if self.arguments.sample_weight is not None:
            event = event._replace(sampling_weight=_weights(given.rows["sample_weight"], size))
        if self.arguments.count is not None:
            event = event._replace(cases=case_counts(given.rows["count"], size))
        return event._replace(
            cluster=cluster_hashes(given.clusters, event.forecast) if given.clusters else None
        )

    def _kept(self, event: Sample) -> Flags | slice:
        weight = event.weight
        if self.within is None:
            return slice(None) if weight is None or weight.all() else weight > 0
        # As NumPy's floats, the ends are not rounded to the type of float32 forecasts.
        low, high = np.array(self.within)
        inside: Flags = (low <= event.forecast) & (event.forecast < high)
        return inside if weight is None else inside & (weight > 0)

    def _form(self, given: Given, rows: Sample | ClassSample) -> Form:
        asked = self.arguments
        return Form(
            by=tuple(given.groups),
            every=asked.every,
            cluster=bool(given.clusters),
            sample_weight=asked.sample_weight is not None,
            classes=tuple(rows.labels) if isinstance(rows, ClassSample) else (),
            positive=None if asked.positive is None else meaning(asked.positive),
            scale=asked.scale if self.as_stated else "probability",
            cuts=self.cuts,
            few_buckets=self.few_buckets,
        )


def _settled(sums: Sums, source: Source) -> Sums:
    if (layer := sums.layers.get("groups")) is None:
        return sums
    columns = (source.settled(name, layer.column(name).tolist()) for name in layer.columns)
    layer = replace(layer, labels=list(zip(*columns, strict=True)))
    groups = merge_layers([layer], sums.form.grids("groups"))
    return replace(sums, layers=sums.layers | {"groups": groups})


def _summed(
    empty: Sums, rows: Sample | ClassSample, slicings: dict[LayerName, Slicing], like: Sums
) -> Sums:
    event = event_of(rows)
    samples: dict[LayerName, tuple[Sample, Slicing]] = {"whole": (event, Slicing())}
    samples |= {name: (event, slicing) for name, slicing in slicings.items()}
    if isinstance(rows, ClassSample):
        squared = class_squared_error(rows)
        totals = Totals.of_losses(squared, class_surprise(rows), event)
        samples |= _class_layers(rows, squared)
    else:
        totals = Totals.of(event) if empty.form.scale == "probability" else Totals()
    layers = {
        name: Layer.of(*sliced, empty.form.grids(name), like.layers.get(name))
        for name, sliced in samples.items()
    }
    return replace(empty, layers=layers, totals=totals)


def _class_layers(rows: ClassSample, squared: Floats) -> dict[LayerName, tuple[Sample, Slicing]]:
    size = len(rows.labels)
    require_few(size, ["The classes"])
    row, column = np.divmod(np.arange(len(rows.outcome) * size), size)
    each = rows.top.take(row)._replace(
        outcome=rows.outcome[row] == column, forecast=rows.chances.at(slice(None)).ravel()
    )
    labels = [(number,) for number in range(size)]
    return {
        "classes": (each, Slicing(("class",), labels, column)),
        "losses": (rows.top._replace(forecast=squared), Slicing(("class",), labels, rows.outcome)),
    }


def _blocks(rows: Sample | ClassSample, is_sliced: bool) -> Iterator[slice]:
    """Bound the memory that pooling takes, however many rows come at once."""
    if isinstance(rows, ClassSample):
        return blocks_of(len(rows.outcome), max(MOST_ENTRIES // len(rows.labels), 1))
    further = is_sliced + sum(column is not None for column in rows[2:])
    return blocks_of(len(rows.outcome), batch_rows(1 + further))


def _events(y_true: Column, positive: object) -> tuple[Array, tuple[str, ...]]:
    """Mark the events, though one batch may well have none."""
    codes, values = coded = encode(y_true, "y_true")
    if coded.has_missing:
        raise missing_error("y_true", codes == len(values) - 1)
    meanings = list(map(meaning, values))
    labels = {f"{said:g}" if isinstance(said, float) else said for said in meanings}
    events = np.array([said == meaning(positive) for said in meanings], bool)
    return events[codes], tuple(sorted(labels)[:LABELS_KEPT])


def _weights(column: Column, size: int) -> Floats:
    """Keep the weights' scale, which all batches must share."""
    weights = amounts(column, "sample_weight", size)
    if weights.max() > _HEAVIEST or 0 < weights.max() < _LIGHTEST:
        raise UnstreamableError(
            f"A tally takes weights from {_LIGHTEST:g} to {_HEAVIEST:g}, but the largest is "
            f"{weights.max():g}. Their scale does not matter, so multiply them all by one number."
        )
    return np.where(weights > 0, np.maximum(weights, _LIGHTEST / 1e10), 0)

"""From a batch of rows, as the user gave them, to its sums."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from calibrant.core.arrays import Floats, blocks_of
from calibrant.core.result import NO_WEIGHT
from calibrant.data.dataset import Arguments, Dataset, Task
from calibrant.data.labels import meaning, meanings
from calibrant.data.sample import Sample
from calibrant.data.times import Unit
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.fitted import Fitted
from calibrant.policy.sketch import Sketch
from calibrant.sources.source import MemorySource, Source, UnstreamableError, batch_rows
from calibrant.stats.classwise import class_sums
from calibrant.stats.scores import Totals
from calibrant.tally.grids import MOST_ENTRIES
from calibrant.tally.layer import (
    Clock,
    Layer,
    Slicing,
    by_groups,
    by_time,
    merge_layers,
    require_few,
    require_few_classes,
)
from calibrant.tally.sums import LABELS_KEPT, Form, LayerName, Pile, Sums

# The cube of a weight must stay within what a float holds.
_LIGHTEST, _HEAVIEST = 1e-90, 1e90


@dataclass(frozen=True, eq=False)
class Plan:
    """What to keep of the rows that the `arguments` name, with periods of length `every`.

    Forecasts go through any `fitted` calibrator, and become probabilities unless they are to stay
    `as_stated`. With `sketch`, the sums can recognise the rows again. The rows must suit the
    `task`, and the request named by `one_event` cannot take classes. `cuts` and `few_buckets` go
    into the `Form`. `within` keeps only one range of forecasts.
    """

    arguments: Arguments
    _: KW_ONLY
    every: Unit | float | None = None
    fitted: Fitted | None = None
    as_stated: bool = False
    sketch: bool = False
    task: Task | None = None
    one_event: str = ""
    cuts: tuple[float, ...] = ()
    few_buckets: bool = False
    within: tuple[float, float] | None = None

    def without(self, *names: str) -> "Plan":
        """Drop some of the arguments."""
        dropped: dict[str, Any] = dict.fromkeys(names)
        return replace(self, arguments=self.arguments._replace(**dropped))

    def probe(self, first: Dataset | None) -> None:
        """Refuse what needs all rows at once, as far as the request and a `first` batch show."""
        if self.arguments.split is not None:
            raise UnstreamableError(
                "Telling fitting rows from evaluation rows needs all rows at once. "
                "Drop the split, and keep only the evaluation rows with a filter."
            )
        if self.arguments.amounts:
            raise UnstreamableError(
                "Costs or odds that differ from row to row need all rows at once. Give fixed ones."
            )
        if first is not None and len(first):
            self._require_suitable(first)
            self._slicings(first)

    def total(self, source: Source) -> Sums:
        return self.pile(source).total.require_sound()

    def pile(self, source: Source) -> Pile:
        pile = source.reduce(self.arguments, self.of_batch)
        return pile if isinstance(source, MemorySource) else settled(pile, source)

    def of_batch(self, batch: Dataset, so_far: Pile | None) -> Pile:
        """Sum a batch. What was summed `so_far` only saves work."""
        stated, rows = self.prepared(batch)
        empty = Sums(
            self._form(rows),
            rows.subject,
            {},
            weightless=sum(part.rows for part in rows.left_out if part.reason == NO_WEIGHT),
            labels=_some_labels(rows) if self.arguments.positive is not None else (),
            cluster_forms=rows.cluster_forms,
            sketch=Sketch.of(stated.forecast, stated.outcome)
            if self.sketch and len(rows)
            else None,
            layout=rows.layout,
            columns=rows.names.columns,
            notes=rows.notes,
        )
        if not len(rows):
            return Pile((empty,))
        slicings, pile = self._slicings(rows), None
        rows = replace(rows, groups={}, policy_groups={}, time=None)
        for block in _blocks(rows, bool(slicings)):
            like = (so_far or pile or Pile((empty,))).parts[0]
            cut = {name: slicing.take(block) for name, slicing in slicings.items()}
            part = Pile((_summed(empty, rows.take(block), cut, like),))
            pile = pile + part if pile else part
            # These describe the whole batch, so only its first block carries them.
            empty = replace(empty, weightless=0, sketch=None)
        assert pile is not None
        return pile

    def prepared(self, batch: Dataset) -> tuple[Dataset, Dataset]:
        """Give a batch as stated, and as it is to be summed."""
        self._require_suitable(batch)
        if batch.sample_weight is not None and len(batch):
            batch = replace(batch, sample_weight=_bounded(batch.sample_weight))
        rows = self.fitted.calibrate(batch) if self.fitted else batch
        rows = rows if self.as_stated else rows.as_probabilities()
        if self.within is None:
            return batch, rows
        # As NumPy's floats, the ends are not rounded to the type of float32 forecasts.
        low, high = np.array(self.within)
        inside = (low <= rows.forecast) & (rows.forecast < high)
        return batch.take(inside), rows.take(inside)

    def _require_suitable(self, rows: Dataset) -> None:
        if rows.classes and (self.one_event or rows.cluster is not None):
            raise UnstreamableError(
                f"With more than two classes, {self.one_event or 'allowing for clusters'} needs "
                "all rows at once. Use a sample of them, or one class's column alone."
            )
        require_few(len(rows.classes), ["The classes"])
        if self.task:
            rows.require(self.task)

    def _slicings(self, rows: Dataset) -> dict[LayerName, Slicing]:
        slicings: dict[LayerName, Slicing] = {}
        if rows.groups:
            slicings["groups"] = by_groups(rows.groups)
        if rows.time is not None:
            clock = Clock(rows.time.dtype.kind == "M", self.every)
            slicings["periods"] = by_time(rows.names.time, rows.time, clock)
        for slicing in slicings.values():
            require_few_classes(len(slicing.labels), len(rows.classes))
        return slicings

    def _form(self, rows: Dataset) -> Form:
        positive = self.arguments.positive
        return Form(
            by=tuple(rows.groups),
            time=None if rows.time is None else rows.names.time,
            dates=rows.time is not None and rows.time.dtype.kind == "M",
            every=None if rows.time is None else self.every,
            cluster=rows.cluster is not None,
            sample_weight=rows.sample_weight is not None,
            classes=rows.classes,
            positive=None if positive is None else meaning(positive),
            scale=rows.scale if self.as_stated else "probability",
            cuts=self.cuts,
            few_buckets=self.few_buckets,
        )


def settled(pile: Pile, source: Source) -> Pile:
    """Add what a source knows once it has been read: the rows left out, and what groups mean."""
    sums = replace(pile.total, dropped=source.left_out)
    if (layer := sums.layers.get("groups")) is not None:
        columns = (source.settled(name, layer.column(name).tolist()) for name in layer.columns)
        layer = replace(layer, labels=list(zip(*columns, strict=True)))
        groups = merge_layers([layer], sums.form.grids("groups"))
        sums = replace(sums, layers=sums.layers | {"groups": groups})
    return Pile((sums,), is_added=True)


def _summed(empty: Sums, rows: Dataset, slicings: dict[LayerName, Slicing], like: Sums) -> Sums:
    target = rows.target
    samples: dict[LayerName, tuple[Sample, Slicing]] = {"whole": (target, Slicing())}
    samples |= {name: (target, slicing) for name, slicing in slicings.items()}
    if isinstance(rows, Multiclass):
        squared = rows.losses("brier")
        totals = Totals.of_losses(squared, rows.losses("log_loss"), target)
        samples |= _class_layers(rows, squared)
    else:
        totals = Totals.of(target) if empty.form.scale == "probability" else Totals()
    layers = {
        name: Layer.of(*sliced, empty.form.grids(name), like.layers.get(name))
        for name, sliced in samples.items()
    }
    if isinstance(rows, Multiclass):
        for name, cut in slicings.items():
            sums = class_sums(rows.chances, rows.outcome, rows.weight, cut.part, len(cut.labels))
            layers[name] = replace(layers[name], class_sums=sums)
    return replace(empty, layers=layers, totals=totals)


def _class_layers(rows: Multiclass, squared: Floats) -> dict[LayerName, tuple[Sample, Slicing]]:
    size, top = len(rows.classes), rows.target
    row, column = np.divmod(np.arange(len(rows) * size), size)
    each = top.take(row)._replace(
        outcome=rows.outcome[row] == column, forecast=rows.chances.at(slice(None)).ravel()
    )
    labels = [(number,) for number in range(size)]
    return {
        "classes": (each, Slicing(("class",), labels, column)),
        "losses": (top._replace(forecast=squared), Slicing(("class",), labels, rows.outcome)),
    }


def _blocks(rows: Dataset, is_sliced: bool) -> Iterator[slice]:
    """Bound the memory that pooling takes, however many rows come at once."""
    if rows.classes:
        return blocks_of(len(rows), max(MOST_ENTRIES // len(rows.classes), 1))
    further = is_sliced + sum(column is not None for column in rows.target[2:])
    return blocks_of(len(rows), batch_rows(1 + further))


def _some_labels(rows: Dataset) -> tuple[str, ...]:
    said = {f"{said:g}" if isinstance(said, float) else said for said in meanings(rows.labels)}
    return tuple(sorted(said)[:LABELS_KEPT])


def _bounded(weights: Floats) -> Floats:
    """Keep the weights' scale, which all batches must share."""
    if not _LIGHTEST <= weights.max() <= _HEAVIEST:
        raise UnstreamableError(
            f"A tally takes weights from {_LIGHTEST:g} to {_HEAVIEST:g}, but the largest is "
            f"{weights.max():g}. Their scale does not matter, so multiply them all by one number."
        )
    return np.maximum(weights, _LIGHTEST / 1e10)

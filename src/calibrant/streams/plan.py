"""From a batch of rows, as the user gave them, to its sums."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Column, Floats, require_same_index
from calibrant.core.class_sample import ClassSample, Labels, event_of, has_classes
from calibrant.core.errors import InputError
from calibrant.core.frames import column_of, columns_of, matrix_of, name_of
from calibrant.core.groups import encode
from calibrant.core.outcomes import meaning
from calibrant.core.periods import Unit, as_times
from calibrant.core.sample import Sample
from calibrant.core.validate import Scale, amounts, case_counts, missing_error
from calibrant.maps import Fitted
from calibrant.maps.sketch import Sketch
from calibrant.maps.stated import Stated, judged_rows, names_of, stated_rows, subject_of
from calibrant.metrics.class_losses import class_squared_error, class_surprise
from calibrant.metrics.totals import Totals
from calibrant.streams.clock import Clock
from calibrant.streams.clusters import cluster_hashes
from calibrant.streams.form import Form, LayerName
from calibrant.streams.grids import MOST_ENTRIES
from calibrant.streams.layer import Layer, Slicing, by_groups, by_time, require_few
from calibrant.streams.limits import UnstreamableError
from calibrant.streams.sources import BATCH_ROWS, Source, names_in
from calibrant.streams.sums import LABELS_KEPT, Pile, Sums

# The cube of a weight must stay within what a float holds.
_LIGHTEST, _HEAVIEST = 1e-90, 1e90


class Given(NamedTuple):
    """Columns that were looked up. `rows` has `y_true`, `y_prob`, `sample_weight` and `count`."""

    rows: dict[str, Column]
    groups: dict[str, Column]
    clusters: dict[str, Column]
    time: Column
    subject: str

    @property
    def everything(self) -> dict[str, Column]:
        return self.groups | self.clusters | self.rows | {"time": self.time}


@dataclass(frozen=True, eq=False)
class Plan:
    """The arguments of `audit` that say what to keep. Columns are values, or names in a batch.

    Forecasts become probabilities, by the `fitted` calibrator if there is one, unless they are to
    stay `as_stated`. With `sketch`, the sums can recognise the rows again. The request named by
    `one_event` cannot take classes. `within` keeps only one range of forecasts.
    """

    y_true: Column
    y_prob: Column
    by: Any = None
    time: Column = None
    every: Unit | float | None = None
    cluster: Any = None
    sample_weight: Column = None
    count: Column = None
    positive: object = None
    classes: Labels = None
    scale: Scale = "probability"
    fitted: Fitted | None = None
    as_stated: bool = False
    sketch: bool = False
    one_event: str = ""
    cuts: tuple[float, ...] = ()
    few_buckets: bool = False
    within: tuple[float, float] | None = None

    @property
    def columns(self) -> tuple[Any, ...]:
        """The arguments that name or hold columns."""
        drawn = self.time, self.cluster, self.sample_weight, self.count
        return self.y_true, self.y_prob, self.by, self.fitted and self.fitted.by, *drawn

    def given(self, data: Any, unnamed: str = "by") -> Given:
        """Look the columns up. A column of groups that has no name is called `unnamed`."""
        rows = {name: matrix_of(data, getattr(self, name), name) for name in ("y_true", "y_prob")}
        subject = subject_of(
            *names_of(self.y_true, self.y_prob, rows), calibrated=bool(self.fitted)
        )
        rows |= {name: column_of(data, getattr(self, name)) for name in ("sample_weight", "count")}
        groups, clusters = (
            columns_of(data, self.by, unnamed),
            columns_of(data, self.cluster, "cluster"),
        )
        return Given(rows, groups, clusters, column_of(data, self.time), subject)

    def total(self, data: Any) -> Sums:
        return self.pile(data).total.require_sound()

    def pile(self, data: Any) -> Pile:
        """Sum a frame, a source of batches or, without `data`, the columns themselves."""
        if not isinstance(data, Source):
            return self.of_batch(data, None)
        pile = data.reduce(names_in(*self.columns), self.of_batch)
        return Pile((data.relabelled(pile.total),))

    def of_batch(self, data: Any, so_far: Pile | None) -> Pile:
        """Validate a batch and sum it. What was summed `so_far` only saves work."""
        empty, rows, slicings = self.read(data)
        pile = None
        for block in _blocks(rows):
            like = (so_far or pile or Pile((empty,))).parts[0]
            cut = {name: slicing.take(block) for name, slicing in slicings.items()}
            part = Pile((_summed(empty, rows.take(block), cut, like),))
            pile, empty = pile + part if pile else part, replace(empty, weightless=0, sketch=None)
        return pile or Pile((empty,))

    def read(self, data: Any) -> tuple[Sums, Sample | ClassSample, dict[LayerName, Slicing]]:
        """Give sums with no layers yet, the rows that count, and the ways to slice those."""
        given, groups, clusters, time, subject = found = self.given(data)
        require_same_index(found.everything)
        rows, stated, labels = self._judged(given, groups, data)
        event = event_of(rows)
        size = len(event.outcome)
        event = event._replace(
            sampling_weight=None
            if self.sample_weight is None
            else _weights(given["sample_weight"], size),
            cases=None if self.count is None else case_counts(given["count"], size),
            cluster=cluster_hashes(clusters, event.forecast) if clusters else None,
        )
        rows = replace(rows, top=event) if isinstance(rows, ClassSample) else event
        kept: Any = slice(None) if event.weight is None or event.weight.all() else event.weight > 0
        if self.within is not None:
            low, high = np.array(self.within)
            kept = (
                (low <= event.forecast)
                & (event.forecast < high)
                & (event.weight is None or event.weight > 0)
            )
        rows = rows.take(kept)
        left = len(rows.outcome)
        form = Form(
            by=tuple(groups),
            every=self.every,
            cluster=bool(clusters),
            sample_weight=self.sample_weight is not None,
            classes=tuple(rows.labels) if isinstance(rows, ClassSample) else (),
            positive=None if self.positive is None else meaning(self.positive),
            scale=self.scale if self.as_stated else "probability",
            cuts=self.cuts,
            few_buckets=self.few_buckets,
        )
        slicings: dict[LayerName, Slicing] = {}
        if groups:
            coded = {name: encode(column, name, size) for name, column in groups.items()}
            slicings["groups"] = by_groups(coded).take(kept)
        if self.time is not None:
            name = name_of(self.time, "time")
            times = as_times(time, name, size)
            form = replace(form, time=name, dates=times.dtype.kind == "M")
            slicings["periods"] = by_time(name, times, Clock(form.dates, self.every)).take(kept)
        sketch = Sketch.of(stated[0][kept], stated[1][kept]) if self.sketch and left else None
        return Sums(form, subject, {}, Totals(), size - left, labels, sketch), rows, slicings

    def _judged(
        self, given: dict[str, Column], groups: dict[str, Column], data: Any
    ) -> tuple[Sample | ClassSample, tuple[Array, Array], tuple[str, ...]]:
        """Give the rows, their forecasts and outcomes as stated, and some labels of outcomes."""
        positive = self.positive
        labels: tuple[str, ...] = ()
        if positive is not None and not has_classes(given["y_true"], given["y_prob"], self.classes):
            events, labels = _events(given["y_true"], positive)
            given, positive = given | {"y_true": events}, None
        given = given | {"sample_weight": None, "count": None}
        rows: Sample | ClassSample
        stated: Stated | None
        if self.as_stated:
            stated = stated_rows(given, None, self.classes, positive, self.scale)
            rows = stated.design._replace(forecast=stated.forecast)
        else:
            rows, stated = judged_rows(
                given, None, self.classes, positive, self.scale, self.fitted, groups, data
            )
        if (stated and stated.classes) or isinstance(rows, ClassSample):
            self._require_classes_stream()
        event = stated or event_of(rows)
        return rows, (event.forecast, event.outcome), labels

    def _require_classes_stream(self) -> None:
        if self.one_event or self.cluster is not None:
            raise UnstreamableError(
                f"With more than two classes, {self.one_event or 'allowing for clusters'} needs "
                "all rows at once. Use a sample of them, or one class's column alone."
            )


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


def _blocks(rows: Sample | ClassSample) -> Iterator[slice]:
    """Bound the memory that pooling takes, however many rows come at once."""
    step = max(MOST_ENTRIES // len(rows.labels), 1) if isinstance(rows, ClassSample) else BATCH_ROWS
    return (slice(first, first + step) for first in range(0, len(rows.outcome), step))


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
        raise InputError(
            f"A tally takes weights from {_LIGHTEST:g} to {_HEAVIEST:g}, but the largest is "
            f"{weights.max():g}. Their scale does not matter, so multiply them all by one number."
        )
    return np.where(weights > 0, np.maximum(weights, _LIGHTEST / 1e10), 0)

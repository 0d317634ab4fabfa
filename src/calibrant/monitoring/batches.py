"""From the arguments of an update to the events and slices that are watched."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from calibrant.core.arrays import Array, Column, Flags, as_array, as_vector, require_same_index
from calibrant.core.class_sample import ClassSample, Labels, class_rows, event_of, has_classes
from calibrant.core.class_sample import reduced as reduced_to_event
from calibrant.core.frames import columns_of
from calibrant.core.groups import Coded, encode
from calibrant.core.sample import Sample
from calibrant.core.validate import all_rows
from calibrant.monitoring.history import WHOLE, SliceKey
from calibrant.monitoring.summary import Batch


@dataclass(frozen=True, eq=False)
class Arrivals:
    """One period's rows, validated. With many classes, slices are of the top label."""

    rows: Sample | ClassSample
    known: Flags
    groups: dict[str, Coded]

    @cached_property
    def event(self) -> Batch:
        return Batch.of(event_of(self.rows), self.known)

    def cuts(self) -> Iterator[tuple[Batch, Array, list[SliceKey]]]:
        """Yield each event with its rows' codes, and the slice that each code stands for."""
        event = self.event
        together = np.zeros(len(event.forecast), np.intp)
        yield event, together, [WHOLE]
        for name, (codes, values) in self.groups.items():
            yield event, codes, [(name, None if v is None else str(v)) for v in values]
        if isinstance(self.rows, ClassSample):
            for label, one in zip(self.rows.labels, self.rows.each_class(), strict=True):
                yield Batch.of(one, self.known), together, [("forecast of class", str(label))]


def arrivals(
    y_true: Column,
    y_prob: Column,
    labelled: Column,
    by: Any,
    cluster: Any,
    sample_weight: Column,
    count: Column,
    classes: Labels,
    positive: object,
) -> Arrivals:
    """Validate. Where a row is not `labelled`, whatever `y_true` holds is ignored."""
    groups = columns_of(None, by, "by")
    given = {"y_true": y_true, "y_prob": y_prob, "sample_weight": sample_weight, "count": count}
    require_same_index(
        given | groups | columns_of(None, cluster, "cluster") | {"labelled": labelled}
    )
    size = len(as_array(y_prob, "y_prob"))
    known = np.full(size, y_true is not None)
    if y_true is not None and labelled is not None:
        known = all_rows(labelled, np.zeros(size), None, None, None, None, "probability").outcome
    if not known.any():
        given["y_true"], positive = np.full(size, 0 if classes is None else classes[0]), None
    elif not known.all():
        # Any label that occurs will pass validation, and none of these is used.
        labels = as_array(y_true, "y_true")
        given["y_true"] = labels[np.where(known, np.arange(size), known.argmax())]

    rows: Sample | ClassSample
    if has_classes(given["y_true"], y_prob, classes):
        whole = class_rows(**given, cluster=cluster, classes=classes, scale="probability")
        rows = reduced_to_event(whole, positive)
    else:
        rows = all_rows(**given, cluster=cluster, positive=positive, scale="probability")
    weight = event_of(rows).weight
    kept = slice(None) if weight is None else weight > 0
    coded = {name: encode(as_vector(groups[name], name, size)[kept], name) for name in groups}
    return Arrivals(rows.take(kept), known[kept], coded)

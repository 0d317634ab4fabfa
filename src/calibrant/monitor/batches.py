"""From the arguments of an update to the events and slices that are watched."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant.core.arrays import (
    Array,
    Column,
    Flags,
    as_array,
    blocks_of,
    require_same_index,
)
from calibrant.data.class_sample import ClassSample, class_rows, event_of, has_classes
from calibrant.data.class_sample import reduced as reduced_to_event
from calibrant.data.frames import columns_of
from calibrant.data.groups import Coded, encode_groups
from calibrant.data.labels import Labels
from calibrant.data.sample import Sample
from calibrant.data.validate import all_rows
from calibrant.monitor.history import WHOLE, GivenKey

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Arrivals:
    """Rows of one period, validated. With many classes, slices are of the top label."""

    rows: Sample | ClassSample
    known: Flags
    groups: dict[str, Coded]

    @property
    def event(self) -> Sample:
        return event_of(self.rows)

    @property
    def event_count(self) -> int:
        return 1 + len(self._classes)

    def blocks(self) -> Iterator["Arrivals"]:
        """Cut long rows into blocks that fit the cache. Clusters are quicker to sum at once."""
        if self.event.cluster is not None or len(self.known) <= _BLOCK:
            return iter([self])
        return map(self._take, blocks_of(len(self.known), _BLOCK))

    def _take(self, rows: slice) -> "Arrivals":
        groups = {name: Coded(codes[rows], values) for name, (codes, values) in self.groups.items()}
        return Arrivals(self.rows.take(rows), self.known[rows], groups)

    def slice_keys(self) -> list[list[list[GivenKey]]]:
        """Give, for each event and each of its cuts, the slice that each code stands for."""
        groups = [[(name, value) for value in values] for name, (_, values) in self.groups.items()]
        classes: list[GivenKey] = [("forecast of class", str(label)) for label in self._classes]
        return [[[WHOLE], *groups], *([[key]] for key in classes)]

    def cuts(self) -> Iterator[tuple[Sample, list[Array]]]:
        """Yield each event, with the rows' codes in each way of cutting it into slices."""
        together = np.zeros(len(self.known), np.intp)
        yield self.event, [together, *(coded.codes for coded in self.groups.values())]
        if isinstance(self.rows, ClassSample):
            for one in self.rows.each_class():
                yield one, [together]

    def labelled_events(self) -> Iterator[Sample]:
        """Yield each event's labelled rows, if there are any, without their clusters."""
        if self.known.any():
            for event, _ in self.cuts():
                yield event._replace(cluster=None).take(self.known)

    @property
    def _classes(self) -> list[Any]:
        return self.rows.labels if isinstance(self.rows, ClassSample) else []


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
    coded = {name: encode_groups(groups[name], name, size).take(kept) for name in groups}
    return Arrivals(rows.take(kept), known[kept], coded)

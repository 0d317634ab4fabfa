"""The events and slices that are watched in a period's rows."""

from collections.abc import Iterator

import numpy as np

from calibrant.core.arrays import (
    Array,
    Flags,
    blocks_of,
)
from calibrant.data.dataset import Dataset
from calibrant.data.sample import Sample
from calibrant.monitor.history import WHOLE, GivenKey

_BLOCK = 1 << 16


def known_in(rows: Dataset) -> Flags:
    return np.ones(len(rows), bool) if rows.known is None else rows.known


def blocks_in(rows: Dataset) -> Iterator[Dataset]:
    """Cut long rows into blocks that fit the cache. Clusters are quicker to sum at once."""
    if rows.cluster is not None or len(rows) <= _BLOCK:
        return iter([rows])
    return map(rows.take, blocks_of(len(rows), _BLOCK))


def slice_keys(rows: Dataset) -> list[list[list[GivenKey]]]:
    """Give, for each event and each of its cuts, the slice that each code stands for."""
    groups = [[(name, value) for value in values] for name, (_, values) in rows.groups.items()]
    classes: list[GivenKey] = [("forecast of class", str(label)) for label in rows.classes]
    return [[[WHOLE], *groups], *([[key]] for key in classes)]


def cuts_in(rows: Dataset) -> Iterator[tuple[Sample, list[Array]]]:
    """Yield each event, with the rows' codes in each way of cutting it into slices."""
    together = np.zeros(len(rows), np.intp)
    yield rows.target, [together, *(coded.codes for coded in rows.groups.values())]
    for target in rows.class_targets():
        yield target, [together]


def labelled_events(rows: Dataset) -> Iterator[Sample]:
    """Yield each event's labelled rows, if there are any, without their clusters."""
    if (known := known_in(rows)).any():
        for event, _ in cuts_in(rows):
            yield event._replace(cluster=None).take(known)

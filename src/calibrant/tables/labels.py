"""Labels that may be late, missing, repeated or in conflict, and their way to the predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from calibrant.core.arrays import Array
from calibrant.core.groups import encode
from calibrant.core.left_out import LeftOut
from calibrant.core.outcomes import meaning
from calibrant.monitoring.log import ABSENT, UNKNOWN
from calibrant.tables.classes import class_labels, read_classes
from calibrant.tables.expressions import select, split_list
from calibrant.tables.ids import NO_ROW
from calibrant.tables.outcomes import merged_labels, to_events, to_labels
from calibrant.tables.request import Request
from calibrant.tables.table import Column, Table


@dataclass(frozen=True, eq=False)
class Labels:
    """A code for each row, as a `Log` holds them, and when each label came."""

    codes: Array
    times: Array | None
    left_out: tuple[LeftOut, ...] = ()

    def known_by(self, as_of: Any) -> "Labels":
        """Forget the labels that came later."""
        if self.times is None or as_of is None:
            return self
        late = (self.times > as_of) & (self.codes != ABSENT)
        dropped = LeftOut(int(late.sum()), "of labels dated after --as-of")
        return Labels(np.where(late, ABSENT, self.codes), self.times, (*self.left_out, dropped))

    def joined(self, rows: Array, size: int, *, count_repeats: bool) -> "Labels":
        """Give each of `size` predictions its label. `rows` holds each label's prediction."""
        given = self.codes != ABSENT
        used = given & (rows != NO_ROW)
        rows, codes = rows[used], self.codes[used]
        joined = np.full(size, ABSENT, codes.dtype)
        joined[rows] = codes
        joined[rows[joined[rows] != codes]] = UNKNOWN
        conflicts = int((joined[rows] == UNKNOWN).sum())
        repeats = len(rows) - conflicts - int((joined >= 0).sum())
        times = None
        if self.times is not None:
            times = np.full(size, None, self.times.dtype)
            np.fmin.at(times, rows, self.times[used])
        dropped = (
            LeftOut(int(given.sum()) - len(rows), "of labels that match no prediction in use"),
            LeftOut(conflicts, "of labels that conflict"),
            LeftOut(repeats * count_repeats, "of labels given before"),
        )
        return Labels(joined, times, self.left_out + dropped)


def read_events(table: Table, text: str, positive: str | None) -> tuple[Array, list[str]]:
    """Give the codes of a yes-or-no outcome, and notices."""
    column = select(table, "--outcome", text)
    labels = to_labels(column, positive)
    codes, given = np.full(len(table), ABSENT, np.int8), labels.is_not_null()
    if not given.any():
        return codes, []
    if not given.all():
        column, labels = column.filter(given), labels.filter(given)
    codes[given.to_numpy()] = events = to_events(column, labels, positive)
    return codes, [] if positive is None else merged_labels(labels, events)


def read_class_codes(
    table: Table, text: str, forecasts: list[Column], size: int, request: Request
) -> tuple[Array, list[Any] | None]:
    """Give each row's place among `size` classes, and their labels if any row shows them."""
    columns = [select(table, "--outcome", part) for part in split_list([text], table)]
    labels = [class_labels(column, forecasts, request) for column in columns]
    given = pl.select(pl.all_horizontal(pl.lit(found.is_not_null()) for found in labels))[:, 0]
    codes = np.full(len(table), ABSENT, np.int16)
    if not given.any():
        return codes, None
    columns, labels = [c.filter(given) for c in columns], [found.filter(given) for found in labels]
    outcomes, classes = read_classes(columns, labels, forecasts, size, request)
    if classes is not None:
        coded = encode(outcomes, "--outcome")
        place = {meaning(label): i for i, label in enumerate(classes)}
        outcomes = np.array([place[meaning(label)] for label in coded.values])[coded.codes]
    codes[given.to_numpy()] = outcomes
    return codes, classes if size > 2 else None

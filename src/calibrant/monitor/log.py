"""Rows of a log of predictions, with whatever labels have come."""

from dataclasses import dataclass, replace
from typing import Self

from calibrant.core.arrays import Array, Flags, Floats, Ints
from calibrant.data.groups import Coded

# In place of an outcome: no label has come, or none can be trusted.
ABSENT, UNKNOWN = -1, -2


@dataclass(frozen=True, eq=False)
class Log:
    """Columns of equal length, with forecasts on the scale that the user stated.

    `time` and `label_time` hold moments in UTC, or plain numbers. `period` numbers the period of
    each row's time, and `home` that in which the row counts, which its cluster may make an earlier
    one. `outcome` holds 0 and 1, or places among the classes, and is None where the input has no
    outcomes at all.
    """

    forecast: Array
    time: Array
    period: Ints
    home: Ints
    by: dict[str, Coded]
    cluster: Ints | None = None
    weight: Floats | None = None
    count: Floats | None = None
    outcome: Array | None = None
    label_time: Array | None = None

    @property
    def cases(self) -> int:
        return len(self.time) if self.count is None else int(self.count.sum())

    def take(self, rows: Ints | Flags) -> Self:
        held = vars(self).items()
        columns = {name: column[rows] for name, column in held if hasattr(column, "shape")}
        by = {name: Coded(codes[rows], values) for name, (codes, values) in self.by.items()}
        return replace(self, by=by, **columns)

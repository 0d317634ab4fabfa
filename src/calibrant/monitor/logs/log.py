"""A log of predictions: the files and columns to read, and the rows that they give."""

from dataclasses import dataclass, replace
from typing import Self

from calibrant.core.arrays import Array, Flags, Floats, Ints
from calibrant.data.classes import Layout
from calibrant.data.dataset import Arguments
from calibrant.data.forecasts import Scale
from calibrant.data.groups import Coded
from calibrant.data.labels import Labels

# In place of an outcome: no label has come, or none can be trusted.
ABSENT, UNKNOWN = -1, -2


@dataclass(frozen=True)
class Request:
    """The files and column options of one run.

    `files` holds paths, globs, or "-" for standard input. A column option is a column's name or an
    SQL expression. Each text in `forecasts`, `by` and `cluster` may list several, with commas
    between them. Forecasts for a policy are read `like` those that it was fitted on.
    """

    files: tuple[str, ...]
    forecasts: tuple[str, ...] = ()
    scale: Scale = "probability"
    outcome: str | None = None
    positive: str | None = None
    classes: Labels = None
    like: Layout | None = None
    where: str | None = None
    weight: str | None = None
    count: str | None = None
    time: str | None = None
    by: tuple[str, ...] = ()
    cluster: tuple[str, ...] = ()
    date_format: str | None = None
    sheet: str | None = None

    @property
    def arguments(self) -> Arguments:
        """What is said of the outcomes and forecasts beside their columns."""
        return Arguments(
            None, positive=self.positive, classes=self.classes, scale=self.scale, like=self.like
        )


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

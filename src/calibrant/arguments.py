"""The arguments that say which rows to judge, alike in `audit`, `compare`, `decide` and `fit`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from calibrant.core.arrays import Column
from calibrant.core.class_sample import Labels
from calibrant.core.frames import column_of, columns_of, matrix_of
from calibrant.core.periods import Unit
from calibrant.core.validate import Scale
from calibrant.maps import Fitted
from calibrant.maps.stated import names_of, subject_of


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
class Arguments:
    """Columns are values, or names in a frame. Forecasts go through any `fitted` calibrator."""

    y_true: Column
    y_prob: Column = None
    _: KW_ONLY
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

    @property
    def columns(self) -> tuple[Any, ...]:
        """The arguments that name or hold columns."""
        groups = self.by, self.fitted.by if self.fitted else None
        drawn = self.time, self.cluster, self.sample_weight, self.count
        return self.y_true, self.y_prob, *groups, *drawn

    def given(self, data: Any, unnamed: str = "by") -> Given:
        """Look the columns up. A column of groups that has no name is called `unnamed`."""
        rows = {name: matrix_of(data, getattr(self, name), name) for name in ("y_true", "y_prob")}
        outcome, forecast = names_of(self.y_true, self.y_prob, rows)
        rows |= {name: column_of(data, getattr(self, name)) for name in ("sample_weight", "count")}
        return Given(
            rows,
            groups=columns_of(data, self.by, unnamed),
            clusters=columns_of(data, self.cluster, "cluster"),
            time=column_of(data, self.time),
            subject=subject_of(outcome, forecast, calibrated=self.fitted is not None),
        )

"""A request's columns under the names that the library is called with, in memory or streamed."""

from dataclasses import dataclass
from typing import Any

from calibrant.core.result import LeftOut
from calibrant.kinds.stated import subject_of
from calibrant.sources.rows.rows import Rows

# Names read from a file are stripped, so these cannot clash with those of the time and the split.
OUTCOME, _WEIGHT, _COUNT = " outcome", " weight", " count"


def frame_of(rows: Rows) -> dict[str, Any]:
    frame: dict[str, Any] = {OUTCOME: rows.outcome, _WEIGHT: rows.weight, _COUNT: rows.count}
    frame |= {rows.request.time or "": rows.time, rows.request.split or "": rows.split}
    for role, columns in (("forecast", rows.forecasts), ("by", rows.by), ("cluster", rows.cluster)):
        frame |= dict(zip(_keys(role, columns).values(), columns.values(), strict=True))
    return frame


@dataclass
class Reading:
    """`rows` are all the rows or, where `data` is a stream, those of its first batch."""

    rows: Rows
    data: Any

    @property
    def forecasts(self) -> dict[str, str]:
        return _keys("forecast", self.rows.forecasts)

    @property
    def by(self) -> dict[str, str] | None:
        return _keys("by", self.rows.by) or None

    @property
    def columns(self) -> dict[str, Any]:
        """The arguments that name the outcome, the one forecast and its classes."""
        (forecast,) = self.forecasts.values()
        return {"y_true": OUTCOME, "y_prob": forecast, "classes": self.rows.classes}

    @property
    def design(self) -> dict[str, Any]:
        """The data, and the arguments that say how its rows were drawn."""
        return {
            "data": self.data,
            "cluster": _keys("cluster", self.rows.cluster) or None,
            "sample_weight": None if self.rows.weight is None else _WEIGHT,
            "count": None if self.rows.count is None else _COUNT,
        }

    def subject(self, *, calibrated: bool = False) -> str:
        (forecast,) = self.rows.forecasts
        return subject_of(self.rows.outcome_name, forecast, calibrated=calibrated)

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        """What a stream left out is known only once it has been read."""
        return getattr(self.data, "left_out", self.rows.left_out)


def _keys(role: str, columns: dict[str, Any]) -> dict[str, str]:
    """Key columns by their place, since another file may spell their names in another case."""
    return {name: f" {role} {place}" for place, name in enumerate(columns)}

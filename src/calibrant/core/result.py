"""What all results share: strict JSON, a face in notebooks, and what they left out."""

import math
from collections.abc import Mapping
from dataclasses import InitVar, dataclass, field, fields, is_dataclass
from enum import Enum
from typing import Any, Self

import numpy as np

from calibrant.core.errors import counted

FORMAT_VERSION = 1

NO_WEIGHT = "with a weight or count of 0"


class Undefined(float):
    """A NaN or an infinity that knows why it is one. JSON shows null, and the reason beside it."""

    reason: str

    def __new__(cls, reason: str, value: float = math.nan) -> Self:
        number = super().__new__(cls, value)
        number.reason = reason
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return Undefined, (self.reason, float(self))


@dataclass(frozen=True, eq=False)
class Result:
    """A frozen answer."""

    def to_dict(self) -> dict[str, Any]:
        """Return plain data that `json.dumps` writes as strict JSON."""
        return {"format_version": FORMAT_VERSION, **_plain(self)}


@dataclass(frozen=True, eq=False)
class Reportable(Result):
    """An answer with a page of its own."""

    def _repr_html_(self) -> str:
        from calibrant.views.reports.report import notebook_view

        return notebook_view(self)


@dataclass(frozen=True)
class Estimate(Result):
    """A value and its confidence interval, at 95% unless its result has another `confidence`."""

    value: float
    low: float
    high: float

    @classmethod
    def undefined(cls, reason: str) -> Self:
        return cls(*[Undefined(reason)] * 3)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        # An optional field serves a saved file, and is no part of an answer.
        shown = (field.name for field in fields(value) if not field.metadata.get("optional"))
        return _plain({name: getattr(value, name) for name in shown})
    if isinstance(value, Mapping):
        entries = {}
        for name, entry in value.items():
            entries[name] = _plain(entry)
            if isinstance(entry, float) and not math.isfinite(entry):
                entries[f"{name}_reason"] = getattr(entry, "reason", f"It is {entry}.")
        return entries
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


@dataclass(frozen=True)
class LeftOut:
    """Rows left out for one reason, worded to follow "316 rows": "with no outcome"."""

    rows: int
    reason: str

    def __str__(self) -> str:
        return f"{counted(self.rows, 'row')} {self.reason}"


def caveats(result: Any) -> list[str]:
    """Say which rows a result left out, whether it was approximated, and its notes."""
    omitted = [f"Left out: {'; '.join(map(str, result.left_out))}."] * bool(result.left_out)
    further = [getattr(result, "approximation", None), *getattr(result, "notes", ())]
    return omitted + [str(found) for found in further if found]


@dataclass(frozen=True)
class Approximation:
    """Forecasts were pooled into `cells`. With None they were not, and only intervals are rough.

    Where clusters were too many to keep apart, they were hashed into `cluster_buckets` for the
    whole, and into as few as `slice_buckets` for slices.
    """

    cells: int | None
    cluster_buckets: int | None = None
    slice_buckets: int | None = None
    note: str = field(init=False)
    of_probabilities: InitVar[bool] = True

    def __post_init__(self, of_probabilities: bool) -> None:
        note = "Approximated: the intervals of AUCs and of differences come from pooled rows."
        if self.cells is not None:
            scores = ", as are the Brier score, log loss and equal-width bins of the forecasts"
            note = (
                f"Approximated: forecasts were pooled into {self.cells:,} narrow cells"
                f"{self._hashed()}. The number of cases is exact"
                + (f"{scores} as given." if of_probabilities else ".")
            )
        object.__setattr__(self, "note", note)

    def __str__(self) -> str:
        return self.note

    def _hashed(self) -> str:
        whole, slices = self.cluster_buckets, self.slice_buckets
        if not whole:
            return f", and slices' clusters into {slices:,} buckets" if slices else ""
        fewer = f" ({slices:,} in slices)" if slices and slices != whole else ""
        return f", and clusters into {whole:,} buckets{fewer}"

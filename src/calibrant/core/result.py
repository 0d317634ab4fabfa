"""What all results share: strict JSON, and a face in notebooks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from typing import Any, Self

import numpy as np

FORMAT_VERSION = 1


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
        from calibrant.reports import notebook_view

        return notebook_view(self)


@dataclass(frozen=True)
class Estimate(Result):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def undefined(cls, reason: str) -> Self:
        return cls(*[Undefined(reason)] * 3)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return _plain({field.name: getattr(value, field.name) for field in fields(value)})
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

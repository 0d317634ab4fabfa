"""The count of rows that a result does not rest on."""

from dataclasses import dataclass
from typing import Any

from calibrant.core.errors import counted
from calibrant.core.sample import Sample

NO_WEIGHT = "with a weight or count of 0"


@dataclass(frozen=True)
class LeftOut:
    """Rows left out for one reason, worded to follow "316 rows": "with no outcome"."""

    rows: int
    reason: str

    def __str__(self) -> str:
        return f"{counted(self.rows, 'row')} {self.reason}"


def weightless(sample: Sample) -> tuple[LeftOut, ...]:
    return of_no_weight(0 if sample.weight is None else int((sample.weight == 0).sum()))


def of_no_weight(rows: int) -> tuple[LeftOut, ...]:
    return (LeftOut(rows, NO_WEIGHT),) if rows else ()


def caveats(result: Any) -> list[str]:
    """Say which rows a result left out, and whether it was approximated."""
    omitted = [f"Left out: {'; '.join(map(str, result.left_out))}."] * bool(result.left_out)
    return omitted + [str(found) for found in [getattr(result, "approximation", None)] if found]

"""The count of rows that a result does not rest on."""

from dataclasses import dataclass

from calibrant.core.errors import counted
from calibrant.core.sample import Sample


@dataclass(frozen=True)
class LeftOut:
    """Rows left out for one reason, worded to follow "316 rows": "with no outcome"."""

    rows: int
    reason: str

    def __str__(self) -> str:
        return f"{counted(self.rows, 'row')} {self.reason}"


def weightless(sample: Sample) -> tuple[LeftOut, ...]:
    rows = 0 if sample.weight is None else int((sample.weight == 0).sum())
    return (LeftOut(rows, "with a weight or count of 0"),) if rows else ()

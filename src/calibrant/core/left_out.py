"""The count of rows that a result does not rest on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LeftOut:
    """Rows left out for one reason, worded to follow "316 rows": "with no outcome"."""

    rows: int
    reason: str

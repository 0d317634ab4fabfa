from dataclasses import dataclass
from typing import Any, NamedTuple

from calibrant.core.result import Result


@dataclass(frozen=True)
class Doubt(Result):
    kind: str
    reason: str
    cure: str
    columns: tuple[str, ...]
    design_effect: float
    df: float


@dataclass(frozen=True)
class Cliff(Result):
    low: float
    high: float
    note: str


class Signs(NamedTuple):
    dependence: Doubt | None = None
    outcomes: Doubt | None = None
    cliff: Cliff | None = None


def find_signs(rows: Any, source: Any, arguments: Any) -> Signs:
    return Signs()

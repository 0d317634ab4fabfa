"""What the detectors report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from calibrant.core.result import Result
from calibrant.sources.wording import shell_word, sql_name


@dataclass(frozen=True)
class Doubt(Result):
    """A sign that the rows are not what the formulas assume.

    Attributes
    ----------
    kind : {"repeated events", "duplicated rows", "shared shocks", "unobserved outcomes"}
        What the rows seem to hold.
    reason : str
        What was seen.
    cure : str
        What to do about it.
    columns : tuple of str
        The columns that show it.
    design_effect : float
        By how much dependence multiplies the variance of a sum of residuals over all the rows,
        beyond what any declared clusters allow for. It is 1 for unobserved outcomes.
    df : float
        The degrees of freedom of that estimate, or infinity.
    """

    kind: Literal["repeated events", "duplicated rows", "shared shocks", "unobserved outcomes"]
    reason: str
    cure: str
    columns: tuple[str, ...]
    design_effect: float
    df: float

    def __post_init__(self) -> None:
        # The last digits of a sum depend on the order of its rows.
        for name in ("design_effect", "df"):
            object.__setattr__(self, name, float(f"{getattr(self, name):.4g}"))


@dataclass(frozen=True)
class Cliff(Result):
    """Forecasts that stop abruptly.

    Attributes
    ----------
    low, high : float
        The range of the forecasts that have outcomes.
    note : str
        What that may mean.
    """

    low: float
    high: float
    note: str


class Signs(NamedTuple):
    """The strongest sign of `dependence`, a run of `outcomes` that look filled in, and a cliff."""

    dependence: Doubt | None = None
    outcomes: Doubt | None = None
    cliff: Cliff | None = None


def cluster_cure(columns: Sequence[str]) -> str:
    names = ",".join(sql_name(name) if "," in name else name for name in columns)
    return f"Run it again with --cluster {shell_word(names)} (cluster= in Python)."


def as_sql(name: str) -> str:
    """Write a column's name, or the expression that was typed in its place, as a term of SQL."""
    return sql_name(name) if re.fullmatch(r"[\w.]+( \w+)*", name) else f"({name})"

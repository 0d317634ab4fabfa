"""What the detectors report, and what that means for the claims that are made from the rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from calibrant.core.result import Result
from calibrant.sources.wording import shell_word, sql_name
from calibrant.stats.criteria import Criteria
from calibrant.stats.verdict import Grade

_DECLARE = "To take the rows as they are, add --independent (independent=True)."
_SEEMS = {
    "repeated events": "the same events seem to be forecast many times",
    "related rows": "rows seem to depend on each other",
    "duplicated rows": "rows seem to be duplicated",
    "shared shocks": "cases of the same time seem to share their luck",
    "unobserved outcomes": "some outcomes seem to have been filled in, and not observed",
    "fitting rows": "the model seems to have been trained on some of them",
    "leaked outcomes": "the forecasts seem to have known the outcomes",
}


@dataclass(frozen=True)
class Doubt(Result):
    """A sign that the rows are not what the formulas assume.

    Attributes
    ----------
    kind : str
        What the rows seem to hold: "repeated events", "related rows", "duplicated rows", "shared
        shocks", "unobserved outcomes", "fitting rows" or "leaked outcomes".
    reason : str
        What was seen.
    cure : str
        What to do about it.
    columns : tuple of str
        The columns that show it.
    design_effect : float
        By how much dependence multiplies the variance of a sum of residuals over all the rows,
        beyond what any declared clusters allow for. It is 1 for a doubt of the outcomes.
    df : float
        The degrees of freedom of that estimate, or infinity.
    """

    kind: Literal[
        "repeated events",
        "related rows",
        "duplicated rows",
        "shared shocks",
        "unobserved outcomes",
        "fitting rows",
        "leaked outcomes",
    ]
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
    """At most two `doubts`, of the outcomes and then of independence, and any `cliff`.

    `caution` is what to check before a fix is used.
    """

    doubts: tuple[Doubt, ...] = ()
    cliff: Cliff | None = None
    caution: str | None = None

    @property
    def outcomes(self) -> Doubt | None:
        return next((doubt for doubt in self.doubts if doubt.design_effect == 1), None)

    @property
    def dependence(self) -> Doubt | None:
        return next((doubt for doubt in self.doubts if doubt is not self.outcomes), None)

    def allowed_for(self, criteria: Criteria) -> Criteria:
        """Widen every interval, so that only the claims that would survive the doubts are made."""
        # Forecasts that look too good can still be faulted, but not cleared.
        is_too_good = self.outcomes is not None and self.outcomes.kind == "leaked outcomes"
        is_unfit = self.outcomes is not None and not is_too_good
        criteria = replace(criteria, outcomes_in_doubt=is_unfit, looks_too_good=is_too_good)
        if (found := self.dependence) is None:
            return criteria
        in_time = found.kind == "shared shocks"
        return replace(
            criteria, design_effect=found.design_effect, df=found.df, is_shared_in_time=in_time
        )

    def findings(self, grade: Grade | None) -> list[str]:
        """Under a grade that is in doubt, the next step names the cure instead."""
        found = []
        for doubt in self.doubts:
            widened = " Every claim here allows for that." * (doubt.design_effect > 1)
            cure = f" {doubt.cure}" * (grade is not Grade.IN_DOUBT)
            found.append(f"{doubt.reason}{widened}{cure}")
        return found

    @property
    def remarks(self) -> list[str]:
        """What comes after the other findings, since many models have limits of their own."""
        return [self.cliff.note] if self.cliff else []

    @property
    def why(self) -> str:
        """Why cases are in doubt, to follow a colon. With no sign, they are all one cluster."""
        return _SEEMS[self.doubts[0].kind] if self.doubts else "one cluster cannot be judged"

    @property
    def cure(self) -> str:
        if not self.doubts:
            return "Gather rows from more clusters or, if they allow it, name smaller ones."
        return f"{self.doubts[0].cure} {_DECLARE}"


def cluster_cure(columns: Sequence[str]) -> str:
    names = ",".join(sql_name(name) if "," in name else name for name in columns)
    return f"Run it again with --cluster {shell_word(names)} (cluster= in Python)."


def as_sql(name: str) -> str:
    """Write a column's name, or the expression that was typed in its place, as a term of SQL."""
    return sql_name(name) if re.fullmatch(r"[\w.]+( \w+)*", name) else f"({name})"

"""What the signs in the rows mean for the claims that are made from them."""

from dataclasses import dataclass, replace
from typing import Self

from calibrant.core.result import Result
from calibrant.data.dataset import Arguments, Dataset
from calibrant.doubts.doubts import Cliff, Doubt, Signs, find_signs
from calibrant.sources.source import Source
from calibrant.stats.criteria import Criteria
from calibrant.stats.verdict import Grade
from calibrant.tally.sums import Sums

_DECLARE = (
    "If the rows are independent and all were observed, add --independent (independent=True)."
)
_SEEMS = {
    "repeated events": "the same events seem to be forecast many times",
    "duplicated rows": "rows seem to be duplicated",
    "shared shocks": "cases of the same time seem to share their luck",
    "unobserved outcomes": "some outcomes seem to have been filled in, and not observed",
}


@dataclass(frozen=True)
class Reservations(Result):
    """Signs that the rows are not what they were given as, and a `cliff` where forecasts stop."""

    doubts: tuple[Doubt, ...] = ()
    cliff: Cliff | None = None

    @classmethod
    def about(
        cls, rows: Dataset | Sums, source: Source, arguments: Arguments, independent: bool
    ) -> Self:
        signs = find_signs(rows, source, arguments) if not independent else Signs()
        return cls(tuple(filter(None, (signs.outcomes, signs.dependence))), signs.cliff)

    def allowed_for(self, criteria: Criteria) -> Criteria:
        """Widen every interval, so that only the claims that would survive the doubts are made."""
        for doubt in self.doubts:
            if doubt.kind == "unobserved outcomes":
                criteria = replace(criteria, outcomes_in_doubt=True)
            else:
                criteria = replace(
                    criteria,
                    design_effect=doubt.design_effect,
                    df=doubt.df,
                    is_shared_in_time=doubt.kind == "shared shocks",
                )
        return criteria

    def findings(self, grade: Grade | None) -> list[str]:
        """Under a grade that is in doubt, the next step names the cure instead."""
        found = []
        for doubt in self.doubts:
            widened = " The intervals here are widened for that." * (doubt.design_effect > 1)
            cure = f" {doubt.cure}" * (grade is not Grade.IN_DOUBT)
            found.append(f"{doubt.reason}{widened}{cure}")
        return found + ([self.cliff.note] if self.cliff else [])

    @property
    def why(self) -> str:
        """Why cases are in doubt, to follow a colon. With no sign, they are all one cluster."""
        return _SEEMS[self.doubts[0].kind] if self.doubts else "one cluster cannot be judged"

    @property
    def cure(self) -> str:
        if not self.doubts:
            return "Gather rows from more clusters or, if they allow it, name smaller ones."
        return f"{self.doubts[0].cure} {_DECLARE}"

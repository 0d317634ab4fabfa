"""What the checks of all rules share."""

from collections.abc import Iterable
from dataclasses import dataclass

from calibrant.core.result import Estimate, Result
from calibrant.decisions.crossing import Recalibration
from calibrant.decisions.window import Window
from calibrant.policy.rules import Rule
from calibrant.stats.verdict import Verdict


@dataclass(frozen=True, eq=False, kw_only=True)
class Check(Result):
    """A rule, and how it fares on `n` cases.

    `pays` says whether it surely beats doing without the model (True) or surely does not (False).
    For an accuracy target it says whether a cut-off is certified, or none reaches the target.
    """

    rule: Rule
    threshold: float
    n: int
    pays: bool | None
    near: Window | None = None
    recalibration: Recalibration | None = None

    @property
    def fails_near_threshold(self) -> bool:
        """Whether the forecasts are surely off at a place where that changes decisions."""
        off = self.near is not None and self.near.verdict is Verdict.MISCALIBRATED
        return off and not self.rule.reads_raw


@dataclass(frozen=True)
class Rival(Result):
    """One action for every case: its mean cost, and what the rule saves over it."""

    name: str
    cost: float
    saving: Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class CostCheck(Check):
    """Mean costs a case. `shares` gives each action's share of the cases."""

    cost: Estimate
    shares: dict[str, float]
    rivals: tuple[Rival, ...]

    @property
    def best_rival(self) -> Rival:
        return min(self.rivals, key=lambda rival: rival.cost)


def all_above(estimates: Iterable[Estimate], level: float = 0.0) -> bool | None:
    """Say whether every value surely exceeds `level`, or one surely does not."""
    found = list(estimates)
    if all(estimate.low > level for estimate in found):
        return True
    return False if any(estimate.high <= level for estimate in found) else None

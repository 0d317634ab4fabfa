"""What claims are held to: a tolerance, a confidence level, and any dependence to allow for."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

from calibrant.core.errors import InputError, require_fraction
from calibrant.stats.cells import CellTally
from calibrant.stats.tails import ALPHA
from calibrant.stats.tolerance import USUAL_SCALE, Tolerance, default_tolerance, spread_at

CONFIDENCE = 1 - ALPHA
# Outside this range, the bounds on the tails and the simulated bands are not known to hold.
_LEVELS = 0.8, 0.999


def alpha_of(confidence: float) -> float:
    """Check a confidence level, and return the chance of error that it allows."""
    if not isinstance(confidence, Real) or not _LEVELS[0] <= confidence <= _LEVELS[1]:
        raise InputError(
            f"confidence must be from {_LEVELS[0]} to {_LEVELS[1]}, such as 0.99 for 99%; got "
            f"{confidence!r}."
        )
    return Criteria(confidence=float(confidence)).alpha


@dataclass(frozen=True)
class Criteria:
    """With no `tolerance`, each set of cases gets the default for its rate, times `strictness`.

    Rows that look dependent in a way that was not declared have their variances multiplied by
    `design_effect`, which was estimated with `df` degrees of freedom. With `outcomes_in_doubt`,
    no claim is made at all, and what `looks_too_good` is not cleared.
    """

    tolerance: float | None = None
    confidence: float = CONFIDENCE
    design_effect: float = 1.0
    df: float = math.inf
    is_shared_in_time: bool = False
    outcomes_in_doubt: bool = False
    looks_too_good: bool = False
    strictness: float = 1.0

    @classmethod
    def checked(cls, tolerance: float | None, confidence: float) -> Self:
        alpha_of(confidence)
        if tolerance is not None:
            tolerance = 0.0 if tolerance == 0 else require_fraction("tolerance", tolerance)
        return cls(tolerance, float(confidence))

    @property
    def alpha(self) -> float:
        """The chance of a wrong claim that each interval, band and family of tests may take."""
        return round(1 - self.confidence, 15)

    def among(self, claims: int) -> Self:
        """Share the chance of error among so many claims, by Bonferroni's rule."""
        return replace(self, confidence=1 - self.alpha / claims)

    def for_group(self, share: float) -> Self:
        """A group holds only its `share` of the cases that meet each shock."""
        if not self.is_shared_in_time:
            return self
        return replace(self, design_effect=1 + (self.design_effect - 1) * share)

    @property
    def for_classes(self) -> Self:
        """A class's rate may be far under a stated tolerance, which therefore scales its own."""
        if self.tolerance is None:
            return self
        return replace(self, tolerance=None, strictness=self.tolerance / (USUAL_SCALE / 2))

    def tolerance_for(self, rate: float, n: float) -> Tolerance:
        usual = float(default_tolerance(rate, n))
        points = self.strictness * usual if self.tolerance is None else self.tolerance
        spread = float(spread_at(rate, n))
        return Tolerance(
            points, points / spread, spread, points / usual, self.tolerance is not None
        )

    def applied_to(self, tally: CellTally) -> CellTally:
        """Give a tally the dependence that is allowed for."""
        if self.design_effect == tally.design_effect:
            return tally
        return replace(tally, design_effect=self.design_effect, df=self.df)

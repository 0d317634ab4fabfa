"""The paired gain of one forecast over another, with an interval that survives rare events."""

import math
from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Floats, blockwise
from calibrant.core.result import Estimate
from calibrant.data.dataset import Dataset, ScoringRule
from calibrant.data.sample import Sample
from calibrant.stats.influence import estimate_mean
from calibrant.stats.scores import LOSSES
from calibrant.stats.tails import ALPHA, critical_value

_EDGE = 1e-12
_Z = float(critical_value(ALPHA / 2, math.inf))


@dataclass(frozen=True, eq=False)
class Losses:
    """Each row's losses, and its `chance`: that of the event, or of the top label."""

    log_loss: Floats
    brier: Floats
    chance: Floats

    @classmethod
    def of(cls, rows: Dataset) -> "Losses":
        return cls(rows.losses("log_loss"), rows.losses("brier"), rows.target.forecast)

    @classmethod
    def joined(cls, parts: list["Losses"]) -> "Losses":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Baseline:
    """The `losses` of leaving it alone, on rows that are `worth` so many independent cases.

    They are `crossed` if rows that score one fit helped to make another.
    """

    losses: Losses
    design: Sample
    worth: float
    crossed: bool

    def gain(self, after: Losses, rule: ScoringRule) -> Estimate:
        """Estimate how far the loss falls."""
        old, new = getattr(self.losses, rule), getattr(after, rule)
        for when, losses in (("before", old), ("after", new)):
            if np.isinf(losses).any():
                return Estimate.undefined(f"The log loss {when} the fix is infinite.")
        if after is self.losses:
            return Estimate(0.0, 0.0, 0.0)
        gain = estimate_mean(old - new, self.design)
        margin = max(gain.value - gain.low, self._least_margin(after, rule))
        margin += self._fitting_luck(after, rule) if self.crossed else 0
        return Estimate(gain.value, gain.value - margin, gain.value + margin)

    def _least_margin(self, after: Losses, rule: ScoringRule) -> float:
        """Allow for the luck that each row would have if neither forecast were the better.

        Where rare events happen not to occur, every row gains alike from lower forecasts, and the
        rows themselves show no doubt.
        """
        loss = LOSSES[rule]

        def variances(*chances: Floats) -> Floats:
            old, new = (chance.clip(_EDGE, 1 - _EDGE) for chance in chances)
            event = np.ones(len(old), bool)
            # A gain with two possible values and a mean of 0 has minus their product as variance.
            if_event, if_not = (loss(old, case) - loss(new, case) for case in (event, ~event))
            return np.abs(if_event * if_not)

        each = blockwise(variances, self.losses.chance, after.chance)
        variance = np.average(each, weights=self.design.weight)
        return _Z * math.sqrt(variance / self.worth)

    def _fitting_luck(self, after: Losses, rule: ScoringRule) -> float:
        """Allow for what one fitted number can gain or lose by chance, which all folds share.

        Rows that understate a fault give a small fix, and with it too narrow an interval.
        """
        if rule == "log_loss":
            return _Z**2 * 0.5 / self.worth
        spread = np.average(after.chance * (1 - after.chance), weights=self.design.weight)
        return _Z**2 * float(spread) / self.worth

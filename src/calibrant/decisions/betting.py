"""What staking by Kelly's criterion (1956) does to a bankroll."""

import math
from dataclasses import dataclass, replace

import numpy as np

from calibrant.core.arrays import Array, Floats
from calibrant.core.result import Estimate, Result, Undefined
from calibrant.decisions.checks import (
    Check,
    Recalibration,
    all_above,
    cross_fitted_event,
    mean_of,
    split_for_check,
    window_at,
)
from calibrant.decisions.costs import VARIES
from calibrant.kinds.binary import Binary
from calibrant.policy.rules import Stake
from calibrant.stats.criteria import Criteria
from calibrant.stats.influence import Swings, estimate_mean

_USUAL_FRACTIONS = (1.0, 0.5, 0.25)
_RUIN = Undefined("A bet of the whole bankroll was lost.", -math.inf)


@dataclass(frozen=True)
class Growth(Result):
    """The mean change in the log of the bankroll, a case, at one fraction of Kelly's stake."""

    fraction: float
    growth: Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class StakeCheck(Check):
    """Growth is the mean change in the log of the bankroll, a case, with bets settled one by one.

    `promised` is the growth that the probabilities expect. `bet` is the share of cases with a bet,
    and `mean_stake` the share of the bankroll that such a bet takes. `recalibration` compares full
    Kelly stakes.
    """

    rule: Stake
    bet: float
    mean_stake: float
    growth: Estimate
    promised: float
    fractions: tuple[Growth, ...]

    @property
    def needs_recalibration(self) -> bool:
        return math.isinf(self.growth.value) or super().needs_recalibration


def check_stake(rows: Binary, rule: Stake, criteria: Criteria) -> StakeCheck:
    """Odds that vary by row are the `extra` of `rows`."""
    rows, splits = split_for_check(rows)
    sample, amounts = rows.target, rows.extra
    odds = np.atleast_1d(amounts.get("odds", rule.odds))

    def grown(stake: Floats, won: Array) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log1p(stake * (odds * won - 1)))

    def growth_of(stake: Floats, less: Floats | None = None) -> Estimate:
        outcomes = np.array([sample.outcome, ~sample.outcome])
        growth, other = grown(stake, outcomes), 0 if less is None else grown(less, outcomes)
        if np.isinf(growth[0]).any():
            return Estimate(_RUIN, _RUIN, _RUIN)
        seen, flipped = growth - other
        if np.isinf(seen).any():
            return Estimate.undefined(_RUIN.reason)
        return estimate_mean(seen, sample, criteria, Swings.of(seen, flipped, sample))

    full = replace(rule, fraction=1.0)
    kelly = full.decide(sample.forecast, **amounts)
    fractions = sorted({rule.fraction, *_USUAL_FRACTIONS}, reverse=True)
    growths = {fraction: growth_of(fraction * kelly) for fraction in fractions}
    stake, p = rule.fraction * kelly, sample.forecast
    if_lost = np.where(p < 1, grown(stake, np.zeros(1)), 0)
    recalibration = None
    if splits:
        # A stake that is too small on purpose would make overconfidence look like a gain.
        after = full.decide(cross_fitted_event(sample, splits), **amounts)
        flipped = mean_of((after > 0) != (stake > 0), sample)
        recalibration = Recalibration(growth_of(after, less=kelly), flipped)
    bet = mean_of(stake > 0, sample)
    return StakeCheck(
        rule=rule,
        threshold=VARIES if amounts else float(1 / odds[0]),
        n=sample.n,
        confidence=criteria.confidence,
        pays=all_above([growths[rule.fraction]]),
        near=window_at(sample, 1 / odds, criteria),
        recalibration=recalibration,
        bet=bet,
        mean_stake=mean_of(stake, sample) / (bet or 1),
        growth=growths[rule.fraction],
        promised=mean_of(p * grown(stake, np.ones(1)) + (1 - p) * if_lost, sample),
        fractions=tuple(Growth(*pair) for pair in growths.items()),
    )

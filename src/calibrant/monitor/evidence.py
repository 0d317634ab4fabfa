"""Evidence against "the gap is within the tolerance" that may be looked at after every period.

Each way of being wrong is a bet whose expected payout is at most 1 while the claim holds. By
Ville's inequality, an average of such bets ever reaches 1 / alpha with a chance of at most alpha.
"""

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.monitor.summary import LEAST, MOST, SQUARES, VARIANCE, WEIGHT
from calibrant.stats.tails import ALPHA

# The sizes of shift, in logits, that are bet on.
_SHIFTS = 4.8 / 2.0 ** np.arange(11)
# Half of the stake goes on faults that begin within this many periods, and half of the slices'
# risk to this many slices. The rest never runs out.
_HORIZON = 100
_USUAL_SLICES = 20


def thresholds(slices: int) -> Floats:
    """Return the log evidence that raises an alarm: for the whole, then each slice by age."""
    return np.asarray(-np.log(ALPHA / 2 * np.append(1, _stakes(slices - 1, _USUAL_SLICES))))


def log_payouts(table: Floats, tolerance: float) -> Floats:
    """Turn summaries (period, slice, column) into log payouts (period, slice, fault, shift).

    The faults are: too low, too high, too timid and too confident.
    """
    excess = np.stack([table[..., LEAST], -table[..., MOST]], axis=-1)
    excess -= tolerance * table[..., WEIGHT, None, None]
    # A period that happens to lack a rare, heavy kind of row would understate its variance.
    weight = table[..., WEIGHT, None]
    usual = table[..., VARIANCE].cumsum(axis=0) / weight.cumsum(axis=0).clip(1e-300)
    variance = np.maximum(table[..., VARIANCE], usual * weight)
    variance += 2 / 3 * tolerance * table[..., SQUARES, None]
    payouts = excess[..., None] * _SHIFTS - variance[..., None, None] * _SHIFTS**2 / 2
    return np.asarray(payouts.reshape(*table.shape[:-1], 4, len(_SHIFTS)))


def log_wealth(payouts: Floats) -> Floats:
    """Run every bet from every start. Betting on late starts keeps an old watch quick."""
    stakes = np.log(_stakes(len(payouts), _HORIZON) / (4 * len(_SHIFTS)))
    running = payouts.cumsum(axis=0)
    placed = stakes.reshape(-1, *[1] * (payouts.ndim - 1)) - (running - payouts)
    return np.asarray(running + np.logaddexp.accumulate(placed, axis=0))


def log_total(wealth: Floats) -> Floats:
    """Add the bets up, over their last two axes."""
    top = wealth.max(axis=(-2, -1), keepdims=True)
    return np.asarray(top[..., 0, 0] + np.log(np.exp(wealth - top).sum(axis=(-2, -1))))


def _stakes(count: int, half: int) -> Floats:
    """Return the first terms of a series that sums to 1, half of it in the first `half` terms."""
    place = np.arange(count, dtype=np.float64) + half
    return half / (place * (place + 1))

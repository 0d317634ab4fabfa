"""An interval for the calibration error that can include zero."""

import math
from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.result import Estimate
from calibrant.stats.partition import adaptive_starts, mass_bin_count
from calibrant.stats.residuals import Gaps, Residuals
from calibrant.stats.tails import (
    ALPHA,
    MEAN_OF_ABSOLUTE,
    absolute_sum_quantile,
    critical,
    path_critical,
    unfold,
    widening,
)

MAX_INTERVAL_BINS = 1_000


@dataclass(frozen=True)
class CalibrationError(Estimate):
    """The mean gap between forecast and event rate, with an interval for the true gap.

    `noise_floor` is the `value` that a perfect model would show by chance, on average.
    """

    noise_floor: float
    confidence: float
    n: int
    n_bins: int


def debiased_error(gaps: Gaps) -> float:
    rate = gaps.observed / gaps.weight
    # One case says nothing about its bin's variance, so such a bin adds nothing.
    usable = gaps.effective_cases > 1 + 1e-9
    noise = (rate * (1 - rate))[usable] / (gaps.effective_cases[usable] - 1)
    squared = (gaps.gap / gaps.weight)[usable] ** 2 - noise
    return math.sqrt(max(float(gaps.weight[usable] @ squared) / gaps.total, 0))


def verdict_bins(residuals: Residuals) -> Gaps:
    """Bin adaptively, and more finely if that surely shows gaps which cancel in the usual bins."""
    usual = residuals.binned(adaptive_starts(residuals))
    fine = residuals.binned(adaptive_starts(residuals, detail=4))
    seen = np.abs(usual.gap).sum()
    # The cheap check comes first: noise alone nearly always explains what finer bins add.
    if np.abs(fine.gap).sum() - fine.chance_gap.sum() <= seen:
        return usual
    return fine if _lower_bound(fine, ALPHA / 10) > seen else usual


def bound_error(gaps: Gaps, n: int, alpha: float = ALPHA) -> CalibrationError:
    """Bound the summed absolute true gaps, with chance alpha / 2 of erring on each side."""
    value = float(np.abs(gaps.gap).sum())
    high = unfold(value + upper_margin(gaps, alpha / 2), folded_spread(gaps))
    return error_between(gaps, _lower_bound(gaps, alpha / 2), max(high, value), n, alpha)


def error_between(gaps: Gaps, low: float, high: float, n: int, alpha: float) -> CalibrationError:
    """Turn bounds on the summed absolute gaps into an interval for their mean."""
    return CalibrationError(
        value=float(np.abs(gaps.gap).sum()) / gaps.total,
        low=max(low, 0) / gaps.total,
        high=min(high / gaps.total, 1.0),
        noise_floor=float(gaps.chance_gap.sum()) / gaps.total,
        confidence=1 - alpha,
        n=n,
        n_bins=len(gaps.gap),
    )


def _lower_bound(gaps: Gaps, tail: float) -> float:
    """Take the better of two bounds, each allowed half the risk.

    The true error is at least any signed sum of the true gaps. One bound lets every bin choose its
    sign and pays for all that freedom. The other lets the sign change once, as it does for a model
    that is too high, too low, too confident or too timid, and pays far less.
    """
    size = len(gaps.gap)
    each = tail / min(size, 2)
    widen = widening(each, gaps.dependence.df)
    signs = np.where(np.arange(size) < np.arange(size)[:, None], -1.0, 1.0)
    spread = np.sqrt(gaps.variance_of(signs, gaps.safe))
    bin_variance = gaps.safe * gaps.dependence.effect
    # Neighbouring patterns differ by twice one bin, which fixes their correlation.
    shared = (spread[:-1] ** 2 + spread[1:] ** 2 - 4 * bin_variance[:-1]) / 2
    product = spread[:-1] * spread[1:]
    neighbours = np.divide(shared, product, out=np.ones(size - 1), where=product > 0)
    one_change = (np.abs(signs @ gaps.gap) - widen * path_critical(neighbours, each) * spread).max()
    noise = absolute_sum_quantile(np.sqrt(bin_variance), gaps.dependence.correlation, each)
    return float(max(one_change, np.abs(gaps.gap).sum() - widen * noise))


def upper_margin(gaps: Gaps, tail: float) -> float:
    """Bound how far the summed absolute gaps can fall below their mean."""
    signs: Floats = np.array([np.sign(gaps.gap), np.ones(len(gaps.gap))])
    variance = max(gaps.variance_of(signs, gaps.safe).max(), gaps.safe @ gaps.dependence.effect)
    z = critical(tail, gaps.dependence.df)
    # As in Wilson's interval: events too rare to have been seen still leave room above.
    unseen = gaps.total / gaps.effective_cases.sum() * critical(tail) ** 2 / 2
    rate = (gaps.observed / gaps.weight).clip(0, 1)
    unseen *= 2 * gaps.weight @ np.abs(1 - 2 * rate) / gaps.total
    return float(unseen / 2 + math.sqrt(z**2 * variance + unseen**2 / 4))


def folded_spread(gaps: Gaps) -> float:
    """Sum the bins' standard errors, low rather than high.

    Noise inflates absolute values least when each true gap is in proportion to its bin's standard
    error. The bins then act as a single one with this spread.
    """
    seen = np.sqrt(gaps.seen * gaps.dependence.effect)
    return float(np.minimum(gaps.chance_gap / MEAN_OF_ABSOLUTE, seen).sum())


def growth_needed(gaps: Gaps, tolerance: float, alpha: float) -> float:
    """Estimate by what factor the data must grow for the interval to clear the tolerance."""
    spread = folded_spread(gaps) / gaps.total
    value = float(np.abs(gaps.gap).sum()) / gaps.total
    likely = unfold(value, spread)
    # An error right at the tolerance is never settled; plan for one a quarter away.
    distance = max(abs(likely - tolerance), tolerance / 4)
    scatter = math.sqrt(gaps.safe @ gaps.dependence.effect) / gaps.total
    cases = float(gaps.effective_cases.sum())
    z = float(critical(alpha / 2))
    below, bins = max(tolerance - distance, 0), mass_bin_count(cases)

    def stays_within(growth: float, margin: float) -> bool:
        floor = spread * math.sqrt(mass_bin_count(cases * growth) / bins / growth)
        return unfold(math.hypot(below, MEAN_OF_ABSOLUTE * floor) + margin, floor) < tolerance

    growth = 1.25
    while growth < 1e12:
        # The further 0.84 standard errors give four chances in five of settling it.
        margin = (z + 0.84) * scatter / math.sqrt(growth) + z**2 / (cases * growth)
        # Unfolding never takes away the margin itself, so the cheap check comes first.
        if likely < tolerance and margin < tolerance and stays_within(growth, margin):
            break
        if likely >= tolerance and 1.25 * margin < distance:
            break
        growth *= 1.1
    return growth

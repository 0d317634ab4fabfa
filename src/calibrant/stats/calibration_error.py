"""The expected calibration error (ECE): point estimates, and an interval that can include zero.

`mean_gap` is the binned ECE and `largest_gap` the maximum calibration error (Naeini et al.),
`debiased_error` the debiased L2 error (Kumar et al.), and `smooth_error` the smooth ECE (Blasiok
and Nakkiran). The intervals follow no one paper: docs/methods.md sets them out.

References
----------
Naeini, Cooper and Hauskrecht (2015). Obtaining well calibrated probabilities using Bayesian
    binning. AAAI.
Kumar, Liang and Ma (2019). Verified uncertainty calibration. NeurIPS.
Blasiok and Nakkiran (2024). Smooth ECE: principled reliability diagrams via kernel smoothing. ICLR.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy.fftpack import dct
from scipy.optimize import brentq

from calibrant.core.arrays import Floats
from calibrant.core.result import Estimate
from calibrant.data.sample import Sample
from calibrant.stats.bins import width_index
from calibrant.stats.cells import CellTally
from calibrant.stats.criteria import Criteria
from calibrant.stats.design_effect import Dependence
from calibrant.stats.influence import estimate_from_influence
from calibrant.stats.partition import adaptive_starts, mass_bin_count
from calibrant.stats.residuals import Gaps, Residuals
from calibrant.stats.tails import (
    ALPHA,
    HALF_NORMAL_MEAN,
    absolute_sum_quantile,
    critical_value,
    folded_normal_location,
    t_inflation,
    tube_critical_value,
)

_KERNEL_CELLS = 2048
_DECAY = -((np.pi * np.arange(_KERNEL_CELLS)) ** 2) / 2

MAX_INTERVAL_BINS = 1_000

# One case adds to every class, and one class's surprise is another's. The covariance of a
# multinomial is at most twice its diagonal, so this covers whatever signs the gaps have.
_SHARED_CASE = math.sqrt(2)


def gap_shares(rows: Sample | CellTally, n_bins: int) -> Floats:
    """Sum forecast minus outcome in each equal-width bin, as a share of all weight. No sorting."""
    sums, mass = np.zeros(n_bins + 1), 0.0
    for forecast, outcome, weight in rows.blocks():
        gaps = forecast - outcome
        if weight is not None:
            gaps *= weight
        found = np.bincount(width_index(forecast, n_bins, rows.rounding), gaps)
        sums[: len(found)] += found
        mass += len(gaps) if weight is None else weight.sum()
    sums[-2] += sums[-1]
    return sums[:-1] / mass


def mean_gap(bins: CellTally) -> float:
    return float(np.abs(bins.weight * bins.forecast - bins.events).sum() / bins.total)


def largest_gap(bins: CellTally) -> float:
    return float(np.abs(bins.forecast - bins.events / bins.weight).max())


def smooth_error(rows: Sample | CellTally) -> float:
    # In the cosine basis, a reflected Gaussian kernel just damps each frequency.
    spectrum = dct(gap_shares(rows, _KERNEL_CELLS), 2) / (2 * _KERNEL_CELLS)

    def error_at(width: float) -> float:
        kept = min(_KERNEL_CELLS, int(3 / width) + 1) if width else _KERNEL_CELLS
        damped = np.zeros(_KERNEL_CELLS)
        damped[:kept] = spectrum[:kept] * np.exp(_DECAY[:kept] * width**2)
        return float(np.abs(dct(damped, 3, overwrite_x=True)).sum())

    # The error falls as the kernel widens, so any width and its error enclose the fixed point.
    guess = 0.03
    low, high = sorted((guess, error_at(guess)))
    return float(
        brentq(lambda w: error_at(w) - w, low * 0.999, high * 1.001, xtol=1e-12, rtol=1e-9)
    )


@dataclass(frozen=True)
class CalibrationError(Estimate):
    """The mean gap between forecast and event rate, with an interval for the true gap.

    Attributes
    ----------
    value : float
        The binned ECE, ``sum(weight * abs(predicted - observed)) / sum(weight)`` over the bins.
        Noise biases it upward.
    low, high : float
        The ends of a confidence interval for the true error in these bins. `low` can be 0.
    noise_floor : float
        The `value` that a perfect model would show by chance, on average.
    confidence : float
        The interval's confidence level, such as 0.95.
    n : int
        The number of cases.
    n_bins : int
        The number of bins that hold any.
    """

    noise_floor: float
    confidence: float
    n: int
    n_bins: int


def debiased_error(gaps: Gaps) -> float:
    rate = gaps.observed / gaps.weight
    # One case says nothing about its bin's variance, so such a bin adds nothing.
    usable = gaps.effective_sample_size > 1 + 1e-9
    noise = (rate * (1 - rate))[usable] / (gaps.effective_sample_size[usable] - 1)
    squared = (gaps.gap / gaps.weight)[usable] ** 2 - noise
    return math.sqrt(max(float(gaps.weight[usable] @ squared) / gaps.total, 0))


def verdict_bins(residuals: Residuals) -> Gaps:
    """Bin adaptively, and more finely if that surely shows gaps which cancel in the usual bins."""
    usual = residuals.binned(adaptive_starts(residuals))
    fine = residuals.binned(adaptive_starts(residuals, detail=4))
    observed = np.abs(usual.gap).sum()
    # The cheap check comes first: noise alone nearly always explains what finer bins add.
    if np.abs(fine.gap).sum() - fine.null_absolute_gap.sum() <= observed:
        return usual
    return fine if _lower_bound(fine, ALPHA / 10) > observed else usual


def bound_error(gaps: Gaps, n: int, alpha: float = ALPHA) -> CalibrationError:
    """Bound the summed absolute true gaps, with chance alpha / 2 of erring on each side."""
    value = float(np.abs(gaps.gap).sum())
    high = folded_normal_location(value + upper_margin(gaps, alpha / 2), folded_spread(gaps))
    return error_between(gaps, _lower_bound(gaps, alpha / 2), max(high, value), n, alpha)


def error_between(gaps: Gaps, low: float, high: float, n: int, alpha: float) -> CalibrationError:
    """Turn bounds on the summed absolute gaps into an interval for their mean."""
    return CalibrationError(
        value=float(np.abs(gaps.gap).sum()) / gaps.total,
        low=max(low, 0) / gaps.total,
        high=min(high / gaps.total, 1.0),
        noise_floor=float(gaps.null_absolute_gap.sum()) / gaps.total,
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
    inflation = t_inflation(each, gaps.dependence.df)
    signs = np.where(np.arange(size) < np.arange(size)[:, None], -1.0, 1.0)
    spread = np.sqrt(gaps.variance_of(signs, gaps.variance))
    bin_variance = gaps.variance * gaps.design_effect
    # Neighbouring patterns differ by twice one bin, which fixes their correlation.
    shared = (spread[:-1] ** 2 + spread[1:] ** 2 - 4 * bin_variance[:-1]) / 2
    product = spread[:-1] * spread[1:]
    neighbours = np.divide(shared, product, out=np.ones(size - 1), where=product > 0)
    margin = inflation * tube_critical_value(neighbours, each) * spread
    one_change = (np.abs(signs @ gaps.gap) - margin).max()
    noise = absolute_sum_quantile(np.sqrt(bin_variance), gaps.dependence.correlation, each)
    return float(max(one_change, np.abs(gaps.gap).sum() - inflation * noise))


def upper_margin(gaps: Gaps, tail: float) -> float:
    """Bound how far the summed absolute gaps can fall below their mean."""
    signs: Floats = np.array([np.sign(gaps.gap), np.ones(len(gaps.gap))])
    variance = max(gaps.variance_of(signs, gaps.variance).max(), gaps.variance @ gaps.design_effect)
    z = critical_value(tail, gaps.dependence.df)
    # As in Wilson's interval: events too rare to have been seen still leave room above.
    unseen = gaps.total / gaps.effective_sample_size.sum() * critical_value(tail) ** 2 / 2
    unseen *= 2 * gaps.weight @ np.abs(1 - 2 * gaps.rate) / gaps.total
    return float(unseen / 2 + math.sqrt(z**2 * variance + unseen**2 / 4))


def folded_spread(gaps: Gaps) -> float:
    """Sum the bins' standard errors, low rather than high.

    Noise inflates absolute values least when each true gap is in proportion to its bin's standard
    error. The bins then act as a single one with this spread.
    """
    observed = np.sqrt(gaps.empirical_variance * gaps.design_effect)
    return float(np.minimum(gaps.null_absolute_gap / HALF_NORMAL_MEAN, observed).sum())


def debiased_mean_gap(gaps: Gaps) -> float:
    return folded_normal_location(float(np.abs(gaps.gap).sum()), folded_spread(gaps)) / gaps.total


def growth_needed(gaps: Gaps, tolerance: float, alpha: float, *, is_sound: bool) -> float:
    """Estimate by what factor the data must grow for the interval to clear the tolerance."""
    spread = folded_spread(gaps) / gaps.total
    likely = 0.0 if is_sound else debiased_mean_gap(gaps)
    # An error right at the tolerance is never settled; plan for one a quarter away.
    distance = max(abs(likely - tolerance), tolerance / 4)
    scatter = math.sqrt(gaps.variance @ gaps.design_effect) / gaps.total
    cases = float(gaps.effective_sample_size.sum())
    z = float(critical_value(alpha / 2))
    below, bins = max(tolerance - distance, 0), mass_bin_count(cases)

    def stays_within(growth: float, margin: float) -> bool:
        floor = spread * math.sqrt(mass_bin_count(cases * growth) / bins / growth)
        folded = math.hypot(below, HALF_NORMAL_MEAN * floor) + margin
        return folded_normal_location(folded, floor) < tolerance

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


class PooledGaps:
    """The bins of all classes side by side. Each counts in absolute value, so none cancels another.

    With clusters, errors in different classes can go together, although no one class shows it.
    So each row's signed residuals are summed over the classes too.
    """

    def __init__(self, rows: Sample) -> None:
        self._rows = rows
        self._classes: list[Gaps] = []
        self._influence = np.zeros(len(rows.outcome))

    def add(self, gaps: Gaps, sample: Sample, edges: Floats) -> None:
        """Take one class's bins, of which all but the first begin at the forecasts in `edges`."""
        self._classes.append(gaps.detached())
        if sample.cluster is not None:
            signs = np.sign(gaps.gap)[np.searchsorted(edges, sample.forecast, side="right")]
            self._influence += signs * (sample.forecast - sample.outcome)

    @property
    def gaps(self) -> Gaps:
        return _side_by_side(self._classes)

    def low(self, tail: float) -> float:
        """Bound the summed true gaps from below: noise adds no more than its own mean size."""
        gaps = self.gaps
        noise = HALF_NORMAL_MEAN * np.sqrt(gaps.variance * gaps.design_effect).sum()
        return float(np.abs(gaps.gap).sum() - noise - self._margin(gaps, tail))

    def high(self, tail: float) -> float:
        gaps = self.gaps
        reach = float(np.abs(gaps.gap).sum()) + self._margin(gaps, tail)
        return folded_normal_location(reach, folded_spread(gaps))

    @property
    def shared(self) -> float:
        """How many times the classes' correlation may raise the variance of a sum over them."""
        gaps = self.gaps
        return (self._margin(gaps, ALPHA / 2) / upper_margin(gaps, ALPHA / 2)) ** 2

    def _margin(self, gaps: Gaps, tail: float) -> float:
        margin = _SHARED_CASE * upper_margin(gaps, tail)
        if self._rows.cluster is None:
            return margin
        influence = self._influence - np.average(self._influence, weights=self._rows.weight)
        criteria = Criteria(confidence=1 - 2 * tail)
        by_cluster = estimate_from_influence(0.0, influence, self._rows, criteria).high
        # One cluster gives no interval, and no mean gap is over 1.
        return max(margin, min(by_cluster / len(self._classes), 1) * gaps.total)


def bound_classwise(
    binned: PooledGaps, levels: PooledGaps, n: int, alpha: float
) -> CalibrationError:
    """Bound the mean over classes of their errors, with chance alpha / 2 of erring on each side.

    `levels` has one bin a class. It carries less noise, and so proves a bias sooner. With many
    rare classes the value is mostly noise, and the whole interval may lie below it.
    """
    low = max(binned.low(alpha / 4), levels.low(alpha / 4))
    return error_between(binned.gaps, low, binned.high(alpha / 2), n, alpha)


def _side_by_side(classes: Sequence[Gaps]) -> Gaps:
    sums = {
        field.name: np.concatenate([getattr(gaps, field.name) for gaps in classes])
        for field in fields(Gaps)
        if field.name != "measure_dependence"
    }
    design_effect = np.concatenate([gaps.design_effect for gaps in classes])
    bin_df = np.concatenate([gaps.dependence.bin_df for gaps in classes])
    shared = Dependence(design_effect, classes[0].dependence.df, bin_df)
    return Gaps(**sums, measure_dependence=lambda: shared)

"""Sums of residuals, forecast minus outcome, and their sampling variance.

Every interval and test rests on these, so weights, counts and clusters are handled here alone.
Weights and clusters act through the effective sample size: the number of cases over the design
effect.

References
----------
Kish (1965). Survey Sampling. Wiley.
Korn and Graubard (1998). Confidence intervals for proportions with small expected number of
    positive counts estimated from survey data. Survey Methodology 24.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from calibrant.core.arrays import Floats, Ints, blocks_of
from calibrant.stats.cells import CellTally, merged
from calibrant.stats.design_effect import ClusterSums, Dependence, dependence, independence, refined
from calibrant.stats.tails import (
    binomial_mean_deviation,
    clopper_pearson,
    critical_value,
    standardise,
    two_sided_pvalue,
)

WHOLE = np.zeros(1, np.intp)

# The terms, in order of the power of the residual that they hold. SQUARES, FIRST and SECOND are
# squared weights times the residual to the powers 0, 1 and 2.
WEIGHT, SQUARES, PREDICTED, OBSERVED, FIRST, NULL, BINOMIAL, SECOND, THIRD = range(9)

# Up to this many cells, all terms are kept. More are worked out a stretch at a time, in the cache.
_KEPT = 1 << 15
# Short enough, too, for BLAS to stay on one thread.
_STRETCH = 1 << 13
_BLOCK = 1 << 7
_ONES = np.ones(_STRETCH)

# Samples are often stratified at round forecasts, which 40 equal widths have as edges.
MASS_BINS, WIDTH_BINS = 32, 40


@dataclass(frozen=True, eq=False)
class Gaps:
    """One entry a bin, in units of weight."""

    starts: Ints
    weight: Floats
    predicted: Floats
    observed: Floats
    # Variances of the gap for independent cases: if the forecasts are right, and as observed.
    null_variance: Floats
    empirical_variance: Floats
    # The weight of one case, and Bernstein's scale: the size of one surprise.
    unit: Floats
    jump: Floats
    measure_dependence: Callable[[], Dependence]

    @cached_property
    def dependence(self) -> Dependence:
        """With clusters it takes a pass over the rows, so it waits until it is needed."""
        return self.measure_dependence()

    @property
    def design_effect(self) -> Floats:
        return self.dependence.design_effect

    def detached(self) -> "Gaps":
        """Measure each bin's dependence now, and let go of the rows. Bins no longer correlate."""
        measured = replace(self.dependence, correlate=None)
        return replace(self, measure_dependence=lambda: measured)

    @cached_property
    def gap(self) -> Floats:
        """Positive where the forecasts are too high."""
        return self.predicted - self.observed

    @cached_property
    def mean_forecast(self) -> Floats:
        return (self.predicted / self.weight).clip(0, 1)

    @cached_property
    def rate(self) -> Floats:
        return (self.observed / self.weight).clip(0, 1)

    @cached_property
    def excess_variance(self) -> Floats:
        """How much noisier a heavy case or two make a bin than its typical weight suggests."""
        usual = self.unit * self.weight * self.rate * (1 - self.rate)
        ratio = np.divide(self.empirical_variance, usual, out=np.ones_like(usual), where=usual > 0)
        return np.asarray(ratio.clip(1))

    @cached_property
    def total(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def variance(self) -> Floats:
        """The larger of the two. Either alone is too small for some model with few events.

        Both vanish when a few certain forecasts all fail, so two imagined cases are added.
        """
        imagined = 2 * self.unit**2 * np.abs(self.gap) / self.weight
        return np.maximum(self.null_variance, self.empirical_variance + imagined)

    @cached_property
    def effective_sample_size(self) -> Floats:
        """How many independent, equally weighted cases each bin is worth."""
        return np.maximum(self.weight / (self.unit * self.design_effect), 1)

    @cached_property
    def null_absolute_gap(self) -> Floats:
        """The mean absolute gap that right forecasts would show."""
        rate, null = self.predicted / self.weight, self.null_variance
        with np.errstate(divide="ignore", invalid="ignore"):
            cases = self.predicted * (self.weight - self.predicted) / null
        cases = np.where(null > 0, cases / self.design_effect, 1).clip(1, 1e12)
        return np.where(null > 0, self.weight * binomial_mean_deviation(cases, rate), 0)

    def covariance(self, variance: Floats) -> Floats:
        """Spread variances for independent cases into the covariance that clusters give them."""
        if self.dependence.correlation is None:
            return np.diag(variance)
        spread = np.sqrt(variance * self.design_effect)
        return spread[:, None] * self.dependence.correlation * spread

    def variance_of(self, mixes: Floats, variance: Floats) -> Floats:
        """Return the variance of each row of `mixes @ gap`. Clusters never make it smaller."""
        independent = mixes**2 @ variance
        if self.dependence.correlation is None:
            return independent
        clustered: Floats = ((mixes @ self.covariance(variance)) * mixes).sum(axis=-1)
        return np.maximum(independent, clustered)

    def rate_bounds(self, tail: float) -> tuple[Floats, Floats]:
        """Give Korn and Graubard's interval for each bin's rate, with `tail` on either side."""
        shrink = np.ones(len(self.weight))
        if self.dependence.df < math.inf:
            shrink = (critical_value(tail, self.dependence.bin_df) / critical_value(tail)) ** 2
        shrink *= self.excess_variance
        return clopper_pearson(self.rate, self.effective_sample_size / shrink, tail)


@dataclass(frozen=True)
class Contrast:
    """One weighted sum of residuals, with its variances as in `Gaps`, times the design effect."""

    total: float
    null_variance: float
    variance: float
    jump: float
    df: float

    @property
    def z(self) -> float:
        """Its size in standard errors."""
        return abs(self.total) / math.sqrt(self.variance)

    @cached_property
    def pvalue(self) -> float:
        """Two-sided, against right forecasts."""
        z = float(standardise(self.total, self.null_variance, self.jump))
        return two_sided_pvalue(z, self.df)


class Terms:
    """Each cell's part in the sums of `Gaps`.

    A large tally keeps only the sums of short blocks, so that new bins cost no pass over it.
    """

    def __init__(self, tally: CellTally) -> None:
        self._tally = tally
        self._size = len(tally.forecast)
        self._ratio = None if tally.moments is None else event_weight_ratio(tally, tally.moments)
        self._kept = self._of(slice(None)) if self._size <= _KEPT else None

    def binned(self, starts: Ints) -> Floats:
        """Sum each term over the bins that begin at `starts`."""
        if self._kept is not None:
            return np.add.reduceat(self._kept, starts, axis=1)
        # A block in which a bin begins is taken cell by cell, and any other in one piece.
        is_cut = np.zeros(self._blocks.shape[1], bool)
        is_cut[starts // _BLOCK] = True
        cells = (np.flatnonzero(is_cut)[:, None] * _BLOCK + np.arange(_BLOCK)).ravel()
        cells = cells[cells < self._size]
        sums: Floats = np.add.reduceat(self._of(cells), np.searchsorted(cells, starts), axis=1)
        return sums + np.add.reduceat(self._blocks * ~is_cut, starts // _BLOCK, axis=1)

    def scaled(self, factor: Floats) -> Floats:
        """Sum each term over one bin of all cells, with each residual times its cell's `factor`."""
        sums = np.zeros(THIRD + 1)
        for cells, terms in self._stretches():
            once = factor[cells]
            twice = once * once
            sums[:PREDICTED] += np.vecdot(terms[:PREDICTED], _ONES[: len(once)])
            sums[PREDICTED:NULL] += np.vecdot(terms[PREDICTED:NULL], once)
            sums[NULL:THIRD] += np.vecdot(terms[NULL:THIRD], twice)
            sums[THIRD] += terms[THIRD].dot(np.abs(once) * twice)
        return sums[:, None]

    @cached_property
    def _blocks(self) -> Floats:
        return np.hstack(
            [
                np.add.reduceat(terms, np.arange(0, terms.shape[1], _BLOCK), axis=1)
                for _, terms in self._stretches()
            ]
        )

    def _stretches(self) -> Iterator[tuple[slice, Floats]]:
        for cells in blocks_of(self._size, _STRETCH):
            yield cells, self._of(cells) if self._kept is None else self._kept[:, cells]

    def _of(self, cells: slice | Ints) -> Floats:
        tally = self._tally
        forecast = tally.forecast[cells]
        # Naive Bayes gives forecasts like 1e-200, whose powers would underflow.
        p = forecast if forecast.min() >= 1e-30 else np.maximum(forecast, 1e-30 * (forecast > 0))
        q = 1 - p
        terms = np.empty((THIRD + 1, len(p)))
        terms[WEIGHT], terms[OBSERVED] = tally.weight[cells], tally.events[cells]
        weight, events = terms[WEIGHT], terms[OBSERVED]
        predicted = np.multiply(weight, p, out=terms[PREDICTED])
        binomial = np.multiply(predicted, q, out=terms[BINOMIAL])
        if tally.moments is None or self._ratio is None:
            misses, terms[NULL] = weight - events, binomial
            np.multiply(binomial, np.abs(q - p), out=terms[THIRD])
        else:
            second, third = tally.moments[2:, :, cells]
            terms[NULL], terms[THIRD] = null_moments(p, second, third, self._ratio[cells])
            misses, events = second
        squares = np.add(misses, events, out=terms[SQUARES])
        np.subtract(squares * p, events, out=terms[FIRST])
        np.add(misses * p * p, events * q * q, out=terms[SECOND])
        return terms


def null_moments(p: Floats, second: Floats, third: Floats, ratio: Floats) -> tuple[Floats, Floats]:
    """Return each cell's variance and absolute third cumulant, if cases are independent.

    `second` and `third` are those moments of the weights, and `ratio` is `event_weight_ratio`.
    """
    # Where non-events were thinned out and weighted up, a sampled row is far likelier to be an
    # event than its forecast says, and the usual sum of w^2 p (1 - p) is wrong many times over.
    q = 1 - p
    squares, cubes = second[0] + second[1] / ratio, third[0] + third[1] / ratio**2
    return squares * p * q * (q * ratio + p), cubes * p * q * np.abs((q * ratio) ** 2 - p**2)


def event_weight_ratio(tally: CellTally, moments: Floats) -> Floats:
    """Estimate, for each cell, an event's weight over that of a non-event with the same forecast.

    The pooled ratio is drawn toward 1, and each bin's toward that, by as much as chance explains.
    """
    starts = np.union1d(tally.starts(MASS_BINS, "mass"), tally.starts(WIDTH_BINS, "width"))
    sums = np.add.reduceat(moments[:3], starts, axis=-1)
    (both,) = np.nonzero(sums[0].all(axis=0))
    if not len(both):
        return np.ones(len(tally.forecast))
    cases, weight, squares = sums[..., both]
    mean = weight / cases
    precision = cases.prod(axis=0) / cases.sum(axis=0)
    scatter = (squares / mean**2 - cases).sum().clip(0) / max((cases - 1).sum(), 1)

    def beyond_chance(log_ratio: Floats, precision: Floats) -> Floats:
        excess = np.abs(log_ratio) - 3 * np.sqrt(scatter / precision)
        return np.asarray(np.sign(log_ratio) * excess.clip(0))

    seen = np.log(mean[1] / mean[0])
    pooled = beyond_chance(precision @ seen / precision.sum(), precision.sum())
    by_bin = np.interp(range(len(starts)), both, pooled + beyond_chance(seen - pooled, precision))
    return np.asarray(np.exp(by_bin).repeat(np.diff(starts, append=len(tally.forecast))))


class Residuals:
    """A tally's residuals, ready to be summed over any bins."""

    def __init__(self, tally: CellTally) -> None:
        self.tally = tally
        self._terms = Terms(tally)
        entries, self._clusters, self._coarse = tally.clusters, None, None
        if entries is not None and entries.runs is None:
            self._clusters = ClusterSums(tally, entries)
        elif entries is not None and entries.runs is not None:
            runs = merged(replace(tally, clusters=None), entries.runs)
            self._coarse = (
                entries.runs,
                Residuals(replace(runs, clusters=replace(entries, runs=None))),
            )

    @cached_property
    def whole(self) -> Gaps:
        return self.binned(WHOLE)

    def cumulative_differences(self) -> Floats:
        """Sum outcomes less forecasts in order of the forecast, from 0, with ties pooled."""
        path = np.zeros(len(self.tally.forecast) + 1)
        np.multiply(self.tally.weight, self.tally.forecast, out=path[1:])
        np.subtract(self.tally.events, path[1:], out=path[1:])
        return path.cumsum(out=path)

    @cached_property
    def cumulative_range(self) -> float:
        """The range of the cumulative differences, which is Kuiper's statistic."""
        path = self.cumulative_differences()
        return float(path.max() - path.min())

    def binned(self, starts: Ints) -> Gaps:
        """Sum over bins that begin at `starts`."""
        return self._gaps(starts, self._terms.binned(starts), None)

    def _gaps(self, starts: Ints, sums: Floats, factor: Floats | None) -> Gaps:
        weight, squares, predicted, observed, first, null, binomial, second, third = sums
        mean = (predicted - observed) / weight
        empirical = np.maximum(second - 2 * mean * first + mean**2 * squares, 0)
        unit = np.divide(null, binomial, out=squares / weight, where=binomial > 0)
        jump = np.divide(third, null, out=np.zeros(len(null)), where=null > 0)
        shared = partial(independence, len(starts))
        if self._clusters is not None:
            shared = partial(
                dependence, self._clusters, starts, factor, weight, squares, mean, null, empirical
            )
        if self._coarse is not None:
            shared = partial(self._from_coarse, starts, factor, weight)
        variances = null, empirical, unit, jump
        if (assumed := self.tally.design_effect) > 1:
            variances = null * assumed, empirical * assumed, unit * assumed, jump * assumed
            shared = partial(_known_less_well, shared, self.tally.df)
        return Gaps(starts, weight, predicted, observed, *variances, shared)

    def _from_coarse(self, starts: Ints, factor: Floats | None, weight: Floats) -> Dependence:
        assert self._coarse is not None
        runs, coarse = self._coarse
        if factor is None:
            return refined(runs, starts, weight, lambda at: coarse.binned(at).dependence)
        factor = np.add.reduceat(factor * self.tally.weight, runs) / coarse.tally.weight
        return coarse._gaps(WHOLE, coarse._terms.scaled(factor), factor).dependence

    def contrast(self, factor: Floats | None = None) -> Contrast:
        """Sum all residuals, each times its cell's `factor`."""
        gaps = (
            self.whole if factor is None else self._gaps(WHOLE, self._terms.scaled(factor), factor)
        )
        design_effect = gaps.design_effect.item()
        null, variance, jump = (
            part.item() * design_effect for part in (gaps.null_variance, gaps.variance, gaps.jump)
        )
        return Contrast(gaps.gap.item(), null, variance, jump, gaps.dependence.df)


def _known_less_well(measure: Callable[[], Dependence], df: float) -> Dependence:
    found = measure()
    return replace(found, df=min(found.df, df), bin_df=np.minimum(found.bin_df, df))


def run_sums(values: Floats) -> Floats:
    """Sum over every run of adjacent bins, in the order of `runs`. A matrix is summed both ways."""
    first, stop = runs(len(values))
    if values.ndim == 1:
        running = np.zeros(len(values) + 1)
        values.cumsum(out=running[1:])
        return running.take(stop) - running.take(first)
    table = np.zeros((len(values) + 1,) * 2)
    table[1:, 1:] = values.cumsum(axis=0).cumsum(axis=1)
    return np.asarray(table[stop, stop] - 2 * table[first, stop] + table[first, first])


@lru_cache(128)
def runs(size: int) -> tuple[Ints, Ints]:
    """List every run of adjacent bins as its first bin and the one past its last."""
    first, stop = np.nonzero(np.arange(size + 1)[:, None] < np.arange(size + 1))
    return first, stop


def run_variances(gaps: Gaps, variance: Floats) -> Floats:
    independent = run_sums(variance)
    if gaps.dependence.correlation is None:
        return independent
    return np.maximum(independent, run_sums(gaps.covariance(variance)))

"""Sums of forecast minus outcome, and how far chance moves them.

Every interval and test rests on these, so weights, counts and clusters are handled here alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrant.core.arrays import Floats, Ints
from calibrant.inference.clusters import Dependence, dependence
from calibrant.inference.tails import (
    binomial_mean_deviation,
    rate_interval,
    standardise,
    two_sided,
    widening,
)
from calibrant.inference.weighting import null_moments
from calibrant.tally import Tally

WHOLE = np.zeros(1, np.intp)


@dataclass(frozen=True, eq=False)
class Gaps:
    """One entry a bin, in units of weight."""

    starts: Ints
    weight: Floats
    predicted: Floats
    observed: Floats
    # Variances of the gap for independent cases: if the forecasts are right, and as seen.
    null: Floats
    seen: Floats
    # The weight of one case, and the size of one surprise.
    unit: Floats
    jump: Floats
    dependence: Dependence

    @cached_property
    def gap(self) -> Floats:
        """Positive where the forecasts are too high."""
        return self.predicted - self.observed

    @cached_property
    def total(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def safe(self) -> Floats:
        """The larger variance. Either alone is too small for some model with few events.

        Both vanish when a few certain forecasts all fail, so two imagined cases are added.
        """
        return np.maximum(self.null, self.seen + 2 * self.unit**2 * np.abs(self.gap) / self.weight)

    @cached_property
    def effective_cases(self) -> Floats:
        """How many independent, equally weighted cases each bin is worth."""
        return np.maximum(self.weight / (self.unit * self.dependence.effect), 1)

    @cached_property
    def chance_gap(self) -> Floats:
        """The mean absolute gap that right forecasts would show."""
        rate = self.predicted / self.weight
        with np.errstate(divide="ignore", invalid="ignore"):
            cases = self.predicted * (self.weight - self.predicted) / self.null
        cases = np.where(self.null > 0, cases / self.dependence.effect, 1).clip(1, 1e12)
        return np.where(self.null > 0, self.weight * binomial_mean_deviation(cases, rate), 0)

    def covariance(self, variance: Floats) -> Floats:
        """Spread variances for independent cases into the covariance that clusters give them."""
        if self.dependence.correlation is None:
            return np.diag(variance)
        spread = np.sqrt(variance * self.dependence.effect)
        return spread[:, None] * self.dependence.correlation * spread

    def variance_of(self, mixes: Floats, variance: Floats) -> Floats:
        """Return the variance of each row of `mixes @ gap`. Clusters never make it smaller."""
        independent = mixes**2 @ variance
        if self.dependence.correlation is None:
            return independent
        clustered: Floats = ((mixes @ self.covariance(variance)) * mixes).sum(axis=-1)
        return np.maximum(independent, clustered)

    def rate_bounds(self, tail: float) -> tuple[Floats, Floats]:
        """Bound each bin's event rate, with chance `tail` of erring on either side."""
        shrink = np.array([widening(tail, df) for df in self.dependence.bin_df]) ** 2
        rate = (self.observed / self.weight).clip(0, 1)
        # A heavy case or two can make a bin noisier than its typical weight suggests.
        usual = self.unit * self.weight * rate * (1 - rate)
        shrink *= np.divide(self.seen, usual, out=np.ones_like(rate), where=usual > 0).clip(1)
        return rate_interval(rate, self.effective_cases / shrink, tail)


@dataclass(frozen=True)
class Contrast:
    """One weighted sum of residuals."""

    total: float
    null: float
    safe: float
    jump: float
    df: float

    @property
    def pvalue(self) -> float:
        """Two-sided, against right forecasts."""
        return two_sided(float(standardise(self.total, self.null, self.jump)), self.df)


class Residuals:
    """A tally's residuals, ready to be summed over any bins."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        # Naive Bayes gives forecasts like 1e-200, whose powers would underflow.
        p = np.maximum(tally.forecast, 1e-30 * (tally.forecast > 0))
        self.null, self._third = null_moments(tally, p)
        self._predicted = tally.weight * p
        self._binomial = self.null if tally.moments is None else self._predicted * (1 - p)
        misses, events = (tally.misses, tally.events) if tally.moments is None else tally.moments[2]
        # Squared weights times the residual to the powers 0, 1 and 2.
        self._squares = misses + events
        self._first = self._squares * p - events
        self._second = misses * p**2 + events * (1 - p) ** 2

    @cached_property
    def whole(self) -> Gaps:
        return self.binned(WHOLE)

    def binned(self, starts: Ints, factor: Floats | None = None) -> Gaps:
        """Sum over bins that begin at `starts`, each cell's residual times its `factor`."""

        def sums(cells: Floats, power: int = 0) -> Floats:
            if power and factor is not None:
                cells = cells * (factor if power == 1 else factor * factor)
            return np.add.reduceat(cells, starts)

        weight, squares = sums(self.tally.weight), sums(self._squares)
        predicted, observed = sums(self._predicted, 1), sums(self.tally.events, 1)
        mean = (predicted - observed) / weight
        seen = (sums(self._second, 2) - 2 * mean * sums(self._first, 1) + mean**2 * squares).clip(0)
        null, binomial = sums(self.null, 2), sums(self._binomial, 2)
        third = sums(self._third if factor is None else self._third * np.abs(factor), 2)
        unit = np.divide(null, binomial, out=squares / weight, where=binomial > 0)
        jump = np.divide(third, null, out=np.zeros_like(null), where=null > 0)
        shared = dependence(self.tally, starts, factor, mean, null, seen, squares)
        return Gaps(starts, weight, predicted, observed, null, seen, unit, jump, shared)

    def contrast(self, factor: Floats | None = None) -> Contrast:
        """Sum all residuals, each times its cell's `factor`."""
        gaps = self.whole if factor is None else self.binned(WHOLE, factor)
        effect = gaps.dependence.effect[0]
        null, safe, jump = (float(part[0] * effect) for part in (gaps.null, gaps.safe, gaps.jump))
        return Contrast(float(gaps.gap[0]), null, safe, jump, gaps.dependence.df)


def run_sums(values: Floats) -> Floats:
    """Sum over every run of adjacent bins, in the order of `runs`. A matrix is summed both ways."""
    first, stop = runs(len(values))
    if values.ndim == 1:
        running = np.concatenate([[0], values.cumsum()])
        return np.asarray(running[stop] - running[first])
    table = np.zeros((len(values) + 1,) * 2)
    table[1:, 1:] = values.cumsum(axis=0).cumsum(axis=1)
    return np.asarray(table[stop, stop] - 2 * table[first, stop] + table[first, first])


def runs(size: int) -> tuple[Ints, Ints]:
    """List every run of adjacent bins as its first bin and the one past its last."""
    first, stop = np.nonzero(np.arange(size + 1)[:, None] < np.arange(size + 1))
    return first, stop


def run_variances(gaps: Gaps, variance: Floats) -> Floats:
    independent = run_sums(variance)
    if gaps.dependence.correlation is None:
        return independent
    return np.maximum(independent, run_sums(gaps.covariance(variance)))

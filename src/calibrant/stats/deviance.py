"""The mean binomial deviance of the bins, with bounds on its true value.

It is twice the log loss that miscalibration adds. For small gaps it is the mean of
gap^2 / (p (1 - p)), so forecasts that are off by tau(p) everywhere have a deviance of k^2.

The sum follows a noncentral chi-square law, which weights and clusters scale (Rao and Scott).
Sankaran's square root makes that normal with a constant variance, so the bounds need no search.

References
----------
Rao and Scott (1984). On chi-squared tests for multiway contingency tables with cell proportions
    estimated from survey data. Annals of Statistics 12.
Sankaran (1963). Approximations to the non-central chi-square distribution. Biometrika 50.
"""

import math
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from calibrant.core.arrays import Floats
from calibrant.core.result import Estimate
from calibrant.stats.criteria import Criteria
from calibrant.stats.residuals import Gaps
from calibrant.stats.tails import critical_value
from calibrant.stats.tolerance import forecast_floor

_TINY = 1e-300


class Cells(NamedTuple):
    """Each cell's part in a deviance, in units of weight.

    `root` is the signed root of its deviance, and `variance` that of the root. Right forecasts
    would give a deviance from `least_noise` to `most_noise`, on average.
    """

    root: Floats
    variance: Floats
    least_noise: Floats
    most_noise: Floats

    @classmethod
    def of(cls, weight: Floats, predicted: Floats, observed: Floats, unit: Floats, k: Any) -> Self:
        """One independent case has the weight `unit`, and `k` is the tolerance's scale."""
        p, rate = ((sums / weight.clip(_TINY)).clip(0, 1) for sums in (predicted, observed))
        # Beyond the floor, any rate between the forecast and the floor is right.
        floor = np.maximum(forecast_floor(k), 1e-15)
        p = rate.clip(np.minimum(p, 1 - floor), np.maximum(p, floor))
        deviance = 2 * (special.rel_entr(rate, p) + special.rel_entr(1 - rate, 1 - p)).clip(0)
        # Far out in a tail, one more event moves the root by more than it would near the forecast.
        tilt = special.logit(rate.clip(1e-15, 1 - 1e-15)) - special.logit(p.clip(1e-15, 1 - 1e-15))
        stretch = rate * (1 - rate) * tilt**2 / deviance.clip(1e-12)
        cases, rarer = weight / unit, np.minimum(p, 1 - p)
        noise = _mean_deviance(cases * rarer)
        most = np.maximum(noise, _mean_deviance(cases * np.minimum(rate, 1 - rate)))
        most += 0.8 * rarer / cases.clip(1)
        root = np.sign(p - rate) * np.sqrt(weight * deviance)
        return cls(root, unit * stretch.clip(1), unit * noise.clip(max=1), unit * most)


def _mean_deviance(expected: Floats) -> Floats:
    """Return the mean deviance of a Poisson count. It nears 1 only when several are expected."""
    return np.interp(expected, *_poisson_table())


@cache
def _poisson_table() -> tuple[Floats, Floats]:
    mean, count = np.geomspace(1e-6, 100, 200), np.arange(200.0)[:, None]
    chance = np.exp(count * np.log(mean) - mean - special.gammaln(count + 1))
    deviance = 2 * (chance * special.kl_div(count, mean)).sum(axis=0)
    return np.append(0, mean), np.append(0, deviance)


class Deviance(NamedTuple):
    """A mean deviance, as `scale` times a noncentral chi-square whose noise has a known mean.

    Its scale was estimated with `df` degrees of freedom. The other fields may be arrays.
    """

    value: Any
    least_noise: Any
    most_noise: Any
    scale: Any
    df: float

    @classmethod
    def of(cls, gaps: Gaps, k: float) -> Self:
        unit = gaps.weight / gaps.effective_sample_size
        cells = Cells.of(gaps.weight, gaps.predicted, gaps.observed, unit, k)
        excess = gaps.excess_variance
        # What counts is the variance along the true gaps: those seen, or a shift of level.
        directions = np.array([cells.root, np.sqrt(gaps.predicted * (1 - gaps.mean_forecast))])
        variances = gaps.variance_of(directions, cells.variance * excess / gaps.design_effect)
        lengths = (directions**2).sum(axis=1)
        typical = gaps.weight @ unit / gaps.total
        scale = max((variances / lengths.clip(_TINY)).max(), typical)
        sums = cells.root @ cells.root, cells.least_noise.sum(), cells.most_noise @ excess, scale
        value, least, most, scale = (float(each) / gaps.total for each in sums)
        return cls(value, least, most, scale, gaps.dependence.df)

    def widened(self, criteria: Criteria) -> "Deviance":
        """Allow for dependence that is only suspected."""
        effect, df = criteria.design_effect, min(self.df, criteria.df)
        return Deviance(
            self.value, self.least_noise * effect, self.most_noise * effect, self.scale * effect, df
        )

    def pooled(self, shared: float) -> "Deviance":
        """Sum an array of deviances, whose correlation may raise the variance `shared` times."""
        scale = shared * np.average(self.scale, weights=self.value + self.most_noise + _TINY)
        noise = self.least_noise.sum(), self.most_noise.sum()
        return Deviance(self.value.sum(), *noise, scale, self.df)

    @property
    def debiased(self) -> Any:
        return np.maximum(self.value - self.most_noise, 0)

    def low(self, tail: float) -> Any:
        return self._moved(self.value, self.most_noise, -critical_value(tail, self.df))

    def high(self, tail: float) -> Any:
        """Less than the median noise earns no credit, so luck cannot clear a few rows."""
        value = np.maximum(self.value, self.least_noise - 2 / 3 * self.scale)
        return self._moved(value, self.least_noise, critical_value(tail, self.df))

    def root(self, alpha: float, unit: float) -> Estimate:
        """Bound the root of the true deviance, times `unit`."""
        low, high = self.low(alpha / 2), self.high(alpha / 2)
        return Estimate(*(unit * math.sqrt(each) for each in (max(self.debiased, low), low, high)))

    @property
    def pvalue(self) -> Any:
        """The chance that right forecasts would give as large a deviance."""
        offset = self._offset(self.most_noise)
        lead = np.sqrt(np.maximum(self.value - offset, 0)) - np.sqrt(offset)
        return np.minimum(2 * special.stdtr(self.df, -lead / np.sqrt(self.scale)), 1)

    def _offset(self, noise: Any) -> Any:
        return np.maximum(noise - self.scale, 0) / 2

    def _moved(self, value: Any, noise: Any, z: float) -> Any:
        offset = self._offset(noise)
        root = np.sqrt(np.maximum(value - offset, 0)) + z * np.sqrt(self.scale)
        return np.maximum(np.maximum(root, 0) ** 2 - offset, 0)

    def growth_needed(self, k: float, tail: float, *, is_sound: bool) -> float:
        """Estimate by what factor the rows must grow to settle it four times in five.

        For forecasts that are taken to be sound, the outcomes play no part.
        """
        z = float(critical_value(tail)) + 0.84
        # A gap right at the tolerance is never settled; plan for one a quarter away.
        likely = 0.0 if is_sound else math.sqrt(self.debiased)
        distance = max(abs(likely - k), k / 4)
        nearer, further = sorted((k, k + math.copysign(distance, likely - k)))
        growth = 1.0
        for _ in range(8):
            # Bins grow in number with the cube root of the rows, and their noise with them.
            offset = self._offset(self.least_noise) * growth ** (-2 / 3)
            lead = math.sqrt(further**2 + offset) - math.sqrt(nearer**2 + offset)
            growth = math.sqrt(growth * z**2 * self.scale) / lead
        return max(growth, 1.25)

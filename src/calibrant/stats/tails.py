"""Tail probabilities and critical values, in closed form so that results never vary.

References
----------
Clopper and Pearson (1934). The use of confidence or fiducial limits illustrated in the case of the
    binomial. Biometrika 26.
Feller (1951). The asymptotic distribution of the range of sums of independent random variables.
    Annals of Mathematical Statistics 22.
Naiman (1986). Conservative confidence bands in curvilinear regression. Annals of Statistics 14.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from calibrant.core.arrays import Floats

# The chance of a wrong claim that every interval, band and family of tests allows itself.
ALPHA = 0.05

HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)

# Those of the series for the range of Brownian motion.
_TERMS = np.arange(1.0, 201)
_FACTORS = 8 * (-1) ** (_TERMS - 1) * _TERMS


def critical_value(tail: float, df: Any = math.inf) -> Any:
    """Return the value that Student's t exceeds with probability `tail`."""
    return -special.stdtrit(df, tail)


def t_inflation(tail: float, df: float) -> float:
    """Return how much a normal margin must grow when few clusters estimate its variance."""
    return 1.0 if df == math.inf else float(critical_value(tail, df) / critical_value(tail))


@np.errstate(all="ignore")
def standardise(total: Any, variance: Any, jump: Any) -> Any:
    """Turn a sum into a z-score that stays honest when a few surprises make up the sum.

    `jump` is the size of one surprise: the scale b in Bernstein's inequality, which adds
    |total| b / 3 to the variance. The plain z-score is kept wherever that would change its square
    by under 1/4.
    """
    squared = np.square(total)
    plain, guarded = squared / variance, squared / (variance + abs(total) * jump / 3)
    return np.where(total == 0, 0.0, np.sqrt(np.minimum(plain, guarded + 0.25)))


def two_sided_pvalue(z: float, df: float) -> float:
    return float(2 * special.stdtr(df, -abs(z)))


def brownian_range_tail(z: float, df: float) -> float:
    """Return the chance that standard Brownian motion on [0, 1] has a range above z (Feller 1951).

    Student's tail in place of the normal one averages over an estimated variance.
    """
    if z < 0.2:
        return 1.0
    tails = special.ndtr(-z * _TERMS) if df == math.inf else special.stdtr(df, -z * _TERMS)
    terms = _FACTORS * tails
    # With heavy tails the series converges slowly; halving its last term speeds that up.
    return min(max(float(terms.sum() - terms[-1] / 2), two_sided_pvalue(z, df)), 1.0)


def tube_critical_value(neighbours: Floats, alpha: float) -> float:
    """Return a bound that a chain of standard normals, in absolute value, passes with chance alpha.

    `neighbours` holds the correlation of each with the next. This is Naiman's (1986) tube bound.
    """
    length = float(np.arccos(neighbours.clip(-1, 1)).sum())
    bound = float(critical_value(alpha / 2))
    for _ in range(6):
        chance = math.erfc(bound / math.sqrt(2)) + length / math.pi * math.exp(-(bound**2) / 2)
        bound = math.sqrt(bound**2 + 2 * math.log(chance / alpha))
    return min(bound, float(critical_value(alpha / 2 / (len(neighbours) + 1))))


def absolute_sum_quantile(spread: Floats, correlation: Floats | None, tail: float) -> float:
    """Return a high quantile of the summed absolute values of centred normals.

    A shifted gamma law matches their mean, variance and skewness; its tail errs on the safe side.
    """
    mean = HALF_NORMAL_MEAN * spread.sum()
    if not mean:
        return 0.0
    if correlation is None:
        variance = (1 - 2 / math.pi) * spread @ spread
    else:
        shared = np.sqrt(1 - correlation**2) + correlation * np.arcsin(correlation) - 1
        variance = 2 / math.pi * spread @ shared @ spread
    # One half-normal has skewness 0.995, which is 1.32 times its coefficient of variation.
    skewness = max(1.32 * math.sqrt(variance) / mean, (spread**3).sum() / (spread @ spread) ** 1.5)
    shape = 4 / skewness**2
    return float(mean + math.sqrt(variance / shape) * (special.gammainccinv(shape, tail) - shape))


def folded_normal_location(folded: float, spread: float) -> float:
    """Invert the folded normal's mean: find the m >= 0 at which E|m + spread Z| is `folded`."""
    if folded <= HALF_NORMAL_MEAN * spread:
        return 0.0
    if folded > 8 * spread:
        return folded
    target = mean = folded / spread
    # The function is convex, so Newton's method closes in from above.
    for _ in range(20):
        slope = math.erf(mean / math.sqrt(2))
        step = (mean * slope + HALF_NORMAL_MEAN * math.exp(-(mean**2) / 2) - target) / slope
        mean -= step
        if step < 1e-8:
            break
    return mean * spread


def clopper_pearson(rate: Floats, cases: Floats, tail: float) -> tuple[Floats, Floats]:
    """Return Clopper and Pearson's interval for rates, where `cases` need not be whole."""
    events, misses = rate * cases, (1 - rate) * cases
    low = np.where(events > 0, special.betaincinv(events, misses + 1, tail), 0)
    high = np.where(misses > 0, 1 - special.betaincinv(misses, events + 1, tail), 1)
    return np.minimum(low, rate), np.maximum(high, rate)


def binomial_mean_deviation(cases: Floats, rate: Floats) -> Floats:
    """Return E|X / n - p| for a binomial X, by de Moivre's formula."""
    rate = np.maximum(np.minimum(rate, 1 - rate), 0)
    above = np.floor(cases * rate) + 1
    rest = cases - above + 1
    logged = special.xlogy(above, rate) + special.xlog1py(rest, -rate) - special.betaln(above, rest)
    return np.asarray(2 * np.exp(logged) / cases)

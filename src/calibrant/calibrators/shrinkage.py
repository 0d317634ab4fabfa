"""Empirical Bayes for one set of groups: learn how much they differ, and shrink each by that."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from calibrant.core.arrays import Floats

# How far groups may differ, as standard deviations that double: in logits, and in slope.
_LEVELS = (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_SLOPES = (0, 0.05, 0.1, 0.2, 0.4, 0.8)
# The share of groups that differ at all: every one, some, or a rare few.
_SHARES = np.array([1, 0.1, 0.01])
_SHARE_BELIEFS = np.array([0.6, 0.3, 0.1])

_LEVEL_VARIANCE, _SLOPE_VARIANCE = (
    np.square(grid).reshape(-1, 1)[1:] for grid in np.meshgrid(_LEVELS, _SLOPES)
)


class Likelihood(NamedTuple):
    """Each group's log likelihood as a parabola: its gradient at 0, and minus its curvature."""

    level: Floats
    slope: Floats
    level_level: Floats
    level_slope: Floats
    slope_slope: Floats


class Beliefs(NamedTuple):
    """The log Bayes factor of any differences against none, and each prior's chance by group."""

    evidence: float
    chances: Floats


def weigh_priors(seen: Likelihood) -> Beliefs:
    """Weigh normal priors of every size, each for all groups or for only a few."""
    levels, slopes, determinant = _modes(seen)
    log_factor = (levels * seen.level + slopes * seen.slope - np.log(determinant)) / 2
    shares = _SHARES[:, None, None]
    differing = np.log(shares) + log_factor
    with np.errstate(divide="ignore"):
        either = np.logaddexp(differing, np.log1p(-shares))
    priors = either.sum(axis=2) + np.log(_SHARE_BELIEFS / len(levels))[:, None]
    chances = np.einsum("sp,spg->pg", softmax(priors), np.exp(differing - either))
    return Beliefs(float(logsumexp(priors)), chances)


def shrink(seen: Likelihood, beliefs: Beliefs) -> tuple[Floats, Floats]:
    """Average each group's level and slope over the priors."""
    levels, slopes, _ = _modes(seen)
    return (beliefs.chances * levels).sum(axis=0), (beliefs.chances * slopes).sum(axis=0)


def _modes(seen: Likelihood) -> tuple[Floats, Floats, Floats]:
    """Solve for the likeliest level and slope, with a row a prior and a column a group."""
    a, b = _LEVEL_VARIANCE, _SLOPE_VARIANCE
    firm_level, firm_slope = 1 + a * seen.level_level, 1 + b * seen.slope_slope
    determinant = firm_level * firm_slope - a * b * seen.level_slope**2
    # Only rounding could take it lower.
    determinant = np.maximum(determinant, firm_level + firm_slope - 1)
    levels = a * (firm_slope * seen.level - b * seen.level_slope * seen.slope) / determinant
    slopes = b * (firm_level * seen.slope - a * seen.level_slope * seen.level) / determinant
    return levels, slopes, determinant

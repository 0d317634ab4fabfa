"""The bins that a verdict rests on."""

import numpy as np

from calibrant.core.arrays import Ints
from calibrant.core.bins import as_starts
from calibrant.core.logistic import logit, sigmoid
from calibrant.inference.residuals import Gaps, Residuals

# A bin holds at least this many cases' worth of information.
LEAST_CASES = 10
MOST_MASS_BINS = 50
_LOGIT_RANGE = 12


def mass_bin_count(effective_cases: float) -> int:
    """Grow with the cube root of the data, so that noise and lost detail shrink together."""
    return min(max(round(effective_cases ** (1 / 3) / 2), 3), MOST_MASS_BINS)


def adaptive_starts(residuals: Residuals, detail: int = 1) -> Ints:
    """Cut at quantiles, and at whole logits wherever the quantiles leave a stretch uncut.

    Quantiles alone bury a thin tail, and fixed edges alone bury a rare event. `detail` multiplies
    the number of both.
    """
    tally = residuals.tally
    cases = float(residuals.whole.effective_cases[0])
    quantiles = tally.starts(detail * mass_bin_count(cases), "mass")
    steps = np.arange(-_LOGIT_RANGE * detail, _LOGIT_RANGE * detail + 1) / detail
    distance = np.abs(steps[:, None] - logit(tally.forecast[quantiles[1:]]))
    uncut = steps[distance.min(axis=1, initial=np.inf) > 0.5 / detail]
    candidates = np.append(quantiles, np.searchsorted(tally.forecast, sigmoid(uncut)))
    starts = as_starts(candidates, len(tally.forecast))

    least = LEAST_CASES * tally.total / cases * (1 - 1e-9)
    kept, cut_at = [0], 0.0
    last = tally.total - least
    weights = tally.cumulative_weight[starts[1:] - 1].tolist()
    for start, below in zip(starts[1:].tolist(), weights, strict=True):
        if cut_at + least <= below <= last:
            kept.append(start)
            cut_at = below
    return np.array(kept, np.intp)


def populous_starts(gaps: Gaps, least: float) -> Ints:
    """Merge bins until each expects enough of both outcomes."""
    rate = gaps.predicted / gaps.weight
    expected = gaps.effective_cases * np.stack([rate, 1 - rate])
    below = np.cumsum(expected, axis=1)
    kept, cut_at = [0], np.zeros(2)
    for start, sums in zip(gaps.starts[1:], below.T[:-1], strict=True):
        if min(*(sums - cut_at), *(below[:, -1] - sums)) >= least * (1 - 1e-6):
            kept.append(start)
            cut_at = sums
    return np.array(kept, np.intp)

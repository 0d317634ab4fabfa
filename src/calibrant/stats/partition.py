"""The bins that a verdict rests on."""

from functools import cache

import numpy as np

from calibrant.core.arrays import Floats, Ints, logit, sigmoid
from calibrant.stats.bins import EXACT_ENTRIES, as_starts, roundest_between
from calibrant.stats.cells import CellTally
from calibrant.stats.residuals import Gaps, Residuals

# A bin holds at least this many cases' worth of information.
LEAST_CASES = 10
MOST_MASS_BINS = 50
_LOGIT_RANGE = 12


def mass_bin_count(effective_sample_size: float) -> int:
    """Grow with the cube root of the data, so that noise and lost detail shrink together."""
    return min(max(round(effective_sample_size ** (1 / 3) / 2), 3), MOST_MASS_BINS)


def adaptive_starts(residuals: Residuals, detail: int = 1) -> Ints:
    """Cut at quantiles, and at whole logits wherever the quantiles leave a stretch uncut.

    Quantiles alone bury a thin tail, and fixed edges alone bury a rare event. `detail` multiplies
    the number of both. In a sample so large that a stream would pool it, each cut moves a little,
    to an edge of the grid, so that pooled rows fall in the same bins as the rows themselves.
    """
    tally = residuals.tally
    cases = float(residuals.whole.effective_sample_size[0])
    n_bins, on_grid = detail * mass_bin_count(cases), max(tally.n, tally.part_of) > EXACT_ENTRIES
    if on_grid:
        quantiles = _round_quantiles(tally, n_bins)
    else:
        quantiles = tally.forecast[tally.starts(n_bins, "mass")[1:]]
    steps, logits = _logit_steps(detail, on_grid)
    distance = np.abs(logits[:, None] - logit(quantiles))
    uncut = steps[distance.min(axis=1, initial=np.inf) > 0.5 / detail]
    starts = as_starts(
        tally.forecast.searchsorted(np.append(quantiles, uncut)), len(tally.forecast)
    )

    least = LEAST_CASES * tally.total / cases * (1 - 1e-9)
    kept, cut_at = [0], 0.0
    last = tally.total - least
    weights = tally.cumulative_weight[starts[1:] - 1].tolist()
    for start, below in zip(starts[1:].tolist(), weights, strict=True):
        if cut_at + least <= below <= last:
            kept.append(start)
            cut_at = below
    return np.array(kept, np.intp)


def _round_quantiles(tally: CellTally, n_bins: int) -> Floats:
    """Cut within a quarter of a bin of each quantile or, where a tie fills that, beside the tie."""
    below, forecast = tally.cumulative_weight, tally.forecast
    # The margin keeps a weight that lies on an edge on one side, whatever the weights' scale.
    reach = (np.arange(3, 4 * n_bins - 2, 2) * (1 - 1e-12)) * (below[-1] / n_bins / 4)
    cell = below.searchsorted(reach)
    low, high = cell[::2], cell[1::2]
    if (tied := low == high).any():
        middle = below[low] - tally.weight[low] / 2
        high = high + (tied & (middle < (reach[::2] + reach[1::2]) / 2))
        inside = (high > 0) & (high < len(below))
        low, high = np.where(tied, high - 1, low)[inside], high[inside]
    return roundest_between(forecast[low], forecast[high]) if len(low) else np.zeros(0)


@cache
def _logit_steps(detail: int, on_grid: bool) -> tuple[Floats, Floats]:
    steps = np.arange(-_LOGIT_RANGE * detail, _LOGIT_RANGE * detail + 1) / detail
    if not on_grid:
        return sigmoid(steps), steps
    edges = roundest_between(sigmoid(steps - 0.125 / detail), sigmoid(steps + 0.125 / detail))
    return edges, logit(edges)


def populous_starts(gaps: Gaps, least: float) -> Ints:
    """Merge bins until each expects enough of both outcomes."""
    rate = gaps.predicted / gaps.weight
    expected = gaps.effective_sample_size * np.stack([rate, 1 - rate])
    below = np.cumsum(expected, axis=1)
    kept, cut_at = [0], np.zeros(2)
    for start, sums in zip(gaps.starts[1:], below.T[:-1], strict=True):
        if min(*(sums - cut_at), *(below[:, -1] - sums)) >= least * (1 - 1e-6):
            kept.append(start)
            cut_at = sums
    return np.array(kept, np.intp)

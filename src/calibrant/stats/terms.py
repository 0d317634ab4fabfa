"""Each cell's part in the sums of residuals, and those sums over any bins."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from calibrant.core.arrays import Floats, Ints, blocks_of
from calibrant.stats.cells import CellTally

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


class Terms:
    """A large tally keeps only the sums of short blocks, so that new bins cost no pass over it."""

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

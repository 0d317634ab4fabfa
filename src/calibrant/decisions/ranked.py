"""The event rate among the highest forecasts, which needs only their order."""

from dataclasses import dataclass, replace

import numpy as np

from calibrant.core.arrays import Array, Floats, blocks_of
from calibrant.core.result import Estimate, Result
from calibrant.decisions.benefit import sums_from_each
from calibrant.stats.bins import as_starts
from calibrant.stats.cells import CellTally, Clusters, merged
from calibrant.stats.residuals import Residuals
from calibrant.stats.tails import ALPHA

_FEWEST_CUTS, _MOST_CUTS, _CASES_A_CUT = 100, 1_000, 500
_CUTS_AT_THE_TOP = 24
_CUTS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class TopCurve(Result):
    """For falling `thresholds`: the `share` of cases that reach each, and their event `rate`.

    `low` and `high` are 95% intervals, each for its own point.
    """

    thresholds: Floats
    share: Floats
    rate: Floats
    low: Floats
    high: Floats


class Top:
    """The cases from one threshold up."""

    def __init__(self, residuals: Residuals, first: int) -> None:
        tally = residuals.tally
        self._gaps = residuals.binned(np.array([0, first] if first else [0])).detached()
        self.share = float(self._gaps.weight[-1] / tally.total)
        self.cases = int(tally.cases[first:].sum())

    def rate(self, tail: float = ALPHA / 2) -> Estimate:
        """Bound the event rate, with chance `tail` of erring on either side."""
        low, high = self._gaps.rate_bounds(tail)
        rate = self._gaps.observed[-1] / self._gaps.weight[-1]
        return Estimate(float(rate), float(low[-1]), float(high[-1]))


def tops_at(tally: CellTally, thresholds: Floats) -> list[Top]:
    """Take the cases from each of the falling `thresholds` up. Each must be some row's score."""
    cells = np.searchsorted(tally.forecast, thresholds)
    starts = as_starts(cells, len(tally.forecast))
    # A score says nothing about the variance of its outcome, so all are given the same.
    steps = replace(merged(tally, starts), forecast=np.full(len(starts), 0.5))
    tops = []
    for batch in blocks_of(len(cells), _CUTS_AT_ONCE):
        firsts = np.searchsorted(starts, cells[batch]).tolist()
        clusters = steps.clusters and _pooled_outside(steps.clusters, firsts[-1], firsts[0])
        residuals = Residuals(replace(steps, clusters=clusters))
        tops += [Top(residuals, first) for first in firsts]
    return tops


def _pooled_outside(entries: Clusters, lowest: int, highest: int) -> Clusters:
    """Pool each cluster's entries beyond these cuts, so that a cut costs no pass over all rows."""

    def pooled(rows: slice, cell: int) -> list[Array]:
        cluster, weight, events = (part[rows] for part in columns[1:])
        weight, events = np.bincount(cluster, weight), np.bincount(cluster, events)
        held = np.flatnonzero(weight > 0)
        return [np.full(len(held), cell), held, weight[held], events[held]]

    columns = entries.cell, entries.cluster, entries.weight, entries.events
    first, stop = np.searchsorted(entries.cell, [lowest, highest])
    between = [part[first:stop] for part in columns]
    parts = pooled(slice(first), 0), between, pooled(slice(stop, None), highest)
    joined: list[Array] = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return Clusters(*joined)


def cuts_of(tally: CellTally) -> Floats:
    """Choose falling thresholds by rank, so that 0.99 and 0.999999 are told apart like any two."""
    reached = sums_from_each(tally.cases)[-2::-1]
    # With clusters, each cut costs a pass over them.
    wanted = tally.n // _CASES_A_CUT if tally.clusters is None else 0
    even = np.linspace(0, tally.n, min(max(wanted, _FEWEST_CUTS), _MOST_CUTS) + 1)[1:]
    sizes = np.append(even, np.geomspace(min(20, tally.n), tally.n, _CUTS_AT_THE_TOP))
    return tally.forecast[::-1][np.unique(np.searchsorted(reached, sizes.round()))]


def curve_of(thresholds: Floats, tops: list[Top]) -> TopCurve:
    rate, low, high = np.array([list(vars(top.rate()).values()) for top in tops]).T
    return TopCurve(thresholds, np.array([top.share for top in tops]), rate, low, high)

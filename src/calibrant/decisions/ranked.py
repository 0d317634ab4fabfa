"""The event rate among the highest forecasts, which needs only their order."""

from dataclasses import dataclass, replace

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.result import Estimate, Result
from calibrant.core.sample import Sample
from calibrant.decisions.benefit import sums_from_each
from calibrant.inference.residuals import Gaps, Residuals
from calibrant.inference.tails import ALPHA
from calibrant.tally import Tally, tally_of

_FEWEST_CUTS, _MOST_CUTS, _CASES_A_CUT = 100, 1_000, 500
_CUTS_AT_THE_TOP = 24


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

    def __init__(self, tally: Tally, first: int) -> None:
        self._gaps: Gaps = Residuals(tally).binned(np.unique([0, first]))
        self.share = float(self._gaps.weight[-1] / tally.total)
        self.cases = int(tally.cases[first:].sum())

    def rate(self, tail: float = ALPHA / 2) -> Estimate:
        """Bound the event rate, with chance `tail` of erring on either side."""
        low, high = self._gaps.rate_bounds(tail)
        rate = self._gaps.observed[-1] / self._gaps.weight[-1]
        return Estimate(float(rate), float(low[-1]), float(high[-1]))


def tops_at(sample: Sample, thresholds: Floats) -> list[Top]:
    """Take the cases from each of the falling `thresholds` up. Each must be some row's score."""
    step = np.searchsorted(thresholds[::-1], sample.forecast, side="right")
    tally = tally_of(sample._replace(forecast=step * 1.0))
    firsts = np.searchsorted(tally.forecast, np.arange(len(thresholds), 0, -1))
    # A score says nothing about the variance of its outcome, so all are given the same.
    tally = replace(tally, forecast=np.full(len(tally.forecast), 0.5))
    return [Top(tally, first) for first in firsts]


def cuts_of(sample: Sample) -> Floats:
    """Choose falling thresholds by rank, so that 0.99 and 0.999999 are told apart like any two."""
    tally = tally_of(sample)
    reached = sums_from_each(tally.cases)[-2::-1]
    # With clusters, each cut costs a pass over the rows.
    wanted = tally.n // _CASES_A_CUT if sample.cluster is None else 0
    even = np.linspace(0, tally.n, min(max(wanted, _FEWEST_CUTS), _MOST_CUTS) + 1)[1:]
    sizes = np.append(even, np.geomspace(min(20, tally.n), tally.n, _CUTS_AT_THE_TOP))
    return tally.forecast[::-1][np.unique(np.searchsorted(reached, sizes.round()))]


def curve_of(thresholds: Floats, tops: list[Top]) -> TopCurve:
    rate, low, high = np.array([list(vars(top.rate()).values()) for top in tops]).T
    return TopCurve(thresholds, np.array([top.share for top in tops]), rate, low, high)

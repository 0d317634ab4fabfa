"""Rules that select the highest forecasts: a fixed share, or those of a certified accuracy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from calibrant.core.arrays import Array, Floats, blocks_of
from calibrant.core.result import Estimate, Result, Undefined
from calibrant.data.forecasts import Scale
from calibrant.data.sample import Sample
from calibrant.decisions.benefit import sums_from_each
from calibrant.decisions.checks import Check, all_above, mean_of
from calibrant.policy.rules import Abstention, Capacity, hash_below, id_hashes
from calibrant.stats.bins import as_starts
from calibrant.stats.cells import CellTally, Clusters, merged, tally_of
from calibrant.stats.criteria import Criteria
from calibrant.stats.residuals import Residuals

_MIN_CUTS, _MAX_CUTS, _CASES_A_CUT = 100, 1_000, 500
_CUTS_AT_THE_TOP = 24
_CUTS_AT_ONCE = 16

# Most of the chance of error goes to a few starts, spaced by ratio: nobody knows beforehand how
# many cases the first certificate will take. The rest lets any cut-off begin anew.
_STARTS, _FOR_STARTS = 6, 0.8
_NO_CUT_OFF = "No cut-off could be certified."


@dataclass(frozen=True, eq=False)
class TopCurve(Result):
    """For falling `thresholds`: the `share` of cases that reach each, and their event `rate`.

    `low` and `high` are intervals, each for its own point.
    """

    thresholds: Floats
    share: Floats
    rate: Floats
    low: Floats
    high: Floats


class Selection:
    """The cases from one threshold up."""

    def __init__(self, residuals: Residuals, first: int) -> None:
        tally = residuals.tally
        self._gaps = residuals.binned(np.array([0, first] if first else [0])).detached()
        self.share = float(self._gaps.weight[-1] / tally.total)
        self.cases = int(tally.cases[first:].sum())

    def rate(self, tail: float) -> Estimate:
        """Bound the event rate, with chance `tail` of erring on either side."""
        low, high = self._gaps.rate_bounds(tail)
        rate = self._gaps.observed[-1] / self._gaps.weight[-1]
        return Estimate(float(rate), float(low[-1]), float(high[-1]))


def selections_at(tally: CellTally, thresholds: Floats) -> list[Selection]:
    """Take the cases from each of the falling `thresholds` up. Each must be some row's score."""
    cells = np.searchsorted(tally.forecast, thresholds)
    starts = as_starts(cells, len(tally.forecast))
    # A score says nothing about the variance of its outcome, so all are given the same.
    steps = replace(merged(tally, starts), forecast=np.full(len(starts), 0.5))
    selections = []
    for batch in blocks_of(len(cells), _CUTS_AT_ONCE):
        firsts = np.searchsorted(starts, cells[batch]).tolist()
        clusters = steps.clusters and _pooled_outside(steps.clusters, firsts[-1], firsts[0])
        residuals = Residuals(replace(steps, clusters=clusters))
        selections += [Selection(residuals, first) for first in firsts]
    return selections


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


def thresholds_of(tally: CellTally) -> Floats:
    """Choose falling thresholds by rank, so that 0.99 and 0.999999 are told apart like any two."""
    reached = sums_from_each(tally.cases)[-2::-1]
    # With clusters, each cut costs a pass over them.
    wanted = tally.n // _CASES_A_CUT if tally.clusters is None else 0
    even = np.linspace(0, tally.n, min(max(wanted, _MIN_CUTS), _MAX_CUTS) + 1)[1:]
    sizes = np.append(even, np.geomspace(min(20, tally.n), tally.n, _CUTS_AT_THE_TOP))
    return tally.forecast[::-1][np.unique(np.searchsorted(reached, sizes.round()))]


def curve_of(thresholds: Floats, selections: list[Selection], alpha: float) -> TopCurve:
    rate, low, high = np.array(
        [list(vars(selection.rate(alpha / 2)).values()) for selection in selections]
    ).T
    return TopCurve(
        thresholds, np.array([selection.share for selection in selections]), rate, low, high
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class CapacityCheck(Check):
    """`precision` is the event rate among the cases acted on, and `caught` their share of events.

    Each of the `tied` cases at the threshold counts in part, as if they were drawn by lot.
    """

    rule: Capacity
    capacity: float
    tied: int
    precision: Estimate
    base_rate: float
    caught: float
    curve: TopCurve


def check_capacity(
    sample: Sample, capacity: float, scale: Scale, ids: Array | None, criteria: Criteria
) -> CapacityCheck:
    tally, alpha = criteria.applied_to(tally_of(sample)), criteria.alpha
    cell, share, _ = fill(tally.weight, capacity * tally.total)
    threshold = float(tally.forecast[cell])
    tied = sample.forecast == threshold
    cut = hash_below(share) if ids is None else _exact_cut(sample, ids, tied, share)

    part = np.where(tied, share, sample.forecast > threshold)
    weight = part if sample.sampling_weight is None else part * sample.sampling_weight
    taken = sample._replace(sampling_weight=weight).take(part > 0)
    (top,) = selections_at(criteria.applied_to(tally_of(taken)), np.array([threshold]))
    precision = top.rate(alpha / 2)
    rate, cuts = tally.base_rate, thresholds_of(tally)
    caught = mean_of(part * sample.outcome, sample) / rate if rate else Undefined("No events.")
    return CapacityCheck(
        rule=Capacity(threshold, share, cut, scale),
        threshold=threshold,
        n=sample.n,
        confidence=criteria.confidence,
        pays=all_above([precision], rate),
        capacity=capacity,
        tied=int(tally.cases[cell]),
        precision=precision,
        base_rate=rate,
        caught=caught,
        curve=curve_of(cuts, selections_at(tally, cuts), alpha),
    )


def fill(weight: Floats, room: float) -> tuple[int, float, float]:
    """Take cells from the top. Give the last, the share of it that fits, and the room it finds."""
    reached = sums_from_each(weight)
    # The margin keeps 7% of 100, which is 7.000000000000001, from reaching an eighth row.
    cell = max(int((reached >= room * (1 - 1e-12)).sum()) - 1, 0)
    left = float(room - reached[cell + 1])
    return cell, min(round(left / float(weight[cell]), 12), 1.0), left


def _exact_cut(sample: Sample, ids: Array, tied: Array, share: float) -> str:
    """Cut the hashes so that these very rows give the share, and not only rows like them."""
    hashes = id_hashes(ids, len(tied), np.flatnonzero(tied))
    order = np.argsort(hashes)
    weight = np.ones(len(order)) if sample.weight is None else sample.weight[tied][order]
    taken = np.count_nonzero(np.cumsum(weight) - weight / 2 <= share * weight.sum())
    return hash_below(1) if taken == len(order) else str(hashes[order[taken]])


@dataclass(frozen=True, eq=False, kw_only=True)
class AbstentionCheck(Check):
    """The share of cases `answered`, and their `accuracy` on these rows.

    With the stated `confidence`, accuracy on new cases like these is at least `min_accuracy`.
    That takes `fewest_cases` at the very least, all of them right.
    """

    rule: Abstention
    min_accuracy: float
    answered: float
    accuracy: float
    accuracy_of_all: float
    fewest_cases: int
    curve: TopCurve


def check_abstention(
    sample: Sample, target: float, scale: Scale, top_label: bool, criteria: Criteria
) -> AbstentionCheck:
    """Certify a cut-off by learn-then-test (Angelopoulos, Bates, Candès, Jordan, Lei 2021).

    Cut-offs are tried from the strictest down, with exact binomial bounds. Each has its own part of
    the chance of error and, if certified, hands all that it holds to the next (the fallback
    procedure of Wiens 2003).
    """
    tally, alpha = criteria.applied_to(tally_of(sample)), criteria.alpha
    cuts = thresholds_of(tally)
    selections = selections_at(tally, cuts)
    curve = curve_of(cuts, selections, alpha)
    fewest = math.ceil(math.log(alpha) / math.log(target))
    best = max(_certified(selections, target, fewest, alpha), default=None)
    threshold: float
    accuracy: float
    if best is None:
        threshold, answered, accuracy = (
            Undefined(_NO_CUT_OFF, math.inf),
            0.0,
            Undefined(_NO_CUT_OFF),
        )
        pays = False if (curve.high < target).all() else None
    else:
        threshold, answered, accuracy = (float(of[best]) for of in (cuts, curve.share, curve.rate))
        pays = True
    return AbstentionCheck(
        rule=Abstention(None if best is None else threshold, scale, top_label),
        threshold=threshold,
        n=sample.n,
        confidence=criteria.confidence,
        pays=pays,
        min_accuracy=target,
        answered=answered,
        accuracy=accuracy,
        accuracy_of_all=float(curve.rate[-1]),
        fewest_cases=fewest,
        curve=curve,
    )


def _certified(
    selections: list[Selection], target: float, fewest: int, alpha: float
) -> Iterator[int]:
    held = 0.0
    for place, own in enumerate(
        _alpha_spending(np.array([selection.cases for selection in selections]), fewest)
    ):
        held += alpha * own
        if held and selections[place].rate(held).low >= target:
            yield place
        else:
            held = 0.0


def _alpha_spending(cases: Floats, fewest: int) -> Floats:
    """Share out the chance of error, by the number of cases alone and never by their outcomes."""
    able = cases >= fewest
    if not able.any():
        return np.zeros(len(cases))
    sizes = np.geomspace(min(2 * fewest, cases[-1]), cases[-1], _STARTS + 1)[:-1]
    starts = np.bincount(np.searchsorted(cases, sizes.round()), minlength=len(cases)) / _STARTS
    return np.asarray(_FOR_STARTS * starts + (1 - _FOR_STARTS) * able / able.sum())

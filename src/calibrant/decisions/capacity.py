"""Acting on a fixed share of the cases, the highest first."""

from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Array, Floats
from calibrant.core.result import Estimate, Undefined
from calibrant.data.forecasts import Scale
from calibrant.data.sample import Sample
from calibrant.decisions.benefit import sums_from_each
from calibrant.decisions.checks import Check, all_above
from calibrant.decisions.crossing import mean_of
from calibrant.decisions.ranked import TopCurve, curve_of, cuts_of, tops_at
from calibrant.policy.rules import Capacity, hash_below, id_hashes
from calibrant.stats.cells import tally_of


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
    sample: Sample, capacity: float, scale: Scale, ids: Array | None
) -> CapacityCheck:
    tally = tally_of(sample)
    cell, share, _ = fill(tally.weight, capacity * tally.total)
    threshold = float(tally.forecast[cell])
    tied = sample.forecast == threshold
    cut = hash_below(share) if ids is None else _exact_cut(sample, ids, tied, share)

    part = np.where(tied, share, sample.forecast > threshold)
    weight = part if sample.sampling_weight is None else part * sample.sampling_weight
    taken = sample._replace(sampling_weight=weight).take(part > 0)
    precision = tops_at(tally_of(taken), np.array([threshold]))[0].rate()
    rate, cuts = tally.base_rate, cuts_of(tally)
    caught = mean_of(part * sample.outcome, sample) / rate if rate else Undefined("No events.")
    return CapacityCheck(
        rule=Capacity(threshold, share, cut, scale),
        threshold=threshold,
        n=sample.n,
        pays=all_above([precision], rate),
        capacity=capacity,
        tied=int(tally.cases[cell]),
        precision=precision,
        base_rate=rate,
        caught=caught,
        curve=curve_of(cuts, tops_at(tally, cuts)),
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

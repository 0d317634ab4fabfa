"""Which slices are in alarm, since when, and by how much."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibrant.audits.judgement import Fault
from calibrant.core.arrays import Floats
from calibrant.core.result import Result
from calibrant.core.wording import percent, points
from calibrant.monitor.history import WHOLE, SliceKey
from calibrant.monitor.summary import (
    CASES,
    LEAST,
    MOST,
    OBSERVED,
    PREDICTED,
    SQUARES,
    UNLABELLED,
    VARIANCE,
    WEIGHT,
)
from calibrant.stats.tails import ALPHA

# The sizes of shift, in logits, that are bet on.
_SHIFTS = 4.8 / 2.0 ** np.arange(11)
# Half of the stake goes on faults that begin within this many periods, and half of the slices'
# risk to this many slices. The rest never runs out.
_HORIZON = 100
_USUAL_SLICES = 20

_FAULTS = Fault.TOO_LOW, Fault.TOO_HIGH, Fault.TOO_TIMID, Fault.TOO_CONFIDENT
_SLICES_AT_ONCE = 16


def thresholds(slices: int) -> Floats:
    """Return the log evidence that raises an alarm: for the whole, then each slice by age."""
    return np.asarray(-np.log(ALPHA / 2 * np.append(1, _stakes(slices - 1, _USUAL_SLICES))))


def log_payouts(table: Floats, tolerance: float) -> Floats:
    """Turn summaries (period, slice, column) into log payouts (period, slice, fault, shift).

    The faults are: too low, too high, too timid and too confident.
    """
    excess = np.stack([table[..., LEAST], -table[..., MOST]], axis=-1)
    excess -= tolerance * table[..., WEIGHT, None, None]
    # A period that happens to lack a rare, heavy kind of row would understate its variance.
    weight = table[..., WEIGHT, None]
    usual = table[..., VARIANCE].cumsum(axis=0) / weight.cumsum(axis=0).clip(1e-300)
    variance = np.maximum(table[..., VARIANCE], usual * weight)
    variance += 2 / 3 * tolerance * table[..., SQUARES, None]
    payouts = excess[..., None] * _SHIFTS - variance[..., None, None] * _SHIFTS**2 / 2
    return np.asarray(payouts.reshape(*table.shape[:-1], 4, len(_SHIFTS)))


def log_wealth(payouts: Floats) -> Floats:
    """Run every bet from every start. Betting on late starts keeps an old watch quick."""
    stakes = np.log(_stakes(len(payouts), _HORIZON) / (4 * len(_SHIFTS)))
    running = payouts.cumsum(axis=0)
    placed = stakes.reshape(-1, *[1] * (payouts.ndim - 1)) - (running - payouts)
    return np.asarray(running + np.logaddexp.accumulate(placed, axis=0))


def log_total(wealth: Floats) -> Floats:
    """Add the bets up, over their last two axes."""
    top = wealth.max(axis=(-2, -1), keepdims=True)
    return np.asarray(top[..., 0, 0] + np.log(np.exp(wealth - top).sum(axis=(-2, -1))))


def _stakes(count: int, half: int) -> Floats:
    """Return the first terms of a series that sums to 1, half of it in the first `half` terms."""
    place = np.arange(count, dtype=np.float64) + half
    return half / (place * (place + 1))


@dataclass(frozen=True)
class Alarm(Result):
    """A gap that is surely beyond the tolerance.

    `where` is empty for the whole. `gap`, `predicted` and `observed` cover the periods from
    `began`, an estimate, to `until`. The alarm went off in `raised`, and stays until acknowledged.
    """

    where: dict[str, str | None]
    fault: Fault
    gap: float
    predicted: float
    observed: float
    began: str
    raised: str
    until: str
    log_evidence: float

    @property
    def label(self) -> str:
        named = (f"{column} = {value or '(missing)'}" for column, value in self.where.items())
        return ", ".join(named) or "overall"

    def __str__(self) -> str:
        place = f"In {self.label}," if self.where else "Overall,"
        levels = f"predicted {percent(self.predicted)}, happened {percent(self.observed)}"
        detail = f" ({levels})" if self.fault in _FAULTS[:2] else ""
        return (
            f"{place} forecasts were {self.fault} by {points(self.gap)} points{detail}, from about "
            f"{self.began} to {self.until}. The alarm went off in {self.raised}."
        )


def find_alarms(
    table: Floats, periods: list[str], slices: list[SliceKey], tolerance: float
) -> tuple[Alarm, ...]:
    """Return the alarms of one watch, the whole's first and then the strongest."""
    if not periods:
        return ()
    # A slice's share of the risk follows from its age, so new ones cost old ones nothing.
    seen = table[:, :, CASES] > 0
    age = seen.argmax(axis=0).tolist()
    watched = sorted(
        np.flatnonzero(seen.any(axis=0)), key=lambda i: (i > 0, age[i], str(slices[i]))
    )
    bars = thresholds(len(watched))

    def alarms() -> Iterator[Alarm]:
        for first in range(0, len(watched), _SLICES_AT_ONCE):
            some = watched[first : first + _SLICES_AT_ONCE]
            payouts = log_payouts(table[:, some], tolerance)
            wealth = log_wealth(payouts)
            lead = log_total(wealth) - bars[first : first + len(some)]
            for i in np.flatnonzero(lead.max(axis=0) >= 0):
                bets = payouts[:, i], wealth[:, i], lead[:, i]
                yield _describe(slices[some[i]], table[:, some[i]], periods, *bets)

    return tuple(sorted(alarms(), key=lambda alarm: (bool(alarm.where), -alarm.log_evidence)))


def _describe(
    key: SliceKey, rows: Floats, periods: list[str], payouts: Floats, wealth: Floats, lead: Floats
) -> Alarm:
    raised, peak = int((lead >= 0).argmax()), int(lead.argmax())
    fault, shift = np.unravel_index(wealth[peak].argmax(), wealth[peak].shape)
    # The fault began where the best bet's running payout was last at its lowest.
    running = np.append(0, payouts[:peak, fault, shift].cumsum())
    began = peak - int(running[::-1].argmin())
    rows = rows[began : peak + 1]
    labelled = (rows[:, CASES] - rows[:, UNLABELLED]).clip(1e-9)
    predicted, observed = (
        float(np.average(rows[:, c], weights=labelled)) for c in (PREDICTED, OBSERVED)
    )
    least, most, weight = rows.sum(axis=0)[[LEAST[1], MOST[1], WEIGHT]]
    gap = abs(predicted - observed) if fault < 2 else float(max(least, -most) / weight)
    where = {} if key == WHOLE else {key[0]: key[1]}
    when = periods[began], periods[raised], periods[peak]
    return Alarm(where, _FAULTS[fault], gap, predicted, observed, *when, float(wealth[peak].max()))

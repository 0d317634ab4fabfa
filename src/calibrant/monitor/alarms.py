"""Which slices are in alarm, since when, and by how much."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibrant.audits.judgement import Fault
from calibrant.core.arrays import Floats
from calibrant.core.result import Result
from calibrant.core.wording import percent, points
from calibrant.monitor.evidence import log_payouts, log_total, log_wealth, thresholds
from calibrant.monitor.history import WHOLE, SliceKey
from calibrant.monitor.summary import CASES, LEAST, MOST, OBSERVED, PREDICTED, UNLABELLED, WEIGHT

_FAULTS = Fault.TOO_LOW, Fault.TOO_HIGH, Fault.TOO_TIMID, Fault.TOO_CONFIDENT
_SLICES_AT_ONCE = 16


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

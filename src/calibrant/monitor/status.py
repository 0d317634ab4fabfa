"""A monitor's answer, in numbers and in words."""

from dataclasses import dataclass

import numpy as np

from calibrant.audits.judgement import Fault
from calibrant.core.arrays import Floats
from calibrant.core.errors import counted
from calibrant.core.result import LeftOut, Reportable, Result
from calibrant.core.wording import allowance
from calibrant.monitor.alarms import Alarm, find_alarms
from calibrant.monitor.delays import Delay
from calibrant.monitor.drift import Drift, find_drift
from calibrant.monitor.findings import findings_of
from calibrant.monitor.history import WHOLE, History, SliceKey, Watch
from calibrant.monitor.summary import (
    CASES,
    COST,
    LEAST,
    MOST,
    OBSERVED,
    PREDICTED,
    UNLABELLED,
    VARIANCE,
    WEIGHT,
)


@dataclass(frozen=True, eq=False)
class Track(Result):
    """One slice, with an entry for each judged period. `where` is empty for the whole.

    Rates and the mean cost are over the labelled cases, and NaN without any. `margin` is how far
    right forecasts would stray from the observed rate in 95% of periods.
    """

    where: dict[str, str | None]
    cases: Floats
    unlabelled: Floats
    predicted: Floats
    observed: Floats
    margin: Floats
    cost: Floats | None


@dataclass(frozen=True, eq=False, repr=False)
class MonitorStatus(Reportable):
    """`periods` lists every judged period, and the present watch runs from `watched_from`.

    `pending` maps periods that have not matured to their cases. `inconclusive` lists the watch's
    periods in which missing labels leave open whether the gap is within the tolerance. `watches`
    holds those that have ended.
    """

    alarm: bool
    alarms: tuple[Alarm, ...]
    headline: str
    next_step: str
    n: int
    tolerance: float | None
    periods: tuple[str, ...]
    watched_from: str | None
    pending: dict[str, int]
    inconclusive: tuple[str, ...]
    drift: Drift | None
    tracks: tuple[Track, ...]
    watches: tuple[Watch, ...]
    subject: str = "forecasts against outcomes"
    left_out: tuple[LeftOut, ...] = ()
    delays: tuple[Delay, ...] = ()

    @property
    def is_settled(self) -> bool:
        """Whether this watch has judged a period, and the latest is not inconclusive."""
        return self.watched_from is not None and self.periods[-1] not in self.inconclusive

    @property
    def findings(self) -> list[str]:
        """The alarms, the inconclusive and pending periods and the drift, in a few sentences."""
        return list(findings_of(self))

    def __repr__(self) -> str:
        return "\n".join([self.headline, *map(str, self.alarms), f"Next: {self.next_step}"])


def status_of(history: History, tolerance: float | None, has_costs: bool) -> MonitorStatus:
    periods = history.in_order()
    judged = [period for period in periods if not period.is_pending]
    table, slices = history.table(judged), list(history.slices)
    in_watch = np.array([period.watch == len(history.watches) for period in judged], bool)
    labels = [period.label for period, is_in in zip(judged, in_watch, strict=True) if is_in]
    watched = table[in_watch]

    alarms = find_alarms(watched, labels, slices, tolerance or 0.0)
    inconclusive = tuple(
        labels[i] for i in np.flatnonzero(_left_open(watched[:, 0], tolerance or 0))
    )
    current = [period for period in periods if period.watch == len(history.watches)]
    return MonitorStatus(
        alarm=bool(alarms),
        alarms=alarms,
        headline=_headline(alarms, labels, inconclusive, tolerance),
        next_step=_next_step(alarms, labels, inconclusive),
        n=int((watched[:, 0, CASES] - watched[:, 0, UNLABELLED]).sum()),
        tolerance=tolerance,
        periods=tuple(period.label for period in judged),
        watched_from=labels[0] if labels else None,
        pending={period.label: period.cases for period in periods if period.is_pending},
        inconclusive=inconclusive,
        drift=find_drift(current, "classes" not in history.settings),
        tracks=tuple(
            _track(key, table[:, i], has_costs)
            for i, key in enumerate(slices)
            if table[:, i, CASES].any()
        ),
        watches=tuple(history.watches),
    )


def _left_open(whole: Floats, tolerance: float) -> Floats:
    """Mark periods whose missing labels could hide or explain a gap beyond the tolerance."""
    least, most, variance, weight = whole[:, [LEAST[0], MOST[0], VARIANCE[0], WEIGHT]].T
    reach = tolerance * weight + 2 * np.sqrt(variance)
    could_fail = np.maximum(most, -least) > reach
    must_fail = np.maximum(least, -most) > reach
    # A few missing labels do not unsettle a period that is merely near the line.
    return np.asarray(could_fail & ~must_fail & (most - least > reach / 2))


def _track(key: SliceKey, rows: Floats, has_costs: bool) -> Track:
    blank = np.where(rows[:, CASES] > rows[:, UNLABELLED], 0, np.nan)
    labelled_share = 1 - rows[:, UNLABELLED] / rows[:, CASES].clip(1)
    variance, weight = rows[:, VARIANCE[0]], rows[:, WEIGHT] * np.sqrt(labelled_share)
    return Track(
        where={} if key == WHOLE else {key[0]: key[1]},
        cases=rows[:, CASES],
        unlabelled=rows[:, UNLABELLED],
        predicted=rows[:, PREDICTED] + blank,
        observed=rows[:, OBSERVED] + blank,
        margin=1.96 * np.sqrt(variance) / weight.clip(1e-300) + blank,
        cost=rows[:, COST] + blank if has_costs else None,
    )


def _headline(
    alarms: tuple[Alarm, ...], labels: list[str], open_: tuple[str, ...], tolerance: float | None
) -> str:
    if not labels:
        return "No period of this watch has been judged yet."
    beyond = f" by more than {allowance(tolerance)}" if tolerance else ""
    if alarms:
        first, *others = alarms
        place = f"in {first.label}" if first.where else "overall"
        more = f", and in {counted(len(others), 'other slice' if first.where else 'slice')}"
        return f"Alarm: the forecasts are off{beyond} {place}{more * bool(others)}."
    quiet = f"No alarm after {counted(len(labels), 'period')}: nothing is proven off{beyond}."
    return f"{quiet} Missing labels leave {len(open_):,} of them open." if open_ else quiet


def _next_step(alarms: tuple[Alarm, ...], labels: list[str], open_: tuple[str, ...]) -> str:
    if alarms:
        first = alarms[0]
        scope = f" for {first.label}" if first.where else ""
        fix = "a changed base rate" if first.fault in (Fault.TOO_HIGH, Fault.TOO_LOW) else "drift"
        return (
            f"Look for broken inputs or {fix} around {first.began}. If the change is real, "
            f"recalibrate{scope} on the rows since then. Then acknowledge the alarm."
        )
    if open_:
        return "Collect the missing labels, wait longer for them, or say that none means no event."
    return "Nothing. Keep watching." if labels else "Wait for a period to mature."

"""A monitor's answer, in numbers and in words.

Beside the alarms it describes two things that never raise one: the drift of the forecasts, by the
two-sample Kolmogorov-Smirnov test on their histograms, and the gap by how long labels took to come.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import kolmogorov

from calibrant.core.arrays import Floats, inner
from calibrant.core.errors import counted, listing
from calibrant.core.result import Estimate, LeftOut, Reportable, Result, caveats
from calibrant.core.wording import allowance, percent, span_label
from calibrant.data.sample import Sample
from calibrant.monitor.alarms import Alarm, find_alarms, tolerances
from calibrant.monitor.history import WHOLE, History, Period, SliceKey, Watch
from calibrant.monitor.summary import (
    CASES,
    COST,
    FIRST_TAIL,
    LEAST,
    LEVEL,
    MOST,
    OBSERVED,
    PREDICTED,
    TAILS,
    UNLABELLED,
    VARIANCE,
    WEIGHT,
    tail_summary,
)
from calibrant.stats.judgement import Fault
from calibrant.stats.label_shift import event_rate
from calibrant.stats.tolerance import default_tolerance

_TELLING_EVENTS = 30
_REFERENCE_CASES = 20_000
# Drift is worth a word when it is surely real and moves this share of the cases.
_DRIFT_ALPHA = 0.01
_NOTABLE_DISTANCE = 0.05

# A label dated by its day alone seems to come up to a day before its forecast.
_DELAY_EDGES = (-1 + 1e-9, 1, 3, 7, 14, 30, 60, 90, 180, 365)

CAVEAT = (
    "This only describes, and never raises an alarm. How soon a label comes often depends on the "
    "outcome, so even right forecasts can show gaps here."
)


_MOST_ALARMS = 4


@dataclass(frozen=True)
class Drift(Result):
    """The latest period's forecasts beside those of the watch's first periods. It is no alarm.

    Attributes
    ----------
    period : str
        The latest period, which may still be pending.
    reference : tuple of str
        The first and the last of the periods that it is compared with.
    mean_before, mean_now : float
        The mean forecast in those periods, and in the latest.
    distance : float
        The Kolmogorov-Smirnov statistic: the largest difference between the two cumulative
        distributions of the forecast.
    pvalue : float
        Its p-value, at the effective sample sizes.
    base_rate : Estimate
        The event's rate in the latest period, under the label-shift assumption: that the model was
        calibrated at first, and that only the rate has changed since. NaN with many classes.
    is_notable : bool
        Whether `pvalue` is under 0.01 and `distance` over 0.05.
    """

    period: str
    reference: tuple[str, str]
    mean_before: float
    mean_now: float
    distance: float
    pvalue: float
    base_rate: Estimate

    @property
    def is_notable(self) -> bool:
        return self.pvalue < _DRIFT_ALPHA and self.distance > _NOTABLE_DISTANCE

    def __str__(self) -> str:
        since = span_label(*self.reference)
        if not self.is_notable:
            return f"The forecasts of {self.period} are much like those of {since}."
        text = (
            f"The forecasts of {self.period} have drifted from those of {since}: their mean went "
            f"from {percent(self.mean_before)} to {percent(self.mean_now)}."
        )
        rate = self.base_rate
        if math.isnan(rate.value):
            return text
        return (
            f"{text} If only the event's rate has changed (the label-shift assumption), it is now "
            f"about {percent(rate.value)} ({percent(rate.low)} to {percent(rate.high)})."
        )


def find_drift(periods: list[Period], of_one_event: bool) -> Drift | None:
    """Compare the last of a watch's periods with up to the first half of them."""
    if len(periods) < 2:
        return None
    reference: list[Period] = []
    cases = 0
    while cases < _REFERENCE_CASES and len(reference) < len(periods) // 2:
        reference.append(periods[len(reference)])
        cases += reference[-1].cases
    latest = periods[-1]
    counts, means = np.array([(p.counts, p.means) for p in reference]).transpose(1, 0, 2)
    before, now = float(counts.sum()), float(latest.counts.sum())
    source = inner(counts.ravel(), means.ravel()) / before
    distance = float(np.abs((counts.sum(axis=0) / before - latest.counts / now).cumsum()).max())
    rate = Estimate.undefined("It needs forecasts of one event, other than 0 and 1.")
    if of_one_event and 0 < source < 1:
        rate = event_rate(latest.means, latest.counts, source, before)
    return Drift(
        period=latest.label,
        reference=(reference[0].label, reference[-1].label),
        mean_before=source,
        mean_now=inner(latest.counts, latest.means) / now,
        distance=distance,
        pvalue=float(kolmogorov(distance * math.sqrt(before * now / (before + now)))),
        base_rate=rate,
    )


@dataclass(frozen=True)
class Delay(Result):
    """The labelled cases whose label took about this long. It is never grounds for an alarm.

    Attributes
    ----------
    delay : str
        The time from forecast to label, such as "3 to under 7 days".
    n : int
        The number of those cases.
    predicted, observed : float
        Their mean forecast and their event rate.
    """

    delay: str
    n: int
    predicted: float
    observed: float


def delay_sums(waits: Floats, rows: Sample) -> Floats:
    """Sum what `delays_of` needs, in a form that adds up across periods."""
    place, ones = np.digitize(waits, _DELAY_EDGES), np.ones(len(waits))
    cases, weight = (ones if given is None else given for given in (rows.cases, rows.weight))
    terms = cases, weight, weight * rows.forecast, weight * rows.outcome
    return np.array([np.bincount(place, term, len(_DELAY_EDGES) + 1) for term in terms])


def delays_of(sums: Floats, in_days: bool) -> tuple[Delay, ...]:
    day, days = (" day", " days") if in_days else ("", "")
    between = [f"{low} to under {high}{days}" for low, high in pairwise(_DELAY_EDGES[1:])]
    names = ["before the forecast", f"under 1{day}", *between, f"{_DELAY_EDGES[-1]}{days} or more"]
    return tuple(
        Delay(name, int(cases), predicted / weight, observed / weight)
        for name, (cases, weight, predicted, observed) in zip(names, sums.T.tolist(), strict=True)
        if weight
    )


@dataclass(frozen=True, eq=False)
class Track(Result):
    """One slice, with an entry for each judged period.

    Rates and the mean cost are over the labelled cases, and NaN without any.

    Attributes
    ----------
    where : dict
        The slice, as its column and its value, which is None if missing. Empty for the whole.
    cases, unlabelled : ndarray of shape (n_periods,)
        The number of cases, and of those among them that have no label.
    predicted, observed : ndarray of shape (n_periods,)
        The mean forecast and the event rate.
    margin : ndarray of shape (n_periods,)
        How far calibrated forecasts would stray from the event rate, in 95% of periods.
    cost : ndarray of shape (n_periods,) or None
        The mean cost of acting from the costs' threshold. None if the monitor has no costs.
    tolerance : ndarray of shape (n_periods,)
        The largest mean gap that does not matter.
    """

    where: dict[str, str | None]
    cases: Floats
    unlabelled: Floats
    predicted: Floats
    observed: Floats
    margin: Floats
    cost: Floats | None
    tolerance: Floats


@dataclass(frozen=True, eq=False, repr=False)
class MonitorStatus(Reportable):
    """What a monitor has found. Alarms are those of the present watch.

    Attributes
    ----------
    alarm : bool
        Whether any slice, or the whole, is in alarm.
    alarms : tuple of Alarm
        That of the whole first, and then the strongest.
    headline, next_step : str
        The finding and the advice, in words.
    findings : list of str
        The alarms, the tolerance, inconclusive and pending periods and the drift, in words.
    n : int
        The number of labelled cases in the present watch.
    tolerance : float or None
        The largest mean gap that does not matter: as stated, or else the default at the whole's
        event rate, which is None until there are labels.
    is_tolerance_stated : bool
        If not, each slice has the default for its own rate.
    periods : tuple of str
        Every judged period in order, those of ended watches included.
    watched_from : str or None
        The first judged period of the present watch, if it has one.
    pending : dict
        The number of cases in each period that is not yet judged.
    inconclusive : tuple of str
        The watch's periods in which missing labels leave open whether the gap is within the
        tolerance.
    is_settled : bool
        Whether this watch has judged a period, and the latest is not inconclusive.
    drift : Drift or None
        How the forecasts themselves have moved. None until the watch has two periods.
    tracks : tuple of Track
        The whole and then each slice, over `periods`.
    tail_tracks : tuple of Track
        For each alarm in a tail, the rows of that tail alone. Their cases are weighted.
    watches : tuple of Watch
        The watches that have ended.
    subject : str
        What was compared, for the title of a report.
    left_out : tuple of LeftOut
        The rows that the command left out in this run, by reason.
    delays : tuple of Delay
        The gap by how long labels took, if the command was given their times in this run.
    notes : tuple of str
        Remarks on slices whose names differ only in case.
    """

    alarm: bool
    alarms: tuple[Alarm, ...]
    headline: str
    next_step: str
    n: int
    tolerance: float | None
    is_tolerance_stated: bool
    periods: tuple[str, ...]
    watched_from: str | None
    pending: dict[str, int]
    inconclusive: tuple[str, ...]
    drift: Drift | None
    tracks: tuple[Track, ...]
    tail_tracks: tuple[Track, ...]
    watches: tuple[Watch, ...]
    subject: str = "forecasts against outcomes"
    left_out: tuple[LeftOut, ...] = ()
    delays: tuple[Delay, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def is_settled(self) -> bool:
        """Whether this watch has judged a period, and the latest is not inconclusive."""
        return self.watched_from is not None and self.periods[-1] not in self.inconclusive

    @property
    def findings(self) -> list[str]:
        """The alarms, the tolerance, inconclusive and pending periods and the drift, in words."""
        return list(_findings(self))

    def __repr__(self) -> str:
        found = *map(str, self.alarms), *_tolerance_notes(self)
        return "\n".join([self.headline, *found, f"Next: {self.next_step}", *caveats(self)])


def status_of(history: History, stated: float | None, has_costs: bool) -> MonitorStatus:
    periods = history.in_order()
    judged = [period for period in periods if not period.is_pending]
    table, slices = history.table(judged), list(history.slices)
    in_watch = np.array([period.watch == len(history.watches) for period in judged], bool)
    labels = [period.label for period, is_in in zip(judged, in_watch, strict=True) if is_in]
    watched = table if in_watch.all() else table[in_watch]

    allowed = tolerances(table, stated)
    alarms = find_alarms(watched, labels, slices, allowed[in_watch])
    is_open = _left_open(watched[:, 0], allowed[in_watch, 0, LEVEL])
    inconclusive = tuple(labels[i] for i in np.flatnonzero(is_open))

    def tail_track(alarm: Alarm) -> Track:
        key = next(iter(alarm.where.items()), WHOLE)
        i, tail = history.slices[key], TAILS.index(alarm.tail)
        return _track(key, tail_summary(table[:, i], tail), allowed[:, i, FIRST_TAIL + tail], False)

    current = [period for period in periods if period.watch == len(history.watches)]
    return MonitorStatus(
        alarm=bool(alarms),
        alarms=alarms,
        headline=_headline(alarms, labels, inconclusive, stated),
        next_step=_next_step(alarms, labels, inconclusive),
        n=int((watched[:, 0, CASES] - watched[:, 0, UNLABELLED]).sum()),
        tolerance=_default(watched if labels else table) if stated is None else stated,
        is_tolerance_stated=stated is not None,
        periods=tuple(period.label for period in judged),
        watched_from=labels[0] if labels else None,
        pending={period.label: period.cases for period in periods if period.is_pending},
        inconclusive=inconclusive,
        drift=find_drift(current, "classes" not in history.settings),
        tracks=tuple(
            _track(key, table[:, i], allowed[:, i, LEVEL], has_costs)
            for i, key in enumerate(slices)
            if table[:, i, CASES].any()
        ),
        tail_tracks=tuple(tail_track(alarm) for alarm in alarms if alarm.tail),
        watches=tuple(history.watches),
        notes=history.notes,
    )


def _default(table: Floats) -> float | None:
    """Go by the whole's outcomes or, while those are too few to show a rate, by its forecasts."""
    whole = table[:, 0]
    labelled = whole[:, CASES] - whole[:, UNLABELLED]
    if not (n := int(labelled.sum())):
        return None
    predicted, observed = (float(labelled @ whole[:, c]) / n for c in (PREDICTED, OBSERVED))
    is_telling = n * min(observed, 1 - observed) >= _TELLING_EVENTS
    return float(default_tolerance(observed if is_telling else predicted, n))


def _left_open(whole: Floats, tolerance: Floats) -> Floats:
    """Mark periods whose missing labels could hide or explain a gap beyond the tolerance."""
    least, most, variance, weight = whole[:, [LEAST[LEVEL], MOST[LEVEL], VARIANCE[LEVEL], WEIGHT]].T
    reach = tolerance * weight + 2 * np.sqrt(variance)
    could_fail = np.maximum(most, -least) > reach
    must_fail = np.maximum(least, -most) > reach
    # A few missing labels do not unsettle a period that is merely near the line.
    return np.asarray(could_fail & ~must_fail & (most - least > reach / 2))


def _track(key: SliceKey, rows: Floats, tolerance: Floats, has_costs: bool) -> Track:
    blank = np.where(rows[:, CASES] > rows[:, UNLABELLED], 0, np.nan)
    labelled_share = 1 - rows[:, UNLABELLED] / rows[:, CASES].clip(1e-300)
    variance, weight = rows[:, VARIANCE[LEVEL]], rows[:, WEIGHT] * np.sqrt(labelled_share)
    return Track(
        where={} if key == WHOLE else {key[0]: key[1]},
        cases=rows[:, CASES],
        unlabelled=rows[:, UNLABELLED],
        predicted=rows[:, PREDICTED] + blank,
        observed=rows[:, OBSERVED] + blank,
        margin=1.96 * np.sqrt(variance) / weight.clip(1e-300) + blank,
        cost=rows[:, COST] + blank if has_costs else None,
        tolerance=tolerance + blank,
    )


def _headline(
    alarms: tuple[Alarm, ...], labels: list[str], open_: tuple[str, ...], stated: float | None
) -> str:
    if not labels:
        return "No period of this watch has been judged yet."
    is_one_figure = stated and not any(alarm.tail for alarm in alarms)
    size = allowance(stated or 0) if is_one_figure else "the tolerance"
    beyond = f" by more than {size}" * (stated != 0)
    if alarms:
        first, *others = alarms
        place = f"in {first.label}" if first.where else "overall"
        more = f", and in {counted(len(others), 'other slice' if first.where else 'slice')}"
        return f"Alarm: the {first.forecasts} are off{beyond} {place}{more * bool(others)}."
    quiet = f"No alarm after {counted(len(labels), 'period')}: nothing is proven off{beyond}."
    return f"{quiet} Missing labels leave {len(open_):,} of them open." if open_ else quiet


def _next_step(alarms: tuple[Alarm, ...], labels: list[str], open_: tuple[str, ...]) -> str:
    if alarms:
        first = alarms[0]
        scope = f" for {first.label}" if first.where else ""
        is_level = first.fault in (Fault.TOO_HIGH, Fault.TOO_LOW) and not first.tail
        fix = "a changed base rate" if is_level else "drift"
        return (
            f"Look for broken inputs or {fix} around {first.began}. If the change is real, "
            f"recalibrate{scope} on the rows since then. Then acknowledge the alarm."
        )
    if open_:
        return "Collect the missing labels, wait longer for them, or say that none means no event."
    return "Nothing. Keep watching." if labels else "Wait for a period to mature."


def _findings(status: MonitorStatus) -> Iterator[str]:
    yield from map(str, status.alarms[:_MOST_ALARMS])
    if others := [alarm.label for alarm in status.alarms[_MOST_ALARMS:]]:
        yield f"Also in alarm: {listing(others)}."
    yield from _tolerance_notes(status)
    if status.inconclusive:
        yield (
            "Inconclusive, because missing labels could hide or explain a gap: "
            f"{_named(status.inconclusive)}."
        )
    if status.pending:
        cases = counted(sum(status.pending.values()), "case")
        yield f"Pending, and not yet judged: {_named(list(status.pending))}, with {cases}."
    if status.drift:
        yield str(status.drift)


def _tolerance_notes(status: MonitorStatus) -> Iterator[str]:
    """Give the tolerance, and that of the first alarm where it has its own."""
    if status.tolerance is None:
        return
    text = f"The tolerance is {allowance(status.tolerance)}"
    if not status.is_tolerance_stated:
        text += " at the overall rate, and tightens toward 0% and 100%"
    for first in status.alarms[:1]:
        if status.tolerance and (first.tail or not status.is_tolerance_stated):
            place = f" in {first.label}" * bool(first.where)
            text += f". The {first.forecasts}{place} were allowed {allowance(first.tolerance)}"
    yield f"{text}."


def _named(periods: Sequence[str]) -> str:
    if len(periods) <= 3:
        return listing(periods)
    return f"{counted(len(periods), 'period')} between {periods[0]} and {periods[-1]}"

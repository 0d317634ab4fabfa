"""Alarms from e-processes, which may be looked at after every period.

The null hypothesis is that a slice's gap is within the tolerance. For each fault, a period gives a
sum S of signed residuals less the tolerance, and a variance V. Under the null, exp(d S - d^2 V / 2)
is an e-value for any d > 0: its mean, given the past, is at most 1 (Delyon; Howard et al.).
Its product over the periods from any start is a test supermartingale, and a mixture of those over
faults, sizes d and starts is an e-process. By Ville's inequality, an e-process ever reaches
1 / alpha with a chance of at most alpha (Ramdas et al.). Slices share alpha by a weighted
Bonferroni rule. With clusters, or weights that depend on the outcome, V is itself estimated and the
bound is approximate.

Whatever is chosen for a period, be it a tolerance or a weight in the mixture, goes by its forecasts
alone. Those are known before its outcomes, so the choice leaves the e-values valid.

References
----------
Ramdas, Grünwald, Vovk and Shafer (2023). Game-theoretic statistics and safe anytime-valid
    inference. Statistical Science 38.
Howard, Ramdas, McAuliffe and Sekhon (2020). Time-uniform Chernoff bounds via nonnegative
    supermartingales. Probability Surveys 17.
Delyon (2009). Exponential inequalities for sums of weakly dependent variables. Electronic Journal
    of Probability 14.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Floats, Ints
from calibrant.core.result import Result
from calibrant.core.wording import from_to, levels, points
from calibrant.monitor.history import WHOLE, SliceKey
from calibrant.monitor.summary import (
    CASES,
    FIRST_TAIL,
    LEAST,
    MOST,
    OBSERVED,
    PREDICTED,
    SCORE_SQUARES,
    SCORE_WEIGHT,
    SLOPE,
    TAIL_DISTANCE,
    TAIL_WEIGHT,
    TAILS,
    UNLABELLED,
    VARIANCE,
    WEIGHT,
    mean_forecast,
    tail_summary,
)
from calibrant.stats.judgement import Fault
from calibrant.stats.tails import ALPHA
from calibrant.stats.tolerance import (
    REGION_TOLERANCES,
    default_tolerance,
    forecast_floor,
    spread_at,
    tolerance_at,
)

# The sizes d that are mixed over. Each suits a shift of about that many logits.
_SHIFTS = 4.8 / 2.0 ** np.arange(11)
# Half of the mixture is on faults that begin within this many periods, and half of the slices'
# alpha goes to this many slices. The rest never runs out.
_HORIZON = 100
_USUAL_SLICES = 20

# The share of the mixture that a tail takes from the level and the slope, when it has any rows.
_TAIL_SHARE = 0.05
# A rare event that is within its default tolerance happens at most this many times its forecast.
_MOST_RATIO = 1.25

# Each score has two faults: its residuals are too far above 0, or too far below.
_LEVEL_FAULTS = Fault.TOO_LOW, Fault.TOO_HIGH
_SLOPE_FAULTS = Fault.TOO_TIMID, Fault.TOO_CONFIDENT
# By score and side: the faults in which a tail's rare outcome is rarer than was forecast.
_TOO_RARE = np.array([(False, False)] * FIRST_TAIL + [(low > 0.5, low < 0.5) for low, _ in TAILS])
_SLICES_AT_ONCE = 16


def tolerances(table: Floats, stated: float | None) -> Floats:
    """Return the largest mean gap that each score of each summary may have, on a last axis.

    By default the root mean square of gap / sqrt(p (1 - p)) may be k. By Cauchy-Schwarz and Jensen,
    rows with a share s of the weight then have a mean gap of at most tau(their mean) / sqrt(s).
    """
    forecast, cases = mean_forecast(table)[..., None], table[..., CASES, None]
    spread = spread_at(forecast, cases)
    times: Floats | float = REGION_TOLERANCES
    if stated is None:
        # An audit takes k from the event rate, so allow for the largest k that it could find.
        rate = np.minimum(_MOST_RATIO * np.minimum(forecast, 1 - forecast), 0.5)
        scale = default_tolerance(rate, cases) / spread_at(rate, cases)
        whole = scale * spread
        share = table[..., TAIL_WEIGHT] / table[..., WEIGHT, None].clip(1e-100)
        times = 1 / np.sqrt(share.clip(REGION_TOLERANCES**-2, 1))
    else:
        scale, whole = stated / spread, np.full_like(spread, stated)
    # The floor makes tau convex near the ends, and adding it keeps Jensen's bound.
    tails = times * tolerance_at(table[..., TAIL_DISTANCE] + forecast_floor(scale), scale)
    return np.concatenate([whole, whole, tails], axis=-1)


def _log_thresholds(slices: int) -> Floats:
    """Return Ville's threshold, log(1 / alpha): for the whole, then each slice by age."""
    return np.asarray(-np.log(ALPHA / 2 * np.append(1, _weights(slices - 1, _USUAL_SLICES))))


def _log_e_values(table: Floats, tolerance: Floats) -> Floats:
    """Turn summaries (period, slice, column) into log e-values, by score, side and shift too."""
    weight, variance = table[..., SCORE_WEIGHT], table[..., VARIANCE]
    excess = np.stack([table[..., LEAST], -table[..., MOST]], axis=-1)
    excess -= (tolerance * weight)[..., None]
    # A period that happens to lack a rare, heavy kind of row would understate its variance.
    so_far = weight.cumsum(axis=0)
    usual = variance.cumsum(axis=0) / so_far.clip(1e-100)
    # A tail's first period has none before it to show such rows, so their lack is no evidence.
    np.minimum(excess, 0, out=excess, where=(so_far == weight)[..., None] & _TOO_RARE)
    variance = np.maximum(variance, usual * weight) + 2 / 3 * tolerance * table[..., SCORE_SQUARES]
    sums = np.stack(np.broadcast_arrays(excess, variance[..., None]), axis=-1)
    log_e = sums.reshape(-1, 2) @ np.array([_SHIFTS, -(_SHIFTS**2) / 2])
    return np.asarray(log_e.reshape(*excess.shape, -1))


def _log_bound(log_e: Floats) -> Floats:
    """Return each score's largest product over any periods (CUSUM), which no mixture exceeds."""
    latest, largest = np.zeros((2, *log_e.shape[1:]))
    # With several slices, this loop is much quicker than `accumulate`.
    for period in log_e:
        latest += period
        np.maximum(largest, np.maximum(latest, 0, out=latest), out=largest)
    return np.asarray(largest.max(axis=(-2, -1)))


def _log_components(log_e: Floats, rows: Floats, scores: Ints) -> Floats:
    """Multiply a slice's e-values from every start so far, and sum the products by their weights.

    The result is each fault's and shift's part of the e-process. Weight on late starts keeps an old
    watch quick. `log_e` holds the given `scores` alone.
    """
    tails = _TAIL_SHARE * (rows[:, TAIL_WEIGHT] > 0)
    rest = (1 - tails.sum(axis=1)) / 2
    weights = np.column_stack([rest, rest, tails]) * _weights(len(rows), _HORIZON)[:, None]
    log_weights = np.log(weights[:, scores].clip(1e-300) / (2 * len(_SHIFTS)))
    running = log_e.cumsum(axis=0)
    started = log_weights[..., None, None] - (running - log_e)
    return np.asarray(running + np.logaddexp.accumulate(started, axis=0))


def _log_e_process(components: Floats) -> Floats:
    """Sum the components of each period."""
    flat = components.reshape(len(components), -1)
    top = flat.max(axis=1)
    # Underflow is slow, and such terms add nothing.
    return np.asarray(top + np.log(np.exp((flat - top[:, None]).clip(-50)).sum(axis=1)))


def _weights(count: int, half: int) -> Floats:
    """Return the first terms of a series that sums to 1, half of it in the first `half` terms."""
    place = np.arange(count, dtype=np.float64) + half
    return half / (place * (place + 1))


@dataclass(frozen=True)
class Alarm(Result):
    """A gap that is surely beyond the tolerance. It stays until it is acknowledged.

    Attributes
    ----------
    where : dict
        The slice, as its column and its value, which is None if missing. Empty for the whole.
    label : str
        The same in words, such as "region = EU" or "overall".
    fault : Fault
        "too high", "too low", "too confident" or "too timid".
    tail : tuple of float, or None
        The range of forecasts that has the fault, such as (0.995, 1), or None if all have it. The
        figures below are those of this range, and its `predicted` counts unlabelled cases too.
    tolerance : float
        The largest gap that these forecasts were allowed.
    gap : float
        The size of that fault from `began` to `until`, as a difference of probabilities.
    predicted, observed : float
        The mean forecast and the event rate of the labelled cases in those periods.
    began : str
        The period in which the fault began, as an estimate.
    raised : str
        The period in which the e-process first reached its threshold.
    until : str
        The period in which the e-process peaked.
    log_evidence : float
        The natural logarithm of its largest component at that peak.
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
    tail: tuple[float, float] | None
    tolerance: float

    @property
    def label(self) -> str:
        named = (f"{column} = {value or '(missing)'}" for column, value in self.where.items())
        return ", ".join(named) or "overall"

    @property
    def forecasts(self) -> str:
        """Name those that have the fault, such as "forecasts of 99.5% or more"."""
        if self.tail is None:
            return "forecasts"
        low, high = (f"{100 * edge:g}%" for edge in self.tail)
        ends = {TAILS[0]: f"{high} or less", TAILS[-1]: f"{low} or more"}
        return f"forecasts of {ends.get(self.tail, f'{low} to {high}')}"

    def __str__(self) -> str:
        place = f"In {self.label}," if self.where else "Overall,"
        detail = f" ({levels(self)})" if self.fault in _LEVEL_FAULTS else ""
        return (
            f"{place} {self.forecasts} were {self.fault} by {points(self.gap)} points{detail}, "
            f"from about {from_to(self.began, self.until)}. The alarm went off in {self.raised}."
        )


def find_alarms(
    table: Floats, periods: list[str], slices: list[SliceKey], tolerance: Floats
) -> tuple[Alarm, ...]:
    """Return the alarms of one watch, the whole's first and then the strongest."""
    if not periods:
        return ()
    # A slice's share of alpha follows from its age, so new ones cost old ones nothing.
    seen = table[:, :, CASES] > 0
    age = seen.argmax(axis=0).tolist()
    watched = sorted(
        np.flatnonzero(seen.any(axis=0)), key=lambda i: (i > 0, age[i], str(slices[i]))
    )
    thresholds = _log_thresholds(len(watched))

    def alarms() -> Iterator[Alarm]:
        for first in range(0, len(watched), _SLICES_AT_ONCE):
            some = watched[first : first + _SLICES_AT_ONCE]
            limits = thresholds[first : first + _SLICES_AT_ONCE]
            log_e = _log_e_values(table[:, some], tolerance[:, some])
            could_alarm = _log_bound(log_e) >= limits[:, None]
            for i in np.flatnonzero(could_alarm.any(axis=1)):
                # Leaving out the tails that could not alarm saves time, and only lowers the sum.
                could_alarm[i, :FIRST_TAIL] = True
                scores = np.flatnonzero(could_alarm[i])
                paths = table[:, some[i]], tolerance[:, some[i]], log_e[:, i, scores]
                if alarm := _alarm(slices[some[i]], periods, *paths, scores, limits[i]):
                    yield alarm

    return tuple(sorted(alarms(), key=lambda alarm: (bool(alarm.where), -alarm.log_evidence)))


def _alarm(
    key: SliceKey,
    periods: list[str],
    rows: Floats,
    allowed: Floats,
    log_e: Floats,
    scores: Ints,
    limit: float,
) -> Alarm | None:
    components = _log_components(log_e, rows, scores)
    process = _log_e_process(components)
    if process.max() < limit:
        return None

    def told_by(parts: Floats, peak: int) -> tuple[Alarm, float]:
        """Describe the leading one of these components, and give its sum of residuals."""
        place, side, shift = np.unravel_index(parts[peak].argmax(), parts[peak].shape)
        score = int(scores[place])
        # The fault began where that component's product was last at its lowest, as in CUSUM.
        running = np.append(0, log_e[:peak, place, side, shift].cumsum())
        began = peak - int(running[::-1].argmin())
        during, tail = rows[began : peak + 1], score - FIRST_TAIL
        least, most, weight = during.sum(axis=0)[[LEAST[score], MOST[score], SCORE_WEIGHT[score]]]
        tolerance = allowed[began : peak + 1, score] @ during[:, SCORE_WEIGHT[score]] / weight
        during = during if tail < 0 else tail_summary(during, tail)
        labelled = (during[:, CASES] - during[:, UNLABELLED]).clip(1e-9)
        predicted, observed = (
            float(np.average(during[:, c], weights=labelled)) for c in (PREDICTED, OBSERVED)
        )
        total = float(max(least, -most))
        alarm = Alarm(
            where={} if key == WHOLE else {key[0]: key[1]},
            fault=(_SLOPE_FAULTS if score == SLOPE else _LEVEL_FAULTS)[side],
            gap=total / float(weight) if score == SLOPE else abs(predicted - observed),
            predicted=predicted,
            observed=observed,
            began=periods[began],
            raised=periods[int((process >= limit).argmax())],
            until=periods[peak],
            log_evidence=float(parts[peak].max()),
            tail=None if tail < 0 else TAILS[tail],
            tolerance=float(tolerance),
        )
        return alarm, total

    alarm, total = told_by(components, int(process.argmax()))
    # A fault of all the forecasts often shows best in a tail. It is named if it is proven too,
    # unless that tail makes up most of it.
    broad = components[:, :FIRST_TAIL]
    if alarm.tail and (evidence := _log_e_process(broad)).max() >= limit:
        other, other_total = told_by(broad, int(evidence.argmax()))
        return other if other_total > 2 * total else alarm
    return alarm

"""Alarms from e-processes, which may be looked at after every period.

The null hypothesis is that a slice's gap is within the tolerance. For each fault, a period gives a
sum S of signed residuals less the tolerance, and a variance V. Under the null, exp(d S - d^2 V / 2)
is an e-value for any d > 0: its mean, given the past, is at most 1 (Delyon; Howard et al.).
Its product over the periods from any start is a test supermartingale, and a mixture of those over
faults, sizes d and starts is an e-process. By Ville's inequality, an e-process ever reaches
1 / alpha with a chance of at most alpha (Ramdas et al.). Slices share alpha by a weighted
Bonferroni rule. With clusters, or weights that depend on the outcome, V is itself estimated and the
bound is approximate.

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

from calibrant.core.arrays import Floats
from calibrant.core.result import Result
from calibrant.core.wording import from_to, percent, points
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
from calibrant.stats.judgement import Fault
from calibrant.stats.tails import ALPHA

# The sizes d that are mixed over. Each suits a shift of about that many logits.
_SHIFTS = 4.8 / 2.0 ** np.arange(11)
# Half of the mixture is on faults that begin within this many periods, and half of the slices'
# alpha goes to this many slices. The rest never runs out.
_HORIZON = 100
_USUAL_SLICES = 20

_FAULTS = Fault.TOO_LOW, Fault.TOO_HIGH, Fault.TOO_TIMID, Fault.TOO_CONFIDENT
_SLICES_AT_ONCE = 16


def _log_thresholds(slices: int) -> Floats:
    """Return Ville's threshold, log(1 / alpha): for the whole, then each slice by age."""
    return np.asarray(-np.log(ALPHA / 2 * np.append(1, _weights(slices - 1, _USUAL_SLICES))))


def _log_e_values(table: Floats, tolerance: float) -> Floats:
    """Turn summaries (period, slice, column) into log e-values (period, slice, fault, shift).

    The faults are: too low, too high, too timid and too confident.
    """
    excess = np.stack([table[..., LEAST], -table[..., MOST]], axis=-1)
    excess -= tolerance * table[..., WEIGHT, None, None]
    # A period that happens to lack a rare, heavy kind of row would understate its variance.
    weight = table[..., WEIGHT, None]
    usual = table[..., VARIANCE].cumsum(axis=0) / weight.cumsum(axis=0).clip(1e-300)
    variance = np.maximum(table[..., VARIANCE], usual * weight)
    variance += 2 / 3 * tolerance * table[..., SQUARES, None]
    log_e = excess[..., None] * _SHIFTS - variance[..., None, None] * _SHIFTS**2 / 2
    return np.asarray(log_e.reshape(*table.shape[:-1], 4, len(_SHIFTS)))


def _log_components(log_e: Floats) -> Floats:
    """Multiply e-values from every start so far, and sum the products by their mixture weights.

    The result is each fault's and shift's part of the e-process. Weight on late starts keeps an old
    watch quick.
    """
    log_weights = np.log(_weights(len(log_e), _HORIZON) / (4 * len(_SHIFTS)))
    running = log_e.cumsum(axis=0)
    started = log_weights.reshape(-1, *[1] * (log_e.ndim - 1)) - (running - log_e)
    return np.asarray(running + np.logaddexp.accumulate(started, axis=0))


def _log_e_process(components: Floats) -> Floats:
    """Sum the components over faults and shifts."""
    top = components.max(axis=(-2, -1), keepdims=True)
    return np.asarray(top[..., 0, 0] + np.log(np.exp(components - top).sum(axis=(-2, -1))))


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
            f"{from_to(self.began, self.until)}. The alarm went off in {self.raised}."
        )


def find_alarms(
    table: Floats, periods: list[str], slices: list[SliceKey], tolerance: float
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
            log_e = _log_e_values(table[:, some], tolerance)
            components = _log_components(log_e)
            margin = _log_e_process(components) - thresholds[first : first + len(some)]
            for i in np.flatnonzero(margin.max(axis=0) >= 0):
                paths = log_e[:, i], components[:, i], margin[:, i]
                yield _describe(slices[some[i]], table[:, some[i]], periods, *paths)

    return tuple(sorted(alarms(), key=lambda alarm: (bool(alarm.where), -alarm.log_evidence)))


def _describe(
    key: SliceKey,
    rows: Floats,
    periods: list[str],
    log_e: Floats,
    components: Floats,
    margin: Floats,
) -> Alarm:
    raised, peak = int((margin >= 0).argmax()), int(margin.argmax())
    fault, shift = np.unravel_index(components[peak].argmax(), components[peak].shape)
    # The fault began where the leading component's product was last at its lowest, as in CUSUM.
    running = np.append(0, log_e[:peak, fault, shift].cumsum())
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
    log_evidence = float(components[peak].max())
    return Alarm(where, _FAULTS[fault], gap, predicted, observed, *when, log_evidence)

"""What the forecasts alone say, before any label arrives."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import kolmogorov

from calibrant.audits.slicing.groupings import span_label
from calibrant.core.arrays import inner
from calibrant.core.result import Estimate, Result
from calibrant.core.wording import percent
from calibrant.monitor.history import Period
from calibrant.stats.label_shift import event_rate

_REFERENCE_CASES = 20_000
# Drift is worth a word when it is surely real and moves this share of the cases.
_LEVEL = 0.01
_NOTABLE = 0.05


@dataclass(frozen=True)
class Drift(Result):
    """The latest period's forecasts beside those of the watch's first periods. It is no alarm.

    `distance` is the largest difference between the two distributions (Kolmogorov, Smirnov).
    `base_rate` rests on the label-shift assumption: that the model was calibrated at first, and
    that only the event's rate has changed since.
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
        return self.pvalue < _LEVEL and self.distance > _NOTABLE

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

"""Whether the forecasts hold where decisions flip."""

from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Flags, Floats, logit, sigmoid
from calibrant.core.result import Estimate, Result
from calibrant.data.sample import Sample
from calibrant.decisions.crossing import mean_of
from calibrant.policy.rules import reaches
from calibrant.stats.cells import tally_of
from calibrant.stats.residuals import WHOLE, Residuals
from calibrant.stats.tails import ALPHA
from calibrant.stats.verdict import Verdict, default_tolerance, local_tolerance

# "Near the threshold" reaches this far to each side, in logits.
_REACH = 0.5


@dataclass(frozen=True)
class Window(Result):
    """The forecasts near a threshold, from `low` to `high`. `gap` is predicted less observed."""

    low: float
    high: float
    n: int
    predicted: float
    observed: float
    gap: Estimate
    tolerance: float
    verdict: Verdict


def window_around(threshold: Floats) -> tuple[Floats, Floats]:
    return sigmoid(logit(threshold) - _REACH), sigmoid(logit(threshold) + _REACH)


def window_at(sample: Sample, threshold: float | Floats, tolerance: float | None) -> Window | None:
    """Judge the rows that lie near the threshold, which may be each row's own."""
    centre = np.atleast_1d(threshold)
    low, high = window_around(centre)
    inside: Flags = reaches(sample.forecast, low) & ~reaches(sample.forecast, high)
    if not inside.any():
        return None
    centre, low, high = (each[inside] if len(each) > 1 else each for each in (centre, low, high))
    near = sample.take(np.flatnonzero(inside))
    gaps = Residuals(tally_of(near)).binned(WHOLE)
    rates = gaps.predicted / gaps.weight, gaps.observed / gaps.weight, *gaps.rate_bounds(ALPHA / 2)
    predicted, observed, least, most = (float(rate[0]) for rate in rates)
    gap = Estimate(predicted - observed, predicted - most, predicted - least)
    rate = mean_of(sample.outcome, sample)
    tolerance = tolerance or default_tolerance(rate, sample.n)
    allowed = float(local_tolerance(tolerance, rate, centre.mean(keepdims=True), sample.n)[0])
    verdict = Verdict.of(max(gap.low, -gap.high), max(gap.high, -gap.low), allowed)
    edges = float(low.min()), float(high.max())
    return Window(*edges, near.n, predicted, observed, gap, allowed, verdict)

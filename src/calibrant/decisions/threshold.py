"""What acting at the cost threshold achieves, and whether forecasts near it hold."""

from dataclasses import dataclass

import numpy as np

from calibrant.core.bins import as_starts, first_at_least
from calibrant.core.logistic import logit, sigmoid
from calibrant.core.result import Estimate, Result
from calibrant.core.sample import Sample
from calibrant.decisions.costs import Costs
from calibrant.inference.means import estimate_mean
from calibrant.inference.residuals import Residuals
from calibrant.inference.tails import ALPHA
from calibrant.inference.verdict import Verdict, local_tolerance

# "Near the threshold" reaches this far to each side, in logits.
_WINDOW = 0.5


@dataclass(frozen=True)
class Window(Result):
    """The forecasts from `low` to `high`. `gap` is predicted less observed."""

    low: float
    high: float
    n: int
    predicted: float
    observed: float
    gap: Estimate
    tolerance: float
    verdict: Verdict


@dataclass(frozen=True)
class ThresholdCheck(Result):
    """Mean costs for each case. A saving is a simple rule's cost less the threshold's."""

    costs: Costs
    threshold: float
    acted: float
    cost: Estimate
    cost_of_all: float
    cost_of_none: float
    saving_over_all: Estimate
    saving_over_none: Estimate
    near: Window | None


def check_threshold(
    sample: Sample, residuals: Residuals, costs: Costs, tolerance: float
) -> ThresholdCheck:
    act = sample.forecast >= np.float64(costs.threshold / (1 + sample.rounding))
    if_acting, if_waiting = float(costs.fp) * ~sample.outcome, float(costs.fn) * sample.outcome
    cost = np.where(act, if_acting, if_waiting)
    # What acting saves, with the outcomes as they were and with each reversed.
    gain, reversed_gain = (
        if_waiting - if_acting,
        np.where(sample.outcome, -costs.fp, costs.fn) * 1.0,
    )
    rate = residuals.tally.base_rate
    return ThresholdCheck(
        costs=costs,
        threshold=costs.threshold,
        acted=float(np.average(act, weights=sample.weight)),
        cost=estimate_mean(cost, sample),
        cost_of_all=costs.fp * (1 - rate),
        cost_of_none=costs.fn * rate,
        saving_over_all=estimate_mean(-gain * ~act, sample, flipped=-reversed_gain * ~act),
        saving_over_none=estimate_mean(gain * act, sample, flipped=reversed_gain * act),
        near=_window(residuals, costs.threshold, tolerance),
    )


def _window(residuals: Residuals, threshold: float, tolerance: float) -> Window | None:
    tally = residuals.tally
    centre = np.array([threshold])
    edges = sigmoid(logit(centre) + np.array([-_WINDOW, _WINDOW]))
    first, stop = cuts = first_at_least(tally.forecast, edges, tally.rounding)
    if first == stop:
        return None
    gaps = residuals.binned(as_starts(cuts, len(tally.forecast)))
    inside = int(first > 0)
    predicted, observed, low, high = (
        float(values[inside])
        for values in (
            gaps.predicted / gaps.weight,
            gaps.observed / gaps.weight,
            *gaps.rate_bounds(ALPHA / 2),
        )
    )
    gap = Estimate(predicted - observed, predicted - high, predicted - low)
    allowed = float(local_tolerance(tolerance, tally.base_rate, centre, tally.n)[0])
    verdict = Verdict.of(max(gap.low, -gap.high), max(gap.high, -gap.low), allowed)
    n = int(tally.cases[first:stop].sum())
    return Window(float(edges[0]), float(edges[1]), n, predicted, observed, gap, allowed, verdict)

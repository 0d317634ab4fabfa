"""Signs, at either end of the forecasts, that outcomes were seen only where the model acted."""

import math
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Floats, inner, logit, sigmoid
from calibrant.core.wording import percent
from calibrant.doubts.signs import Cliff
from calibrant.stats.cells import CellTally
from calibrant.stats.logistic import fit_logistic

# The first events beyond a run show how abruptly it ends.
_NEARBY_EVENTS = 32
# A logistic curve that expects so many events has none about once in a thousand runs.
_LEAST_FITTED, _LEAST_EXPECTED = 7, 12
# A run has at most this share of the events expected. The other lies between that and all of them.
_STRAYS, _PEAK_SHARE = 0.1, 0.3


class Run(NamedTuple):
    """The lowest forecasts, with next to no events, or the highest, with little else.

    It ends somewhere between the forecasts of `edge`.
    """

    is_low: bool
    is_empty: bool
    cases: float
    expected: float
    edge: tuple[float, float]


def empty_run(tally: CellTally, repeats: float) -> Run | None:
    """Find a run at either end that no smooth curve explains. Each event has so many `repeats`."""
    return _run(tally, repeats, is_low=True) or _run(tally, repeats, is_low=False)


def _run(tally: CellTally, repeats: float, *, is_low: bool) -> Run | None:
    inward = slice(None) if is_low else slice(None, None, -1)
    events = (tally.events if is_low else tally.misses)[inward]
    stated, weight = tally.forecast[inward], tally.weight[inward]
    # Sums of weights may leave a trace where there is nothing.
    happened = events > 1e-9 * weight
    chance = stated if is_low else 1 - stated
    # A few outcomes get through any filter, so the run ends where a CUSUM of the shortfall peaks.
    peak = int((_PEAK_SHARE * weight * chance - events).cumsum().argmax())
    first = peak + int(happened[peak:].argmax())
    if not first or not happened[first]:
        return None
    expected, strays = inner(weight[:first], chance[:first]), events[:first].sum()
    if strays > _STRAYS * expected:
        return None
    if tally.moments is None and expected < _LEAST_EXPECTED:
        return None
    cases = events if tally.moments is None else tally.moments[0, int(is_low)][inward]
    # Under uneven weights, a heavy case or two must not make many light ones count as strays.
    if cases[:first].sum() > _STRAYS * inner(tally.cases[inward][:first], chance[:first]):
        return None
    held = first + np.flatnonzero(happened[first:])[: math.ceil(_NEARBY_EVENTS * repeats)]
    last = held[: cases[held].cumsum().searchsorted(_NEARBY_EVENTS * repeats) + 1][-1]
    near, above = slice(first, last + 1), slice(first, None)
    seen, due = events[near].sum(), inner(weight[near], chance[near])
    # What one independent event weighs.
    unit = max(seen / cases[near].sum() * repeats, _cluster_weight(tally, is_low))
    overall = events[above].sum() / inner(weight[above], chance[above])
    rises_slowly = seen < 0.6 * overall * due
    separates = weight[near].sum() - seen < 0.5 * (weight[near].sum() - due)
    if rises_slowly or separates or expected * min(seen / due, 1) < _LEAST_EXPECTED * unit:
        return None
    # Just inside the run, as many were due as were seen just beyond it.
    reach = (weight * chance)[first - 1 :: -1].cumsum().searchsorted(due) + 1
    if events[max(first - int(reach), 0) : first].sum() > 2 * _STRAYS * seen:
        return None
    logits = logit(chance.clip(1e-9, 1 - 1e-9))
    features = np.stack([np.ones(len(logits)), logits])
    fitted = sigmoid(fit_logistic(features, events, weight).coefficients @ features[:, :first])
    if inner(weight[:first], fitted) < _LEAST_FITTED * unit + 2 * strays:
        return None
    # The first event comes a little after the true edge.
    waited = (weight * chance)[first - 1 :: -1].cumsum().searchsorted(5 * unit)
    edge = float(stated[max(first - 1 - int(waited), 0)]), float(stated[first])
    return Run(
        is_low,
        not happened[:first].any(),
        float(tally.cases[inward][:first].sum()),
        expected / tally.total * tally.n,
        edge,
    )


def _cluster_weight(tally: CellTally, is_low: bool) -> float:
    """Give the weight of events that a declared cluster holds, among the first from one end."""
    if (clusters := tally.clusters) is None:
        return 0
    events = clusters.events if is_low else clusters.weight - clusters.events
    held = np.flatnonzero(events > 1e-9 * clusters.weight)
    cells = clusters.cell[held]
    # Whole cells are taken, so that the order of tied rows cannot matter.
    reach = min(2 * _NEARBY_EVENTS, len(held) - 1)
    held = held[cells <= cells[reach] if is_low else cells >= cells[-1 - reach]]
    return float(events[held].sum() / len(np.unique(clusters.cluster[held])))


def roundest(outside: float, inside: float) -> float:
    """Give the cut-off with the fewest digits that keeps `inside`, and leaves `outside` out."""
    side = 1 if outside < inside else -1
    for step in (digit * 10.0**-power for power in range(15) for digit in (1, 0.5)):
        cut = round(side * math.floor(side * inside / step + 1e-6) * step, 15)
        if side * (cut - outside) > 1e-6 * step:
            return cut
    return inside


def cliff(tally: CellTally) -> Cliff | None:
    """Find an end, far from 0 and 1, where forecasts stop while they are still dense."""
    forecast = tally.forecast
    low, high = float(forecast[0]), float(forecast[-1])
    if len(forecast) < 10 or (low < 0.04 and high > 0.85):
        return None
    below = tally.cumulative_weight
    quartiles = forecast[below.searchsorted(np.array([0.25, 0.75]) * tally.total)]
    if quartiles[0] == 0 or quartiles[1] == 1:
        return None
    logits: Floats = logit(np.array([*quartiles, low, high]).clip(1e-9, 1 - 1e-9))
    reach = 0.2 * (logits[1] - logits[0])
    inner_low, inner_high = forecast.searchsorted(sigmoid(np.add(logits[2:], [reach, -reach])))

    def is_dense(cells: slice, end: int, share: float) -> bool:
        # A heap on the very last value is a clipped forecast, which hides nothing.
        mass, cases = tally.weight[cells].sum(), tally.cases[cells].sum()
        return bool(cases >= 20 and mass >= share * tally.total and tally.weight[end] <= 0.6 * mass)

    # Many models have a floor of their own, as the likelier of two answers has at a half. Cases
    # chosen for a high forecast lie thickest at the cut-off, so more is asked of the low end.
    ends = [f"below {percent(low)}"] * (
        low >= 0.04 and not 0.5 <= low < 0.51 and is_dense(slice(inner_low), 0, 0.1)
    )
    ends += [f"above {percent(high)}"] * (
        high <= 0.85 and is_dense(slice(inner_high, None), -1, 0.025)
    )
    if not ends:
        return None
    note = (
        f"The forecasts stop abruptly: there are none {' or '.join(ends)}, so nothing is known of "
        "the model there. Were outcomes seen only where it acted, as for loans that it approved?"
    )
    return Cliff(low, high, note)

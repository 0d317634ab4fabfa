"""What the logistic methods share: finite logits, and targets that keep a fit finite."""

import numpy as np

from calibrant.core.arrays import Floats, inner
from calibrant.data.forecasts import Scale
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Line, LogOdds, Softmax
from calibrant.stats.cells import CellTally

_NEAREST_TO_ONE = 2.0**-53
_COARSEST = 0.005


def log_odds(forecast: Floats) -> LogOdds:
    """Choose the logit of sorted probabilities.

    An exact 0 means "less than this model can express", so it is read as half the smallest forecast
    above it, and likewise for 1. One such forecast that fails then cannot decide the fit.
    """
    nearest = forecast[min(1, len(forecast) - 1)], 1 - forecast[-min(2, len(forecast))]
    floor, headroom = (
        min(max(float(gap) / 2 or _COARSEST, _NEAREST_TO_ONE), _COARSEST)
        if exact
        else _NEAREST_TO_ONE
        for gap, exact in zip(nearest, (forecast[0] == 0, forecast[-1] == 1), strict=True)
    )
    return LogOdds(floor, headroom)


def to_logits(rows: Binary) -> Chain:
    """Return the steps that give finite logits, or for raw scores a mean of 0 and a spread of 1."""
    tally = rows.tally
    if rows.scale == "probability":
        return Chain((log_odds(tally.forecast),))
    if rows.scale == "logit":
        return Chain()
    size = float(np.abs(tally.forecast[[0, -1]]).max()) or 1.0
    scores = tally.forecast / size
    mean = inner(tally.weight, scores) / tally.total
    spread = (inner(tally.weight, (scores - mean) ** 2) / tally.total) ** 0.5
    spread = spread if len(scores) > 1 else 1.0
    return Chain((Line(1 / spread / size, -mean / spread),))


def from_logits(scale: Scale) -> Chain:
    """Return the step from rows of logits to probabilities. Other scales need none."""
    return Chain((Softmax(),) if scale == "logit" else ())


def smoothed_events(tally: CellTally) -> Floats:
    """Move each outcome off 0 and 1 by Laplace's rule, as Platt (1999) does."""
    events = tally.base_rate * tally.total
    high, low = (events + 1) / (events + 2), 1 / (tally.total - events + 2)
    return tally.events * (high - low) + tally.weight * low


def is_separated(tally: CellTally) -> bool:
    """Tell whether no non-event outranks an event, so that the steepest curve would fit best."""
    has_event, has_miss = tally.events > 0, tally.events < tally.weight
    if not (has_event.any() and has_miss.any()):
        return True
    last_miss = len(has_miss) - 1 - int(has_miss[::-1].argmax())
    return len(has_miss) > 1 and last_miss <= int(has_event.argmax())

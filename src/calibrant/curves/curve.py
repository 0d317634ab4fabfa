"""What a curve holds."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from calibrant.core.arrays import Floats, Ints, inner
from calibrant.core.bins import as_starts, first_at_least
from calibrant.core.logistic import logit, sigmoid
from calibrant.core.result import Result
from calibrant.tally import CellTally

Kind: TypeAlias = Literal["binned", "isotonic", "smooth", "cumulative"]
Axis: TypeAlias = Literal["probability", "logit"]

_BARS = 40
# The logit axis ends here, at about one in a million; forecasts beyond are drawn at its end.
LOGIT_LIMIT = 14.0


@dataclass(frozen=True)
class Band(Result):
    """What the shaded range around a curve means.

    A "confidence" band holds the true curve. A "consistency" band holds the curve that right
    forecasts would draw. A "simultaneous" one does so everywhere at once, a "pointwise" one at
    each place alone.
    """

    meaning: Literal["confidence", "consistency"]
    scope: Literal["simultaneous", "pointwise"]
    level: float = 0.95


@dataclass(frozen=True, eq=False)
class Histogram(Result):
    """The share of cases between each pair of edges."""

    edges: Floats
    shares: Floats


@dataclass(frozen=True, eq=False)
class Curve(Result):
    """Event rates `y` against forecasts `x`, within a band from `low` to `high`.

    A binned curve also has each bin's `cases`, and its `smallest` and `largest` forecast. For a
    cumulative curve, `x` is the share of cases in order of their forecast (given in `largest`), and
    `y` is the running sum of outcome less forecast, over all cases. With `top_label`, the forecast
    is the likeliest class's probability, and the event is that this class occurred.
    """

    kind: Kind
    x: Floats
    y: Floats
    low: Floats
    high: Floats
    band: Band
    n: int
    cases: Floats | None = None
    smallest: Floats | None = None
    largest: Floats | None = None
    axis: Axis = "probability"
    histogram: Histogram | None = None
    top_label: bool = False


def natural_axis(tally: CellTally) -> Axis:
    """Choose logits when most forecasts would crowd into the ends of a plain axis."""
    crowded = (tally.forecast < 0.05) | (tally.forecast > 0.95)
    certain = (tally.forecast == 0) | (tally.forecast == 1)
    return "logit" if inner(tally.weight, crowded & ~certain) > 0.6 * tally.total else "probability"


def position(forecast: Floats, axis: Axis) -> Floats:
    return logit(forecast).clip(-LOGIT_LIMIT, LOGIT_LIMIT) if axis == "logit" else forecast


def histogram(tally: CellTally, axis: Axis) -> Histogram:
    edges = np.arange(_BARS + 1) / _BARS
    if axis == "logit":
        low, high = position(tally.forecast[[0, -1]], axis)
        edges = sigmoid(np.linspace(np.floor(low), np.floor(high) + 1, _BARS + 1))
    below = first_at_least(tally.forecast, edges[1:-1], tally.rounding)
    running = np.where(below > 0, tally.cumulative_weight[below - 1], 0)
    return Histogram(edges, np.diff(running, prepend=0, append=tally.total).clip(0) / tally.total)


def fine_starts(tally: CellTally, size: int) -> Ints:
    """Cut a tally into a few times `size` cells at most, narrow in weight and in logits alike."""
    cells = len(tally.forecast)
    if cells <= size:
        return np.arange(cells)
    low, high = position(tally.forecast[[0, -1]], "logit")
    even = np.searchsorted(tally.forecast, sigmoid(np.linspace(low, high, size // 2)))
    return as_starts(np.append(tally.starts(size, "mass"), even), cells)

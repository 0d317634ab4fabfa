"""What rows go through before a fit: effective weights, finite logits, smoothed targets, cells."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy.special import ndtri

from calibrant.core.arrays import Floats, inner
from calibrant.data.dataset import Dataset
from calibrant.data.forecasts import Scale
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Line, LogOdds, Softmax
from calibrant.stats.bins import as_starts
from calibrant.stats.cells import CellTally, tally_of
from calibrant.stats.residuals import Residuals

_Rows = TypeVar("_Rows", bound=Dataset)

_NEAREST_TO_ONE = 2.0**-53
_COARSEST = 0.005

_CELLS = 192
_KNOTS = 48
# Covers every float from 0 to 1, so that no two distinct probabilities share a logit.
_WHOLE_LOGIT = LogOdds(1e-307, 2.0**-54)
_FIXED = np.array([0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 13, 17, 24, 38, 100, 750])
_FIXED_KNOTS = np.concatenate([-_FIXED[::-1], [0], _FIXED])
_CUTS = np.interp(np.arange(0, len(_FIXED_KNOTS), 0.25), range(len(_FIXED_KNOTS)), _FIXED_KNOTS)


def effectively_weighted(rows: _Rows) -> _Rows:
    """Scale the sampling weights, so that the rows' `weight` sums to their effective sample size.

    That is what decides how far data may overrule a prior.
    """
    if rows.sample_weight is None and rows.cluster is None:
        return rows
    # What the rows are worth must not depend on how wrong the forecasts are, or on their scale.
    tally = tally_of(rows.target)
    starts = tally.starts(20, "mass")
    rates = np.add.reduceat(tally.events, starts) / np.add.reduceat(tally.weight, starts)
    rates = rates.clip(1e-6, 1 - 1e-6)
    tally = replace(tally, forecast=rates.repeat(np.diff(starts, append=len(tally.forecast))))
    gaps = Residuals(tally).binned(starts)
    information = gaps.weight * rates * (1 - rates)
    ess_ratio = information.sum() / (information @ (gaps.unit * gaps.design_effect))
    weight = np.ones(len(rows)) if rows.sample_weight is None else rows.sample_weight
    return replace(rows, sample_weight=weight * ess_ratio)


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


@dataclass(frozen=True, eq=False)
class Cells:
    """Pooled rows at `position`: their logit, or standardised score. `link` gives positions."""

    link: Chain
    position: Floats
    weight: Floats
    events: Floats
    knots: Floats
    # The positions at which an exact 0 and 1 count, and the size past which logits are distrusted.
    ends: tuple[float, float]
    credible: float

    def bounded(self, position: Floats) -> Floats:
        """Rein in extreme logits, so that one failed near-certainty cannot decide a fit."""
        inside = position.clip(*self.ends)
        excess = (np.abs(inside) - self.credible).clip(0)
        return np.asarray(
            np.sign(inside) * (np.abs(inside).clip(max=self.credible) + np.log1p(excess))
        )

    def unbounded(self, bounded: Floats) -> Floats:
        excess = (np.abs(bounded) - self.credible).clip(0)
        return np.asarray(bounded + np.sign(bounded) * (np.expm1(excess) - excess))

    def normal_score(self, position: Floats) -> Floats:
        """Return the normal quantile of the share of weight below, a tie counting half."""
        middles = (np.cumsum(self.weight) - self.weight / 2 + 0.5) / (self.weight.sum() + 1)
        return np.asarray(ndtri(np.interp(position, self.position, middles).clip(1e-12, 1 - 1e-12)))


def cells_of(rows: Binary) -> Cells:
    """Pool into cells that are narrow both in weight and in position."""
    tally = rows.tally
    link = Chain((_WHOLE_LOGIT,)) if rows.scale == "probability" else to_logits(rows)
    position = link.fill(np.empty(len(tally.forecast)), tally.forecast)
    # These two cuts keep an exact 0 or 1 in a cell of its own.
    ends = np.searchsorted(position, position[[0, -1]] + [1e-9, -1e-9])
    cuts = np.concatenate([tally.starts(_CELLS, "mass"), np.searchsorted(position, _CUTS), ends])
    # Neighbouring floats can share a position, and must then share a cell.
    starts = as_starts(
        np.searchsorted(position, position[as_starts(cuts, len(position))]), len(position)
    )
    weight = np.add.reduceat(tally.weight, starts)
    pooled = np.add.reduceat(tally.weight * position, starts) / weight
    pooled = pooled.clip(position[starts], position[np.append(starts[1:], 0) - 1])

    below = np.cumsum(weight) / tally.total
    quantiles = pooled[np.searchsorted(below, (np.arange(_KNOTS) + 0.5) / _KNOTS)]
    far = np.outer([-1, 1], [] if rows.scale == "probability" else [1e4, 1e6, 1e9]).ravel()
    knots = np.unique(np.concatenate([quantiles, pooled[[0, -1]], _FIXED_KNOTS, far]))
    events = np.add.reduceat(tally.events, starts)
    rarity = abs(math.log((events.sum() + 1) / ((weight - events).sum() + 1)))
    return Cells(link, pooled, weight, events, knots, _ends(rows), max(12, 8 + rarity))


def _ends(rows: Binary) -> tuple[float, float]:
    forecast = rows.tally.forecast
    if rows.scale != "probability":
        return -1e12, 1e12
    logit = log_odds(forecast)
    low, high = logit(np.array([0.0, 1.0])).tolist()
    return low if forecast[0] == 0 else -1e12, high if forecast[-1] == 1 else 1e12

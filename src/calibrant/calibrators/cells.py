"""A small summary of the rows to fit flexible curves on, and the knots that carry the curves."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from calibrant.calibrators.logits import log_odds, to_logits
from calibrant.core.arrays import Floats
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, LogOdds
from calibrant.stats.bins import as_starts

_CELLS = 192
_KNOTS = 48
# Covers every float from 0 to 1, so that no two distinct probabilities share a logit.
_WHOLE_LOGIT = LogOdds(1e-307, 2.0**-54)
_FIXED = np.array([0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 13, 17, 24, 38, 100, 750])
_FIXED_KNOTS = np.concatenate([-_FIXED[::-1], [0], _FIXED])
_CUTS = np.interp(np.arange(0, len(_FIXED_KNOTS), 0.25), range(len(_FIXED_KNOTS)), _FIXED_KNOTS)


@dataclass(frozen=True, eq=False)
class Cells:
    """Pooled rows at `position`: their logit, or standardised score. `reader` gives positions."""

    reader: Chain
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
    reader = Chain((_WHOLE_LOGIT,)) if rows.scale == "probability" else to_logits(rows)
    position = reader.fill(np.empty(len(tally.forecast)), tally.forecast)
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
    return Cells(reader, pooled, weight, events, knots, _ends(rows), max(12, 8 + rarity))


def _ends(rows: Binary) -> tuple[float, float]:
    forecast = rows.tally.forecast
    if rows.scale != "probability":
        return -1e12, 1e12
    logit = log_odds(forecast)
    low, high = logit(np.array([0.0, 1.0])).tolist()
    return low if forecast[0] == 0 else -1e12, high if forecast[-1] == 1 else 1e12

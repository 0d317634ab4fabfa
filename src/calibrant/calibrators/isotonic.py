"""Isotonic regression."""

import numpy as np

from calibrant.calibrators.base import Calibrator
from calibrant.core.arrays import Floats
from calibrant.data.forecasts import Scale
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Ramp
from calibrant.stats.decomposition import isotonic_starts


class IsotonicCalibrator(Calibrator):
    """The best non-decreasing fit (Zadrozny, Elkan 2002): linear between blocks, flat at the ends.

    `centred` draws the lines between the blocks' centres instead, which makes no ties (Oron,
    Flournoy 2017). Outputs stay off 0 and 1 unless `bounded` is False: an end block with one
    outcome would otherwise make the log loss on new rows infinite.

    >>> IsotonicCalibrator(scale="score").fit([1, 1, 1, 2], [1, 1, 0, 0]).transform([0, 1.5])
    array([0.5, 0.5])
    """

    method = "isotonic"

    def __init__(
        self, *, scale: Scale = "probability", centred: bool = False, bounded: bool = True
    ) -> None:
        super().__init__(scale=scale)
        self.centred = centred
        self.bounded = bounded

    def _fit_binary(self, rows: Binary) -> Chain:
        tally = rows.tally
        starts = isotonic_starts(tally)
        weight = np.add.reduceat(tally.weight, starts)
        rates = np.add.reduceat(tally.events, starts) / weight
        if self.bounded:
            rates = _bounded(rates, weight)
        if self.centred:
            # The outermost lines run on to the ends of the scale, or of the data.
            ends = np.array([0.0, 1.0]) if rows.scale == "probability" else tally.forecast[[0, -1]]
            centres = tally.pooled(starts).forecast.clip(tally.forecast[starts], ends[1])
            knots = np.concatenate([centres, ends])
            values = np.concatenate([rates, [rates[0] / 2, (1 + rates[-1]) / 2]])
        else:
            knots = tally.forecast[np.concatenate([starts, np.append(starts[1:], 0) - 1])]
            values = np.tile(rates, 2)
        knots, first = np.unique(knots, return_index=True)
        return Chain((Ramp(knots, values[first]),))


def _bounded(rates: Floats, weight: Floats) -> Floats:
    """Move the end blocks off 0 and 1, but never more than halfway to their neighbours."""
    eased = off_the_ends(rates, weight)
    if len(rates) > 1:
        eased[0] = min(eased[0], (rates[0] + rates[1]) / 2)
        eased[-1] = max(eased[-1], (rates[-2] + rates[-1]) / 2)
    return eased


def off_the_ends(rates: Floats, weight: Floats) -> Floats:
    """Give a bin with one outcome half a case of the other (Jeffreys' prior)."""
    margin = 0.5 / (weight + 1)
    return np.where(rates <= 0, margin, np.where(rates >= 1, 1 - margin, rates))

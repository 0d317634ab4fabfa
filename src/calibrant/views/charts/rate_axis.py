"""Where a probability lies on a plain or a logit axis, and how the axis is labelled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from calibrant.core.arrays import Flags, Floats, logit
from calibrant.stats.curves import Axis, Curve, Histogram, position

# Exactly 0 and 1 have no logit. They are drawn this share of the axis beyond all other rates.
_GUTTER = 0.09
_TAILS = 10.0 ** np.arange(-6, 0)
_ROUND_RATES = np.concatenate([_TAILS, [0.5], 1 - _TAILS[::-1]])


@dataclass(frozen=True)
class RateAxis:
    """An axis from `low` to `high`, in its own units. `ends` holds any exact 0 or 1 on it."""

    kind: Axis
    low: float = 0.0
    high: float = 1.0
    ends: tuple[float, ...] = ()

    @classmethod
    def holding(cls, curves: Sequence[Curve]) -> Self:
        if curves[0].axis == "probability":
            return cls("probability")
        rates = np.concatenate([rates for curve in curves for rates in (curve.x, curve.y)])
        edges = [
            logit(curve.histogram.edges)
            for curve in curves
            if curve.histogram and curve.axis == "logit"
        ]
        places = np.concatenate([position(rates[(rates > 0) & (rates < 1)], "logit"), *edges])
        low, high = (places.min(), places.max()) if len(places) else (0.0, 0.0)
        # Two round rates must fit, or the axis could not be read.
        room = max(0.3, (5 - (high - low)) / 2)
        gutter = _GUTTER * (high - low + 2 * room)
        ends = tuple(end for end in (0.0, 1.0) if end in rates)
        low, high = low - room - gutter * (0 in ends), high + room + gutter * (1 in ends)
        return cls("logit", float(low), float(high), ends)

    @property
    def span(self) -> float:
        return self.high - self.low

    def place(self, rates: ArrayLike) -> Floats:
        given = np.asarray(rates, float).clip(0, 1)
        places = position(given, self.kind).clip(self.low, self.high)
        return np.select([given == 0, given == 1], [self.low, self.high], places)

    def edges(self, histogram: Histogram) -> Floats:
        """Place the bars' edges, which may pass the limit at which rates are held."""
        return logit(histogram.edges) if self.kind == "logit" else histogram.edges

    def ticks(self, room: int) -> dict[float, str]:
        """Label round rates, on an axis with room for about this many labels."""
        rates = np.linspace(0, 1, min(room, 5))
        if self.kind == "logit":
            apart = self.span / room
            places = position(_ROUND_RATES, "logit")
            low = self.low + apart * (0 in self.ends)
            high = self.high - apart * (1 in self.ends)
            inside = _ROUND_RATES[(places >= low) & (places <= high)]
            # Count from the rate nearest to a half, which is the one that readers know best.
            inside = inside[::-1] if self.low + self.high < 0 else inside
            rates = np.sort([*inside[:: math.ceil(apart / math.log(10))], *self.ends])
        labels = (f"{100 * rate:.6g}%" for rate in rates)
        return dict(zip(self.place(rates).tolist(), labels, strict=True))

    def off_scale(self, rates: Floats) -> Flags:
        return np.isin(rates, self.ends)

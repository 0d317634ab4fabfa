"""Times rounded down so far that few are left, but no further than any period would."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibrant.core.arrays import Array, Floats
from calibrant.data.times import Unit, cut_times, start_of

# More times than this span over 36 of the next larger unit, so an audit would not use this one.
_MOST_TIMES = 400
_UNITS = "hDMY"
_NOT_ROUNDED = -400
_LAST_HOUR = 2**63 // 3_600_000_000


@dataclass(frozen=True)
class Clock:
    """Rounds to periods of length `every` or, without one, by `step`.

    A step is a place in hour, day, month and year, or for plain numbers a power of ten. Rounded
    dates are held as hours since 1970.
    """

    dates: bool
    every: Unit | float | None = None
    step: int = _NOT_ROUNDED

    def coarser(self, other: Self) -> Self:
        return replace(self, step=max(self.step, other.step))

    def times(self, rounded: Floats) -> Array:
        """Turn rounded times back into dates, if that is what they were."""
        return rounded.astype("M8[h]") if self.dates else rounded

    def rounded(self, times: Array, name: str) -> Floats:
        """Round times of which none is missing."""
        if not self.dates:
            if self.every is not None:
                cut_times(name, times, self.every)  # This refuses a length that does not fit.
            step = 10.0**self.step if self.every is None else self.every
            if isinstance(step, str) or not step:
                return times
            return np.asarray(np.floor(times / step + 1e-9) * step)
        if self.every is None:
            starts = times.astype(f"M8[{_UNITS[max(self.step, 0)]}]")
        else:
            starts = start_of(cut_times(name, times, self.every)[0], str(self.every))
        return starts.astype("M8[h]").view(np.int64).astype(np.float64)

    def holds(self, rounded: list[float]) -> bool:
        """Tell whether this clock could have given these times."""
        steps = range(len(_UNITS)) if self.dates else range(_NOT_ROUNDED, 309)
        most = _LAST_HOUR if self.dates else 1e300
        return (self.step in steps or self.step == _NOT_ROUNDED) and all(
            abs(t) < most for t in rounded
        )

    def fitting(self, rounded: Floats) -> Self:
        """Coarsen until few of these distinct times are left."""
        clock = self
        while self.every is None and len(rounded) > _MOST_TIMES:
            if self.dates and clock.step == len(_UNITS) - 1:
                break
            least = 0 if self.dates else math.ceil(math.log10(np.abs(rounded).max())) - 13
            clock = replace(clock, step=max(clock.step, least) + 1)
            rounded = np.unique(clock.rounded(clock.times(rounded), ""))
        return clock

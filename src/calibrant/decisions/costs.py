"""What mistakes cost, and the threshold that follows."""

import math
from dataclasses import dataclass
from numbers import Real

from calibrant.core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Costs:
    """The cost of acting in vain (`fp`) and of missing an event (`fn`), in any one unit.

    >>> Costs(fp=1, fn=3).threshold
    0.25
    """

    fp: float
    fn: float

    def __post_init__(self) -> None:
        for name, cost in (("fp", self.fp), ("fn", self.fn)):
            if not isinstance(cost, Real) or not 0 < cost < math.inf:
                raise InputError(f"The cost {name} must be a number above 0; got {cost!r}.")

    @property
    def threshold(self) -> float:
        """Acting is the cheaper choice when the event's probability is at least this."""
        return self.fp / (self.fp + self.fn)

"""The tally: all that the formulas need to know about the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrant.core.arrays import Floats, Ints, inner
from calibrant.core.bins import Binning, mass_starts, width_starts
from calibrant.core.sample import Block, in_blocks


@dataclass(frozen=True, eq=False)
class Clusters:
    """How the weight of each cell is spread over clusters, as entries in the order of cells.

    If that is known only for runs of cells, `runs` has the first of each, and `cell` numbers them.
    """

    cell: Ints
    cluster: Ints
    weight: Floats
    events: Floats
    runs: Ints | None = None

    @property
    def count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.cluster)))


@dataclass(frozen=True, eq=False)
class CellTally:
    """For each distinct forecast, in rising order: its weight, and the part that saw the event.

    `moments[k, y]` sums the k-th power of the sampling weights (k from 0 to 3) over a cell's cases
    with outcome y. It is None without sampling weights, when `weight` counts cases. A slice is
    `part_of` a sample of so many cases.
    """

    forecast: Floats
    weight: Floats
    events: Floats
    n: int
    rounding: float
    moments: Floats | None = None
    clusters: Clusters | None = None
    part_of: int = 0

    @cached_property
    def misses(self) -> Floats:
        return self.weight - self.events

    @cached_property
    def cumulative_weight(self) -> Floats:
        if self.weight.strides == (0,):
            # Rows without ties share one stored weight of 1, and counting beats summing.
            return np.arange(1.0, len(self.weight) + 1)
        return np.cumsum(self.weight)

    @cached_property
    def total(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def base_rate(self) -> float:
        return float(self.events.sum() / self.total)

    @cached_property
    def mean_forecast(self) -> float:
        return inner(self.weight, self.forecast) / self.total

    @property
    def cases(self) -> Floats:
        """The number of cases in each cell."""
        return self.weight if self.moments is None else self.moments[0].sum(axis=0)

    def starts(self, n_bins: int, binning: Binning) -> Ints:
        """Find the first cell of each bin that holds any."""
        if binning == "width":
            return width_starts(self.forecast, n_bins, self.rounding)
        return mass_starts(self.cumulative_weight, n_bins)

    def pooled(self, starts: Ints) -> "CellTally":
        """Merge the cells of each bin into one at their mean forecast, for point estimates."""
        weight = np.add.reduceat(self.weight, starts)
        forecast = np.add.reduceat(self.weight * self.forecast, starts) / weight
        events = np.add.reduceat(self.events, starts)
        return CellTally(forecast, weight, events, self.n, self.rounding)

    def blocks(self) -> Iterator[Block]:
        """Yield the tally as weighted rows, so that a mean over rows is written once for both."""
        for outcome, weight in ((False, self.misses), (True, self.events)):
            held = np.flatnonzero(weight > 0)
            yield from in_blocks(self.forecast[held], np.full(len(held), outcome), weight[held])

"""An event's sampling weight over a non-event's, by forecast, however many rows a period has.

The ratio is constant within bins of equal weight. Rows that come in pieces cannot be sorted to find
those bins, so they are tallied in cells, and each cell that holds a bin's edge is cut finer until
it holds one forecast. The result is that of the exact tally.
"""

from typing import NamedTuple, Self

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.data.sample import Sample
from calibrant.monitor.batches import Arrivals
from calibrant.monitor.pieces import Pieces
from calibrant.stats.cells import CellTally, tally_of
from calibrant.stats.terms import MASS_BINS, WIDTH_BINS, event_weight_ratio

# The parts into which a cell is cut: fewer with many classes, since each has its own cells.
_MOST_PARTS, _LEAST_PARTS = 2_048, 16


class Ratio(NamedTuple):
    """The corners of the ratio's graph."""

    forecasts: Floats
    values: Floats

    @classmethod
    def of(cls, tally: CellTally, highest: Floats) -> Self:
        """Each cell of the tally reaches from its forecast to its `highest`."""
        assert tally.moments is not None
        values = event_weight_ratio(tally, tally.moments)
        steps = np.flatnonzero(np.diff(values))
        forecasts = np.column_stack([highest[steps], tally.forecast[steps + 1]]).ravel()
        sides = np.column_stack([values[steps], values[steps + 1]]).ravel()
        return cls(np.append(-1.0, forecasts), np.append(values[0], sides))


def ratios_of(pieces: Pieces[Arrivals]) -> dict[int, Ratio]:
    """Give the ratio of each event, by its place, unless no row has a label."""
    if pieces.only is not None:
        tallies = (tally_of(event) for event in pieces.only.labelled_events())
        return {place: Ratio.of(tally, tally.forecast) for place, tally in enumerate(tallies)}
    grids: dict[int, _Grid] = {}
    ratios: dict[int, Ratio] = {}
    while True:
        for piece in pieces:
            for place, event in enumerate(piece.labelled_events()):
                if place not in grids:
                    grids[place] = _Grid(event.rounding, piece.event_count)
                if place not in ratios:
                    grids[place].add(event)
        for place in grids.keys() - ratios.keys():
            if (ratio := grids[place].ratio_or_refine()) is not None:
                ratios[place] = ratio
        if len(ratios) == len(grids):
            return ratios


class _Grid:
    """The sums of a tally between given edges, and each cell's lowest and highest forecast."""

    def __init__(self, rounding: float, events: int) -> None:
        self.rounding, self.parts = rounding, max(_MOST_PARTS // events, _LEAST_PARTS)
        cells = WIDTH_BINS * self.parts
        self._start(np.arange(cells) / cells / (1 + rounding))

    def _start(self, edges: Floats) -> None:
        self.edges, self.moments = edges, np.zeros((4, 2, len(edges)))
        self.lowest, self.highest = np.full(len(edges), np.inf), np.full(len(edges), -np.inf)

    def add(self, event: Sample) -> None:
        tally = tally_of(event)
        assert tally.moments is not None
        bounds = np.append(np.searchsorted(tally.forecast, self.edges), len(tally.forecast))
        held = np.flatnonzero(np.diff(bounds))
        self.moments[..., held] += np.add.reduceat(tally.moments, bounds[held], axis=-1)
        self.lowest[held] = np.minimum(self.lowest[held], tally.forecast[bounds[held]])
        self.highest[held] = np.maximum(self.highest[held], tally.forecast[bounds[held + 1] - 1])

    def ratio_or_refine(self) -> Ratio | None:
        """Give the ratio or, if a bin's edge is still in doubt, start afresh with finer cells."""
        held = self.lowest <= self.highest
        lowest, highest, moments = self.lowest[held], self.highest[held], self.moments[..., held]
        weight, cases = moments[1].sum(axis=0), int(moments[0].sum())
        tally = CellTally(lowest, weight, moments[1, 1], cases, self.rounding, moments)
        targets = np.arange(1, MASS_BINS) * (tally.cumulative_weight[-1] / MASS_BINS)
        crossed = np.unique(np.searchsorted(tally.cumulative_weight, targets))
        crossed = crossed[lowest[crossed] < highest[crossed]]
        if not len(crossed):
            return Ratio.of(tally, highest)
        # Floats from 0 up sort as their bits do. Cutting those parts 1e-200 from 1e-100 too.
        low, high = (np.abs(ends[crossed, None]).view(np.int64) for ends in (lowest, highest))
        cuts = np.minimum(low + ((high - low) // self.parts + 1) * np.arange(self.parts + 1), high)
        self._start(np.union1d(self.edges, cuts.view(np.float64)))
        return None

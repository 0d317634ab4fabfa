"""From a period's rows, a piece at a time, to all that is kept of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.data.dataset import Dataset
from calibrant.data.sample import Sample
from calibrant.decisions.costs import Costs
from calibrant.monitor.history import GivenKey
from calibrant.monitor.pieces import (
    Pieces,
    blocks_in,
    cuts_in,
    known_in,
    labelled_events,
    slice_keys,
)
from calibrant.monitor.summary import (
    CASES,
    COLUMNS,
    WIDTH,
    Batch,
    HistogramSums,
    SliceSums,
    WeightRatio,
)
from calibrant.stats.cells import CellTally, tally_of
from calibrant.stats.residuals import MASS_BINS, WIDTH_BINS

# The parts into which a cell is cut: fewer with many classes, since each has its own cells.
_MOST_PARTS, _LEAST_PARTS = 2_048, 16


@dataclass(frozen=True, eq=False)
class PeriodTotals:
    """`summaries` has a row for each of `keys`. `counts` and `means` are the histogram."""

    cases: int
    is_many: bool
    keys: list[GivenKey]
    summaries: Floats
    counts: Floats
    means: Floats


def totals_of(pieces: Pieces[Dataset], costs: Costs | None, is_judged: bool) -> PeriodTotals:
    """Go through the rows twice, since the slope's test needs each slice's mean forecast first.

    A period that is not judged has no summaries.
    """
    histogram, is_many, is_weighted = HistogramSums(), False, False
    keys: list[GivenKey] = []
    sums: list[list[SliceSums]] = []
    for share in pieces.shares:
        for piece in _blocks(share()):
            piece.require("monitor" if costs is None else "monitored costs")
            is_many, is_weighted = bool(piece.classes), piece.sample_weight is not None
            histogram.add(Batch(piece.target, known_in(piece)))
            if is_judged and not sums:
                names = slice_keys(piece)
                keys = [key for event in names for cut in event for key in cut]
                sums = [[SliceSums(len(cut)) for cut in event] for event in names]
            for (event, cuts), slices in zip(cuts_in(piece), sums, strict=False):
                batch = Batch(event, known_in(piece))
                for codes, some in zip(cuts, slices, strict=True):
                    some.survey(batch, codes)
        histogram.clusters.close()
    summaries = np.empty((0, WIDTH))
    if is_judged:
        summaries = _summaries(pieces, sums, histogram.mean_weight, is_weighted, costs)
    held = summaries[:, CASES] > 0
    keys = [key for key, is_held in zip(keys, held, strict=True) if is_held]
    summaries, counts, means = map(_rounded, (summaries[held], *histogram.result()))
    # The state keeps the tails in float32, and a monitor must judge alike once it is loaded.
    summaries[:, len(COLUMNS) :] = summaries[:, len(COLUMNS) :].astype(np.float32)
    return PeriodTotals(int(histogram.cases), is_many, keys, summaries, counts, means)


def _summaries(
    pieces: Pieces[Dataset],
    sums: list[list[SliceSums]],
    mean_weight: float,
    is_weighted: bool,
    costs: Costs | None,
) -> Floats:
    ratios = _weight_ratios(pieces) if is_weighted else {}
    every = [some for slices in sums for some in slices]
    for share in pieces.shares:
        for piece in _blocks(share()):
            for place, (event, cuts) in enumerate(cuts_in(piece)):
                batch = Batch(event, known_in(piece), mean_weight, ratios.get(place), costs)
                for codes, some in zip(cuts, sums[place], strict=True):
                    some.add(batch, codes)
        for some in every:
            some.clusters.close()
            some.tails.clusters.close()
    return np.concatenate([some.result() for some in every])


def _blocks(pieces: Iterable[Dataset]) -> Iterator[Dataset]:
    return (block for piece in pieces for block in blocks_in(piece))


def _rounded(values: Floats) -> Floats:
    """Keep nine digits, so that the order of rows leaves no trace and the file stays small."""
    scale = 10.0 ** (8 - np.floor(np.log10(np.abs(values).clip(1e-3))).clip(max=8))
    return np.asarray(np.round(values * scale) / scale + 0.0)


def _weight_ratios(pieces: Pieces[Dataset]) -> dict[int, WeightRatio]:
    """Give the ratio of each event, by its place, unless no row has a label.

    The ratio is constant within bins of equal weight. Rows that come in pieces cannot be sorted to
    find those bins, so they are tallied in cells, and each cell that holds a bin's edge is cut
    finer until it holds one forecast. The result is that of the exact tally.
    """
    if pieces.only is not None:
        tallies = (tally_of(event) for event in labelled_events(pieces.only))
        return {place: WeightRatio.of(tally, tally.forecast) for place, tally in enumerate(tallies)}
    grids: dict[int, _Grid] = {}
    ratios: dict[int, WeightRatio] = {}
    while True:
        for piece in pieces:
            for place, event in enumerate(labelled_events(piece)):
                if place not in grids:
                    grids[place] = _Grid(event.rounding, 1 + len(piece.classes))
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

    def ratio_or_refine(self) -> WeightRatio | None:
        """Give the ratio or, if a bin's edge is still in doubt, start afresh with finer cells."""
        held = self.lowest <= self.highest
        lowest, highest, moments = self.lowest[held], self.highest[held], self.moments[..., held]
        weight, cases = moments[1].sum(axis=0), int(moments[0].sum())
        tally = CellTally(lowest, weight, moments[1, 1], cases, self.rounding, moments)
        targets = np.arange(1, MASS_BINS) * (tally.cumulative_weight[-1] / MASS_BINS)
        crossed = np.unique(np.searchsorted(tally.cumulative_weight, targets))
        crossed = crossed[lowest[crossed] < highest[crossed]]
        if not len(crossed):
            return WeightRatio.of(tally, highest)
        # Floats from 0 up sort as their bits do. Cutting those parts 1e-200 from 1e-100 too.
        low, high = (np.abs(ends[crossed, None]).view(np.int64) for ends in (lowest, highest))
        cuts = np.minimum(low + ((high - low) // self.parts + 1) * np.arange(self.parts + 1), high)
        self._start(np.union1d(self.edges, cuts.view(np.float64)))
        return None

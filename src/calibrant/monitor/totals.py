"""From a period's rows, a piece at a time, to all that is kept of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.decisions.costs import Costs
from calibrant.monitor.batches import Arrivals
from calibrant.monitor.history import SliceKey
from calibrant.monitor.pieces import Pieces
from calibrant.monitor.ratios import ratios_of
from calibrant.monitor.summary import CASES, COLUMNS
from calibrant.monitor.sums import Batch, Histogram, SliceSums


@dataclass(frozen=True, eq=False)
class Totals:
    """`summaries` has a row for each of `keys`. `counts` and `means` are the histogram."""

    cases: int
    is_many: bool
    keys: list[SliceKey]
    summaries: Floats
    counts: Floats
    means: Floats


def totals_of(pieces: Pieces[Arrivals], costs: Costs | None, is_judged: bool) -> Totals:
    """Go through the rows twice, since the slope's test needs each slice's mean forecast first.

    A period that is not judged has no summaries.
    """
    histogram, is_many, is_weighted = Histogram(), False, False
    keys: list[SliceKey] = []
    sums: list[list[SliceSums]] = []
    for share in pieces.shares:
        for piece in _blocks(share()):
            is_many, is_weighted = piece.event_count > 1, piece.event.sampling_weight is not None
            histogram.add(Batch(piece.event, piece.known))
            if is_judged and not sums:
                names = piece.slice_keys()
                keys = [key for event in names for cut in event for key in cut]
                sums = [[SliceSums(len(cut)) for cut in event] for event in names]
            for (event, cuts), slices in zip(piece.cuts(), sums, strict=False):
                batch = Batch(event, piece.known)
                for codes, some in zip(cuts, slices, strict=True):
                    some.survey(batch, codes)
        histogram.clusters.close()
    summaries = np.empty((0, len(COLUMNS)))
    if is_judged:
        summaries = _summaries(pieces, sums, histogram.mean_weight, is_weighted, costs)
    held = summaries[:, CASES] > 0
    keys = [key for key, is_held in zip(keys, held, strict=True) if is_held]
    parts = summaries[held], *histogram.result()
    return Totals(int(histogram.cases), is_many, keys, *map(_rounded, parts))


def _summaries(
    pieces: Pieces[Arrivals],
    sums: list[list[SliceSums]],
    mean_weight: float,
    is_weighted: bool,
    costs: Costs | None,
) -> Floats:
    ratios = ratios_of(pieces) if is_weighted else {}
    every = [some for slices in sums for some in slices]
    for share in pieces.shares:
        for piece in _blocks(share()):
            for place, (event, cuts) in enumerate(piece.cuts()):
                batch = Batch(event, piece.known, mean_weight, ratios.get(place), costs)
                for codes, some in zip(cuts, sums[place], strict=True):
                    some.add(batch, codes)
        for some in every:
            some.clusters.close()
    return np.concatenate([some.result() for some in every])


def _blocks(pieces: Iterable[Arrivals]) -> Iterator[Arrivals]:
    return (block for piece in pieces for block in piece.blocks())


def _rounded(values: Floats) -> Floats:
    """Keep nine digits, so that the order of rows leaves no trace and the file stays small."""
    scale = 10.0 ** (8 - np.floor(np.log10(np.abs(values).clip(1e-3))).clip(max=8))
    return np.asarray(np.round(values * scale) / scale + 0.0)

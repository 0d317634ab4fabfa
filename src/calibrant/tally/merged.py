"""A tally with fewer cells that still supports intervals and tests."""

from dataclasses import replace

import numpy as np

from calibrant.core.arrays import Ints
from calibrant.core.sorting import run_numbers
from calibrant.tally.tally import CellTally


def merged(tally: CellTally, starts: Ints) -> CellTally:
    """Pool runs of cells, and keep their weights' moments and their clusters.

    Sums of residuals over whole cells stay exact, and their variances can only grow.
    """
    if len(starts) == len(tally.forecast):
        return tally
    moments, clusters = tally.moments, tally.clusters
    if moments is not None:
        moments = np.add.reduceat(moments, starts, axis=-1)
    if clusters is not None:
        cell_of = run_numbers(starts, len(tally.forecast))
        clusters = replace(clusters, cell=cell_of[clusters.cell])
    return replace(tally.pooled(starts), moments=moments, clusters=clusters)

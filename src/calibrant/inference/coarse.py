"""What clusters do to fine bins, where clusters are known only for coarser cells."""

from collections.abc import Callable

import numpy as np

from calibrant.core.arrays import Floats, Ints
from calibrant.inference.clusters import Dependence


def refined(
    runs: Ints, starts: Ints, weight: Floats, measure: Callable[[Ints], Dependence]
) -> Dependence:
    """Give each bin the effect of the coarse one that it lies in, as `measure` finds it.

    Bins within one coarse bin count as uncorrelated, which leaves their sum its variance.
    """
    coarse_starts, home = np.unique(runs.searchsorted(starts, "right") - 1, return_inverse=True)
    coarse = measure(coarse_starts)

    def correlate() -> Floats:
        assert coarse.correlation is not None
        share = np.sqrt(weight / np.bincount(home, weight)[home])
        between = coarse.correlation[np.ix_(home, home)] * share[:, None] * share
        return np.where(home[:, None] == home, np.eye(len(home)), between)

    return Dependence(coarse.effect[home], coarse.df, coarse.bin_df[home], correlate)

"""The best non-decreasing fit of outcomes to forecasts."""

import numpy as np
from scipy.optimize import isotonic_regression

from calibrant.core.arrays import Ints
from calibrant.tally import CellTally


def isotonic_starts(tally: CellTally) -> Ints:
    """Find the first cell of each block that pooling adjacent violators leaves."""
    rate = tally.events / tally.weight
    # A block can begin only where the rate rises, so most cells are pooled before the solver runs.
    rises = np.flatnonzero(np.concatenate([[True], rate[1:] > rate[:-1]]))
    weight = np.add.reduceat(tally.weight, rises)
    events = np.add.reduceat(tally.events, rises)
    return rises[isotonic_regression(events / weight, weights=weight).blocks[:-1]]

"""Folds for cross-fitting that do not depend on the order of the rows."""

import numpy as np

from calibrant.calibrators.rows import Rows
from calibrant.core.arrays import Ints
from calibrant.core.hashing import hash_rows, scramble

FOLDS = 5


def fold_of(rows: Rows) -> Ints:
    """Deal out clusters or, without any, distinct rows: copies of a row stay together."""
    if rows.cluster is None:
        units = scramble(hash_rows(rows.forecast) + rows.outcome.astype(np.uint32))
    else:
        units = scramble(rows.cluster.astype(np.uint32))
    return np.unique(units, return_inverse=True)[1] % FOLDS

"""Folds for cross-fitting that do not depend on the order of the rows."""

import numpy as np

from calibrant.calibrators.rows import Rows
from calibrant.core.arrays import Array, Ints
from calibrant.core.hashing import hash_rows, scramble
from calibrant.core.sorting import distinct

FOLDS = 5


def fold_of(rows: Rows) -> Ints:
    """Deal out clusters or, without any, distinct rows: copies of a row stay together."""
    if rows.cluster is None:
        units = scramble(hash_rows(rows.forecast) + rows.outcome.astype(np.uint32))
    else:
        units = scramble(rows.cluster.astype(np.uint32))
    return distinct(units)[1] % FOLDS


def shuffled_folds(size: int, folds: int, rng: np.random.Generator) -> Array:
    """Deal out `size` things evenly, at random. One byte each keeps the shuffle in the cache."""
    fold = np.tile(np.arange(folds, dtype=np.uint8), size // folds + 1)[:size]
    rng.shuffle(fold)
    return fold

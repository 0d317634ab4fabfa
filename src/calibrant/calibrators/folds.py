"""Folds for cross-fitting that do not depend on the order of the rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats, Ints, hash_rows, scramble
from calibrant.core.sorting import distinct
from calibrant.data.dataset import Dataset

FOLDS = 5


class Fold(NamedTuple):
    fitting: Flags
    scored: Flags


def each_fold(fold: Array, folds: int = FOLDS) -> Iterator[Fold]:
    """Hold out each fold in turn, unless that leaves nothing to fit on or nothing to score."""
    for each in range(folds):
        scored = fold == each
        if scored.any() and not scored.all():
            yield Fold(~scored, scored)


def fold_of(rows: Dataset) -> Ints:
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


def shuffled_cases(cases: Floats, folds: int, rng: np.random.Generator) -> Array:
    """Deal out the cases of counted rows at random, and count each row's in each fold."""
    return rng.multinomial(cases.astype(np.int64), [1 / folds] * folds)

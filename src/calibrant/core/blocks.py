"""Work on long arrays a block of rows at a time, so that temporaries stay in the cache."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from calibrant.core.arrays import Array, Floats
from calibrant.core.sample import BLOCK

_NARROW = 128


def blocks_of(size: int, block: int = BLOCK) -> Iterator[slice]:
    return (slice(first, first + block) for first in range(0, size, block))


def blockwise(function: Callable[..., Array], *columns: Array) -> Floats:
    """Apply a function that treats each row on its own."""
    if len(columns[0]) <= BLOCK:
        return function(*columns)
    result = np.empty(len(columns[0]))
    for rows in blocks_of(len(result)):
        result[rows] = function(*(column[rows] for column in columns))
    return result


def layout_for(matrix: Array) -> Literal["F", "K"]:
    """Choose to lay a narrow matrix out by column, since NumPy pays dearly for each short row."""
    return "F" if matrix.shape[-1] <= _NARROW else "K"

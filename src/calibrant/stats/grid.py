"""Nested grids over forecasts.

A forecast's key is an integer that rises with it, and its cell is that key less the last `shift`
bits. Each cell therefore lies within one cell of every coarser grid, which lets tallies merge.
"""

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints

# Rows are pooled on a grid only once they differ in more ways than this.
EXACT_ENTRIES = 1 << 18

# The span of keys over which a float doubles.
_DOUBLING = 1 << 52
_HALF = int(np.float64(0.5).view(np.int64))
# Floats come no nearer to 1 than this. Beyond it, 64 doublings share the keys of one.
_FAR = int(np.float64(2.0**-54).view(np.int64))


def probability_keys(forecast: Array) -> Ints:
    """Key probabilities so that a cell's width is in proportion to its distance from 0 or 1."""
    p = forecast.astype(np.float64, copy=False)
    keys = np.minimum(p, 1 - p).view(np.int64)
    if keys.min() < _FAR:
        # A certain forecast gets a cell of its own.
        keys = np.maximum(keys, _FAR - ((_FAR - keys) >> 6)) - (keys == 0) * (16 * _DOUBLING)
    keys -= _HALF
    # Negate the upper half, without a branch for the processor to mispredict.
    upper = (0.5 - p).view(np.int64) >> 63
    keys ^= upper
    keys -= upper
    return keys


def number_keys(forecast: Array) -> Ints:
    """Key any numbers so that a cell's width is in proportion to its distance from 0."""
    # Adding 0 turns a negative zero into the usual one.
    bits = np.add(forecast, 0, dtype=np.float64).view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))


def finest_shifts(keys: Ints, part: Ints, parts: int, cells: int) -> Ints:
    """Find for each part the finest grid on which its keys fill at most this many cells.

    Keys come in the order of their parts, and rise within each.
    """
    apart = (keys[1:] ^ keys[:-1]).view(np.uint64) * (part[1:] == part[:-1])
    # Clearing the second bit keeps the float from rounding up to the next power of two.
    bits = np.frexp((apart & ~(apart >> 1)).astype(np.float64))[1]
    neighbours = np.bincount(part[1:] * 65 + bits, minlength=65 * parts).reshape(parts, 65)
    parted = neighbours[:, :0:-1].cumsum(axis=1)
    return np.asarray((parted >= cells).sum(axis=1))


def roundest_between(low: Floats, high: Floats) -> Floats:
    """Return the edge of the coarsest grid that parts each probability from a higher one."""
    below, above = probability_keys(np.concatenate([low, high])).reshape(2, -1)
    # The two keys agree above this bit, or else in sign.
    shift = np.frexp((below ^ above) >> 10)[1] + 9
    key = np.where((below < 0) == (above < 0), above >> shift << shift, 0)
    near = (_HALF - np.abs(key)).view(np.float64)
    # Far out, where keys are squeezed, the edge is just kept between the two.
    return np.minimum(np.maximum(np.where(key < 0, near, 1 - near), np.nextafter(low, 1)), high)

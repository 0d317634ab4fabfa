"""Bins and nested grids over forecasts. Each bin is [a, b), and the last is closed.

On a grid, a forecast's key is an integer that rises with it, and its cell is that key less the last
`shift` bits. Each cell therefore lies within one cell of every coarser grid, so tallies can merge.
"""

from typing import Literal, TypeAlias, get_args

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints
from calibrant.core.errors import InputError, require_choice

Binning: TypeAlias = Literal["width", "mass"]

MAX_BINS = 1_000_000
_BINNINGS = get_args(Binning)

# Rows are pooled on a grid only once they differ in more ways than this.
EXACT_ENTRIES = 1 << 18

# The span of keys over which a float doubles.
_DOUBLING = 1 << 52
_HALF = int(np.float64(0.5).view(np.int64))
# Floats come no nearer to 1 than this. Beyond it, 64 doublings share the keys of one.
_FAR = int(np.float64(2.0**-54).view(np.int64))


def require_bins(n_bins: object, binning: object, most: int = MAX_BINS) -> None:
    if type(n_bins) is bool or not isinstance(n_bins, int | np.integer) or not 1 <= n_bins <= most:
        raise InputError(f"n_bins must be a whole number from 1 to {most:,}; got {n_bins!r}.")
    require_choice("binning", binning, _BINNINGS)


def width_index(forecast: Floats, n_bins: int, rounding: float) -> Ints:
    """Number each forecast's equal-width bin; a forecast of 1 gets `n_bins`.

    Stretching by the rounding error puts 0.7, stored as 0.69999999, in the bin that starts at 0.7.
    """
    return (forecast * (n_bins * (1 + rounding))).astype(np.intp)


def first_at_least(forecast: Floats, edges: Floats, rounding: float) -> Ints:
    """Find where sorted forecasts reach each edge, by the rule of `width_index`."""
    return np.searchsorted(forecast, edges / (1 + rounding))


def width_starts(forecast: Floats, n_bins: int, rounding: float) -> Ints:
    """Find the first of the sorted forecasts in each equal-width bin that holds any."""
    return as_starts(first_at_least(forecast, np.arange(n_bins) / n_bins, rounding), len(forecast))


def mass_starts(cumulative: Floats, n_bins: int) -> Ints:
    """Cut cells into bins of equal weight, given its running total.

    A cell is never split: it goes to the bin that holds its middle.
    """
    targets = np.arange(n_bins) * (cumulative[-1] / n_bins)
    crossing = np.searchsorted(cumulative, targets)
    before = np.where(crossing > 0, cumulative[crossing - 1], 0)
    # The margin keeps a middle that lies on an edge in one bin, whatever the weights' scale.
    stays_behind = (before + cumulative[crossing]) / 2 < targets * (1 - 1e-12)
    return as_starts(crossing + stays_behind, len(cumulative))


def as_starts(positions: Ints, size: int) -> Ints:
    """Drop the starts of empty bins, and begin at 0."""
    starts: Ints = np.concatenate([[0], positions])
    starts.sort()
    # On a few dozen numbers this is several times quicker than np.unique.
    first = np.concatenate([[True], (starts[1:] > starts[:-1]) & (starts[1:] < size)])
    return np.asarray(starts[first])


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

"""Stable orders, from NumPy's vectorised sort of plain integers.

That sort is several times quicker than an argsort, and slows far less once rows outgrow the cache.
"""

from collections.abc import Sequence

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints

# Below this, building the keys costs more than it saves.
_WORTH_PACKING = 1 << 10


def sort_with_order(values: Array) -> tuple[Array, Ints]:
    """Return numbers in rising order, and the row of each. Ties keep their order. NaN has none."""
    if len(values) < _WORTH_PACKING or values.itemsize not in (4, 8) or not values.dtype.isnative:
        order = np.argsort(values, kind="stable")
        return values.take(order), order
    # Each key holds the row's number under as many of the value's leading bits as fit.
    row_bits = (len(values) - 1).bit_length()
    keys = _rising_bits(values)
    spare = 64 - row_bits - int(keys.max()).bit_length()
    keys >>= max(-spare, 0)
    keys <<= row_bits
    keys |= np.arange(len(keys), dtype=np.uint32 if row_bits <= 32 else np.uint64)
    keys.sort()
    order = (keys & ((1 << row_bits) - 1)).view(np.int64)
    rising = values.take(order)
    if spare < 0 and (rising[1:] < rising[:-1]).any():
        # Values that differ only in the bits left out are still in the order of their rows.
        keys >>= row_bits
        alike = keys[1:] == keys[:-1]
        unsure = np.flatnonzero(np.append(alike, False) | np.append(False, alike))
        settled = unsure[np.argsort(rising[unsure], kind="stable")]
        rising[unsure], order[unsure] = rising[settled], order[settled]
    return rising, order


def _rising_bits(values: Array) -> Array:
    """Map numbers to unsigned integers from 0, in the same order."""
    if values.dtype.kind == "f":
        # Adding 0 turns a negative zero into the usual one.
        bits = (values + 0).view(f"i{values.itemsize}")
        if bits.min() < 0:
            bits = np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
        keys = bits.astype(np.int64, copy=False)
    else:
        keys = values.astype(np.uint64 if values.dtype.kind == "u" else np.int64)
    keys -= keys.min()
    return keys.view(np.uint64)


def lexical_order(keys: Sequence[Array]) -> Ints:
    """Order rows by the last key, then by the one before it, and so on, as `np.lexsort` does."""
    order = sort_with_order(keys[0])[1]
    for key in keys[1:]:
        order = order.take(sort_with_order(key.take(order))[1])
    return order


def distinct(values: Array) -> tuple[Array, Ints]:
    """Return the different numbers in rising order, and the place of each row's among them."""
    if (
        values.dtype.kind in "iu"
        and len(values)
        and 0 <= values.min() <= values.max() <= 4 * len(values)
    ):
        rows = values.astype(np.intp, copy=False)
        present = np.zeros(rows.max() + 1, bool)
        present[rows] = True
        return np.flatnonzero(present), (np.cumsum(present) - 1).take(rows)
    rising, order = sort_with_order(values)
    starts = run_starts(rising)
    places = np.empty(len(values), np.intp)
    places[order] = run_numbers(starts, len(values))
    return rising[starts], places


def run_starts(values: Array) -> Ints:
    """Find where each run of equal values begins."""
    begins = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return np.flatnonzero(begins)


def run_numbers(starts: Ints, size: int) -> Ints:
    """Say which run each of `size` places lies in."""
    return np.arange(len(starts)).repeat(run_lengths(starts, size))


def run_lengths(starts: Ints, size: int) -> Ints:
    stops: Ints = np.concatenate([starts[1:], [size]])
    return stops - starts


def run_totals(values: Array, starts: Ints) -> Floats:
    """Sum each run along the last axis."""
    if len(starts) == values.shape[-1]:
        return values.astype(np.float64, copy=False)
    return np.add.reduceat(values, starts, axis=-1, dtype=np.float64)

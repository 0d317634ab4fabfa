"""Hashes of forecasts that do not depend on the row's place, the machine or the float's width."""

import numpy as np
from numpy.typing import NDArray

from calibrant.core.arrays import Array

Hashes = NDArray[np.uint32]

_MOST_COLUMNS = 32


def hash_rows(forecast: Array) -> Hashes:
    """Hash a number or a row of numbers. Saved sketches rely on this never changing."""
    if forecast.ndim == 2 and forecast.shape[1] > _MOST_COLUMNS:
        # The first columns of a wide row may all be 0, but its largest value tells it apart.
        forecast = np.column_stack([forecast[:, :_MOST_COLUMNS], forecast.max(axis=1)])
    with np.errstate(over="ignore", under="ignore"):
        narrow = forecast.astype(np.float32)
    # Adding 0 turns a negative zero into the usual one.
    narrow += 0
    bits = narrow.view(np.uint32)
    if bits.ndim == 2:
        bits += scramble(np.arange(1, bits.shape[1] + 1, dtype=np.uint32))
        bits = scramble(bits).sum(axis=1, dtype=np.uint32)
    return scramble(bits)


def scramble(bits: Hashes) -> Hashes:
    """Mix each integer's bits, in place and one to one, by multiplying and folding twice."""
    for odd in (0x9E3779B1, 0x2C1B3C6D):
        bits *= np.uint32(odd)
        bits ^= bits >> 15
    return bits

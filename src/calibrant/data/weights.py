"""Sampling weights, whose scale never matters, and counts of repeated cases."""

import math

import numpy as np

from calibrant.core.arrays import Column, Floats, as_floats, as_vector, at_rows
from calibrant.core.errors import InputError


def non_negative(values: Column, name: str, rows: int) -> Floats:
    array = as_floats(as_vector(values, name, rows), name).astype(np.float64, copy=False)
    if not (array.min() >= 0 and array.max() < np.inf):
        bad = ~(np.isfinite(array) & (array >= 0))
        raise InputError(
            f"{name} must be finite and not negative, but has {array[bad][0]:g} ({at_rows(bad)})."
        )
    return array


def rescaled(weights: Floats) -> Floats:
    """Scale by a power of two, which is exact, so that the weights' cubes are finite."""
    exponent = -math.frexp(weights.max())[1]
    # Multiplying is quicker, while the power itself is finite.
    scaled = weights * 2.0**exponent if exponent < 1_000 else np.ldexp(weights, exponent)
    # The cube of a still smaller one would be 0.
    if scaled.min() < 2.0**-300:
        np.maximum(scaled, 2.0**-300, out=scaled, where=weights > 0)
    return scaled


def case_counts(values: Column, rows: int) -> Floats:
    counts = non_negative(values, "count", rows)
    broken = (counts != np.floor(counts)) | (counts > 2**53)
    if broken.any():
        raise InputError(
            f"count must hold whole numbers of cases, but has {counts[broken][0]:g} "
            f"({at_rows(broken)}). For sampling weights use sample_weight."
        )
    return counts

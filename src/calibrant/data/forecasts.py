"""Validation of forecasts: one number a row, or one for each class."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from calibrant.core.arrays import (
    Array,
    Flags,
    Floats,
    Ints,
    as_array,
    as_floats,
    as_vector,
    at_rows,
    largest_bits,
    require_present,
    row_blocks,
    row_maxima,
)
from calibrant.core.errors import InputError, require_choice
from calibrant.data.frames import Columns

Scale: TypeAlias = Literal["probability", "logit", "score"]

# How far outside [0, 1] arithmetic may push a probability, and how far printed ones may miss 1.
ROUNDING = 1e-4
SUM_ROUNDING = 0.02

# Read as unsigned integers, the floats from 0 to 1 are exactly those up to the bits of 1.0.
_BITS_OF_ONE = {8: np.uint64(0x3FF0_0000_0000_0000), 4: np.uint32(0x3F80_0000)}


def forecasts(values: Columns, scale: Scale, name: str = "y_prob") -> Array:
    """Return the event's probability for each row or, on the scale "score", its score."""
    array = as_floats(as_array(values, name), name)
    if array.ndim != 1 and not (array.ndim == 2 and array.shape[1] == 2):
        array = as_vector(array, name)
    if not len(array):
        raise InputError(f"{name} is empty. Pass at least one forecast.")
    if scale == "probability":
        array = probabilities(array, name)
        return array if array.ndim == 1 else _second_class(array, name)
    require_choice("scale", scale, get_args(Scale))
    if array.ndim == 2:
        with np.errstate(invalid="ignore"):
            array = np.subtract(array[:, 1], array[:, 0], dtype=np.float64)
    require_present(array, name)
    if scale == "score":
        return array
    from scipy.special import expit

    return np.asarray(expit(array, dtype=np.float64))


def are_probabilities(array: Array) -> bool:
    """Check in one pass that floats lie in [0, 1], with no NaN and no negative zero."""
    return bool(largest_bits(array) <= _BITS_OF_ONE[array.itemsize])


def probabilities(array: Array, name: str) -> Array:
    if are_probabilities(array):
        return array
    require_present(array, name)
    outside = (array < -ROUNDING) | (array > 1 + ROUNDING)
    if outside.any():
        cure = 'If they are logits, convert them or pass scale="logit" to audit.'
        if array.min() >= 0 and array.max() <= 100:
            cure = "If they are percentages, divide them by 100."
        raise InputError(
            f"{name} must hold probabilities from 0 to 1, but has {array[outside][0]:g} "
            f"({at_rows(outside)}). {cure}"
        )
    return np.asarray(np.abs(array.clip(0, 1)))


def _second_class(pair: Array, name: str) -> Array:
    total = pair[:, 0] + pair[:, 1]
    off = np.abs(total - 1)
    if off.max() > SUM_ROUNDING:
        raise InputError(
            f"The two columns of {name} must sum to 1, but do not in "
            f"{at_rows(off > SUM_ROUNDING)}. Pass the event's probability alone."
        )
    return np.where(off > ROUNDING, pair[:, 1] / total, pair[:, 1])


def stated_forecasts(y_prob: Columns, scale: Scale, name: str = "y_prob") -> Array:
    """Validate forecasts of one event, and leave logits as logits."""
    return forecasts(y_prob, "score" if scale == "logit" else scale, name)


MAX_CLASSES = 20_000


def class_forecasts(values: Columns, scale: Scale, name: str = "y_prob") -> Array:
    """Return a matrix of float32 or float64. Probabilities may still miss 1 by rounding.

    A logit of minus infinity marks a class that cannot occur.
    """
    require_choice("scale", scale, get_args(Scale))
    matrix = as_floats(as_array(values, name), name)
    if matrix.ndim != 2 or not len(matrix) or not 2 <= matrix.shape[1] <= MAX_CLASSES:
        raise InputError(
            f"y_prob must have a row for each case and a column for each of 2 to {MAX_CLASSES:,} "
            f"classes, but its shape is {matrix.shape}."
        )
    if scale == "probability":
        matrix = probabilities(matrix, "y_prob")
        if (off := sums_off(matrix)).any():
            raise InputError(
                f"Each row of y_prob must sum to 1, but the sum is {matrix[off][0].sum():.4g} in "
                f"{at_rows(off)}. Give a column for every class, or divide each row by its sum."
            )
    elif not (finite := np.isfinite(row_maxima(matrix))).all():
        require_present(matrix, "y_prob")
        raise InputError(
            f"The largest value in each row of y_prob must be finite, but is not in "
            f"{at_rows(~finite)}. Only minus infinity is allowed, for a class that cannot occur."
        )
    return matrix


def sums_off(matrix: Array) -> Flags:
    """Mark the rows of probabilities whose sum misses 1 by more than rounding explains."""
    return np.asarray(np.abs(np.einsum("nk->n", matrix) - 1) > sum_slack(matrix.shape[1]))


def sum_slack(classes: int) -> float:
    """Say how far a row may miss 1: printed probabilities lose a little in every column."""
    return min(SUM_ROUNDING * math.sqrt(classes / 2), 0.1)


ClassScale: TypeAlias = Literal["probability", "logit"]

_ALL = slice(None)
# Columns copied at a time, so that each line of the cache is fetched once.
_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class Chances:
    """A matrix of probabilities, worked out piece by piece so that it is never held twice.

    `values` are logits if each row's `peak` is given. Rows are divided by their `total`.
    """

    values: Array
    peak: Floats | None = None
    total: Floats | None = None

    @classmethod
    def of(cls, values: Array, scale: ClassScale) -> "Chances":
        raw = cls(values, values.max(axis=1).astype(np.float64) if scale == "logit" else None)
        sums = [raw.at(rows).sum(axis=1, dtype=np.float64) for rows in row_blocks(values)]
        total = np.concatenate(sums)
        if scale == "logit":
            return replace(raw, total=total)
        # Sums that miss 1 only in the last digits are left alone, so that 0.7 stays 0.7.
        off = np.abs(total - 1) > ROUNDING
        return replace(raw, total=np.where(off, total, 1)) if off.any() else raw

    def at(self, rows: slice) -> Array:
        """Return whole rows."""
        return self._convert(self.values[rows].T, rows).T

    def picked(self, columns: Ints) -> Array:
        """Return one column's probability from each row."""
        return self._convert(self.values[np.arange(len(columns)), columns])

    def columns(self) -> Iterator[Array]:
        for first in range(0, self.values.shape[1], _COLUMNS):
            strip = np.ascontiguousarray(self.values[:, first : first + _COLUMNS])
            yield from map(self._convert, np.ascontiguousarray(strip.T))

    def _convert(self, values: Array, rows: slice = _ALL) -> Array:
        """Turn values, whose last axis runs over `rows`, into probabilities."""
        if self.peak is not None:
            values = values - self.peak[rows]
            np.exp(values, out=values)
        if self.total is None:
            return values
        return np.asarray(np.divide(values, self.total[rows], dtype=values.dtype))

    def of_rows(self, values: Array, rows: Ints | Flags | slice) -> "Chances":
        """Keep some `rows`, whose `values` were taken already."""
        peak, total = (None if part is None else part[rows] for part in (self.peak, self.total))
        return Chances(values, peak, total)

"""Bins over forecasts. Each is [a, b), and the last is closed."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from calibrant.core.arrays import Floats, Ints
from calibrant.core.errors import InputError, require_choice

Binning: TypeAlias = Literal["width", "mass"]

MAX_BINS = 1_000_000
_BINNINGS = get_args(Binning)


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

"""A few hundred numbers that recognise the rows a calibrator was fitted on."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.special import bdtrc

from calibrant.core.arrays import Array, Ints
from calibrant.core.hashing import hash_rows, scramble

_SAMPLED = 256
_LEAST_MARKS = 15
_MOST_DECIMALS = 7
_FALSE_ALARM = 1e-4


class Overlap(StrEnum):
    """Whether some rows include those that a calibrator was fitted on."""

    FOUND = "found"
    NONE = "none"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Sketch:
    """`marks` holds hashes of a sample of the forecasts that occurred once, and no outcomes.

    `pairs` counts the sampled forecasts that occurred twice, which tells how often a fresh row would
    hit a mark by chance. `checksum` covers all rows. `decimals` is how far forecasts were rounded.
    """

    rows: int
    marks: tuple[int, ...]
    pairs: int
    checksum: int
    decimals: int

    @classmethod
    def of(cls, forecast: Array, outcome: Array) -> "Sketch":
        hashes = hash_rows(forecast)
        limit = min(_SAMPLED * 2**32 // len(hashes), 2**32 - 1)
        values, counts = np.unique(hashes[hashes <= limit], return_counts=True)
        marks, pairs = tuple(values[counts == 1].tolist()), int((counts == 2).sum())
        return cls(len(hashes), marks, pairs, _checksum(hashes, outcome), _decimals(forecast))

    def overlap(self, forecast: Array, outcome: Array) -> Overlap:
        """Look for the fitting rows among these, allowing for what tied forecasts explain."""
        hashes = hash_rows(forecast)
        values, counts = np.unique(hashes, return_counts=True)
        # A few distinct forecasts could have the same outcomes in two samples by chance.
        distinctive = min(len(values), len(hashes) // 10) >= 5
        same = len(hashes) == self.rows and _checksum(hashes, outcome) == self.checksum
        if distinctive and same:
            return Overlap.FOUND
        if not self.marks:
            return Overlap.UNKNOWN
        hits = int(np.isin(np.array(self.marks), values).sum())
        if hits and bdtrc(hits - 1, len(self.marks), self._chance(counts)) < _FALSE_ALARM:
            return Overlap.FOUND
        comparable = len(self.marks) >= _LEAST_MARKS and _decimals(forecast) == self.decimals
        return Overlap.NONE if comparable and hits <= len(self.marks) // 20 else Overlap.UNKNOWN

    def _chance(self, counts: Ints) -> float:
        """Bound the chance that fresh rows hit a mark, from the ties in either sample (Good 1953)."""
        rows = int(counts.sum())
        by_fitting = -math.expm1(-rows * 2 * _generous(self.pairs) / (self.rows * len(self.marks)))
        tied = _generous(int(counts[counts > 1].sum())) / rows
        by_these = tied * max(min(self.rows, _SAMPLED) / len(self.marks), 1)
        return min(by_fitting, by_these)


def _generous(count: int) -> float:
    return count + 3 * math.sqrt(count) + 4


def _checksum(hashes: Array, outcome: Array) -> int:
    return int(scramble(hashes + outcome.astype(np.uint32)).sum(dtype=np.uint32))


def _decimals(forecast: Array) -> int:
    """Find the fewest decimals that write most of a sample of the forecasts, up to a limit."""
    sample = np.unique(forecast[:: max(len(forecast) // 64, 1)].ravel()[:4096])
    scaled = sample[np.abs(sample) < 1e6, None] * 10.0 ** np.arange(_MOST_DECIMALS)
    rounded = np.abs(scaled - scaled.round()) <= np.minimum(1e-7 * np.abs(scaled), 0.05)
    return int((rounded.sum(axis=0) < 0.99 * len(scaled)).sum())

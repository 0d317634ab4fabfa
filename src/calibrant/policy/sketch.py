"""At most about a thousand numbers that recognise the rows a calibrator was fitted on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

import numpy as np
from scipy.special import bdtrc

from calibrant.core.arrays import Array, Hashes, hash_rows, row_blocks
from calibrant.core.sorting import run_starts

_HASHES = 2**32
_FEWEST_MARKS, _MOST_MARKS = 256, 1_024
# With fewer rows to compare than this, finding no match says too little.
_FEWEST_CHECKED = 20
_FALSE_ALARM = 1e-4
# About the least chance that two forecasts agree to the 24 bits that are hashed.
_ACCIDENT = 2.0**-24
# What `decimals` holds for forecasts that were not rounded in decimal.
_UNROUNDED, _HALF_PRECISION = -1, -2


class Overlap(StrEnum):
    """Whether some rows include those that a calibrator was fitted on."""

    FOUND = "found"
    NONE = "none"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Sketch:
    """A sample of the forecasts, those whose hash is at most `limit`, and two sums over all rows.

    `marks` holds the sampled hashes that occurred once, with no outcomes. `pairs` counts those that
    occurred twice, which tells how often a fresh row would hit a mark by chance. `checksum` covers
    the forecasts, and `outcomes` ties them to what happened. `decimals` is how far they were
    rounded.
    """

    rows: int
    marks: tuple[int, ...]
    pairs: int
    checksum: int
    decimals: int
    outcomes: int = 0
    limit: int = 0

    @classmethod
    def of(cls, forecast: Array, outcome: Array, *, complete: bool = False) -> "Sketch":
        """Sketch a sample of the rows or, if `complete`, all of them."""
        rows = len(forecast)
        size = rows if complete else min(max(rows // 16, _FEWEST_MARKS), _MOST_MARKS)
        limit = min(size * _HASHES // rows, _HASHES - 1)
        checksum = outcomes = 0
        sampled, values = [], []
        for block in row_blocks(forecast.reshape(rows, -1)):
            hashes = hash_rows(forecast[block])
            checksum += int(np.add.reduce(hashes, dtype=np.uint32))
            outcomes += int(np.einsum("n,n", hashes, outcome[block].astype(np.uint32)))
            chosen = (hashes <= limit).nonzero()[0]
            sampled.append(hashes[chosen])
            values.append(forecast[block][chosen])
        marks, pairs = _singles_and_pairs(np.concatenate(sampled))
        decimals = _decimals(np.concatenate(values))
        sums = checksum % _HASHES, outcomes % _HASHES
        return cls(rows, tuple(marks.tolist()), pairs, sums[0], decimals, sums[1], limit)

    @classmethod
    def added(cls, parts: Sequence["Sketch"]) -> "Sketch":
        """Sketch batches together. Only their sums add, so this recognises all rows or none."""
        checksum = sum(part.checksum for part in parts) % _HASHES
        outcomes = sum(part.outcomes for part in parts) % _HASHES
        return cls(sum(part.rows for part in parts), (), 0, checksum, _UNROUNDED, outcomes)

    def overlap_in_sums(self, other: "Sketch", counts: Array) -> Overlap:
        """Compare the sums alone. `counts` has the rows of each forecast and outcome."""
        # The same forecasts with other outcomes may be the same subjects on a later day.
        same = (other.rows, other.checksum, other.outcomes) == (
            self.rows,
            self.checksum,
            self.outcomes,
        )
        return Overlap.FOUND if same and _is_distinctive(counts) else Overlap.UNKNOWN

    def overlap(self, forecast: Array, outcome: Array) -> Overlap:
        """Look for the fitting rows among these, allowing for what tied forecasts explain."""
        other, hashes = Sketch.of(forecast, outcome), hash_rows(forecast)
        if (other.rows, other.checksum) == (self.rows, self.checksum):
            counts = np.unique(hashes + outcome.astype(np.uint32), return_counts=True)[1]
            return self.overlap_in_sums(other, counts)
        if not self.marks:
            return Overlap.UNKNOWN

        marks = np.array(self.marks)
        singles, pairs = _singles_and_pairs(hashes)
        checked = singles[singles <= self.limit]
        hits, pairs = int(np.isin(marks, checked).sum()), pairs + self.pairs
        odds = self._odds_of_a_hit(other.rows)
        if hits and bdtrc(hits - 1, hits + pairs, odds / (1 + odds)) < _FALSE_ALARM:
            return Overlap.FOUND

        compared = min(len(marks), len(checked))
        if compared < _FEWEST_CHECKED or other.decimals != self.decimals:
            return Overlap.UNKNOWN
        # Matches are excused only if ties explain them, and they are too few to hide much.
        expected = max(pairs * odds, self.rows * len(checked) * _ACCIDENT)
        excused = min(expected + 3 * math.sqrt(expected), compared / 10)
        matches = np.isin(marks, hashes[hashes <= self.limit]).sum()
        return Overlap.NONE if matches <= excused else Overlap.UNKNOWN

    def _odds_of_a_hit(self, rows: int) -> float:
        """Give the odds that two equal forecasts lie one in each sample, if the rows are fresh.

        They are then as likely in any two rows, but of the fitting rows only a sample is seen.
        """
        seen = (self.limit + 1) / _HASHES
        return 2 * self.rows * rows * seen / (self.rows**2 * seen + rows**2)


def _singles_and_pairs(hashes: Hashes) -> tuple[Hashes, int]:
    """Return the hashes that occur once, and count those that occur twice."""
    ordered = np.sort(hashes)
    new = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=new[1:-1])
    pairs = np.count_nonzero(new[:-2] & ~new[1:-1] & new[2:])
    return ordered[new[:-1] & new[1:]], int(pairs)


def _is_distinctive(counts: Array) -> bool:
    """Tell whether fresh rows would hardly ever repeat these counts of forecasts and outcomes."""
    # Stirling's formula for the likeliest draw from a multinomial.
    log_chance = (math.log(math.tau * counts.sum()) - np.log(math.tau * counts).sum()) / 2
    return bool(log_chance < math.log(_FALSE_ALARM))


def _decimals(forecast: Array) -> int:
    """Tell how forecasts were rounded, since a rounded copy of a row has another hash.

    Seven digits or more count as unrounded: enough hashes survive them to be found.
    """
    values = np.sort(forecast if forecast.ndim == 1 else forecast.max(axis=1))
    values = values[run_starts(values)]
    values = values[np.abs(values) < 1e30]
    values = values[:: len(values) // 12 + 1].astype(np.float32)
    written = [f"{value:.6g}" for value in values.tolist()]
    read_back = np.array(list(map(float, written)), np.float32)
    if np.count_nonzero(read_back == values) > len(values) * 0.8:
        return max(0, *(-int(Decimal(text).as_tuple().exponent) for text in written))
    return _UNROUNDED if (values.view(np.uint32) & 0x1FFF).any() else _HALF_PRECISION

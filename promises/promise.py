"""A promise, and how to measure it."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom


@dataclass(frozen=True)
class Promise:
    """`trial(rng)` says whether one simulated run went wrong; at most `allowed` of them may."""

    claim: str
    design: str
    trial: Callable[[np.random.Generator], bool]
    allowed: float
    runs: int

    def failures(self, runs):
        seed = zlib.crc32(f"{self.claim}, {self.design}".encode())
        return sum(bool(self.trial(np.random.default_rng([seed, run]))) for run in range(runs))

    def is_broken_by(self, failures, runs):
        """Tell whether a method exactly at its limit would fail this often under 1 time in 200."""
        return binom.sf(failures - 1, runs, self.allowed) < 0.005

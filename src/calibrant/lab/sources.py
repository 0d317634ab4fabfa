"""Where the bench's cases come from: a simulation, or the user's own predictions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Flags, Floats
from calibrant.core.errors import InputError, counted
from calibrant.core.result import LeftOut
from calibrant.data.sample import Sample
from calibrant.simulation import simulate
from calibrant.stats.cells import tally_of
from calibrant.stats.curves import Axis, natural_axis

FEWEST_UNITS = 20


class Split(NamedTuple):
    """Cases to fit a calibrator on, and others to judge it on. The rest describes the latter."""

    calibration: Sample
    evaluation: Sample
    groups: dict[str, Flags]
    axis: Axis = "probability"
    truth: Floats | None = None


@dataclass(frozen=True)
class Simulated:
    """A model whose logit is `confidence` times the truth's, and then off by `skew` by group."""

    confidence: float
    skew: float
    base_rate: float
    cases: int

    def split(self, seed: int) -> Split:
        in_a = np.arange(self.cases) % 2 == 0
        shift = np.where(in_a, self.skew, -self.skew)
        fitted, judged = (
            simulate(
                self.cases,
                confidence=self.confidence,
                shift=self.confidence * shift,
                base_rate=self.base_rate,
                rng=rng,
            )
            for rng in np.random.default_rng(seed).spawn(2)
        )
        samples = (Sample(model.outcome, model.forecast) for model in (fitted, judged))
        return Split(next(samples), next(samples), {"A": in_a, "B": ~in_a}, truth=judged.truth)


@dataclass(frozen=True, eq=False)
class Predictions:
    """The user's own rows. `groups` marks the rows of each group to draw."""

    subject: str
    sample: Sample
    groups: dict[str, Flags]
    left_out: tuple[LeftOut, ...] = ()

    def __post_init__(self) -> None:
        if (units := len(np.unique(self._units()))) < FEWEST_UNITS:
            noun = "row" if self.sample.cluster is None else "cluster"
            raise InputError(
                f"The lab fits on one half and judges on the other, so it needs at least "
                f"{counted(FEWEST_UNITS, noun)}; got {units}."
            )

    def split(self, seed: int) -> Split:
        """Deal the rows into halves at random, keeping each cluster whole."""
        distinct, unit = np.unique(self._units(), return_inverse=True)
        judged = np.random.default_rng(seed).permutation(len(distinct))[unit] % 2 == 0
        groups = {name: rows[judged] for name, rows in self.groups.items() if rows[judged].any()}
        axis = natural_axis(tally_of(self.sample))
        return Split(self.sample.take(~judged), self.sample.take(judged), groups, axis)

    def _units(self) -> np.ndarray:
        cluster = self.sample.cluster
        return np.arange(len(self.sample.outcome)) if cluster is None else cluster

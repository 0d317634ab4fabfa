"""Simulated or the user's own forecasts, measured before and after calibration, and cached."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

import calibrant
from calibrant.calibrators.base import Calibrator
from calibrant.core.arrays import Flags, Floats
from calibrant.core.errors import InputError, counted
from calibrant.core.result import LeftOut
from calibrant.data.sample import Sample
from calibrant.decisions.benefit import mean_from
from calibrant.kinds.binary import Binary
from calibrant.lab.settings import CALIBRATORS, Settings
from calibrant.simulation import Simulation, simulate
from calibrant.stats.bins import Binning
from calibrant.stats.calibration_error import CalibrationError, bound_error
from calibrant.stats.cells import tally_of
from calibrant.stats.curves import Axis, Curve, curve_of, natural_axis
from calibrant.stats.decomposition import Decomposition, split_score
from calibrant.stats.residuals import Gaps, Residuals

FEWEST_UNITS = 20

# How many recent results of each kind are kept.
KEPT = 4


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
    notes: tuple[str, ...] = ()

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


class Bins(NamedTuple):
    number: int
    scheme: Binning


class Decisions(NamedTuple):
    """Shares of all cases, and the mean cost, at each of some thresholds."""

    acted: Floats
    false_alarms: Floats
    misses: Floats
    cost: Floats


@dataclass(frozen=True, eq=False)
class Stage:
    """One set of forecasts for the evaluation cases."""

    sample: Sample
    axis: Axis
    truth: Floats | None = None

    @cached_property
    def scores(self) -> dict[str, float]:
        scores = {
            "Brier score": calibrant.brier_score,
            "Log loss": calibrant.log_loss,
            "AUC": calibrant.auc,
        }
        outcome, forecast, weight, *_ = self.sample
        return {name: of(outcome, forecast, sample_weight=weight) for name, of in scores.items()}

    @property
    def true_error(self) -> float | None:
        if self.truth is None:
            return None
        return Simulation(self.sample.outcome, self.sample.forecast, self.truth).true_error

    def ece(self, bins: Bins) -> CalibrationError:
        if bins not in self._errors:
            self._errors[bins] = bound_error(self._gaps(bins), self.sample.n)
        return self._errors[bins]

    def curve(self, bins: Bins) -> Curve:
        return curve_of("binned", self._residuals, self._gaps(bins), self.axis)

    def brier_terms(self, bins: Bins) -> Decomposition:
        return split_score(
            self._residuals.tally, Binary.of(self.sample).score("brier"), "brier", *bins
        )

    def decisions(self, thresholds: Floats, fp: float, fn: float) -> Decisions:
        rising = self._rising
        caught = mean_from(rising, rising.outcome, thresholds)
        false_alarms = mean_from(rising, ~rising.outcome, thresholds)
        misses = self._residuals.tally.base_rate - caught
        cost = fp * false_alarms + fn * misses
        return Decisions(caught + false_alarms, false_alarms, misses, cost)

    def within(self, rows: Flags) -> "Stage":
        return Stage(self.sample.take(rows), self.axis)

    def _gaps(self, bins: Bins) -> Gaps:
        return self._residuals.binned(self._residuals.tally.starts(*bins))

    @cached_property
    def _errors(self) -> dict[Bins, CalibrationError]:
        return {}

    @cached_property
    def _residuals(self) -> Residuals:
        return Residuals(tally_of(self.sample))

    @cached_property
    def _rising(self) -> Sample:
        return self.sample.take(np.argsort(self.sample.forecast))


@dataclass(frozen=True, eq=False)
class Bench:
    """A calibrator fitted on one split, and the other split's forecasts before and after it."""

    split: Split
    calibrator: Calibrator
    raw: Stage
    calibrated: Stage

    @property
    def stages(self) -> dict[str, Stage]:
        return {"Raw": self.raw, "Calibrated": self.calibrated}


def bench_for(settings: Settings, own: Predictions | None = None) -> Bench:
    simulated = Simulated(settings.confidence, settings.skew, settings.base_rate, settings.cases)
    return _fitted(own or simulated, settings.seed, settings.calibrator)


def new_calibrator(key: str) -> Calibrator:
    calibrator: Calibrator = getattr(calibrant, CALIBRATORS[key][0])()
    return calibrator


@lru_cache(KEPT)
def _fitted(source: Simulated | Predictions, seed: int, method: str) -> Bench:
    split, raw = _split(source, seed)
    rows = split.calibration
    fix = new_calibrator(method).fit(rows.forecast, rows.outcome, rows.weight, cluster=rows.cluster)
    fixed = raw.sample._replace(forecast=fix.transform(raw.sample.forecast))
    return Bench(split, fix, raw, Stage(fixed, split.axis, split.truth))


@lru_cache(KEPT)
def _split(source: Simulated | Predictions, seed: int) -> tuple[Split, Stage]:
    split = source.split(seed)
    return split, Stage(split.evaluation, split.axis, split.truth)

"""Forecasts before and after the fix, measured by the library and kept until a control moves."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

import calibrant
from calibrant.calibrators.base import Calibrator
from calibrant.core.arrays import Flags, Floats
from calibrant.data.sample import Sample
from calibrant.decisions.benefit import mean_from
from calibrant.lab.settings import CALIBRATORS, Settings
from calibrant.lab.sources import Predictions, Simulated, Split
from calibrant.simulation import Simulation
from calibrant.stats.bins import Binning
from calibrant.stats.cells import tally_of
from calibrant.stats.curves import Axis, Curve, curve_of
from calibrant.stats.decomposition import Decomposition, split_score
from calibrant.stats.error import CalibrationError, bound_error
from calibrant.stats.residuals import Gaps, Residuals
from calibrant.stats.scores import mean_loss, squared_error

# How many recent results of each kind are kept.
KEPT = 4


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
            self._residuals.tally, mean_loss(self.sample, squared_error), "brier", *bins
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
    split, raw = _dealt(source, seed)
    rows = split.calibration
    fix = new_calibrator(method).fit(rows.forecast, rows.outcome, rows.weight, cluster=rows.cluster)
    fixed = raw.sample._replace(forecast=fix.transform(raw.sample.forecast))
    return Bench(split, fix, raw, Stage(fixed, split.axis, split.truth))


@lru_cache(KEPT)
def _dealt(source: Simulated | Predictions, seed: int) -> tuple[Split, Stage]:
    split = source.split(seed)
    return split, Stage(split.evaluation, split.axis, split.truth)

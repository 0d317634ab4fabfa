"""A verdict for each class against the rest, and one for the classes together."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrant.audits.cases import ClassCases
from calibrant.audits.judgement import Judgement, judge, round_up, seriousness
from calibrant.core.arrays import Ints
from calibrant.core.result import Result
from calibrant.data.sample import Sample
from calibrant.stats.calibration_error import (
    CalibrationError,
    PooledGaps,
    bound_classwise,
    growth_needed,
)
from calibrant.stats.cells import CellTally, merged
from calibrant.stats.curves import fine_starts, natural_axis
from calibrant.stats.partition import adaptive_starts, populous_starts
from calibrant.stats.regression import fit_slope
from calibrant.stats.residuals import Residuals
from calibrant.stats.scores import area_under_curve
from calibrant.stats.verdict import USUAL_TOLERANCE, Verdict, default_tolerance

# The top label spends 4.5% on a wrong "miscalibrated", which leaves 0.5% for each side here.
_POOLED_ALPHA = 0.01
# A class's bins merge until they expect this many of both outcomes.
_LEAST_EXPECTED = 5
# Forecasts are judged in about this many cells over all classes, and never fewer a class.
_ALL_CELLS = 250_000
_FEWEST_CELLS = 256


@dataclass(frozen=True, eq=False)
class ClassJudgement(Judgement):
    """A judgement of one class's probability, over all cases. `events` are the class's own."""

    label: Any
    events: int
    tolerance: float
    auc: float


@dataclass(frozen=True)
class Classwise(Result):
    """The mean of the classes' errors, held against the mean of their tolerances."""

    verdict: Verdict
    error: CalibrationError
    tolerance: float
    rows_needed: int | None


class ClassPanel:
    """Judges the classes one at a time, so that only one class's rows are held at once."""

    def __init__(self, cases: ClassCases, tolerance: float | None, families: int) -> None:
        """Share the risk of a false finding with the other `families` of slices."""
        self._size = len(cases.labels)
        self._n = cases.top.tally.n
        self._rivals = families * self._size
        self._strictness = (tolerance or USUAL_TOLERANCE) / USUAL_TOLERANCE
        self._binned, self._levels = PooledGaps(cases.top.rows), PooledGaps(cases.top.rows)
        self._judged: list[ClassJudgement] = []

    def add(self, label: Any, rows: Sample, exact: CellTally) -> None:
        cells = fine_starts(exact, max(_ALL_CELLS // self._size, _FEWEST_CELLS))
        tally = merged(exact, cells)
        residuals = Residuals(tally)
        starts = _class_starts(residuals)
        gaps = residuals.binned(starts)
        edges = exact.forecast[cells[starts[1:]]]
        self._binned.add(gaps, rows, edges)
        self._levels.add(residuals.whole, rows, edges[:0])

        tolerance = self._strictness * default_tolerance(tally.base_rate, tally.n)
        found = judge(residuals, gaps, fit_slope(tally), tolerance, self._rivals)
        found = replace(found, curve=replace(found.curve, axis=natural_axis(tally)))
        events = tally.events if tally.moments is None else tally.moments[0, 1]
        self._judged.append(
            ClassJudgement(
                **vars(found),
                label=label,
                events=int(events.sum()),
                tolerance=tolerance,
                auc=area_under_curve(exact),
            )
        )

    def worst_first(self) -> tuple[ClassJudgement, ...]:
        return tuple(sorted(self._judged, key=seriousness, reverse=True))

    def pooled(self) -> Classwise:
        error = bound_classwise(self._binned, self._levels, self._n, _POOLED_ALPHA)
        tolerance = math.fsum(found.tolerance for found in self._judged) / self._size
        verdict = Verdict.of(error.low, error.high, tolerance)
        rows_needed = None
        if verdict is Verdict.INCONCLUSIVE:
            growth = growth_needed(self._binned.gaps, tolerance, _POOLED_ALPHA)
            rows_needed = round_up(self._n * growth)
        return Classwise(verdict, error, tolerance, rows_needed)


def _class_starts(residuals: Residuals) -> Ints:
    """Merge the bins in which a class is too rare to add anything but noise.

    Forecasts near 0 and near 1 expect no surprises, yet must stay apart: their gaps would cancel.
    """
    gaps = residuals.binned(adaptive_starts(residuals))
    likely = gaps.starts[gaps.predicted > gaps.weight / 2]
    return np.union1d(populous_starts(gaps, _LEAST_EXPECTED), likely[:1])

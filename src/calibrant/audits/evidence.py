"""Everything that an audit of one event measures, before any of it is put into words."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple, Self, get_args

import numpy as np

from calibrant.audits.leakage import PolicyCheck, Split
from calibrant.audits.slicing.groupings import SliceKind
from calibrant.audits.slicing.slices import (
    ClassJudge,
    Slice,
    Sliced,
    Whole,
    count_families,
    judge_slices,
)
from calibrant.core.arrays import Floats
from calibrant.core.result import Approximation, Estimate, Result
from calibrant.data.sample import Sample
from calibrant.decisions.checks import Check
from calibrant.doubts.signs import Cliff, Doubt, Signs
from calibrant.policy.sketch import Overlap
from calibrant.stats.bins import Binning
from calibrant.stats.calibration_error import (
    CalibrationError,
    bound_error,
    debiased_error,
    smooth_error,
    verdict_bins,
)
from calibrant.stats.cells import CellTally, tally_of
from calibrant.stats.criteria import Criteria
from calibrant.stats.curves import Curve, Kind, binned_curve, curve_of, natural_axis
from calibrant.stats.decomposition import Decomposition, split_score, split_totals
from calibrant.stats.deviance import Deviance
from calibrant.stats.hypothesis_tests import CalibrationTest, hosmer_lemeshow, kuiper, spiegelhalter
from calibrant.stats.influence import estimate_from_influence
from calibrant.stats.judgement import Judgement, Part, gap_of, judge
from calibrant.stats.regression import CalibrationLine, fit_line
from calibrant.stats.residuals import Residuals
from calibrant.stats.scores import ONE_OUTCOME, Totals, area_under_curve, sharpness, squared_error
from calibrant.stats.verdict import Grade, Verdict
from calibrant.tally.sums import MOST_EXACT_BINS, Sums

# A Brier skill under this, for an even base rate, is too small to be of use.
_NEGLIGIBLE_SKILL = 0.01

BIN_COUNTS = (3, 5, 10, 15, 20, 30, 50)
# A tally keeps no more equal-width bins exact.
MAX_REPORT_BINS = MOST_EXACT_BINS


class Cases(NamedTuple):
    """Forecasts of one event. The `rows` may be counted ones; the `totals` are always exact."""

    rows: Sample
    tally: CellTally
    totals: Totals

    @classmethod
    def of(cls, sample: Sample) -> Self:
        return cls(sample, tally_of(sample), Totals.of(sample))


def tallied_cases(sums: Sums) -> Cases:
    whole = sums.rows()
    return Cases(whole.with_clusters.sample, whole.tally(), sums.totals)


@dataclass(frozen=True)
class Scores(Result):
    """Proper scores beside ranking.

    `skill` is 1 less the Brier score over that of always giving the base rate. `sharpness` is the
    variance of the forecasts. `certain_misses` counts cases forecast at exactly 0 or 1 that went
    the other way; `log_loss_without_them` leaves those out. `beats_base_rate` is None while that
    is unsettled.
    """

    brier: float
    log_loss: float
    auc: float
    skill: Estimate
    beats_base_rate: bool | None
    sharpness: float
    smooth_ece: float
    certain_misses: int
    log_loss_without_them: float


def score(cases: Cases, criteria: Criteria) -> Scores:
    rows, tally, totals = cases
    rate = tally.base_rate
    own = squared_error(rows.forecast.astype(np.float64, copy=False), rows.outcome)
    uncertainty = 0.0 if rows.outcome.all() else rate * (1 - rate)
    skill = brier_skill(rows, own, (rate - rows.outcome) ** 2, totals.brier, uncertainty, criteria)
    return Scores(
        brier=totals.brier,
        log_loss=totals.log_loss,
        auc=area_under_curve(tally),
        skill=skill,
        beats_base_rate=beats_base_rate(skill, uncertainty, len(tally.forecast) == 1),
        sharpness=sharpness(tally),
        smooth_ece=smooth_error(rows if tally.clusters is None else tally),
        certain_misses=totals.missed,
        log_loss_without_them=totals.log_loss_without_misses,
    )


def brier_skill(
    sample: Sample, own: Floats, rival: Floats, brier: float, uncertainty: float, criteria: Criteria
) -> Estimate:
    """Hold each row's `own` loss, whose mean is `brier`, against the base rate's."""
    if uncertainty <= 0:
        return Estimate.undefined(ONE_OUTCOME)
    ratio = brier / uncertainty
    skill = estimate_from_influence(
        1 - ratio, (ratio * rival - own) / uncertainty, sample, criteria
    )
    return Estimate(skill.value, skill.low, min(skill.high, 1.0))


def beats_base_rate(skill: Estimate, uncertainty: float, constant: bool) -> bool | None:
    if math.isnan(skill.value):
        return None
    if constant:
        return False
    if skill.low > 0:
        return True
    # Skill shrinks with the event's rate, even for a model that ranks just as well.
    return False if skill.high < _NEGLIGIBLE_SKILL * 4 * uncertainty else None


@dataclass(frozen=True, eq=False)
class Binned(Result):
    """The ECE, MCE and debiased root mean squared gap under one choice of bins."""

    binning: Binning
    n_bins: int
    ece: CalibrationError
    mce: float
    debiased: float
    verdict: Verdict
    curve: Curve


def sweep_bins(residuals: Residuals, n_bins: int, criteria: Criteria) -> tuple[Binned, ...]:
    tally, alpha = residuals.tally, criteria.alpha
    tolerance, sweep = criteria.tolerance_for(tally.base_rate, tally.n), []
    widened = Residuals(criteria.applied_to(tally)) if criteria.design_effect > 1 else None
    for binning in get_args(Binning):
        for count in sorted({*BIN_COUNTS, int(n_bins)}):
            gaps = residuals.binned(tally.starts(count, binning))
            ece = bound_error(gaps, tally.n, alpha)
            curve = binned_curve(tally, gaps, alpha, simultaneous=False)
            mce = float(np.abs(curve.x - curve.y).max())
            held = gaps if widened is None else widened.binned(gaps.starts)
            error = ece if widened is None else bound_error(held, tally.n, alpha)
            gap = gap_of(held, error, Deviance.of(held, tolerance.scale), tolerance)
            verdict = Verdict.of(gap.low, gap.high, tolerance.points)
            sweep.append(Binned(binning, count, ece, mce, debiased_error(gaps), verdict, curve))
    return tuple(sweep)


@dataclass(frozen=True, eq=False)
class Evidence(Judgement):
    """The judgement of the whole sample, and all that stands behind it.

    `grade` is the worst of the whole's and its parts'. `effective_n` is how many independent,
    equally weighted cases the rows are worth. `binned` is the entry of `binnings` with the bins
    asked for, which Murphy's decomposition uses too.
    """

    confidence: float
    has_stated_tolerance: bool
    effective_n: float
    scores: Scores
    line: CalibrationLine
    tests: dict[str, CalibrationTest]
    decomposition: Decomposition
    log_loss_decomposition: Decomposition
    binned_decomposition: Decomposition
    binned: Binned
    binnings: tuple[Binned, ...]
    curves: dict[str, Curve]
    slices: tuple[Slice, ...]
    _: KW_ONLY
    decision: Check | None = None
    split: Split | None = None
    policy: PolicyCheck | None = None
    approximation: Approximation | None = None
    doubts: tuple[Doubt, ...] = ()
    cliff: Cliff | None = None
    caution: str | None = None

    @property
    def parts(self) -> tuple[Part, ...]:
        """All that is judged beside the whole."""
        return self.slices

    @property
    def signs(self) -> Signs:
        return Signs(self.doubts, self.cliff, self.caution)

    @property
    def is_leaked(self) -> bool:
        """Whether the rows played a part in fitting, so that they may flatter the forecasts."""
        by_split = self.split and (not self.split.evaluation_rows or self.split.shared_clusters)
        return bool(by_split or (self.policy and self.policy.overlap is Overlap.FOUND))

    def graded(self) -> Self:
        """Take the worst grade of the whole, its parts and its checks."""
        grades = [self.grade, *(part.grade for part in self.parts)]
        grades += [Grade.IN_DOUBT] * self.is_leaked
        grades += [Grade.GAP_FOUND] * bool(self.decision and self.decision.fails_near_threshold)
        grade = Grade.worst(*grades)
        return self.withheld() if grade is Grade.IN_DOUBT else replace(self, grade=grade)

    def slices_of(self, kind: SliceKind) -> list[Slice]:
        return [found for found in self.slices if found.kind == kind]


class Settings(NamedTuple):
    """What the forecasts are held to, and the bins of the reported ECE."""

    criteria: Criteria
    n_bins: int = 15
    binning: Binning = "width"


class Glance(NamedTuple):
    """What an audit would conclude, without its words, curves and slices."""

    judgement: Judgement
    scores: Scores


def gather(
    cases: Cases,
    settings: Settings,
    slicings: Sequence[Sliced] = (),
    with_classes: ClassJudge | None = None,
) -> Evidence:
    """Half of the risk of a false gap goes to the slices and classes, if there are any."""
    criteria, n_bins, binning = settings
    tally, totals, alpha = cases.tally, cases.totals, criteria.alpha
    families = count_families(slicings) + bool(with_classes)
    residuals = Residuals(tally)
    gaps, line, axis = verdict_bins(residuals), fit_line(residuals, alpha), natural_axis(tally)
    whole = judge(residuals, gaps, line.slope, criteria, has_parts=bool(families), axis=axis)
    brier_split, log_loss_split = split_totals(tally, totals)
    tests = kuiper(residuals, gaps), spiegelhalter(residuals), hosmer_lemeshow(residuals)
    binnings = sweep_bins(residuals, n_bins, criteria)
    kinds: tuple[Kind, ...] = "isotonic", "smooth", "cumulative"
    curves: dict[str, Curve] = {
        kind: curve_of(kind, residuals, gaps, axis, alpha) for kind in kinds
    }
    fix = curves["isotonic"] if whole.stands_out else None
    return Evidence(
        **vars(whole),
        confidence=criteria.confidence,
        has_stated_tolerance=criteria.tolerance is not None,
        effective_n=float(gaps.effective_sample_size.sum()),
        scores=score(cases, criteria),
        line=line,
        tests={test.method: test for test in tests},
        decomposition=brier_split,
        log_loss_decomposition=log_loss_split,
        binned_decomposition=split_score(tally, totals.brier, "brier", n_bins, binning),
        binned=next(b for b in binnings if (b.n_bins, b.binning) == (n_bins, binning)),
        binnings=binnings,
        curves=curves,
        slices=judge_slices(slicings, criteria, 2 * families, Whole(axis, fix, with_classes)),
    )

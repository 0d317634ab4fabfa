"""One verdict with its diagnosis. The whole sample and each slice of it get the same one."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, Self

import numpy as np

from calibrant.core.result import Estimate, Result
from calibrant.data.labels import Label
from calibrant.stats.calibration_error import (
    CalibrationError,
    bound_error,
    debiased_mean_gap,
    growth_needed,
    verdict_bins,
)
from calibrant.stats.cells import CellTally
from calibrant.stats.criteria import Criteria
from calibrant.stats.curves import Axis, Curve, binned_curve, curve_of
from calibrant.stats.deviance import Deviance
from calibrant.stats.hypothesis_tests import bounded_logit, kuiper, slope_contrast
from calibrant.stats.regions import Region, failing_regions
from calibrant.stats.residuals import Contrast, Gaps, Residuals
from calibrant.stats.tails import critical_value
from calibrant.stats.tolerance import Tolerance
from calibrant.stats.verdict import Grade, Verdict

# Of the risk of a wrong "miscalibrated", the interval spends half and the regions this share.
_REGION_SHARE = 0.4
# How the tests of level and of slope, Kuiper's test and the deviance share that of a false gap.
_TEST_SHARES = 0.3, 0.4, 0.15, 0.15
# A fault is named only if it is at least this strong beside the main one.
_MINOR_FAULT, _MOSTLY = 0.4, 0.6
# A small sample cannot vouch for forecasts this near to 0 or 1, if they are this common.
_NEAR_CERTAIN, _MANY = 1e-5, 0.02

NO_SLOPE = Estimate.undefined("A slope only helps to name a fault, so none was fitted.")


class Fault(StrEnum):
    """The way in which forecasts are off."""

    TOO_HIGH = "too high"
    TOO_LOW = "too low"
    TOO_CONFIDENT = "too confident"
    TOO_TIMID = "too timid"
    UNEVEN = "off in places"
    BY_CLASS = "off for some classes"


# A top label is too bold when its probability is too high, whatever the slope.
TOP_LABEL_FAULTS = {Fault.TOO_HIGH: Fault.TOO_CONFIDENT, Fault.TOO_LOW: Fault.TOO_TIMID}


@dataclass(frozen=True, eq=False)
class Judgement(Result):
    """A verdict on some cases.

    `gap` is what the verdict holds against the `tolerance`, with its noise taken out. Both are in
    points at the event rate: nearer to 0 or 1, a smaller gap counts for as much. Under a stated
    tolerance, it is the plain mean gap, as `error` always is.

    `pvalue` tests for any gap at all, corrected for the number of tests and of slices. `faults` is
    empty unless a gap was found. `rows_needed` estimates how many cases in all would settle an
    inconclusive verdict, in clusters of the present size. `near_certain` is the share of forecasts
    within 0.001% of 0 or 1.
    """

    n: int
    clusters: int | None
    grade: Grade
    verdict: Verdict
    predicted: float
    observed: float
    tolerance: float
    gap: Estimate
    error: CalibrationError
    slope: Estimate
    pvalue: float
    faults: tuple[Fault, ...]
    regions: tuple[Region, ...]
    rows_needed: int | None
    near_certain: float
    curve: Curve

    @property
    def gap_detected(self) -> bool:
        """Whether the forecasts are surely not exact, whatever the size of the gap."""
        return bool(self.faults)

    @property
    def stands_out(self) -> bool:
        """Whether it has a gap that is, or may be, beyond the tolerance."""
        return self.gap_detected and self.verdict is not Verdict.CALIBRATED

    @property
    def is_unvouched(self) -> bool:
        """Whether many forecasts claim a certainty that the cases are too few to bear out.

        Real models that do so nearly always gain from a fix, although no fault shows.
        """
        return self.grade is Grade.NO_FAULT_FOUND and self.near_certain > _MANY

    def withheld(self) -> Self:
        """Keep the figures, and make no claim."""
        return replace(
            self,
            grade=Grade.IN_DOUBT,
            verdict=Verdict.INCONCLUSIVE,
            faults=(),
            regions=(),
            rows_needed=None,
        )


@dataclass(frozen=True, eq=False)
class Part(Judgement):
    """A judgement of one group, period or class."""

    kind: Literal["group", "period", "class"]
    label: Label


def judge(
    residuals: Residuals,
    gaps: Gaps,
    slope: Estimate,
    criteria: Criteria,
    *,
    family: int = 1,
    has_parts: bool = False,
    axis: Axis | None = None,
) -> Judgement:
    """Judge one of `family` sets of cases, which share the risk of a wrong claim equally.

    A whole that `has_parts` leaves them half of the risk of a false gap. With an `axis`, the curve
    is drawn on it and has a histogram. Dependence that is only suspected changes the claims, while
    `error` and `curve` stay those of the rows as they were given.
    """
    found = _judge(residuals, gaps, slope, criteria, family, has_parts, axis)
    is_unclear = found.clusters == 1 or (criteria.looks_too_good and not found.stands_out)
    if criteria.outcomes_in_doubt or (family == 1 and is_unclear):
        return found.withheld()
    if criteria.design_effect == 1:
        return found
    widened = Residuals(criteria.applied_to(residuals.tally))
    safe = _judge(widened, widened.binned(gaps.starts), slope, criteria, family, has_parts, None)
    safe = replace(safe, error=found.error, curve=found.curve)
    is_claim = found.stands_out or (family == 1 and found.grade is Grade.CALIBRATED)
    return safe.withheld() if is_claim and safe.grade is Grade.NO_FAULT_FOUND else safe


def _judge(
    residuals: Residuals,
    gaps: Gaps,
    slope: Estimate,
    criteria: Criteria,
    family: int,
    has_parts: bool,
    axis: Axis | None,
) -> Judgement:
    tally, alpha = residuals.tally, criteria.alpha / family
    tolerance = criteria.tolerance_for(tally.base_rate, tally.n)
    error, deviance = bound_error(gaps, tally.n, alpha), Deviance.of(gaps, tolerance.scale)
    gap = gap_of(gaps, error, deviance, tolerance)

    level, tilt = residuals.contrast(), slope_contrast(residuals)
    pvalues = level.pvalue, tilt.pvalue, kuiper(residuals, gaps).pvalue, float(deviance.pvalue)
    least = min(each / share for each, share in zip(pvalues, _TEST_SHARES, strict=True))
    pvalue = min(family * (1 + has_parts) * least, 1.0)

    regions: tuple[Region, ...] = ()
    if tolerance.points:
        regions = failing_regions(residuals, tolerance, _REGION_SHARE * alpha)
    verdict = verdict_on(gap, tolerance.points, pvalue < criteria.alpha)
    verdict = Verdict.MISCALIBRATED if regions else verdict
    detected = pvalue < criteria.alpha or verdict is Verdict.MISCALIBRATED

    rows_needed = None
    if verdict is Verdict.INCONCLUSIVE and tolerance.points:
        # Until a gap is found, the answer rests on the forecasts alone and not on their luck.
        due = tolerance if detected else criteria.tolerance_for(tally.mean_forecast, tally.n)
        if tolerance.is_stated:
            growth = growth_needed(gaps, due.points, alpha, is_sound=not detected)
        else:
            if family == 1 and not detected:
                # Slices are many, and make do with the scale that their own gaps gave.
                deviance = Deviance.of(replace(gaps, observed=gaps.predicted), due.scale)
            growth = deviance.growth_needed(due.scale, alpha / 2, is_sound=not detected)
        rows_needed = round_up(tally.n * growth)
    if axis is None:
        curve = binned_curve(tally, gaps, criteria.alpha, simultaneous=True)
    else:
        curve = curve_of("binned", residuals, gaps, axis, criteria.alpha)

    return Judgement(
        n=tally.n,
        clusters=tally.clusters.count if tally.clusters else None,
        grade=Grade.of(verdict, detected),
        verdict=verdict,
        predicted=tally.mean_forecast,
        observed=tally.base_rate,
        tolerance=tolerance.points,
        gap=gap,
        error=error,
        slope=slope,
        pvalue=pvalue,
        faults=_diagnose(level, tilt, slope, criteria.alpha) or _likeliest(gaps)
        if detected
        else (),
        regions=regions,
        rows_needed=rows_needed,
        near_certain=_near_certain(tally),
        curve=curve,
    )


def _near_certain(tally: CellTally) -> float:
    low, high = tally.forecast.searchsorted([_NEAR_CERTAIN, 1 - _NEAR_CERTAIN])
    return float(tally.weight[:low].sum() + tally.weight[high:].sum()) / tally.total


def judge_tally(
    tally: CellTally,
    slope: Estimate,
    criteria: Criteria,
    *,
    axis: Axis | None = None,
) -> Judgement:
    """Judge cases on their own, where nothing else needs their residuals."""
    residuals = Residuals(tally)
    return judge(residuals, verdict_bins(residuals), slope, criteria, axis=axis)


def gap_of(
    gaps: Gaps, error: CalibrationError, deviance: Deviance, tolerance: Tolerance
) -> Estimate:
    """Measure the gap as the tolerance does, at the confidence of `error`."""
    if tolerance.is_stated:
        return Estimate(max(debiased_mean_gap(gaps), error.low), error.low, error.high)
    return deviance.root(1 - error.confidence, tolerance.spread)


def verdict_on(gap: Estimate, tolerance: float, is_detected: bool) -> Verdict:
    """With no tolerance at all, the verdict is the test for any gap."""
    if tolerance:
        return Verdict.of(gap.low, gap.high, tolerance)
    return Verdict.MISCALIBRATED if is_detected else Verdict.INCONCLUSIVE


def seriousness(found: Judgement) -> tuple[int, float, float, float]:
    """Rank by what is proven, since the largest raw gap is nearly always the smallest slice's."""
    failed = found.verdict is Verdict.MISCALIBRATED
    proven = found.gap.low / (found.tolerance or 1) if failed else 0.0
    excess = found.error.value - found.error.noise_floor
    # Among the parts that show nothing, one that is cleared may still have the clearest gap.
    severity = max(found.grade.severity, Grade.NO_FAULT_FOUND.severity)
    return severity, proven, -found.pvalue, excess * found.n**0.5


def _diagnose(level: Contrast, tilt: Contrast, slope: Estimate, alpha: float) -> tuple[Fault, ...]:
    """Name the faults of level and of slope, the stronger first."""
    strength = {}
    if level.pvalue < alpha / 3:
        strength[Fault.TOO_HIGH if level.total > 0 else Fault.TOO_LOW] = level.z
    # A large shift of level can tilt the residuals too, so the fitted slope decides if it exists.
    if slope.high < 1 or slope.low > 1:
        margin = slope.high - slope.value if slope.high < 1 else slope.value - slope.low
        fitted = float(critical_value(alpha / 2)) * abs(slope.value - 1) / margin
        agrees = (tilt.total > 0) == (slope.high < 1) and tilt.pvalue < alpha / 2
        if agrees or fitted > critical_value(alpha / 6):
            fault = Fault.TOO_CONFIDENT if slope.high < 1 else Fault.TOO_TIMID
            strength[fault] = tilt.z if agrees else fitted
    elif math.isnan(slope.value) and tilt.pvalue < alpha / 2:
        strength[Fault.TOO_CONFIDENT if tilt.total > 0 else Fault.TOO_TIMID] = tilt.z
    ranked = sorted(strength, key=strength.__getitem__, reverse=True)
    major = (fault for fault in ranked if strength[fault] >= _MINOR_FAULT * strength[ranked[0]])
    return tuple(major)


def _likeliest(gaps: Gaps) -> tuple[Fault, ...]:
    """With neither level nor slope proven alone, name one if it accounts for most of the gaps."""
    variance = gaps.weight * (gaps.mean_forecast * (1 - gaps.mean_forecast)).clip(1e-6)
    logits = bounded_logit(gaps.mean_forecast)
    shapes = {
        (Fault.TOO_HIGH, Fault.TOO_LOW): np.ones(len(logits)),
        (Fault.TOO_CONFIDENT, Fault.TOO_TIMID): logits - np.average(logits, weights=variance),
    }
    for (if_positive, if_negative), shape in shapes.items():
        score = float(shape @ gaps.gap)
        if score**2 > _MOSTLY * (variance @ shape**2) * (gaps.gap**2 / variance).sum():
            return (if_positive if score > 0 else if_negative,)
    return (Fault.UNEVEN,)


def round_up(rows: float) -> int:
    """Keep two digits of what is only a rough estimate."""
    step = 10 ** max(int(math.log10(rows)) - 1, 0)
    return int(math.ceil(rows / step) * step)

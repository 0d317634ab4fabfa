"""One verdict with its diagnosis. The whole sample and each slice of it get the same one."""

import math
from dataclasses import dataclass
from enum import StrEnum

from calibrant.core.result import Estimate, Result
from calibrant.stats.calibration_error import (
    CalibrationError,
    bound_error,
    growth_needed,
    verdict_bins,
)
from calibrant.stats.cells import CellTally
from calibrant.stats.curves import Axis, Curve, binned_curve, curve_of
from calibrant.stats.hypothesis_tests import kuiper, slope_contrast
from calibrant.stats.regions import Region, failing_regions
from calibrant.stats.residuals import Contrast, Gaps, Residuals
from calibrant.stats.tails import ALPHA
from calibrant.stats.verdict import Verdict

# Of the risk of a wrong "miscalibrated", the interval spends half and the regions this share.
_REGION_SHARE = 0.4
# A fault is named only if it is at least this strong beside the main one.
_MINOR_FAULT = 0.4


class Fault(StrEnum):
    """The way in which forecasts are off."""

    TOO_HIGH = "too high"
    TOO_LOW = "too low"
    TOO_CONFIDENT = "too confident"
    TOO_TIMID = "too timid"
    UNEVEN = "off in places"


# A top label is too bold when its probability is too high, whatever the slope.
TOP_LABEL_FAULTS = {Fault.TOO_HIGH: Fault.TOO_CONFIDENT, Fault.TOO_LOW: Fault.TOO_TIMID}


@dataclass(frozen=True, eq=False)
class Judgement(Result):
    """A verdict on some cases.

    `pvalue` tests for any gap at all, by level, slope and Kuiper's test, corrected for those three
    and for the number of slices. `faults` is empty unless a gap was found. `rows_needed` estimates
    how many cases in all would settle an inconclusive verdict, in clusters of the present size.
    """

    n: int
    clusters: int | None
    verdict: Verdict
    predicted: float
    observed: float
    error: CalibrationError
    slope: Estimate
    pvalue: float
    faults: tuple[Fault, ...]
    regions: tuple[Region, ...]
    rows_needed: int | None
    curve: Curve

    @property
    def gap_detected(self) -> bool:
        """Whether the forecasts are surely not exact, whatever the size of the gap."""
        return bool(self.faults)

    @property
    def stands_out(self) -> bool:
        """Whether it has a gap that is, or may be, beyond the tolerance."""
        return self.gap_detected and self.verdict is not Verdict.CALIBRATED


def judge(
    residuals: Residuals,
    gaps: Gaps,
    slope: Estimate,
    tolerance: float,
    family: int = 1,
    axis: Axis | None = None,
) -> Judgement:
    """Judge one of `family` sets of cases, which share the risk of a wrong claim equally.

    With an `axis`, the curve is drawn on it and has a histogram.
    """
    tally = residuals.tally
    alpha = ALPHA / family
    error = bound_error(gaps, tally.n, alpha)
    regions = failing_regions(residuals, tolerance, _REGION_SHARE * alpha)
    verdict = Verdict.MISCALIBRATED if regions else Verdict.of(error.low, error.high, tolerance)

    level, tilt = residuals.contrast(), slope_contrast(residuals)
    pvalue = min(3 * family * min(level.pvalue, tilt.pvalue, kuiper(residuals, gaps).pvalue), 1.0)
    detected = pvalue < ALPHA or verdict is Verdict.MISCALIBRATED
    rows_needed = None
    if verdict is Verdict.INCONCLUSIVE:
        rows_needed = round_up(tally.n * growth_needed(gaps, tolerance, alpha))
    if axis is None:
        curve = binned_curve(tally, gaps, simultaneous=True)
    else:
        curve = curve_of("binned", residuals, gaps, axis)
    return Judgement(
        n=tally.n,
        clusters=tally.clusters.count if tally.clusters else None,
        verdict=verdict,
        predicted=tally.mean_forecast,
        observed=tally.base_rate,
        error=error,
        slope=slope,
        pvalue=pvalue,
        faults=_diagnose(level, tilt, slope) if detected else (),
        regions=regions,
        rows_needed=rows_needed,
        curve=curve,
    )


def judge_tally(
    tally: CellTally, slope: Estimate, tolerance: float, axis: Axis | None = None
) -> Judgement:
    """Judge cases on their own, where nothing else needs their residuals."""
    residuals = Residuals(tally)
    return judge(residuals, verdict_bins(residuals), slope, tolerance, axis=axis)


def seriousness(found: Judgement) -> tuple[bool, bool, float, float, float]:
    """Rank by what is proven, since the largest raw gap is nearly always the smallest slice's."""
    failed = found.verdict is Verdict.MISCALIBRATED
    excess = found.error.value - found.error.noise_floor
    proven = found.error.low if failed else 0.0
    return failed, found.stands_out, proven, -found.pvalue, excess * found.n**0.5


def _diagnose(level: Contrast, tilt: Contrast, slope: Estimate) -> tuple[Fault, ...]:
    """Name the faults of level and of slope, the stronger first."""
    candidates = {Fault.TOO_HIGH if level.total > 0 else Fault.TOO_LOW: level}
    # A large shift of level can tilt the residuals too, so the fitted slope has to agree.
    if math.isnan(slope.value) or (slope.high < 1 if tilt.total > 0 else slope.low > 1):
        candidates[Fault.TOO_CONFIDENT if tilt.total > 0 else Fault.TOO_TIMID] = tilt
    strength = {
        fault: abs(contrast.total) / math.sqrt(contrast.variance)
        for fault, contrast in candidates.items()
        if contrast.pvalue < ALPHA / 3
    }
    ranked = sorted(strength, key=strength.__getitem__, reverse=True)
    major = (fault for fault in ranked if strength[fault] >= _MINOR_FAULT * strength[ranked[0]])
    return tuple(major) or (Fault.UNEVEN,)


def round_up(rows: float) -> int:
    """Keep two digits of what is only a rough estimate."""
    step = 10 ** max(int(math.log10(rows)) - 1, 0)
    return int(math.ceil(rows / step) * step)

"""Pieces of sentences that the findings and the ten answers share."""

import math
from collections.abc import Iterable

from calibrant.audits.evidence import Evidence
from calibrant.audits.judgement import TOP_LABEL_FAULTS, Fault, Judgement
from calibrant.audits.slicing.slices import Slice
from calibrant.core.errors import counted
from calibrant.core.wording import allowance, joined, levels, percent, points
from calibrant.decisions.window import Window
from calibrant.policy.sketch import Overlap
from calibrant.stats.calibration_error import CalibrationError
from calibrant.stats.regions import Region
from calibrant.stats.verdict import Verdict


def option(name: str) -> str:
    """Name an option for readers of either interface."""
    return f"--{name.replace('_', '-')} ({'costs' if name == 'cost' else name}= in Python)"


def faults(found: Judgement) -> str:
    return joined([str(fault) for fault in found.faults])


def symptoms(found: Judgement) -> str:
    """Give the figure behind each fault."""
    figures = []
    for fault in found.faults:
        of_confidence = found.curve.top_label and fault is not Fault.UNEVEN
        if of_confidence or fault in (Fault.TOO_HIGH, Fault.TOO_LOW):
            figures.append(levels(found))
        elif fault is Fault.UNEVEN or math.isnan(found.slope.value):
            figures.append(f"gap {points(found.error.value)} points")
        else:
            figures.append(f"slope {found.slope.value:.2f}")
    return ", ".join(figures)


def named(found: Slice) -> str:
    return f"the {found.kind} {found.label}"


def describe_slice(found: Slice) -> str:
    figures = f"{symptoms(found)}, {counted(found.n, 'case')}"
    subject = "the top label is" if found.curve.top_label else "forecasts are"
    return sentence(f"in {named(found)}, {subject} {faults(found)} ({figures})")


def verdict_counts(judged: Iterable[Judgement]) -> str:
    verdicts = [found.verdict for found in judged]
    return ", ".join(f"{verdicts.count(v):,} {v}" for v in Verdict if v in verdicts)


def direction(found: Region | Window, top_label: bool = False) -> Fault:
    fault = Fault.TOO_HIGH if found.predicted > found.observed else Fault.TOO_LOW
    return TOP_LABEL_FAULTS[fault] if top_label else fault


def gap_figures(error: CalibrationError, tolerance: float) -> list[str]:
    """Write a gap, the ends of its interval and its noise floor, all to the same digits."""
    return [points(x, tolerance) for x in (error.value, error.low, error.high, error.noise_floor)]


def gap_against(error: CalibrationError, tolerance: float) -> str:
    """Write a gap with its interval, its noise floor and its tolerance."""
    value, low, high, floor = gap_figures(error, tolerance)
    bounds = f"{low} to {high}" if float(low) else f"at most {high}"
    return (
        f"{value} points, where chance alone would give {floor}. With {error.confidence:.0%} "
        f"confidence the true gap is {bounds}; the tolerance is {allowance(tolerance)}."
    )


def describe_region(region: Region, top_label: bool = False) -> str:
    low, high = percent(region.low), percent(region.high)
    which = f"of {low}" if low == high else f"from {low} to {high}"
    figures = f"{levels(region)}, over {counted(region.n, 'case')}"
    subject = "Top labels with a probability" if top_label else "Forecasts"
    return f"{subject} {which} are {direction(region, top_label)}: {figures}."


def describe_leak(evidence: Evidence) -> str | None:
    if evidence.policy and evidence.policy.overlap is Overlap.FOUND:
        return "The calibrator was fitted on some or all of these rows, so the figures may flatter."
    split = evidence.split
    if split and not split.evaluation_rows:
        return f"{split.column} marks every row as used for fitting, so the figures may flatter."
    if split and split.shared_clusters:
        return (
            f"Fitting and evaluation rows share {counted(split.shared_clusters, 'cluster')}, "
            "so the figures may flatter the model on new ones."
        )
    return None


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."

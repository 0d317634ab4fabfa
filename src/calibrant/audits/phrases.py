"""Pieces of sentences that the findings and the ten answers share."""

import math

from calibrant.audits.judgement import Fault, Judgement
from calibrant.audits.slices import Slice
from calibrant.audits.split import Split
from calibrant.core.errors import counted
from calibrant.core.wording import joined, percent, points
from calibrant.decisions.threshold import Window
from calibrant.inference.regions import Region


def option(name: str) -> str:
    """Name an option for readers of either interface."""
    return f"--{name} ({'costs' if name == 'cost' else name}= in Python)"


def allowance(tolerance: float) -> str:
    """Write a tolerance with no needless zero.

    >>> allowance(0.02), allowance(0.01), allowance(0.00234)
    ('2 points', '1 point', '0.23 points')
    """
    size = f"{100 * tolerance:.2g}" if tolerance >= 1e-6 else points(tolerance)
    return f"{size} point{'' if size == '1' else 's'}"


def faults(found: Judgement) -> str:
    return joined([str(fault) for fault in found.faults])


def levels(found: Judgement | Region | Window) -> str:
    return f"predicted {percent(found.predicted)}, happened {percent(found.observed)}"


def symptoms(found: Judgement) -> str:
    """Give the figure behind each fault."""
    figures = []
    for fault in found.faults:
        if fault in (Fault.TOO_HIGH, Fault.TOO_LOW):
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
    return sentence(f"in {named(found)}, forecasts are {faults(found)} ({figures})")


def direction(found: Region | Window) -> Fault:
    return Fault.TOO_HIGH if found.predicted > found.observed else Fault.TOO_LOW


def describe_region(region: Region) -> str:
    low, high = percent(region.low), percent(region.high)
    which = f"of {low}" if low == high else f"from {low} to {high}"
    figures = f"{levels(region)}, over {counted(region.n, 'case')}"
    return f"Forecasts {which} are {direction(region)}: {figures}."


def describe_leak(split: Split | None) -> str | None:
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

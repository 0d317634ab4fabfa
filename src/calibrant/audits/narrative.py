"""An audit in plain words: the headline, the findings, the next step and the phrases they share."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from calibrant.audits.evidence import Evidence
from calibrant.audits.slicing.slices import Slice
from calibrant.core.errors import counted
from calibrant.core.result import Result
from calibrant.core.wording import allowance, joined, levels, number, percent, points
from calibrant.decisions.advice import advise, describe_recalibration
from calibrant.decisions.checks import Window
from calibrant.policy.sketch import Overlap
from calibrant.stats.calibration_error import CalibrationError
from calibrant.stats.judgement import TOP_LABEL_FAULTS, Fault, Judgement, round_up
from calibrant.stats.regions import Region
from calibrant.stats.verdict import USUAL_TOLERANCE, Verdict, default_tolerance

_MOST_SLICE_FINDINGS = 4

_MEANINGS = {
    Fault.TOO_HIGH: "The event happens less often than they say.",
    Fault.TOO_LOW: "The event happens more often than they say.",
    Fault.TOO_CONFIDENT: "A slope under 1 means that they spread too far apart.",
    Fault.TOO_TIMID: "A slope over 1 means that they stay too close together.",
    Fault.UNEVEN: "The gaps follow no simple pattern of level or slope.",
}


@dataclass(frozen=True)
class Finding(Result):
    """Something worth knowing, and the number of the question that holds its evidence.

    A finding about single classes has no number: its evidence is the audit's `classes`.
    """

    text: str
    question: int | None


def headline(evidence: Evidence) -> str:
    if evidence.verdict is Verdict.MISCALIBRATED:
        if evidence.slope.high < 0:
            return "These probabilities run backwards: the higher they are, the rarer the event."
        if evidence.error.low <= evidence.tolerance:
            return (
                "These probabilities cannot be trusted throughout: part of their range is far off."
            )
        return f"These probabilities cannot be trusted: they are {faults(evidence)}."
    return headline_beside(evidence, exception(evidence))


def headline_beside(evidence: Evidence, exception: str) -> str:
    """Word a verdict other than miscalibrated, followed by what it would otherwise hide."""
    if evidence.verdict is Verdict.INCONCLUSIVE:
        verdict = "No gap was found, but there is too little data to rule one out."
        if evidence.gap_detected:
            verdict = f"Gap detected, size unsettled: these probabilities are {faults(evidence)}."
        elif exception:
            verdict = "On average these probabilities show no gap, though one cannot be ruled out."
    elif evidence.scores.beats_base_rate is False:
        verdict = "These probabilities are calibrated, but no better than the base rate."
    else:
        verdict = f"{'On average these' if exception else 'These'} probabilities can be trusted."
    return f"{verdict} {exception}".strip()


def exception(evidence: Evidence) -> str:
    """Say what the pooled verdict would otherwise hide."""
    notable = _notable_slices(evidence)
    failed = [found for found in notable if found.verdict is Verdict.MISCALIBRATED]
    kinds = [found.kind for found in failed or notable]
    named = joined([counted(kinds.count(kind), kind) for kind in sorted(set(kinds))])
    if failed:
        return f"But they fail in {named}."
    if describe_leak(evidence):
        return "The rows were not kept apart from fitting."
    if _fails_near_threshold(evidence):
        return "They fail near the decision threshold."
    if notable:
        return f"One {kinds[0]} stands out." if len(kinds) == 1 else f"There are gaps in {named}."
    return ""


def _hashed(evidence: Evidence) -> bool:
    """Tell whether `clusters` counts only the buckets that they were hashed into."""
    return bool(evidence.approximation and evidence.approximation.cluster_buckets)


def summary(evidence: Evidence) -> str:
    error, tolerance = evidence.error, evidence.tolerance
    value, low, high, floor = gap_figures(error, tolerance)
    bounds = f"between {low} and {high}" if float(low) else f"at most {high}"
    claim = f"With 95% confidence the true gap is {bounds} points"
    if error.high - error.low > 0.9:
        claim = "So little data cannot bound the true gap"
    if evidence.clusters:
        clusters = "clusters" if _hashed(evidence) else counted(evidence.clusters, "cluster")
        claim = f"Allowing for {clusters}, {claim[0].lower()}{claim[1:]}"
    is_rare = USUAL_TOLERANCE > tolerance == default_tolerance(evidence.observed, evidence.n)
    return (
        f"{sentence(levels(evidence))} The mean gap, bin by bin, is {value} "
        f"percentage points; a perfect model would show about {floor} by chance. {claim}; the "
        f"tolerance is {allowance(tolerance)}{', as one outcome is rare' * is_rare}."
    )


def findings(evidence: Evidence) -> tuple[Finding, ...]:
    return tuple(Finding(text, question) for text, question in _findings(evidence))


def _findings(evidence: Evidence) -> Iterator[tuple[str, int]]:
    if leak := describe_leak(evidence):
        yield leak, 1
    on_average = evidence.error.low > evidence.tolerance
    if on_average:
        yield _overall(evidence), 2
    for region in evidence.regions[: 1 if on_average else None]:
        yield describe_region(region), 4
    yield from slice_findings(evidence)
    if evidence.gap_detected and evidence.verdict is not Verdict.MISCALIBRATED:
        yield f"{_overall(evidence)} {size_of_gap(evidence.verdict, evidence.tolerance)}", 2

    decision = evidence.decision
    if decision and decision.near and _fails_near_threshold(evidence):
        at = "" if math.isnan(decision.threshold) else f" of {percent(decision.threshold)}"
        where = f"Near the threshold{at}, where decisions flip"
        fault = direction(decision.near)
        yield f"{where}, forecasts are {fault}: {levels(decision.near)}.", 10
    yield from decision_findings(evidence)

    scores = evidence.scores
    if scores.beats_base_rate is False:
        fixable = evidence.verdict is Verdict.MISCALIBRATED and scores.auc > 0.6
        yield (
            f"The forecasts score no better than always saying {percent(evidence.observed)} "
            f"(Brier skill {scores.skill.value:z.1%}, AUC {number(scores.auc)})."
            + " They do rank the cases; miscalibration wastes that."
            * fixable,
            2,
        )
    if scores.certain_misses:
        yield (
            f"In {counted(scores.certain_misses, 'case')} a forecast of exactly 0 or 1 was wrong, "
            "which makes the log loss infinite.",
            2,
        )
    if evidence.line.certain == evidence.n > 2:
        yield (
            "Every forecast is exactly 0 or 1. Check that these are probabilities, and not "
            "predicted labels or the outcomes themselves.",
            2,
        )
    if evidence.observed in (0, 1):
        yield "Every outcome is the same, so AUC and skill are undefined.", 2


def _overall(evidence: Evidence) -> str:
    return (
        f"Overall the forecasts are {faults(evidence)} ({symptoms(evidence)}). "
        f"{_MEANINGS[evidence.faults[0]]}"
    )


def size_of_gap(verdict: Verdict, tolerance: float) -> str:
    limit = allowance(tolerance)
    return {
        Verdict.CALIBRATED: f"The gap is real, but under {limit}.",
        Verdict.MISCALIBRATED: f"That is beyond the tolerance of {limit}.",
        Verdict.INCONCLUSIVE: f"The gap is real; whether it exceeds {limit} is unsettled.",
    }[verdict]


def extent(found: Judgement, tolerance: float) -> str:
    """Say how far a part is off, or where, if only a range of its forecasts fails."""
    if found.regions and found.error.low <= tolerance:
        return describe_region(found.regions[0], found.curve.top_label)
    return size_of_gap(found.verdict, tolerance)


def slice_findings(evidence: Evidence) -> Iterator[tuple[str, int]]:
    notable = _notable_slices(evidence)
    for found in notable[:_MOST_SLICE_FINDINGS]:
        size = extent(found, evidence.tolerance)
        yield f"{describe_slice(found)} {size}", _question(found)
    if rest := notable[_MOST_SLICE_FINDINGS:]:
        yield f"There is a gap in {counted(len(rest), 'more slice')}.", _question(rest[0])


def _question(found: Slice) -> int:
    return 7 if found.kind == "group" else 8


def _notable_slices(evidence: Evidence) -> list[Slice]:
    """List the slices that tell something new, each story once."""
    told = (found for found in evidence.slices if found.stands_out and not found.explained_by)
    return [found for found in told if not _echoes_whole(found, evidence)]


def _echoes_whole(found: Slice, whole: Evidence) -> bool:
    """Tell whether a slice only repeats a fault that the whole has been found to have."""
    if found.verdict is Verdict.MISCALIBRATED and whole.verdict is not Verdict.MISCALIBRATED:
        return False
    same_fault = bool(set(found.faults) & set(whole.faults)) or found.faults == (Fault.UNEVEN,)
    return (
        whole.gap_detected
        and same_fault
        and found.error.low <= whole.error.value
        and (whole.stands_out or found.slope.low < whole.slope.value < found.slope.high)
    )


def decision_findings(evidence: Evidence) -> Iterator[tuple[str, int]]:
    check = evidence.decision
    if check and check.pays is False:
        yield advise(check).verdict, 9
    if check and check.recalibration and check.recalibration.gain.low > 0:
        yield describe_recalibration(check), 10


def _fails_near_threshold(evidence: Evidence) -> bool:
    return evidence.decision is not None and evidence.decision.fails_near_threshold


def next_step(evidence: Evidence) -> str:
    if describe_leak(evidence):
        return "Audit again on rows, and clusters, that played no part in fitting."
    notable = _notable_slices(evidence)
    failed = [found for found in notable if found.verdict is Verdict.MISCALIBRATED]
    if evidence.verdict is Verdict.MISCALIBRATED:
        if evidence.scores.auc < 0.45:
            return "Check which outcome the forecasts are for: they rank the cases backwards."
        step = "Recalibrate on held-out rows (calibrant fit) before using these as probabilities."
        return f"{step} Then check {named(failed[0])} again." if failed else step
    if failed:
        return f"One overall fix will not do: recalibrate or retrain for {named(failed[0])}."
    if _fails_near_threshold(evidence):
        return "Recalibrate on held-out rows (calibrant fit) before acting on this threshold."
    if evidence.rows_needed:
        needed = f"{evidence.rows_needed:,} cases"
        if evidence.clusters and not _hashed(evidence):
            needed = f"{round_up(evidence.clusters * evidence.rows_needed / evidence.n):,} clusters"
        more = f"Settling it would take roughly {needed} in all, or more if it is a close call."
        if evidence.gap_detected:
            return f"Try calibrant fit, and keep the fix if it helps on other rows. {more}"
        return f"Do not recalibrate on this evidence. {more}"
    if evidence.scores.beats_base_rate is False:
        return "Improve the model: recalibration cannot add information."
    if notable:
        return f"Do not recalibrate overall. Look into {named(notable[0])}."
    return "Do not recalibrate; use the probabilities as they are."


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

"""An audit in plain words: the headline, the findings, the next step and the phrases they share."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from calibrant.audits.evidence import Evidence
from calibrant.audits.slicing.slices import Slice
from calibrant.core.errors import counted, listing
from calibrant.core.result import Estimate, Result
from calibrant.core.wording import allowance, joined, levels, number, percent, points, ratio, share
from calibrant.decisions import adviser
from calibrant.decisions.advice import advise, describe_recalibration
from calibrant.decisions.checks import Window
from calibrant.policy.sketch import Overlap
from calibrant.stats.judgement import TOP_LABEL_FAULTS, Fault, Judgement, Part, round_up
from calibrant.stats.regions import Region
from calibrant.stats.verdict import Grade, Verdict

# Of groups, and of periods, so many get a finding each. The rest are listed in one.
_MOST_SLICE_FINDINGS = 3
_MOST_LISTED = 12
# A slice is much further off than the whole at this many times as many tolerances.
_FURTHER = 1.5
_VERY_UNEVEN = 10
# A gap that the rows rule out says nothing once it is this many tolerances.
_NO_BOUND = 15

_LEFT_OFF = " One fix for all rows would leave it off."
_MEANINGS = {
    Fault.TOO_HIGH: "The event happens less often than they say.",
    Fault.TOO_LOW: "The event happens more often than they say.",
    Fault.TOO_CONFIDENT: "A slope under 1 means that they spread too far apart.",
    Fault.TOO_TIMID: "A slope over 1 means that they stay too close together.",
    Fault.UNEVEN: "The gaps follow no simple pattern of level or slope.",
}

_HAVING = {grade: grade.words for grade in Grade} | {
    Grade.NO_FAULT_FOUND: "with no fault found",
    Grade.GAP_FOUND: "with a gap",
}


@dataclass(frozen=True)
class Finding(Result):
    """Something worth knowing, and the number of the question that holds its evidence.

    A finding about single classes has no number: its evidence is the audit's `classes`.
    """

    text: str
    question: int | None


def headline(evidence: Evidence) -> str:
    """Lead with whatever set the grade."""
    if evidence.grade is Grade.IN_DOUBT:
        why = "they played a part in fitting" if evidence.is_leaked else evidence.signs.why
        return f"These rows cannot settle it: {why}."
    failed, others = _counted_parts(evidence, Grade.MISCALIBRATED), ""
    if not failed:
        others = _counted_parts(evidence, Grade.GAP_FOUND)
    if evidence.verdict is Verdict.MISCALIBRATED:
        if evidence.slope.high < 0 and not evidence.curve.top_label:
            return "These probabilities run backwards: the higher they are, the rarer the event."
        return f"These probabilities cannot be trusted: {_what_is_wrong(evidence)}."
    if failed:
        return f"These probabilities fail in {failed}. {_on_average(evidence)}"
    if evidence.stands_out:
        wrong = _what_is_wrong(evidence)
        return f"A gap was found: {wrong}. Whether it is beyond the tolerance is unsettled."
    if others or _fails_near_threshold(evidence):
        where = f"in {others}" if others else "near the decision threshold"
        return f"A gap was found {where}. {_on_average(evidence)}"
    return _all_clear(evidence)


def _what_is_wrong(evidence: Evidence) -> str:
    if Fault.BY_CLASS in evidence.faults:
        return f"they are {Fault.BY_CLASS}"
    top_label = evidence.curve.top_label
    subject = "the top label is" if top_label else "they are"
    if _is_local(evidence):
        region = evidence.regions[0]
        return f"{subject} {direction(region, top_label)} for forecasts {_span(region)}"
    return f"{subject} {faults(evidence)}"


def _is_local(found: Judgement) -> bool:
    """Tell whether a range of forecasts describes the fault better than a level or a slope does."""
    if not found.regions:
        return False
    return found.error.low <= found.tolerance or found.faults == (Fault.UNEVEN,)


def own_findings(
    found: Judgement, overall: Callable[[], str], question: int
) -> Iterator[tuple[str, int]]:
    """Say how a miscalibrated whole is off: overall and where most, or only in places."""
    is_overall = found.verdict is Verdict.MISCALIBRATED and not _is_local(found)
    if is_overall:
        yield overall(), question
    for region in found.regions[: 1 if is_overall else None]:
        yield describe_region(region, found.curve.top_label), 4


def _on_average(evidence: Evidence) -> str:
    if evidence.verdict is Verdict.CALIBRATED:
        return "On average they pass."
    if evidence.stands_out:
        return f"Overall {_what_is_wrong(evidence)}."
    return "On average no gap shows."


def _all_clear(evidence: Evidence) -> str:
    within = ""
    if cliff := evidence.cliff:
        within = f" from {percent(cliff.low)} to {percent(cliff.high)}, where there are outcomes"
    if evidence.scores.beats_base_rate is False:
        state = "are calibrated" if evidence.verdict is Verdict.CALIBRATED else "show no gap"
        return f"These probabilities {state}, but are no better than the base rate."
    if evidence.verdict is Verdict.CALIBRATED:
        if uncleared := _counted_parts(evidence, Grade.NO_FAULT_FOUND):
            return (
                f"On average these probabilities can be trusted{within}. No fault was found, but "
                f"there are too few cases to clear {uncleared}."
            )
        return f"These probabilities can be trusted{within}."
    bound, top = evidence.gap.high, "In the top label, average" if evidence.curve.top_label else ""
    if bound > min(evidence.tolerance * _NO_BOUND or 1, 0.5):
        return "No fault was found, but so few cases can rule out little."
    return (
        f"No fault was found{within}. {top or 'Average'} gaps above "
        f"{points(bound, evidence.tolerance)} points are ruled out."
    )


def _counted_parts(evidence: Evidence, grade: Grade) -> str:
    """Count the parts of one grade, each story once."""
    graded = [part for part in evidence.parts if part.grade is grade]
    told = [part for part in graded if not (isinstance(part, Slice) and part.explained_by)]
    told = told or graded
    if len(told) == 1:
        return named(told[0])
    kinds = Counter(part.kind for part in told)
    return joined([counted(size, kind) for kind, size in sorted(kinds.items())])


def _hashed(evidence: Evidence) -> bool:
    """Tell whether `clusters` counts only the buckets that they were hashed into."""
    return bool(evidence.approximation and evidence.approximation.cluster_buckets)


def summary(evidence: Evidence) -> str:
    return f"{sentence(levels(evidence))} {describe_gap(evidence)}"


def describe_gap(evidence: Evidence) -> str:
    """Give the mean gap, what the verdict makes of it, and the tolerance."""
    error, gap, tolerance = evidence.error, evidence.gap, evidence.tolerance
    value, floor = (points(each, tolerance) for each in (error.value, error.noise_floor))
    measured = (
        f"The mean gap, bin by bin, is {value} percentage points; a perfect model would show about "
        f"{floor} by chance{', were the rows independent' * bool(evidence.signs.dependence)}."
    )
    if evidence.clusters == 1:
        return f"{measured} One cluster cannot be judged, as its luck is all that it shows."
    if not evidence.clusters and evidence.effective_n < evidence.n / _VERY_UNEVEN:
        worth = counted(evidence.effective_n, "case")
        measured += f" The weights are so uneven that these rows are worth about {worth}."
    sure = f"With {share(evidence.confidence)} confidence"
    if evidence.clusters:
        clusters = "clusters" if _hashed(evidence) else counted(evidence.clusters, "cluster")
        sure = f"Allowing for {clusters}, {sure.lower()}"
    if evidence.has_stated_tolerance:
        bounds = _bounds(gap, lambda end: points(end, tolerance), evidence.gap_detected)
        return f"{measured} {sure} it is {bounds} points; the tolerance is {allowance(tolerance)}."
    return (
        f"{measured} The tolerance is {allowance(tolerance)} at {percent(evidence.observed)}, and "
        f"tightens toward 0 and 100%. {sure} the true gap is "
        f"{in_tolerances(gap, tolerance, evidence.gap_detected)}."
    )


def in_tolerances(gap: Estimate, tolerance: float, is_detected: bool) -> str:
    bounds = _bounds(gap, lambda end: ratio(end / tolerance), is_detected)
    return f"{bounds} times the tolerance"


def _bounds(gap: Estimate, write: Callable[[float], str], is_detected: bool) -> str:
    low, high = write(gap.low), write(gap.high)
    return f"{low} to {high}" if is_detected and float(low.replace(",", "")) else f"at most {high}"


def findings(evidence: Evidence) -> tuple[Finding, ...]:
    return tuple(Finding(text, question) for text, question in _findings(evidence))


def opening_findings(evidence: Evidence) -> Iterator[tuple[str, int]]:
    """Say first what bears on every other finding."""
    if leak := describe_leak(evidence):
        yield leak, 1
    yield from ((text, 4) for text in evidence.signs.findings(evidence.grade))


def _findings(evidence: Evidence) -> Iterator[tuple[str, int]]:
    yield from opening_findings(evidence)
    yield from own_findings(evidence, lambda: _overall(evidence), 2)
    yield from slice_findings(evidence)
    if evidence.gap_detected and evidence.verdict is not Verdict.MISCALIBRATED:
        yield f"{_overall(evidence)} {size_of_gap(evidence.verdict)}", 2

    decision = evidence.decision
    if decision and decision.near and _fails_near_threshold(evidence):
        at = "" if math.isnan(decision.threshold) else f" of {percent(decision.threshold)}"
        where = f"Near the threshold{at}, where decisions flip"
        fault = direction(decision.near)
        yield f"{where}, forecasts are {fault}: {levels(decision.near)}.", 10
    yield from decision_findings(evidence)

    scores = evidence.scores
    if scores.beats_base_rate is False:
        fixable = _wastes_its_ranking(evidence)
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
    yield from ((text, 4) for text in evidence.signs.remarks)


def _overall(evidence: Evidence) -> str:
    return (
        f"Overall the forecasts are {faults(evidence)} ({symptoms(evidence)}). "
        f"{_MEANINGS[evidence.faults[0]]}"
    )


def size_of_gap(verdict: Verdict) -> str:
    return {
        Verdict.CALIBRATED: "The gap is real, but within the tolerance.",
        Verdict.MISCALIBRATED: "That is beyond the tolerance.",
        Verdict.INCONCLUSIVE: "The gap is real; whether it is beyond the tolerance is unsettled.",
    }[verdict]


def extent(found: Judgement) -> str:
    """Say how far a part is off, or where, if only a range of its forecasts fails."""
    if _is_local(found):
        return describe_region(found.regions[0], found.curve.top_label)
    return size_of_gap(found.verdict)


def slice_findings(evidence: Evidence) -> Iterator[tuple[str, int]]:
    notable, told = notable_slices(evidence), Counter[str]()
    rest: list[Slice] = []
    for found in notable:
        told[found.kind] += 1
        if told[found.kind] > _MOST_SLICE_FINDINGS:
            rest.append(found)
        else:
            own = _LEFT_OFF * (found.differs and evidence.stands_out)
            yield f"{describe_slice(found)} {extent(found)}{own}", _question(found)
    if rest:
        yield f"There is also a gap in {_listed(rest)}.", _question(rest[0])
    doubted = [found for found in evidence.slices if found.grade is Grade.IN_DOUBT]
    if evidence.grade is not Grade.IN_DOUBT:
        doubted = [found for found in doubted if found.kind == "group"]
    if doubted and not evidence.signs.outcomes:
        yield f"What looks like a gap in {_listed(doubted)} could be luck.", _question(doubted[0])


def _listed(slices: Sequence[Slice]) -> str:
    return listing([found.label for found in slices], shown=_MOST_LISTED)


def _question(found: Slice) -> int:
    return 7 if found.kind == "group" else 8


def notable_slices(evidence: Evidence) -> list[Slice]:
    """List the slices that tell something new, each story once."""
    told = (found for found in evidence.slices if found.stands_out and not found.explained_by)
    return [found for found in told if found.differs or not _echoes_whole(found, evidence)]


def _echoes_whole(found: Slice, whole: Evidence) -> bool:
    """A slice that is graded worse than the whole, or is much further off, must be told."""
    is_worse = found.verdict is Verdict.MISCALIBRATED and whole.verdict is not Verdict.MISCALIBRATED
    is_further = found.gap.low * whole.tolerance > _FURTHER * whole.gap.high * found.tolerance
    return whole.stands_out and not (is_worse or is_further)


def decision_findings(evidence: Evidence) -> Iterator[tuple[str, int]]:
    check = evidence.decision
    if check and check.pays is False:
        yield advise(check).verdict, 9
    if check and check.recalibration and check.recalibration.gain.low > 0:
        yield describe_recalibration(check), 10


def _fails_near_threshold(evidence: Evidence) -> bool:
    return evidence.decision is not None and evidence.decision.fails_near_threshold


def next_step(evidence: Evidence) -> str:
    # One fix for all rows mends a slice that only shares the whole's fault.
    own = [found for found in notable_slices(evidence) if found.differs or not evidence.stands_out]
    periods = [found for found in own if found.kind == "period"]
    classes = [part for part in evidence.parts if part.kind == "class" and part.stands_out]
    known = adviser.Situation(
        grade=evidence.grade,
        is_off=evidence.stands_out or bool(classes) or _wastes_its_ranking(evidence),
        recheck=named(classes[0]) if classes and not evidence.stands_out else "",
        signs=evidence.signs,
        is_unvouched=evidence.is_unvouched,
        is_leaked=evidence.is_leaked,
        auc=evidence.scores.auc,
        has_skill=evidence.scores.beats_base_rate,
        has_classes=evidence.curve.top_label,
        by=tuple({name: None for found in own if found.kind == "group" for name in found.where}),
        period=periods[0].label if periods else "",
        is_lasting=_is_lasting(evidence),
        lacks_recent_events=_is_lasting(evidence)
        and _latest(evidence).predicted > _latest(evidence).observed,
        to_settle=to_settle(evidence, None if _hashed(evidence) else evidence.clusters),
        rule=evidence.decision,
    )
    return adviser.next_step(known)


def _wastes_its_ranking(evidence: Evidence) -> bool:
    """A loose tolerance can pass a gap that takes all of a model's skill."""
    is_useless = evidence.gap_detected and evidence.scores.beats_base_rate is False
    return is_useless and evidence.scores.auc > adviser.RANKS


def _latest(evidence: Evidence) -> Slice:
    dated = (found for found in evidence.slices_of("period") if None not in found.where.values())
    return max(dated, key=lambda found: (found.last, found.first))


def _is_lasting(evidence: Evidence) -> bool:
    """Tell whether the last two periods have a gap. A fix for one odd period would outlive it."""
    dated = [found for found in evidence.slices_of("period") if None not in found.where.values()]
    last = max((found.last for found in dated), default=0)
    # A run can owe its gap to one of its periods.
    off = (x for x in dated if x.stands_out and (x.first == x.last or not x.explained_by))
    spans = [range(found.first, found.last + 1) for found in off]
    return all(any(place in span for span in spans) for place in (last - 1, last))


def to_settle(found: Judgement, clusters: int | None) -> str:
    if not found.rows_needed:
        return ""
    if clusters:
        return counted(round_up(clusters * found.rows_needed / found.n), "cluster")
    return counted(found.rows_needed, "case")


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


def named(found: Part) -> str:
    return f"{'the ' * (found.kind != 'class')}{found.kind} {found.label}"


def describe_slice(found: Slice) -> str:
    clauses = []
    if own := tuple(fault for fault in found.faults if fault is not Fault.BY_CLASS):
        subject = "the top label is" if found.curve.top_label else "forecasts are"
        clauses.append((f"{subject} {joined(list(own))}", symptoms(replace(found, faults=own))))
    if Fault.BY_CLASS in found.faults and (worst := found.classes):
        clauses.append((f"the classes are off, most clearly class {worst.label}", levels(worst)))
    told = " and ".join(f"{clause} ({figures})" for clause, figures in clauses)
    return sentence(f"in {named(found)}, {told[:-1]}, {counted(found.n, 'case')})")


def grade_counts(judged: Iterable[Judgement]) -> str:
    grades = Counter(found.grade for found in judged)
    return ", ".join(f"{grades[grade]:,} {_HAVING[grade]}" for grade in Grade if grades[grade])


def direction(found: Region | Window, top_label: bool = False) -> Fault:
    fault = Fault.TOO_HIGH if found.predicted > found.observed else Fault.TOO_LOW
    return TOP_LABEL_FAULTS[fault] if top_label else fault


def describe_region(region: Region, top_label: bool = False) -> str:
    figures = f"{levels(region)}, over {counted(region.n, 'case')}"
    subject = "Top labels with a probability" if top_label else "Forecasts"
    return f"{subject} {_span(region)} are {direction(region, top_label)}: {figures}."


def _span(region: Region) -> str:
    low, high = percent(region.low), percent(region.high)
    return f"of {low}" if low == high else f"from {low} to {high}"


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

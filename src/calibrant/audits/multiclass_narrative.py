"""An audit of many classes in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from calibrant.audits import narrative
from calibrant.audits.narrative import Finding
from calibrant.audits.questions import Question, answer_questions
from calibrant.core.errors import counted, listing
from calibrant.core.wording import number, percent
from calibrant.stats.judgement import Fault
from calibrant.stats.verdict import Verdict

if TYPE_CHECKING:
    from calibrant.audits.multiclass import ClassEvidence, ClassJudgement

_MOST_CLASS_FINDINGS = 3

_MEANINGS = {
    Fault.TOO_CONFIDENT: "It is right less often than its probability says.",
    Fault.TOO_TIMID: "It is right more often than its probability says.",
    Fault.UNEVEN: "The gaps differ from one level of confidence to another.",
}
_CONTEXT = {
    2: "Over all classes, with AUC the mean of each against the rest:",
    3: "For the top label:",
    4: "For the top label:",
    5: "For the top label:",
    6: "Summed over the classes:",
}
_INFLATED = " Chance inflates the first two where classes have few cases."
_NO_COSTS = "Give a cost matrix or an accuracy to reach: --cost or --min-accuracy."


def _notable(evidence: ClassEvidence) -> list[ClassJudgement]:
    return [found for found in evidence.classes if found.stands_out]


def summary(evidence: ClassEvidence) -> str:
    classwise, classes = evidence.classwise, narrative.grade_counts(evidence.classes)
    pooled = ""
    if classwise.tolerance and evidence.clusters != 1:
        is_detected = classwise.pvalue < 1 - evidence.confidence
        size = narrative.in_tolerances(classwise.gap, classwise.tolerance, is_detected)
        pooled = f" Over all classes it is {size}."
    return (
        f"The likeliest class, or top label, was given {percent(evidence.predicted)} on average, "
        f"and was right in {percent(evidence.observed)} of cases. "
        f"{narrative.describe_gap(evidence.top_label)}{pooled} Of the "
        f"{len(evidence.classes):,} classes: {classes}."
    )


def findings(evidence: ClassEvidence) -> tuple[Finding, ...]:
    return tuple(Finding(text, question) for text, question in _findings(evidence))


def _findings(evidence: ClassEvidence) -> Iterator[tuple[str, int | None]]:
    yield from narrative.opening_findings(evidence)
    top = evidence.top_label
    yield from narrative.own_findings(top, lambda: _top_label(top), 4)
    yield from ((text, None) for text in _class_findings(evidence))
    yield from narrative.slice_findings(evidence)
    if top.gap_detected and top.verdict is not Verdict.MISCALIBRATED:
        yield f"{_top_label(top)} {narrative.size_of_gap(top.verdict)}", 4
    yield from narrative.decision_findings(evidence)

    scores = evidence.scores
    if scores.beats_base_rate is False:
        figures = f"Brier skill {scores.skill.value:z.1%}, AUC {number(scores.auc)}"
        yield f"The forecasts score no better than always giving each class's rate ({figures}).", 2
    if scores.certain_misses:
        yield (
            f"In {counted(scores.certain_misses, 'case')} the class that occurred had a "
            "probability of exactly 0, which makes the log loss infinite.",
            2,
        )
    if absent := [found for found in evidence.classes if not found.events]:
        yield f"No case belongs to {_named(absent)}. The AUC leaves such classes out.", 2


def _named(classes: list[ClassJudgement]) -> str:
    return f"class{'es' * (len(classes) > 1)} {listing([found.label for found in classes])}"


def _top_label(evidence: ClassEvidence) -> str:
    return (
        f"The top label is {narrative.faults(evidence)} ({narrative.symptoms(evidence)}). "
        f"{_MEANINGS[evidence.faults[0]]}"
    )


def _class_findings(evidence: ClassEvidence) -> Iterator[str]:
    notable, classwise = _notable(evidence), evidence.classwise
    for found in notable[:_MOST_CLASS_FINDINGS]:
        yield (
            f"Forecasts of class {found.label} are {narrative.faults(found)} "
            f"({narrative.symptoms(found)}). {narrative.extent(found)}"
        )
    if rest := notable[_MOST_CLASS_FINDINGS:]:
        yield f"There is also a gap in {_named(rest)}."
    if Fault.BY_CLASS in evidence.faults and not notable:
        size = narrative.size_of_gap(classwise.verdict)
        yield f"No one class stands out, but together they show a gap. {size}"


def questions(evidence: ClassEvidence) -> tuple[Question, ...]:
    """Answer as for one event, and say of each answer which part of the forecast it is about."""
    answers = list(answer_questions(evidence))
    answers[4] = answer_questions(evidence.top_label)[4]
    return tuple(_in_context(question) for question in answers)


def _in_context(question: Question) -> Question:
    if question.number in (9, 10) and question.status == "unknown":
        return replace(question, answer=_NO_COSTS)
    if question.status == "unknown" or question.number not in _CONTEXT:
        return question
    # Brier is a name, and keeps its capital.
    first = question.answer[0] if question.number == 2 else question.answer[0].lower()
    answer = f"{_CONTEXT[question.number]} {first}{question.answer[1:]}"
    return replace(question, answer=answer + _INFLATED * (question.number == 6))

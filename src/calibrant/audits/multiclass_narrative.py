"""An audit of many classes in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from calibrant.audits import narrative
from calibrant.audits.narrative import Finding
from calibrant.audits.questions import Question, answer_questions
from calibrant.core.errors import counted, listing
from calibrant.core.wording import joined, number, percent, points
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
    7: "For the top label in",
    8: "For the top label in",
}
_BY_CLASS = "the probabilities of the classes are off"
_INFLATED = " Chance inflates the first two where classes have few cases."
_NO_COSTS = "Give a cost matrix or an accuracy to reach: --cost or --min-accuracy."


def headline(evidence: ClassEvidence) -> str:
    if evidence.verdict is Verdict.MISCALIBRATED:
        reason = _BY_CLASS
        if evidence.error.low > evidence.tolerance:
            reason = f"the top label is {narrative.faults(evidence)}"
        elif evidence.top_label_verdict is Verdict.MISCALIBRATED:
            reason = "the top label is far off in part of its range"
        return f"These probabilities cannot be trusted: {reason}. {_class_counts(evidence)}".strip()

    exception = f"{_class_counts(evidence)} {narrative.exception(evidence.top_label)}".strip()
    if evidence.verdict is Verdict.CALIBRATED:
        return narrative.headline_beside(evidence, exception)
    if evidence.gap_detected and evidence.top_label_verdict is Verdict.INCONCLUSIVE:
        verdict = f"Gap detected, size unsettled: the top label is {narrative.faults(evidence)}."
    elif evidence.classwise.verdict is Verdict.INCONCLUSIVE and evidence.classwise.error.low > 0:
        verdict = f"Gap detected, size unsettled: {_BY_CLASS}."
    elif evidence.top_label_verdict is Verdict.CALIBRATED:
        verdict = "The top label can be trusted; the classes need more data."
    else:
        return narrative.headline_beside(evidence, exception)
    return f"{verdict} {exception}".strip()


def _class_counts(evidence: ClassEvidence) -> str:
    """Count the classes that fail, and those with a gap that may be as large."""
    failed, size = len(_failed(evidence)), len(evidence.classes)
    others = len(_notable(evidence)) - failed
    if failed == size:
        return f"All {size:,} classes fail."
    parts = [f"{failed:,} fail{'s' * (failed == 1)}"] * bool(failed)
    parts += [f"{others:,}{' more' * bool(failed)} show{'s' * (others == 1)} a gap"] * bool(others)
    return f"Of {size:,} classes, {joined(parts)}." if parts else ""


def _notable(evidence: ClassEvidence) -> list[ClassJudgement]:
    return [found for found in evidence.classes if found.stands_out]


def _failed(evidence: ClassEvidence) -> list[ClassJudgement]:
    return [found for found in evidence.classes if found.verdict is Verdict.MISCALIBRATED]


def summary(evidence: ClassEvidence) -> str:
    classwise = evidence.classwise
    return (
        f"The likeliest class, or top label, was given {percent(evidence.predicted)} on average, "
        f"and was right in {percent(evidence.observed)} of cases. Its mean gap is "
        f"{narrative.gap_against(evidence.error, evidence.tolerance)} The classes' own gaps "
        f"average {narrative.gap_against(classwise.error, classwise.tolerance)}"
    )


def findings(evidence: ClassEvidence) -> tuple[Finding, ...]:
    return tuple(Finding(text, question) for text, question in _findings(evidence))


def _findings(evidence: ClassEvidence) -> Iterator[tuple[str, int | None]]:
    if leak := narrative.describe_leak(evidence):
        yield leak, 1
    on_average = evidence.error.low > evidence.tolerance
    if on_average:
        yield _top_label(evidence), 4
    for region in () if on_average else evidence.regions:
        yield narrative.describe_region(region, top_label=True), 4
    yield from ((text, None) for text in _class_findings(evidence))
    yield from narrative.slice_findings(evidence.top_label)
    if evidence.gap_detected and evidence.top_label_verdict is not Verdict.MISCALIBRATED:
        size = narrative.size_of_gap(evidence.top_label_verdict, evidence.tolerance)
        yield f"{_top_label(evidence)} {size}", 4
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
            f"({narrative.symptoms(found)}). {narrative.extent(found, found.tolerance)}"
        )
    if rest := notable[_MOST_CLASS_FINDINGS:]:
        yield f"There is also a gap in {_named(rest)}."
    unsettled = [found for found in evidence.classes if found.verdict is Verdict.INCONCLUSIVE]
    if unsettled and not notable and evidence.verdict is Verdict.CALIBRATED:
        which = "each" if len(unsettled) == len(evidence.classes) else f"{len(unsettled):,} of them"
        yield (
            f"The classes pass together and none stands out, but {which} would need more cases to "
            "be cleared alone."
        )
    elif classwise.error.low > 0 and not notable:
        least = points(classwise.error.low, classwise.tolerance)
        yield (
            f"No one class stands out, but their mean gap is at least {least} points. "
            f"{narrative.size_of_gap(classwise.verdict, classwise.tolerance)}"
        )


def next_step(evidence: ClassEvidence) -> str:
    if narrative.describe_leak(evidence):
        return narrative.next_step(evidence)
    notable, failed = _notable(evidence), _failed(evidence)
    if evidence.verdict is Verdict.MISCALIBRATED:
        if evidence.scores.auc < 0.45:
            return "Check which column belongs to which class: they rank the cases backwards."
        step = narrative.next_step(evidence)
        biased = any({Fault.TOO_HIGH, Fault.TOO_LOW} & set(found.faults[:1]) for found in failed)
        return step + " Give each class a bias of its own." * biased
    if failed:
        named = f"class {failed[0].label}"
        return f"Recalibrate with a bias for each class (calibrant fit), then check {named} again."
    if evidence.rows_needed and not evidence.gap_detected:
        if notable or evidence.classwise.error.low > 0:
            # The advice for a gap of unsettled size holds, whichever part shows it.
            return narrative.next_step(replace(evidence, faults=(Fault.UNEVEN,)))
    elif notable and evidence.verdict is Verdict.CALIBRATED and not narrative.exception(evidence):
        return f"Do not recalibrate overall. Look into class {notable[0].label}."
    return narrative.next_step(evidence)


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

"""The ten questions, and an audit's answer to each."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from calibrant.audits import narrative
from calibrant.audits.evidence import Evidence
from calibrant.audits.slicing.groupings import SliceKind
from calibrant.core.errors import counted
from calibrant.core.result import Result
from calibrant.core.wording import number, points, span_label
from calibrant.decisions.advice import advise, describe_recalibration, describe_window
from calibrant.policy.rules import Abstention, Capacity, CostMatrix, Stake
from calibrant.policy.sketch import Overlap
from calibrant.stats.verdict import Verdict

# Question 4 passes when a typical point is known to within this many tolerances.
_SHARP_POINT = 3


class Status(StrEnum):
    """Inconclusive means too little data; unknown, that the audit was not given what it needs."""

    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Question(Result):
    number: int
    title: str
    question: str
    status: Status
    answer: str


_Answer = tuple[Status, str]

_SETTLED = {True: Status.PASS, False: Status.FAIL, None: Status.INCONCLUSIVE}
_STATUS = {
    Verdict.CALIBRATED: Status.PASS,
    Verdict.MISCALIBRATED: Status.FAIL,
    Verdict.INCONCLUSIVE: Status.INCONCLUSIVE,
}


def _held_out(evidence: Evidence) -> _Answer:
    split, policy = evidence.split, evidence.policy
    if leak := narrative.describe_leak(evidence):
        return Status.FAIL, leak
    if split:
        by_split = (
            f"Only the {counted(split.evaluation_rows, 'row')} that {split.column} marks for "
            f"evaluation were audited, and none of the {split.fitting_rows:,} for fitting."
        )
    elif policy:
        by_split = "Whether the model itself was trained on these rows was not checked."
    else:
        return (
            Status.UNKNOWN,
            f"Name the column that tells them apart: {narrative.option('split')}.",
        )
    if policy is None:
        return Status.PASS, by_split
    if policy.overlap is Overlap.UNKNOWN:
        return Status.UNKNOWN, (
            "The policy cannot tell whether it was fitted on these rows: too few of them can be "
            f"matched, or their forecasts are tied or rounded. {by_split}"
        )
    return Status.PASS, (
        f"A spot check found no sign here of the {counted(policy.fitting_rows, 'row')} that the "
        f"calibrator was fitted on. {by_split}"
    )


def _proper_scores(evidence: Evidence) -> _Answer:
    scores = evidence.scores
    figures = f"Brier {number(scores.brier)}, log loss {number(scores.log_loss)}"
    if scores.certain_misses:
        figures += (
            f" ({number(scores.log_loss_without_them)} without "
            f"{counted(scores.certain_misses, 'wrong forecast')} of 0 or 1)"
        )
    if np.isnan(scores.auc):
        return Status.INCONCLUSIVE, f"{figures}. With one outcome, AUC and skill are undefined."
    figures += f", AUC {number(scores.auc)}. Skill over the base rate is {scores.skill.value:z.1%}."
    return _SETTLED[None if evidence.signs.outcomes else scores.beats_base_rate], figures


def _bins(evidence: Evidence) -> _Answer:
    if evidence.error.n_bins == 1:
        return Status.PASS, "One bin: the forecasts are too few, or too alike, to be cut."
    return Status.PASS, (
        f"{evidence.error.n_bins} bins of about equal size, with extra ones for extreme "
        "forecasts. A bin includes its lower edge, and equal forecasts stay together."
    )


def _support(evidence: Evidence) -> _Answer:
    curve = evidence.curve
    assert curve.cases is not None
    reach = float(np.average((curve.high - curve.low) / 2, weights=curve.cases))
    fewest, most = curve.cases.min(), curve.cases.max()
    cases = f"{'' if fewest == most else f'{fewest:,.0f} to '}{counted(most, 'case')}"
    is_sharp = reach <= _SHARP_POINT * evidence.tolerance and not evidence.doubts
    status = Status.PASS if is_sharp else Status.INCONCLUSIVE
    return status, f"{cases} in each bin. A typical interval is ±{points(reach)} points."


def _other_bins(evidence: Evidence) -> _Answer:
    eces = [binned.ece.value for binned in evidence.binnings]
    floors = [binned.ece.noise_floor for binned in evidence.binnings]
    verdicts = [binned.verdict for binned in evidence.binnings]
    figures = (
        f"Over {len(eces)} binnings, ECE is {_span(eces, evidence.tolerance)} points, where chance "
        f"alone would give {_span(floors, evidence.tolerance)}."
    )
    if evidence.verdict is Verdict.INCONCLUSIVE or not evidence.tolerance:
        return Status.INCONCLUSIVE, f"{figures} There is no firm verdict to survive."
    against = (
        len(verdicts) - verdicts.count(evidence.verdict) - verdicts.count(Verdict.INCONCLUSIVE)
    )
    if against and evidence.verdict is Verdict.MISCALIBRATED:
        return Status.FAIL, f"{figures} {against} of them would hide the fault."
    if against:
        return Status.FAIL, f"{figures} {against} of them would fail the model."
    if evidence.verdict not in verdicts:
        return Status.INCONCLUSIVE, f"{figures} None of them can settle it."
    return Status.PASS, f"{figures} None reverses the verdict."


def _span(gaps: list[float], tolerance: float) -> str:
    return span_label(points(min(gaps), tolerance), points(max(gaps), tolerance))


def _decomposition(evidence: Evidence) -> _Answer:
    parts = evidence.decomposition
    status = Status.FAIL if evidence.scores.beats_base_rate is False else _STATUS[evidence.verdict]
    return status, (
        f"Miscalibration adds {number(parts.reliability, 2)} and resolution takes "
        f"{number(parts.resolution, 2)} off an uncertainty of {number(parts.uncertainty)}."
    )


def _slices(evidence: Evidence, kind: SliceKind, option: str) -> _Answer:
    slices = evidence.slices_of(kind)
    if not slices:
        return Status.UNKNOWN, f"Name the column to cut by: {narrative.option(option)}."
    singles = [found for found in slices if not found.searched]
    answer = f"{counted(len(singles), kind)}: {narrative.grade_counts(singles)}."
    if not any(found.gap_detected for found in slices):
        answer += " No gap was found in any."
    if alone := sum(found.clusters == 1 for found in slices):
        answer += f" A {kind} within one cluster cannot be judged, which is so for {alone:,}."
    worst = slices[0]
    if worst.stands_out:
        answer += f" {narrative.describe_slice(worst)}"
    if worst.verdict is Verdict.MISCALIBRATED:
        return Status.FAIL, answer
    if kind == "period" and len(singles) == 1:
        return Status.INCONCLUSIVE, f"{answer} One period cannot show a change."
    sound = all(found.verdict is Verdict.CALIBRATED for found in slices)
    return Status.PASS if sound else Status.INCONCLUSIVE, answer


_NO_COSTS = Status.UNKNOWN, f"Say what each kind of mistake costs: {narrative.option('cost')}."


def _threshold(evidence: Evidence) -> _Answer:
    if evidence.decision is None:
        return _NO_COSTS
    advice = advise(evidence.decision)
    return _SETTLED[evidence.decision.pays], f"{advice.headline} {advice.summary}"


def _near_threshold(evidence: Evidence) -> _Answer:
    check = evidence.decision
    if check is None:
        return _NO_COSTS
    remark = describe_recalibration(check)
    if check.near is None:
        if isinstance(check.rule, CostMatrix):
            costly = check.recalibration and check.recalibration.gain.low > 0
            return Status.FAIL if costly else Status.INCONCLUSIVE, remark or "Too few rows."
        return Status.INCONCLUSIVE, f"No forecast lies near the threshold. {remark}".strip()
    if check.rule.reads_raw:
        remark = "The rule uses only their order, so a gap changes no decision."
    window = describe_window(check.near, check.threshold)
    return _STATUS[check.near.verdict], f"{window} {remark}".strip()


_QUESTIONS: tuple[tuple[str, str, Callable[[Evidence], _Answer]], ...] = (
    ("Held-out rows", "Were the rows used for evaluation kept apart from fitting?", _held_out),
    ("Proper scores", "What do proper scores say, beside ranking?", _proper_scores),
    ("The bins", "Which bins drew the diagram?", _bins),
    ("Data per point", "How much data stands behind each point?", _support),
    ("Other bins", "Does the conclusion survive other bins?", _other_bins),
    ("Brier split", "How does the Brier score split?", _decomposition),
    ("Subgroups", "Does it hold in each subgroup?", lambda e: _slices(e, "group", "by")),
    ("Over time", "Does it hold over time?", lambda e: _slices(e, "period", "time")),
    ("Threshold", "Does the rule beat acting on all or none?", _threshold),
    ("Near the threshold", "Is the model calibrated where decisions flip?", _near_threshold),
)
_OF_OTHER_RULES: dict[type | None, str] = {
    Abstention: "Can a cut-off be certified to reach the accuracy?",
    Capacity: "Do the highest forecasts beat picking at random?",
    CostMatrix: "Does the rule beat one action for all?",
    Stake: "Does betting beat not betting?",
}


def answer_questions(evidence: Evidence) -> tuple[Question, ...]:
    rule = type(evidence.decision.rule) if evidence.decision else None
    asked = {9: _OF_OTHER_RULES[rule]} if rule in _OF_OTHER_RULES else {}
    return tuple(
        Question(place, title, asked.get(place, question), *answer(evidence))
        for place, (title, question, answer) in enumerate(_QUESTIONS, 1)
    )

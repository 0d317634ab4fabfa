"""A fit in plain words."""

import math
from collections.abc import Iterator

from calibrant.core.errors import counted
from calibrant.core.wording import SCORES, allowance, joined, number, percent, points, share
from calibrant.decisions import adviser
from calibrant.decisions.adviser import Tried
from calibrant.doubts.signs import Signs
from calibrant.fitting.result import Conclusion, GroupChange, Measured, Stage, Trial
from calibrant.policy.sketch import Overlap
from calibrant.stats.criteria import Criteria
from calibrant.stats.verdict import Grade

_NAMED_GROUPS = 3
# A proven gain of this share of the loss matters, even where the gap is within the tolerance.
_LARGE_GAIN = 0.02


def method_name(method: str) -> str:
    return "leave it alone" if method == "none" else method


def scored_on(trial: Trial) -> str:
    """Say which cases were scored, and by which fits."""
    cases = counted(trial.n, "case")
    if trial.kind == "test":
        return f"{cases} of the test rows"
    if trial.kind == "time":
        return f"{cases}, each scored by a fit on earlier ones only"
    if trial.folds == 1:
        return f"{cases} set aside, scored by a fit on the others"
    return f"{cases}, each scored by a fit that did not use it"


def conclude(trial: Trial) -> Conclusion:
    before = trial.before
    if before is None:
        return Conclusion.CONVERTED
    if before.grade is Grade.IN_DOUBT:
        return Conclusion.UNPROVEN
    if trial.gain.high < 0 or _harms_lately(trial):
        return Conclusion.HARMS
    if trial.gain.low > 0:
        is_large = trial.gain.value > _LARGE_GAIN * getattr(before.scores, trial.rule)
        # Groups can err in opposite ways and leave the whole calibrated.
        matters = before.grade is not Grade.CALIBRATED or is_large or _groups_help(trial)
        return Conclusion.HELPS if matters else Conclusion.NOT_NEEDED
    return Conclusion.UNPROVEN if before.is_off or before.is_unvouched else Conclusion.NOT_NEEDED


def _harms_lately(trial: Trial) -> bool:
    return trial.latest_gain is not None and trial.latest_gain.high < 0


def is_withheld(fit: Measured) -> bool:
    """Keep a fix out of the policy if it learnt from false outcomes, or was shown to harm.

    A method that was named is kept unless test rows show the harm: it may be wanted for its form.
    """
    if fit.method == "none" or fit.trial.before is None:
        return False
    is_default = fit.method in ("auto", "group")
    harms = conclude(fit.trial) is Conclusion.HARMS and (is_default or fit.trial is fit.test)
    return harms or _signs(fit).allowed_for(Criteria()).outcomes_in_doubt


def _groups_help(trial: Trial) -> bool:
    return trial.group_gain is not None and trial.group_gain.low > 0


def headline(fit: Measured) -> str:
    trial = fit.trial
    match conclude(trial):
        case Conclusion.CONVERTED:
            return "The scores were turned into probabilities."
        case _ if fit.grade is Grade.IN_DOUBT:
            return f"These rows cannot show whether a fix helps: {_signs(fit).why}."
        case Conclusion.NOT_NEEDED if fit.grade is Grade.CALIBRATED:
            return "No fix is needed: these probabilities are already calibrated."
        case Conclusion.NOT_NEEDED:
            return "No fix is needed on this evidence: no fault was found."
        case Conclusion.UNPROVEN if fit.grade is Grade.NO_FAULT_FOUND:
            return (
                "No fault was found, but a fix is a wise guard for forecasts so near to certainty."
            )
        case _ if fit.method == "none":
            return "These probabilities have a gap, but were left alone as asked."
        case Conclusion.HELPS | Conclusion.UNPROVEN if trial.lags:
            return "The gap changes over time, and a fix from all these rows lags behind it."
        case Conclusion.HELPS if trial.after.scores.beats_base_rate is False:
            return "The fix helps, but only by giving every case about the base rate."
        case Conclusion.HARMS if _harms_lately(trial):
            return "This fix harms on the latest rows: the gap that it learnt has changed."
        case Conclusion.HELPS if trial.kind == "test" and fit.test_overlap is Overlap.NONE:
            return "The fix helps, and separate test rows bear that out."
        case Conclusion.HELPS:
            return "The fix helps."
        case Conclusion.HARMS:
            return "This fix harms: it scores worse than none."
    if trial.rule == "brier" and trial.after.scores.log_loss < math.inf:
        return "The fix makes the log loss finite. Any further gain is unproven."
    if _is_worth_using(trial):
        return "These probabilities have a gap. The fix is likely to help, though that is unproven."
    return "These probabilities have a gap, but the fix is not shown to help."


def _signs(fit: Measured) -> Signs:
    return Signs(fit.doubts, fit.cliff, fit.caution)


def _is_worth_using(trial: Trial) -> bool:
    """Where there is a gap, waiting for proof gives up more than a fix that proves idle costs.

    Each fold's fit had fewer rows than the saved one, so a gain just under 0 still counts.
    """
    if (conclusion := conclude(trial)) is Conclusion.UNPROVEN:
        # The gain does not show what failed certainties cost, or would.
        is_guard = trial.before and (trial.before.is_unvouched or trial.rule == "brier")
        return bool(is_guard) or trial.gain.value >= -1 / trial.n
    return conclusion in (Conclusion.HELPS, Conclusion.CONVERTED)


def summary(fit: Measured) -> str:
    trial = fit.trial
    measured = f"Measured on {scored_on(trial)}."
    if trial.before is None:
        scores = trial.after.scores
        return (
            f"With the {fit.method} method the log loss is {number(scores.log_loss)} and the Brier "
            f"score {number(scores.brier)}; lower is better. A raw score is not a probability, so "
            f"there is nothing to compare them with. {measured}"
        )
    if fit.method == "none":
        return f"The policy changes nothing. The other candidates were tried on {scored_on(trial)}."
    return (
        f"With the {fit.method} method, {_gain(trial, trial.before)}. {_meaning(trial)} {measured}"
    )


def _meaning(trial: Trial) -> str:
    return f"The {SCORES[trial.rule]} is a penalty for forecasts that are far from what happened."


def _gain(trial: Trial, before: Stage) -> str:
    gain = trial.gain
    old, new = (getattr(stage.scores, trial.rule) for stage in (before, trial.after))
    digits = next((d for d in (3, 4, 5) if number(old, d) != number(new, d)), 3)
    sure = gain.low > 0 or gain.high < 0
    side, ends = "better", (gain.low, gain.high)
    if gain.value < 0:
        side, ends = "worse", (-gain.high, -gain.low)
    size, low, high = (number(figure, 2) for figure in (abs(gain.value), *ends))
    return (
        f"the {SCORES[trial.rule]} goes from {number(old, digits)} to "
        f"{number(new, digits)}: {side} by {size} "
        f"({share(trial.confidence)} interval {low} to {high}), which "
        f"{'is more than chance explains' if sure else 'could be chance'}"
    )


def findings(fit: Measured) -> Iterator[str]:
    trial = fit.trial
    yield from _signs(fit).findings(fit.grade)
    if is_withheld(fit):
        yield "The fix was left out of the policy, which leaves the probabilities as they are."
    if (gain := trial.latest_gain) and _tried(fit) is Tried.OUT_OF_DATE:
        state = "still miscalibrated" if trial.lags else "worse"
        yield (
            f"After a fit on earlier rows, the latest ones are {state}: the fix gains "
            f"{number(gain.value, 2)} there ({number(gain.low, 2)} to {number(gain.high, 2)})."
        )
    yield from _about_test(fit)
    yield from _about_rule(fit)
    yield from _about_groups(fit)
    yield _gaps(trial)
    if conclude(trial) is Conclusion.NOT_NEEDED and trial.gain.low > 0:
        yield "The gain is real, but the gap that it closes is within the tolerance."
    yield from _infinite_losses(fit)
    if fit.method != "none" and not is_withheld(fit):
        yield from _changes(fit)
    yield from _signs(fit).remarks
    if fit.skipped:
        skipped = joined(list(fit.skipped))
        yield f"Not tried, to save time at this size: {skipped}. To try one, name it with --method."


def _about_test(fit: Measured) -> Iterator[str]:
    if fit.test_overlap is Overlap.FOUND:
        yield (
            "The test rows overlap the fitting rows, or share clusters with them, so they prove "
            "nothing. The conclusion rests on the fitting rows alone."
        )
        return
    if fit.test_overlap is Overlap.UNKNOWN:
        yield (
            "It could not be told whether the test rows overlap the fitting rows. They are proof "
            "only if you know that they do not."
        )
    crossed = fit.cross_fitted
    if fit.test and crossed.before and fit.method != "none":
        yield f"Within the fitting rows, {_gain(crossed, crossed.before)}."


def _about_rule(fit: Measured) -> Iterator[str]:
    if not (decision := fit.decision):
        return
    reads = "It reads the calibrated probability, and was checked on the cross-fitted ones."
    if decision.rule.reads_raw:
        reads = "It reads the raw forecast, so the fix plays no part in it."
    if is_withheld(fit) and not decision.rule.reads_raw:
        reads = ""
    yield " ".join(
        filter(None, ("The policy has a rule.", decision.headline, decision.summary, reads))
    )


def _about_groups(fit: Measured) -> Iterator[str]:
    gain, columns = fit.trial.group_gain, joined(list(fit.by))
    if gain is None:
        return
    if not fit.groups:
        yield f"No group of {columns} was found to differ, so the fix is the same for all rows."
        return
    size, low, high = (number(figure, 2) for figure in (gain.value, gain.low, gain.high))
    verdict = "more than chance explains" if gain.low > 0 else "so they are not shown to help"
    yield (
        f"Over one fix for all rows (auto), the corrections by {columns} gain {size} in log loss "
        f"({share(fit.trial.confidence)} interval {low} to {high}), "
        f"{'so they harm' if gain.high < 0 else verdict}."
    )
    largest = [
        f"{group.where} ({counted(group.n, 'case')}, {points(group.mean_move)} points "
        f"{_direction(group)})"
        for group in fit.groups[:_NAMED_GROUPS]
    ]
    yield f"They move forecasts most where {'; '.join(largest)}."


def _direction(group: GroupChange) -> str:
    if abs(group.net_move) < group.mean_move / 2:
        return "both ways"
    return "up" if group.net_move > 0 else "down"


def _gaps(trial: Trial) -> str:
    before, after = trial.before, trial.after
    subject = "what the top label was given and how often it was right"
    subject = subject if after.curve.top_label else "what was forecast and what happened"
    was = f"{_gap(before)} before the fix and " if before else ""
    return (
        f"The mean gap between {subject} is {was}{_gap(after)}{' after' * bool(before)}. Chance "
        f"alone would give about {points(after.error.noise_floor, after.tolerance)}; the tolerance "
        f"is {allowance(after.tolerance)}."
    )


def _gap(stage: Stage) -> str:
    whole = " over all classes" * stage.curve.top_label
    grade = f" (grade{whole}: {stage.grade.words})" if stage.grade else ""
    return f"{points(stage.error.value, stage.tolerance)} points{grade}"


def _infinite_losses(fit: Measured) -> Iterator[str]:
    trial = fit.trial
    if trial.rule == "log_loss":
        return
    stages = ("Before", trial.before), ("After", None if fit.method == "none" else trial.after)
    for when, stage in stages:
        if stage and stage.scores.certain_misses:
            yield (
                f"{when} the fix the log loss is infinite: in "
                f"{counted(stage.scores.certain_misses, 'case')}, what happened had been given a "
                "probability of exactly 0. The gain is therefore measured by the Brier score."
            )


def _changes(fit: Measured) -> Iterator[str]:
    changes, trial = fit.changes, fit.trial
    if changes is None or trial.before is None:
        return
    moved = "the top label's probability" if fit.classes else "a forecast"
    move = f"The saved fix moves {moved} by {points(changes.mean_move)} points on average"
    if not changes.predicted_classes:
        yield f"{move}, and changes the predicted class in none of the fitting cases."
        return
    crossing = "" if fit.classes else ", whose forecast crosses 50%"
    yield (
        f"{move}. It changes the predicted class in {changes.predicted_classes:,} of "
        f"{counted(fit.n, 'fitting case')}{crossing}. On the scored cases, accuracy goes from "
        f"{percent(trial.before.accuracy)} to {percent(trial.after.accuracy)}."
    )


def next_step(fit: Measured) -> str:
    before = fit.trial.before
    known = adviser.Situation(
        grade=fit.grade,
        is_off=before is not None and before.is_off,
        signs=_signs(fit),
        is_leaked=fit.test_overlap is Overlap.FOUND,
        auc=(before or fit.trial.after).scores.auc,
        has_skill=fit.trial.after.scores.beats_base_rate,
        has_classes=bool(fit.classes),
        to_settle=counted(before.rows_needed, "case") if before and before.rows_needed else "",
        rule=fit.decision.check if fit.decision else None,
        tried=_tried(fit),
    )
    return adviser.next_step(known)


def _tried(fit: Measured) -> Tried:
    trial = fit.trial
    if fit.method == "none":
        return Tried.NOT_ASKED_FOR
    if _harms_lately(trial) or trial.lags:
        return Tried.OUT_OF_DATE
    if conclude(trial) is Conclusion.HARMS:
        return Tried.HARMS
    if not _is_worth_using(trial):
        return Tried.LEAVE
    return Tried.USE_BUT_STILL_OFF if trial.after.grade is Grade.MISCALIBRATED else Tried.USE

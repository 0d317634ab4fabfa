"""A fit in plain words."""

from collections.abc import Iterator

from calibrant.core.errors import counted
from calibrant.core.wording import SCORES, allowance, joined, number, percent, points
from calibrant.fitting.result import Conclusion, GroupChange, Measured, Stage, Trial
from calibrant.policy.sketch import Overlap
from calibrant.stats.verdict import Verdict

_BACKWARDS = 0.45
_NAMED_GROUPS = 3
_CHECK = "calibrant audit --policy"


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
    # Groups can err in opposite ways and leave the whole calibrated.
    if trial.gain.low > 0 and _groups_help(trial):
        return Conclusion.HELPS
    if before.verdict is Verdict.CALIBRATED:
        return Conclusion.NOT_NEEDED
    if trial.gain.low > 0:
        return Conclusion.HELPS
    if not before.gap_detected:
        return Conclusion.NOT_NEEDED
    return Conclusion.HARMS if trial.gain.high < 0 else Conclusion.UNPROVEN


def _groups_help(trial: Trial) -> bool:
    return trial.group_gain is not None and trial.group_gain.low > 0


def headline(fit: Measured) -> str:
    trial = fit.trial
    match conclude(trial):
        case Conclusion.CONVERTED:
            return "The scores were turned into probabilities."
        case Conclusion.NOT_NEEDED if trial.before and trial.before.verdict is Verdict.CALIBRATED:
            return "No fix is needed: these probabilities are already calibrated."
        case Conclusion.NOT_NEEDED:
            return "No fix is needed on this evidence: no gap was found, though one could exist."
        case _ if fit.method == "none":
            return "These probabilities have a gap, but were left alone as asked."
        case Conclusion.HELPS if trial.kind == "test" and fit.test_overlap is Overlap.NONE:
            return "The fix helps, and separate test rows bear that out."
        case Conclusion.HELPS:
            return "The fix helps."
        case Conclusion.HARMS:
            return "These probabilities have a gap, but this fix scores worse than none."
    return "These probabilities have a gap, but the fix is not proven to help."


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
        f"{number(new, digits)}: {side} by {size} (95% interval {low} to {high}), which "
        f"{'is more than chance explains' if sure else 'could be chance'}"
    )


def findings(fit: Measured) -> Iterator[str]:
    trial = fit.trial
    yield from _about_test(fit)
    yield from _about_rule(fit)
    yield from _about_groups(fit)
    yield _gaps(trial)
    if conclude(trial) is Conclusion.NOT_NEEDED and trial.gain.low > 0:
        yield "The gain is real, but the gap that it closes is within the tolerance."
    yield from _infinite_losses(fit)
    if fit.method != "none":
        yield from _changes(fit)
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
    yield f"The policy has a rule. {decision.headline} {decision.summary} {reads}"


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
        f"(95% interval {low} to {high}), {'so they harm' if gain.high < 0 else verdict}."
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
    verdict = f" (verdict{whole}: {stage.verdict})" if stage.verdict else ""
    return f"{points(stage.error.value, stage.tolerance)} points{verdict}"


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
    conclusion, before = conclude(fit.trial), fit.trial.before
    if fit.test_overlap is Overlap.FOUND:
        return "Test again on rows, and clusters, that played no part in fitting."
    if fit.decision and not fit.decision.check.pays:
        return "Do not rely on the policy's rule: these rows do not show that it meets its aim."
    if conclusion is Conclusion.NOT_NEEDED:
        if fit.decision:
            return "Use the policy for its rule, with calibrant apply."
        if before and before.scores.certain_misses and fit.method != "none":
            return "Use the probabilities as they are, or the policy if you need a finite log loss."
        return "Use the probabilities as they are."
    if before and before.scores.auc < _BACKWARDS:
        return "Check which outcome the forecasts are for: they rank the cases backwards."
    if fit.method == "none":
        return "Fit again with the default method."
    if conclusion is Conclusion.HARMS:
        return "Do not use this policy. Fit on more rows, or on rows more like those it will meet."
    if conclusion is Conclusion.UNPROVEN:
        return f"Before relying on the policy, fit on more rows or check it on new ones: {_CHECK}."
    if fit.trial.after.verdict is Verdict.MISCALIBRATED:
        return f"The test rows are still miscalibrated after the fix. See where with {_CHECK}."
    return f"Use the policy with calibrant apply, and check it on new rows with {_CHECK}."

"""The next step. `audit`, `fit` and `decide` all ask here, so that their advice agrees."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from calibrant.decisions.advice import advise
from calibrant.decisions.checks import Check
from calibrant.doubts.signs import Signs
from calibrant.stats.verdict import Grade

# An AUC under the first runs backwards. One over the second ranks cases well enough to be of use.
_BACKWARDS, RANKS = 0.45, 0.6
_GUESSING = 0.53
_CHECK = "calibrant audit --policy"


class Tried(Enum):
    """What came of a fix that was fitted and scored."""

    USE = auto()
    USE_BUT_STILL_OFF = auto()
    LEAVE = auto()
    HARMS = auto()
    OUT_OF_DATE = auto()
    NOT_ASKED_FOR = auto()


@dataclass(frozen=True, kw_only=True)
class Situation:
    """What is known of the forecasts as they stand. A command leaves out what it did not measure.

    They are `off` if a fix for all rows is called for, perhaps by one class to `recheck`. `by`
    lists the columns whose groups need fixes of their own. `period` names one that differs from the
    rest, in a way that `is_lasting` if the latest periods share it. `to_settle` says how many cases
    or clusters would make the verdict firm.
    """

    grade: Grade | None
    is_off: bool
    signs: Signs = Signs()
    is_unvouched: bool = False
    is_leaked: bool = False
    auc: float = math.nan
    has_skill: bool | None = None
    has_classes: bool = False
    recheck: str = ""
    by: tuple[str, ...] = ()
    period: str = ""
    is_lasting: bool = False
    lacks_recent_events: bool = False
    to_settle: str = ""
    rule: Check | None = None
    tried: Tried | None = None


def next_step(known: Situation) -> str:
    if known.is_leaked:
        return "Check again on rows, and clusters, that played no part in fitting."
    is_open = known.grade is Grade.NO_FAULT_FOUND or (known.rule and known.rule.pays is None)
    is_left_open = known.signs.doubts and is_open and not known.is_off
    if known.grade is Grade.IN_DOUBT or (is_left_open and known.tried is not Tried.HARMS):
        return f"Do not recalibrate on this evidence. {known.signs.cure}"
    if known.is_off and known.auc < _BACKWARDS:
        which = "column is which class" if known.has_classes else "outcome the forecasts are for"
        return f"Check which {which}: they rank the cases backwards."
    # A constant forecast has an AUC of exactly a half, and is not meant to rank.
    is_guessing = known.has_skill is False and 0.5 != known.auc < _GUESSING
    if known.is_off and is_guessing and not known.by:
        return (
            "Check that each forecast is joined to its own outcome: they do not rank the cases, "
            "and no fix can add that."
        )
    if known.tried:
        return _with_a_fix(known, known.tried)

    rule, fix = known.rule, _fix(known)
    if rule and not rule.rule.reads_raw and (fix or rule.needs_recalibration):
        step = _cautious(known, fix or _RECALIBRATE)
        return f"{step} Give it the same options, so that it checks the rule again."
    step = _cautious(known, fix) if fix else _no_fix(known)
    return " ".join(filter(None, (step, advise(rule).next_step if rule else "")))


def _cautious(known: Situation, step: str) -> str:
    caution = known.signs.caution
    if known.lacks_recent_events and not caution:
        caution = (
            "that the newest outcomes are complete, since events that come late look like this"
        )
    return f"First check {caution}. If all is well: {step}" if caution else step


_RECALIBRATE = "Recalibrate on held-out rows (calibrant fit)."


def _fix(known: Situation) -> str:
    if known.by and known.has_classes:
        return (
            f"Recalibrate each group of {known.by[0]} on its own (calibrant fit, with --where). "
            "One overall fix will not do."
        )
    if known.by:
        by = ",".join(known.by)
        return f"Recalibrate by group (calibrant fit --by {by}). One overall fix will not do."
    if known.period:
        return known.is_lasting * (
            "Recalibrate on recent rows only (calibrant fit, with --where): the gap changes over "
            f"time, most clearly in {known.period}."
        )
    if known.is_unvouched and not (known.is_off or known.rule):
        return (
            "Recalibrate as a precaution (calibrant fit): many forecasts claim near certainty, "
            "which so few cases cannot vouch for."
        )
    then = f" Then check {known.recheck} again." * bool(known.recheck)
    return f"{_RECALIBRATE}{then}" * known.is_off


def _no_fix(known: Situation) -> str:
    if known.period:
        then = " Then audit the other periods without it (--where)." * known.is_off
        return f"Do not recalibrate yet. Find out what was different in {known.period}.{then}"
    if known.rule:
        return ""
    if known.has_skill is False:
        return "Improve the model: recalibration cannot add information."
    if known.to_settle:
        return (
            f"Do not recalibrate on this evidence. It would take about {known.to_settle} in all to "
            "show that sound forecasts like these are calibrated."
        )
    if known.signs.cliff:
        return (
            "Do not recalibrate. Before using forecasts outside this range, gather outcomes there."
        )
    return "Do not recalibrate; use the probabilities as they are."


def _with_a_fix(known: Situation, tried: Tried) -> str:
    if tried is Tried.OUT_OF_DATE:
        return (
            "See when the gap changed, with calibrant audit --time. Then fit again on the rows "
            "since (--where), and use that policy instead."
        )
    if tried is Tried.HARMS:
        return "Do not use this fix. Fit on more rows, or on rows more like those it will meet."
    if tried is Tried.NOT_ASKED_FOR and known.is_off:
        return "Fit again with the default method."
    if known.rule and not known.rule.pays:
        return f"Do not rely on the policy's rule. {advise(known.rule).next_step}"
    if tried is Tried.USE_BUT_STILL_OFF:
        step = (
            f"Use the policy, but the test rows are still miscalibrated: see where with {_CHECK}."
        )
        return _cautious(known, step)
    if tried is Tried.USE:
        step = f"Use the policy with calibrant apply, and check it on new rows with {_CHECK}."
        return _cautious(known, step)
    if known.rule:
        return "Use the policy for its rule, with calibrant apply."
    if known.is_off:
        return "Leave the probabilities as they are for now, and fit again on more rows."
    return _no_fix(known)

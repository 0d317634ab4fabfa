"""A rule's check in words."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from calibrant.core.errors import counted, listing
from calibrant.core.result import Estimate
from calibrant.core.wording import allowance, joined, levels, number, percent, points, share
from calibrant.decisions.betting import StakeCheck
from calibrant.decisions.checks import Check, CostCheck, Window
from calibrant.decisions.expected_cost import ThresholdCheck
from calibrant.decisions.selection import AbstentionCheck, CapacityCheck
from calibrant.policy.rules import Review
from calibrant.stats.verdict import Verdict

_USE = "Use the rule, and check it again as new outcomes come in."
_MORE = "Gather more outcomes before relying on the rule."


class Advice(NamedTuple):
    instruction: str
    verdict: str
    summary: str
    findings: tuple[str, ...]
    next_step: str

    @property
    def headline(self) -> str:
        return f"{self.instruction} {self.verdict}"


_WITHHELD = {
    "untried": (
        "These rows cannot judge that: their forecasts all lie on one side of it.",
        "Gather outcomes on both sides of the threshold, as by acting on a random sample.",
    ),
    "in doubt": ("Whether that pays is in doubt.", _MORE),
}


def advise(check: Check) -> Advice:
    """Put a check into words. Its next step is the rule's own, were the forecasts calibrated."""
    advice = _advice(check)
    if check.withheld is None:
        return advice
    verdict, next_step = _WITHHELD[check.withheld]
    return Advice(advice.instruction, verdict, "", (), next_step)


def _advice(check: Check) -> Advice:
    match check:
        case CostCheck():
            return _on_costs(check)
        case CapacityCheck():
            return _on_capacity(check)
        case AbstentionCheck():
            return _on_abstention(check)
    assert isinstance(check, StakeCheck)
    return _on_stake(check)


def describe_recalibration(check: Check) -> str:
    """Say what miscalibration costs, where that was measured."""
    found = check.recalibration
    if found is None:
        return ""
    if not found.flipped and not found.gain.value:
        return "Recalibrating, fitted on other rows, would change no decision."
    betting = isinstance(check, StakeCheck)
    change = (
        f"Recalibrating, fitted on other rows, would flip {percent(found.flipped)} of decisions"
    )
    if math.isinf(found.gain.value):
        return f"{change}, and would stake the whole bankroll and lose it."
    if math.isnan(found.gain.value):
        return f"{change}, and would save Kelly's full stake from ruin."
    if betting:
        added = _ranged(check, found.gain, growth, " a case")
        figure = f"{change} and change growth at Kelly's full stake by {added}."
    else:
        figure = f"{change} and save {_ranged(check, found.gain, number, ' a case')}."
    if found.gain.low > 0:
        return f"Miscalibration {'loses growth' if betting else 'has a cost'}. {figure}"
    return f"No loss from miscalibration is shown. {figure}"


def growth(value: float) -> str:
    """Write a change in the log of a bankroll, which for small changes is a percentage."""
    return f"{number(100 * value)}%" if math.isfinite(value) else "ruin" if value < 0 else "unknown"


def score(value: float) -> str:
    """Write a cut-off with the digits that tell it from 1.

    >>> score(0.99999706), score(0.81234), score(-1234.5)
    ('0.99999706', '0.812', '-1234.5')
    """
    if not 0 < value < 1:
        return f"{value:.6g}"
    return f"{value:.{min(2 - math.floor(math.log10(1 - value)), 17) if value > 0.5 else 3}g}"


def _ranged(check: Check, estimate: Estimate, write: Callable[[float], str], unit: str = "") -> str:
    figure = write(estimate.value) + unit
    if not math.isfinite(estimate.low):
        return figure
    ends = f"{write(estimate.low)} to {write(estimate.high)}"
    return f"{figure} ({share(check.confidence)} interval {ends})"


def _next_step(check: Check, otherwise: str) -> str:
    return {True: _USE, False: otherwise, None: _MORE}[check.pays]


def _on_costs(check: CostCheck) -> Advice:
    best = check.best_rival
    others = joined([f"{number(rival.cost)} for {rival.name}" for rival in check.rivals[:3]])
    summary = f"The rule costs {_ranged(check, check.cost, number, ' a case')}, against {others}."
    if min(check.cost.value, best.cost) < 0:
        summary += " A negative cost is a gain."
    if check.pays:
        verdict = f"That saves {number(best.saving.value)} a case over {best.name}."
    elif check.pays is False:
        verdict = f"At these costs the model does no better than {best.name}."
    else:
        doubt = next((r for r in (best, *check.rivals) if not r.saving.low > 0), best)
        verdict = f"The model is not shown to beat {doubt.name}."
    findings = (_actions(check), describe_recalibration(check), *_tuning(check))
    return Advice(
        _instruction(check),
        verdict,
        summary,
        tuple(filter(None, findings)),
        _next_step(check, f"Do without the model here: {best.name} costs no more."),
    )


def _instruction(check: CostCheck) -> str:
    rule = check.rule
    if not isinstance(check, ThresholdCheck):
        return "Choose the action of least expected cost."
    if isinstance(rule, Review) and rule.review_from < rule.threshold:
        return f"Review from {percent(rule.review_from)} and act from {percent(rule.threshold)}."
    if math.isnan(check.threshold):
        return "Act where a row's own costs say it pays."
    return f"Act from {percent(check.threshold)}."


def _actions(check: CostCheck) -> str:
    if not isinstance(check, ThresholdCheck):
        ranked = sorted(check.shares.items(), key=lambda pair: -pair[1])
        return f"It chooses {listing([f'{name} in {percent(of)}' for name, of in ranked])}."
    acts = f"The rule acts on {percent(check.acted)} of cases"
    if not isinstance(check.rule, Review):
        return f"{acts}."
    if check.rule.review_from == check.rule.threshold:
        return f"{acts}. It reviews none: a review costs more than the truth is worth in any case."
    return f"{acts} and reviews {percent(check.shares['review'])}. Reviews are taken to be right."


def _tuning(check: CostCheck) -> Iterator[str]:
    if not isinstance(check, ThresholdCheck) or check.tuned is None:
        return
    tuned = check.tuned
    best = "act on none" if math.isinf(tuned.threshold) else f"act from {percent(tuned.threshold)}"
    verdict = "beats the rule" if tuned.saving.low > 0 else "is not shown to beat the rule"
    yield (
        f"A threshold tuned on the outcomes ({best}) {verdict}: scored on other rows, it saves "
        f"{_ranged(check, tuned.saving, number, ' a case')}."
    )


def _on_capacity(check: CapacityCheck) -> Advice:
    verdict = {
        True: f"That catches {percent(check.caught) if check.base_rate else 'none'} of events.",
        False: "The model does no better than picking at random.",
        None: "The model is not shown to beat picking at random.",
    }[check.pays]
    findings = ["The rule uses only the order of the raw forecasts, so it needs no calibration."]
    if check.tied > 1 and check.rule.share < 1:
        findings.append(
            f"{counted(check.tied, 'case')} are tied at the threshold, and the rule takes "
            f"{percent(check.rule.share)} of them: by a hash of their ids if given, or by position."
        )
    return Advice(
        f"Act on the top {share(check.capacity)}, from a forecast of {score(check.threshold)}.",
        verdict,
        f"Among those, the event rate is {_ranged(check, check.precision, percent)}, against "
        f"{percent(check.base_rate)} among all cases.",
        tuple(findings),
        "Use the rule. Set it again if the forecasts drift, since the share would drift with them."
        if check.pays
        else _next_step(
            check, "Check which outcome the forecasts are for, or find a better model."
        ),
    )


def _on_abstention(check: AbstentionCheck) -> Advice:
    target, overall = share(check.min_accuracy), percent(check.accuracy_of_all)
    if check.rule.threshold is not None:
        return Advice(
            f"Answer from a confidence of {score(check.threshold)}.",
            f"That covers {percent(check.answered)} of cases.",
            f"With {share(check.confidence)} confidence, at least {target} of such answers are "
            f"right. Here {percent(check.accuracy)} were, against {overall} when answering all.",
            (
                "The promise allows for having chosen the cut-off on these rows. It holds on "
                "average over the answers, for new cases drawn as these were.",
                "The rule uses only the order of the raw confidences, so it needs no calibration.",
            ),
            "Hand off the other cases. Certify again when the model or the cases change.",
        )
    if check.n < check.fewest_cases:
        why = f"It takes at least {counted(check.fewest_cases, 'case')}, all of them right."
    elif check.pays is False:
        why = "Even the most confident cases fall short of it."
    else:
        why = "The most confident cases may reach it, but these rows cannot show that."
    cure = "improve the model" if check.pays is False else "label more cases"
    return Advice(
        "Answer nothing.",
        f"No cut-off can be certified to reach {target} accuracy.",
        f"{why} Answering all gives {overall}.",
        (),
        f"Lower the target, or {cure}.",
    )


def _on_stake(check: StakeCheck) -> Advice:
    fraction = check.rule.fraction
    size = "Kelly's stake" if fraction == 1 else f"{share(fraction)} of Kelly's stake"
    edge = "the odds' break-even point" if math.isnan(check.threshold) else percent(check.threshold)
    verdict = {
        True: "The bankroll grows.",
        False: "That does no better than not betting.",
        None: "The bankroll is not shown to grow.",
    }[check.pays]
    summary = (
        f"Growth is {_ranged(check, check.growth, growth, ' a case')}, where the probabilities "
        f"promise {growth(check.promised)}."
    )
    if math.isinf(check.growth.value):
        summary = "A forecast of 100% staked the whole bankroll, and lost it."
    bets = f"The rule bets on {percent(check.bet)} of cases"
    if check.bet:
        bets += f", {percent(check.mean_stake)} of the bankroll on average, one bet at a time"
    findings = tuple(filter(None, (f"{bets}.", describe_recalibration(check))))
    next_step = _next_step(check, "Do not bet on these forecasts at these odds.")
    return Advice(f"Bet {size} above {edge}.", verdict, summary, findings, next_step)


def describe_window(near: Window, threshold: float) -> str:
    where = f"Near the threshold, from {percent(near.low)} to {percent(near.high)}"
    if math.isnan(threshold):
        where = "Near each row's own threshold"
    if near.verdict is Verdict.MISCALIBRATED:
        where += f", forecasts are too {'high' if near.predicted > near.observed else 'low'}"
    low, high = (points(gap, near.tolerance) for gap in (near.gap.low, near.gap.high))
    return (
        f"{where}: {levels(near)}, over {counted(near.n, 'case')}. Predicted minus happened is "
        f"{low} to {high} points; the tolerance there is {allowance(near.tolerance)}."
    )

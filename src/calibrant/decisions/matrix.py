"""What choosing among many actions by a cost matrix achieves."""

from dataclasses import replace

import numpy as np

from calibrant.core.arrays import Floats, Ints
from calibrant.core.result import Estimate, Undefined
from calibrant.data.forecasts import Chances
from calibrant.decisions.checks import CostCheck, Rival, all_above
from calibrant.decisions.crossing import Recalibration, deal, mean_of
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.rules import CostMatrix
from calibrant.policy.steps import Chain
from calibrant.stats.influence import Swings, estimate_mean

_MOST_RIVALS = 5


def check_matrix(given: Multiclass, rule: CostMatrix) -> CostCheck:
    dealt = deal(given.target, [given.outcome])
    many, top = replace(given.take(dealt.source), count=dealt.sample.cases), dealt.sample
    chances = many.chances.at(slice(None))
    # A surprise is the likeliest of the classes that did not happen.
    other = np.where(np.arange(len(many.classes)) == many.outcome[:, None], -1, chances).argmax(1)

    def paid(action: Ints | int) -> Floats:
        return np.array([rule.costs[many.outcome, action], rule.costs[other, action]])

    def mean(costs: Floats) -> Estimate:
        return estimate_mean(costs[0], top, swings=Swings.of(costs[0], costs[1], top))

    action = rule.choose(many.chances)
    ours = paid(action)
    rates = np.bincount(many.outcome, top.weight, len(many.classes))
    flat = rates @ rule.costs / rates.sum()
    rivals = tuple(
        Rival(f"always choosing {rule.actions[each]}", float(flat[each]), mean(paid(each) - ours))
        for each in np.argsort(flat, kind="stable")[:_MOST_RIVALS].tolist()
    )
    recalibration = None
    if dealt.can_cross:
        rows = many.with_probabilities(chances)
        after = rule.choose(Chances(dealt.recalibrated(rows, _vector_scaling)))
        recalibration = Recalibration(mean(ours - paid(after)), mean_of(after != action, top))
    chosen = np.bincount(action, top.weight, len(rule.actions)) / rates.sum()
    return CostCheck(
        rule=rule,
        threshold=Undefined("A cost matrix has no single threshold."),
        n=top.n,
        pays=all_above(rival.saving for rival in rivals),
        recalibration=recalibration,
        cost=mean(ours),
        shares=dict(zip(map(str, rule.actions), chosen.tolist(), strict=True)),
        rivals=rivals,
    )


def _vector_scaling(rows: Multiclass) -> Chain:
    """The default calibrator cross-fits within itself, which would take many times as long."""
    from calibrant.calibrators.structured import VectorCalibrator

    return VectorCalibrator().fit_rows(rows).fitted_.chain

"""How well scores order the cases, whatever their scale."""

from dataclasses import dataclass
from itertools import combinations

from calibrant.audits.comparing.pairing import Paired, paired
from calibrant.audits.comparing.terms import Key
from calibrant.core.arrays import Column
from calibrant.core.result import Approximation, Estimate, LeftOut, Result
from calibrant.data.dataset import Arguments
from calibrant.data.frames import Columns
from calibrant.sources.source import Data
from calibrant.stats.influence import estimate_from_influence, estimate_mean
from calibrant.stats.scores import ONE_OUTCOME, area_under_curve
from calibrant.stats.tails import ALPHA


@dataclass(frozen=True)
class Lead(Result):
    """One model's AUC less another's. The intervals of all pairs hold together."""

    first: str
    second: str
    auc: Estimate


@dataclass(frozen=True)
class Ranking(Result):
    """Each model's AUC, and the paired differences."""

    n: int
    auc: dict[str, Estimate]
    leads: tuple[Lead, ...]
    left_out: tuple[LeftOut, ...]
    approximation: Approximation | None


def ranking(
    y_true: Column,
    models: Columns,
    *,
    data: Data = None,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    positive: object = None,
) -> Ranking:
    """Return the AUC of one or more raw scores, with intervals. Calibration plays no part.

    >>> ranking([0, 0, 1, 1], {"svm": [-2.0, 0.5, 0.1, 3.0]}).auc["svm"].value
    0.75
    """
    arguments = Arguments(
        y_true,
        cluster=cluster,
        sample_weight=sample_weight,
        count=count,
        positive=positive,
        scale="score",
        models=models,
    )
    found = paired(arguments, data)
    estimates, names = estimates_of(found), list(found.cases)
    return Ranking(
        n=found.cases[names[0]].tally.n,
        auc={name: estimates["auc", name] for name in names},
        leads=tuple(Lead(*pair, estimates["auc", *pair]) for pair in combinations(names, 2)),
        left_out=found.left_out,
        approximation=found.approximation,
    )


def estimates_of(found: Paired) -> dict[Key, Estimate]:
    """Bound each AUC, and each difference. For each measure, those of all pairs hold together."""
    area = {name: area_under_curve(cases.tally) for name, cases in found.cases.items()}
    pairs = list(combinations(area, 2))
    alpha, none = ALPHA / max(len(pairs), 1), Estimate.undefined(ONE_OUTCOME)
    estimates: dict[Key, Estimate] = {("auc", *names): none for names in (*zip(area), *pairs)}
    for key, rows, swings in found.terms:
        match key:
            case ("auc", name):
                own = estimate_from_influence(area[name], rows.forecast, rows)
                estimates[key] = Estimate(own.value, max(own.low, 0.0), min(own.high, 1.0))
            case ("auc", first, second):
                lead = area[first] - area[second]
                estimates[key] = estimate_from_influence(lead, rows.forecast, rows, alpha)
            case _:
                estimates[key] = estimate_mean(rows.forecast, rows, alpha, swings)
    return estimates

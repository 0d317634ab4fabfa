"""`compare` and `ranking`: several models on the same rows."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from calibrant.audits.evidence import Cases, Scores, score
from calibrant.audits.judgement import Judgement, judge_tally
from calibrant.audits.paired import Key, estimates_of, paired
from calibrant.core.arrays import Column
from calibrant.core.errors import checked_tolerance, listing, require_choice
from calibrant.core.result import Approximation, Estimate, LeftOut, Reportable, Result, caveats
from calibrant.core.wording import joined, number, points
from calibrant.data.dataset import Arguments
from calibrant.data.frames import Columns
from calibrant.sources.source import Data
from calibrant.stats.curves import Axis, natural_axis
from calibrant.stats.decomposition import Decomposition, split_score
from calibrant.stats.regression import fit_slope
from calibrant.stats.verdict import Verdict, default_tolerance


@dataclass(frozen=True, eq=False)
class Model(Judgement):
    """One model, judged as an audit of it alone would."""

    name: str
    scores: Scores
    decomposition: Decomposition


@dataclass(frozen=True)
class Difference(Result):
    """The first model's figures less the second's.

    The difference in Brier score is that in reliability less that in resolution. For each score,
    the intervals of all pairs hold together.
    """

    first: str
    second: str
    brier: Estimate
    log_loss: Estimate
    auc: Estimate
    reliability: float
    resolution: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reportable):
    """Models in order of their Brier score, the best first, and the difference of every pair."""

    n: int
    tolerance: float
    models: tuple[Model, ...]
    differences: tuple[Difference, ...]
    headline: str
    findings: tuple[str, ...]
    subject: str
    left_out: tuple[LeftOut, ...]
    approximation: Approximation | None

    def __repr__(self) -> str:
        return "\n".join([f"{self.headline} ({self.n:,} cases)", *self.findings, *caveats(self)])


def compare(
    y_true: Column,
    models: Columns,
    *,
    data: Data = None,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    tolerance: float | None = None,
    positive: object = None,
    scale: Literal["probability", "logit"] = "probability",
) -> Comparison:
    """Compare models on the same rows, keeping calibration apart from telling cases apart.

    `models` is a dict or frame of forecasts, or a list of names in `data`. The other arguments are
    those of `audit`.

    >>> from calibrant import simulate
    >>> bold = simulate(5_000, confidence=2)
    >>> compare(bold.outcome, {"bold": bold.forecast, "true": bold.truth}).headline
    'true has the best Brier score.'
    """
    require_choice("scale", scale, ("probability", "logit"))
    tolerance = checked_tolerance(tolerance)
    arguments = Arguments(
        y_true,
        cluster=cluster,
        sample_weight=sample_weight,
        count=count,
        positive=positive,
        scale=scale,
        models=models,
    )
    found = paired(arguments, data, fewest=2)
    best = next(iter(found.cases.values())).tally
    tolerance = tolerance or default_tolerance(best.base_rate, best.n)

    axis = natural_axis(best)
    ordered = tuple(_model(name, cases, tolerance, axis) for name, cases in found.cases.items())
    estimates = estimates_of(found)
    differences = tuple(_difference(*pair, estimates) for pair in combinations(ordered, 2))
    against_best = differences[: len(ordered) - 1]
    return Comparison(
        n=best.n,
        tolerance=tolerance,
        models=ordered,
        differences=differences,
        headline=_headline(against_best),
        findings=(*map(_explain, against_best[:3]), _calibration(ordered)),
        subject=f"{joined(list(found.cases))} against {found.outcome}",
        left_out=found.left_out,
        approximation=found.approximation,
    )


def _model(name: str, cases: Cases, tolerance: float, axis: Axis) -> Model:
    return Model(
        **vars(judge_tally(cases.tally, fit_slope(cases.tally), tolerance, axis)),
        name=name,
        scores=score(cases),
        decomposition=split_score(cases.tally, cases.totals.brier),
    )


def _difference(first: Model, second: Model, estimates: dict[Key, Estimate]) -> Difference:
    pair = first.name, second.name
    infinite = [model.name for model in (first, second) if model.scores.log_loss == math.inf]
    undefined = Estimate.undefined(f"The log loss of {joined(infinite)} is infinite.")
    return Difference(
        *pair,
        brier=estimates["brier", *pair],
        log_loss=undefined if infinite else estimates["log_loss", *pair],
        auc=estimates["auc", *pair],
        reliability=first.decomposition.reliability - second.decomposition.reliability,
        resolution=first.decomposition.resolution - second.decomposition.resolution,
    )


def _headline(against_best: tuple[Difference, ...]) -> str:
    best = against_best[0].first
    rivals = [pair.second for pair in against_best if pair.brier.high >= 0]
    if tied := [pair.second for pair in against_best if not pair.brier.value]:
        return f"{joined([best, *tied])} tie for the lowest Brier score."
    if not rivals:
        return f"{best} has the best Brier score."
    named = joined(rivals) if len(rivals) <= 3 else f"{len(rivals)} of the others"
    return f"{best} has the lowest Brier score, but its lead over {named} could be chance."


def _explain(pair: Difference) -> str:
    """Say where a lead comes from, so that a lower score cannot pass for better calibration."""
    brier = pair.brier
    if not brier.value:
        return f"{pair.first} and {pair.second} have the same Brier score."
    shares = {"calibration": -pair.reliability, "telling cases apart": pair.resolution}
    (main, gain), (other, rest) = sorted(shares.items(), key=lambda item: -item[1])
    remainder = f" {'and' if rest >= 0 else 'but loses'} {number(abs(rest), 2)} on {other}"
    return (
        f"{pair.first} minus {pair.second} is {number(brier.value, 2)} in Brier score, where "
        f"lower is better (95% interval {number(brier.low, 2)} to {number(brier.high, 2)}). "
        f"{pair.first} gains {number(gain, 2)} on "
        f"{main}{remainder if abs(rest) > 1e-12 else ''}."
    )


def _calibration(models: tuple[Model, ...]) -> str:
    best = models[0]
    if best.verdict is Verdict.MISCALIBRATED:
        return (
            f"A lower score is not better calibration: {best.name} is itself miscalibrated, with a "
            f"gap of {points(best.error.value)} points."
        )
    verdicts = {v: [model.name for model in models if model.verdict is v] for v in Verdict}
    return " ".join(
        f"{v.capitalize()}: {listing(names)}." for v, names in verdicts.items() if names
    )


@dataclass(frozen=True)
class Lead(Result):
    """One model's AUC less another's. The intervals of all pairs hold together."""

    first: str
    second: str
    auc: Estimate


@dataclass(frozen=True)
class Ranking(Reportable):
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

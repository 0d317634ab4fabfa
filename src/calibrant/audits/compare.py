"""`compare` and `ranking`: several models on the same rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from calibrant.audits.evidence import Cases, Scores, score
from calibrant.audits.paired import Key, estimates_of, named, paired
from calibrant.core.arrays import Column
from calibrant.core.errors import InputError, listing, require_choice
from calibrant.core.result import Approximation, Estimate, LeftOut, Reportable, Result, caveats
from calibrant.core.wording import joined, number, points, share
from calibrant.data.dataset import Arguments
from calibrant.data.frames import Columns, columns_of
from calibrant.doubts.signs import Doubt
from calibrant.sources.source import Data, Source, listed
from calibrant.stats.criteria import Criteria
from calibrant.stats.curves import Axis, natural_axis
from calibrant.stats.decomposition import Decomposition, split_score
from calibrant.stats.judgement import Judgement, judge_tally
from calibrant.stats.regression import fit_slope
from calibrant.stats.verdict import Grade, Verdict


@dataclass(frozen=True, eq=False)
class Model(Judgement):
    """One model, judged as an audit of it alone would.

    `skill` is 1 less its Brier score over the baseline's, or None without one. The intervals of all
    models hold together.
    """

    name: str
    scores: Scores
    decomposition: Decomposition
    skill: Estimate | None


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
    """What `compare` returns: each model's verdict and scores, and the difference of every pair.

    Attributes
    ----------
    models : tuple of Model
        In order of their Brier score, the best first. Each has a `name`, `grade`, `verdict`,
        `error`, `curve`, `scores`, `decomposition` and, against a baseline, `skill`.
    differences : tuple of Difference
        For each pair, the `first` model's `brier`, `log_loss`, `auc`, `reliability` and
        `resolution` less the `second`'s.
    n : int
        The number of cases.
    baseline : str or None
        The model that the others' skill is measured against.
    worse : tuple of str
        The models that are surely worse than the baseline.
    tolerance : float
        The largest gap that does not matter.
    confidence : float
        The confidence level of every interval and claim.
    doubts : tuple of Doubt
        Signs of undeclared dependence or of filled-in outcomes, which every claim allows for.
    headline : str
        Which model leads, and whether that could be chance.
    findings : tuple of str
        Where its lead comes from, and what the verdicts say of calibration.
    subject : str
        What was compared, for the title of a report.
    left_out : tuple of LeftOut
        The rows that were left out, by reason.
    approximation : Approximation or None
        What was pooled, if the rows were streamed.

    See Also
    --------
    compare : Makes one.

    Examples
    --------
    >>> from calibrant import simulate
    >>> bold = simulate(5_000, confidence=2)
    >>> result = compare(bold.outcome, {"bold": bold.forecast, "true": bold.truth})
    >>> [model.name for model in result.models], result.differences[0].brier.high < 0
    (['true', 'bold'], True)
    """

    n: int
    baseline: str | None
    worse: tuple[str, ...]
    tolerance: float
    confidence: float
    doubts: tuple[Doubt, ...]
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
    baseline: str | None = None,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    tolerance: float | None = None,
    confidence: float = 0.95,
    independent: bool = False,
    positive: object = None,
    scale: Literal["probability", "logit"] = "probability",
) -> Comparison:
    """Compare models on the same rows, keeping calibration apart from telling cases apart.

    Each model gets the verdict that an audit of it alone would give. Each pair gets paired
    differences in Brier score, log loss and AUC. For each score, the intervals of all pairs
    hold together, by Bonferroni's rule.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        What happened.
    models : dict of columns, data frame or names in `data`
        From 2 to 30 named forecasts of one event.
    data : data frame or dict of columns, default=None
        A pandas, polars, Arrow or Spark frame, whose columns the other arguments may then name.
    baseline : str, default=None
        A model, or a further column of `data`, to measure each other model's Brier skill against.
    cluster : array-like, data frame or dict of columns, default=None
        Rows that agree in these columns may depend on each other, as one customer's do.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    tolerance : float, default=None
        The largest mean gap that does not matter, as in `audit`.
    confidence : float, default=0.95
        The confidence level of every interval and claim, from 0.8 to 0.999.
    independent : bool, default=False
        Declare that the rows are independent and their outcomes all observed, as in `audit`.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say.
    scale : {"probability", "logit"}, default="probability"
        What the forecasts are.

    Returns
    -------
    comparison : Comparison
        The `models`, the best Brier score first, and their `differences`.

    See Also
    --------
    ranking : Compare raw scores, by AUC alone.

    References
    ----------
    Dimitriadis, Gneiting and Jordan (2021). Stable reliability diagrams for probabilistic
        classifiers. PNAS 118.
    DeLong, DeLong and Clarke-Pearson (1988). Comparing the areas under two or more correlated
        receiver operating characteristic curves: a nonparametric approach. Biometrics 44.

    Examples
    --------
    >>> from calibrant import simulate
    >>> bold = simulate(5_000, confidence=2)
    >>> compare(bold.outcome, {"bold": bold.forecast, "true": bold.truth}).headline
    'true has the best Brier score.'
    """
    require_choice("scale", scale, ("probability", "logit"))
    criteria = Criteria.checked(tolerance, confidence)
    arguments = Arguments(
        y_true,
        cluster=cluster,
        sample_weight=sample_weight,
        count=count,
        positive=positive,
        scale=scale,
        models=_with_baseline(models, baseline, data),
    )
    found = paired(arguments, data, independent, baseline, fewest=2)
    baseline, signs = named(baseline, found.cases), found.signs
    criteria = signs.allowed_for(criteria)
    axis = natural_axis(next(iter(found.cases.values())).tally)
    estimates = estimates_of(found, criteria, baseline)
    ordered = tuple(
        _model(name, cases, criteria, axis, _skill(name, baseline, estimates))
        for name, cases in found.cases.items()
    )
    differences = tuple(_difference(*pair, estimates) for pair in combinations(ordered, 2))
    best, against_best = ordered[0], differences[: len(ordered) - 1]
    worse = tuple(model.name for model in ordered if model.skill and model.skill.high < 0)
    headline = _headline(against_best) if baseline is None else _against(baseline, ordered)
    if criteria.outcomes_in_doubt:
        headline, worse = f"These rows cannot settle it: {signs.why}.", ()
    leads = (_explain(pair, criteria.confidence) for pair in against_best[:3])
    return Comparison(
        n=best.n,
        baseline=baseline,
        worse=worse,
        tolerance=best.tolerance,
        confidence=criteria.confidence,
        doubts=signs.doubts,
        models=ordered,
        differences=differences,
        headline=headline,
        findings=(*signs.findings(None), *leads, _calibration(ordered), *signs.remarks),
        subject=f"{joined(list(found.cases))} against {found.outcome}",
        left_out=found.left_out,
        approximation=found.approximation,
    )


def _with_baseline(models: Columns, baseline: str | None, data: Data) -> Columns:
    """Add the baseline to the models, unless it is one of them."""
    # The command line has added it to the columns that it reads from files.
    if baseline is None or isinstance(data, Source):
        return models
    if not isinstance(baseline, str):
        raise InputError('baseline takes a name. Add its forecasts to the models, as {"old": p}.')
    if data is not None and not isinstance(models, Mapping) and (names := listed(models)):
        return names if baseline in names else [*names, baseline]
    columns = columns_of(None, models, "model")
    if baseline not in columns and data is None:
        raise InputError(
            f"The baseline {baseline!r} is not among the models: {listing(list(columns))}."
        )
    return columns if baseline in columns else columns | {baseline: baseline}


def _skill(name: str, baseline: str | None, estimates: dict[Key, Estimate]) -> Estimate | None:
    if baseline is None or name == baseline:
        return None
    return estimates.get(("skill", name), Estimate.undefined("The baseline makes no error."))


def _model(
    name: str, cases: Cases, criteria: Criteria, axis: Axis, skill: Estimate | None
) -> Model:
    slope = fit_slope(cases.tally, criteria.alpha)
    return Model(
        **vars(judge_tally(cases.tally, slope, criteria, axis=axis)),
        name=name,
        scores=score(cases, criteria),
        decomposition=split_score(cases.tally, cases.totals.brier),
        skill=skill,
    )


def _against(baseline: str, models: tuple[Model, ...]) -> str:
    sides: dict[str, list[str]] = {}
    for model in models:
        if skill := model.skill:
            side = "Worse than" if skill.high < 0 else "Not shown to differ from"
            figure = f" (skill {skill.value:z.1%})" * math.isfinite(skill.value)
            sides.setdefault("Better than" if skill.low > 0 else side, []).append(
                model.name + figure
            )
    return " ".join(f"{side} {baseline}: {listing(names)}." for side, names in sides.items())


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


def _explain(pair: Difference, confidence: float) -> str:
    """Say where a lead comes from, so that a lower score cannot pass for better calibration."""
    brier = pair.brier
    if not brier.value:
        return f"{pair.first} and {pair.second} have the same Brier score."
    shares = {"calibration": -pair.reliability, "telling cases apart": pair.resolution}
    (main, gain), (other, rest) = sorted(shares.items(), key=lambda item: -item[1])
    remainder = f" {'and' if rest >= 0 else 'but loses'} {number(abs(rest), 2)} on {other}"
    return (
        f"{pair.first} minus {pair.second} is {number(brier.value, 2)} in Brier score, where "
        f"lower is better ({share(confidence)} interval {number(brier.low, 2)} to "
        f"{number(brier.high, 2)}). "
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
    graded = {grade: [model.name for model in models if model.grade is grade] for grade in Grade}
    return " ".join(
        f"{grade.words.capitalize()}: {listing(names)}." for grade, names in graded.items() if names
    )


@dataclass(frozen=True)
class Lead(Result):
    """One model's AUC less another's. The intervals of all pairs hold together."""

    first: str
    second: str
    auc: Estimate


@dataclass(frozen=True)
class Ranking(Reportable):
    """What `ranking` returns: each model's AUC, and the paired differences.

    Attributes
    ----------
    n : int
        The number of cases.
    auc : dict of Estimate
        Each model's AUC, with its interval.
    leads : tuple of Lead
        For each pair, the `first` model's `auc` less the `second`'s.
    confidence : float
        The confidence level of the intervals.
    notes : tuple of str
        Signs that rows depend on each other, which the intervals allow for.
    left_out : tuple of LeftOut
        The rows that were left out, by reason.
    approximation : Approximation or None
        What was pooled, if the rows were streamed.
    """

    n: int
    auc: dict[str, Estimate]
    leads: tuple[Lead, ...]
    confidence: float
    notes: tuple[str, ...]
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
    confidence: float = 0.95,
    independent: bool = False,
    positive: object = None,
) -> Ranking:
    """Return the AUC of one or more raw scores, with intervals. Calibration plays no part.

    The intervals come from each row's influence on the AUC, as DeLong's do. Those of all paired
    differences hold together, by Bonferroni's rule.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        What happened.
    models : dict of columns, data frame or names in `data`
        From 1 to 30 named scores: any real numbers that rise with the event's chance.
    data : data frame or dict of columns, default=None
        A pandas, polars, Arrow or Spark frame, whose columns the other arguments may then name.
    cluster : array-like, data frame or dict of columns, default=None
        Rows that agree in these columns may depend on each other, as one customer's do.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    confidence : float, default=0.95
        The confidence level of every interval and claim, from 0.8 to 0.999.
    independent : bool, default=False
        Declare that the rows are independent and their outcomes all observed, as in `audit`.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say.

    Returns
    -------
    ranking : Ranking
        Each model's `auc`, and the `leads` of one over another.

    See Also
    --------
    compare : Compare probabilities.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988). Comparing the areas under two or more correlated
        receiver operating characteristic curves: a nonparametric approach. Biometrics 44.

    Examples
    --------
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
    criteria = Criteria.checked(None, confidence)
    found = paired(arguments, data, independent)
    estimates = estimates_of(found, found.signs.allowed_for(criteria))
    names = list(found.cases)
    return Ranking(
        n=found.cases[names[0]].tally.n,
        auc={name: estimates["auc", name] for name in names},
        leads=tuple(Lead(*pair, estimates["auc", *pair]) for pair in combinations(names, 2)),
        confidence=criteria.confidence,
        notes=tuple(found.signs.findings(None)),
        left_out=found.left_out,
        approximation=found.approximation,
    )

"""Score every candidate on rows that it was not fitted on."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from calibrant.audits.cases import Cases, ClassCases
from calibrant.audits.class_evidence import gather_classes
from calibrant.audits.judgement import Judgement, judge_tally
from calibrant.audits.scores import score
from calibrant.calibrators.folds import Fold
from calibrant.core.arrays import Array, Floats, row_blocks, row_maxima
from calibrant.core.result import Estimate
from calibrant.data.class_sample import ClassSample
from calibrant.data.sample import Sample
from calibrant.fitting.gain import Baseline, Losses, Rule
from calibrant.fitting.methods import fit_method, weighed
from calibrant.fitting.names import Method
from calibrant.fitting.result import Candidate, Changes, Stage, Trial
from calibrant.kinds.stated import Stated
from calibrant.policy.fitted import Fitted
from calibrant.stats.curves import natural_axis
from calibrant.stats.scores import mean_of_losses
from calibrant.stats.verdict import default_tolerance
from calibrant.tally.sums import Sums

_NO_BEFORE = Estimate.undefined("A raw score is not a probability, so it has no loss to gain on.")
_NO_SLOPE = Estimate.undefined("A slope only names a fault, and a stage names none.")


class Round(NamedTuple):
    """Calibrators, and rows that none of them was fitted on."""

    fitted: dict[Method, Fitted]
    rows: Stated


def cross_fit(
    rows: Stated, folds: list[Fold], methods: list[Method]
) -> tuple[Stated, Iterator[Round]]:
    """Return the scored rows, fold after fold, and the rounds that score them."""

    def fit_round(fold: Fold) -> Round:
        # Row numbers pick from several columns much quicker than marks do.
        others, scored = (rows.take(np.flatnonzero(marks)) for marks in fold)
        fitting = weighed(others)
        return Round({name: fit_method(name, fitting)[0] for name in methods}, scored)

    scored = np.concatenate([np.flatnonzero(fold.scored) for fold in folds])
    return rows.take(scored), map(fit_round, folds)


def run_trial(
    kind: Literal["folds", "time", "test"],
    scored: Stated,
    rounds: Iterable[Round],
    chosen: Method,
    tolerance: float | None,
) -> tuple[Trial, Floats]:
    """Return the trial, and the chosen method's probabilities for the scored rows."""
    drawn: tuple[Method, ...] = ("none", chosen)
    candidates, kept = score_candidates(scored, rounds, (*drawn, "auto") if scored.by else drawn)
    calibrated = {method: np.concatenate(found) for method, found in kept.items()}
    stages = {m: _stage(scored, calibrated[m], tolerance) for m in drawn if m in kept}
    folds, group_gain = len(kept[chosen]), None
    if scored.by:
        pooled, grouped = (Losses.of(scored.given(calibrated[m])) for m in ("auto", "group"))
        group_gain = _baseline(pooled, scored, folds).gain(grouped, "log_loss")
    before, after, saved = stages.get("none"), stages[chosen], candidates[chosen]
    infinite = before is not None and math.isnan(saved.log_loss_gain.value)
    trial = Trial(
        kind=kind,
        n=scored.design.n,
        folds=folds,
        rule="brier" if infinite else "log_loss",
        gain=saved.brier_gain if infinite else saved.log_loss_gain,
        candidates=tuple(candidates.values()),
        before=before,
        after=after if kind == "test" else replace(after, verdict=None),
        group_gain=group_gain,
    )
    return trial, calibrated[chosen]


def score_candidates(
    scored: Stated, rounds: Iterable[Round], drawn: tuple[Method, ...]
) -> tuple[dict[Method, Candidate], dict[Method, list[Floats]]]:
    """Score each method, "none" first. Only the `drawn` ones' probabilities are kept."""
    parts: dict[Method, list[Losses]] = {}
    kept: dict[Method, list[Floats]] = {}
    for fitted, rows in rounds:
        for method, calibrator in fitted.items():
            calibrated = calibrator.transform(rows.forecast, rows.by)
            parts.setdefault(method, []).append(Losses.of(rows.given(calibrated)))
            if method in drawn:
                kept.setdefault(method, []).append(calibrated)

    # Each method's losses are joined in turn and then let go, which halves the memory.
    candidates, alone = {}, None
    for method in list(parts):
        folds, losses = len(parts[method]), Losses.joined(parts.pop(method))
        if method == "none":
            alone = _baseline(losses, scored, folds)
        candidates[method] = _candidate(method, losses, alone, scored.design)
    return candidates, kept


def _baseline(losses: Losses, scored: Stated, folds: int) -> Baseline:
    return Baseline(losses, scored.design, weighed(scored).total, crossed=folds > 1)


def _candidate(method: Method, losses: Losses, alone: Baseline | None, design: Sample) -> Candidate:
    def gain(rule: Rule) -> Estimate:
        return _NO_BEFORE if alone is None else alone.gain(losses, rule)

    miss = "Something that was given a probability of 0 happened."
    log_loss, brier = (
        mean_of_losses(each, design.weight, miss) for each in (losses.log_loss, losses.brier)
    )
    return Candidate(method, log_loss, brier, gain("log_loss"), gain("brier"))


def _stage(rows: Stated, probabilities: Floats, tolerance: float | None) -> Stage:
    """Judge the probabilities as an audit would."""
    sample = rows.given(probabilities)
    found: Judgement
    if isinstance(sample, ClassSample):
        found = evidence = gather_classes(ClassCases.of(sample), tolerance)
        tolerance, scores = evidence.tolerance, evidence.scores
        by_class = evidence.classwise.error.low > 0 or any(c.stands_out for c in evidence.classes)
    else:
        cases = Cases.of(sample)
        tolerance = tolerance or default_tolerance(cases.tally.base_rate, cases.tally.n)
        found = judge_tally(cases.tally, _NO_SLOPE, tolerance, natural_axis(cases.tally))
        scores, by_class = score(cases), False
    right = _predicted(probabilities) == rows.outcome
    return Stage(
        verdict=found.verdict,
        gap_detected=found.gap_detected or by_class,
        tolerance=tolerance,
        error=found.error,
        scores=scores,
        accuracy=float(np.average(right, weights=rows.design.weight)),
        curve=found.curve,
    )


def with_totals(trial: Trial, sums: Sums | None) -> Trial:
    """Give the forecasts as they came their exact scores, if pooled rows were all scored."""
    if (
        sums is None
        or trial.before is None
        or trial.n != sums.n
        or sums.form.scale != "probability"
    ):
        return trial
    exact: dict[str, Any] = {"brier": sums.totals.brier, "log_loss": sums.totals.log_loss}
    alone, *others = trial.candidates
    before = replace(trial.before, scores=replace(trial.before.scores, **exact))
    return replace(trial, before=before, candidates=(replace(alone, **exact), *others))


def changes_by(fix: Fitted, alone: Fitted, rows: Stated) -> Changes:
    (old, was), (new, now) = (_top(each, rows) for each in (alone, fix))
    move = np.average(np.abs(new - old), weights=rows.design.weight)
    return Changes(float(move), rows.design.take(was != now).n)


def _top(calibrator: Fitted, rows: Stated) -> tuple[Floats, Array]:
    """Return the chance of the event or of the top label, and the predicted class."""
    if not rows.classes:
        chance = calibrator.transform(rows.forecast, rows.by)
        return chance, _predicted(chance)
    chance, predicted = np.empty(len(rows.outcome)), np.empty(len(rows.outcome), np.intp)
    for block in row_blocks(rows.forecast):
        calibrated = calibrator.transform(rows.forecast[block])
        chance[block], predicted[block] = row_maxima(calibrated), _predicted(calibrated)
    return chance, predicted


def _predicted(probabilities: Floats) -> Array:
    return probabilities >= 0.5 if probabilities.ndim == 1 else probabilities.argmax(axis=1)

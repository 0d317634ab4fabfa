"""Score every candidate on rows that it was not fitted on."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from calibrant.audits.audit import AUDITORS
from calibrant.calibrators.folds import Fold
from calibrant.calibrators.weights import discounted
from calibrant.core.arrays import Array, Floats, row_blocks
from calibrant.core.result import Estimate
from calibrant.data.dataset import Dataset, ScoringRule
from calibrant.data.sample import Sample
from calibrant.fitting.gain import Baseline, Losses
from calibrant.fitting.methods import fit_method
from calibrant.fitting.names import Method
from calibrant.fitting.result import Candidate, Changes, Stage, Trial
from calibrant.policy.fitted import Fitted
from calibrant.stats.scores import mean_of_losses
from calibrant.tally.sums import Sums

_NO_BEFORE = Estimate.undefined("A raw score is not a probability, so it has no loss to gain on.")


class Round(NamedTuple):
    """Calibrators, and rows that none of them was fitted on."""

    fitted: dict[Method, Fitted]
    rows: Dataset


def cross_fit(
    rows: Dataset, folds: list[Fold], methods: list[Method]
) -> tuple[Dataset, Iterator[Round]]:
    """Return the scored rows, fold after fold, and the rounds that score them."""

    def fit_round(fold: Fold) -> Round:
        # Row numbers pick from several columns much quicker than marks do.
        others, scored = (rows.take(np.flatnonzero(marks)) for marks in fold)
        fitting = discounted(others)
        return Round({name: fit_method(name, fitting)[0] for name in methods}, scored)

    scored = np.concatenate([np.flatnonzero(fold.scored) for fold in folds])
    return rows.take(scored), map(fit_round, folds)


def run_trial(
    kind: Literal["folds", "time", "test"],
    scored: Dataset,
    rounds: Iterable[Round],
    chosen: Method,
    tolerance: float | None,
) -> tuple[Trial, Floats]:
    """Return the trial, and the chosen method's probabilities for the scored rows."""
    drawn: tuple[Method, ...] = ("none", chosen)
    candidates, kept = score_candidates(
        scored, rounds, (*drawn, "auto") if scored.groups else drawn
    )
    calibrated = {method: np.concatenate(found) for method, found in kept.items()}
    stages = {
        m: _stage(scored.with_probabilities(calibrated[m]), tolerance) for m in drawn if m in kept
    }
    folds, group_gain = len(kept[chosen]), None
    if scored.groups:
        pooled, grouped = (
            Losses.of(scored.with_probabilities(calibrated[m])) for m in ("auto", "group")
        )
        group_gain = _baseline(pooled, scored, folds).gain(grouped, "log_loss")
    before, after, saved = stages.get("none"), stages[chosen], candidates[chosen]
    infinite = before is not None and math.isnan(saved.log_loss_gain.value)
    trial = Trial(
        kind=kind,
        n=scored.n,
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
    scored: Dataset, rounds: Iterable[Round], drawn: tuple[Method, ...]
) -> tuple[dict[Method, Candidate], dict[Method, list[Floats]]]:
    """Score each method, "none" first. Only the `drawn` ones' probabilities are kept."""
    parts: dict[Method, list[Losses]] = {}
    kept: dict[Method, list[Floats]] = {}
    for fitted, rows in rounds:
        for method, calibrator in fitted.items():
            calibrated = calibrator.calibrate(rows)
            parts.setdefault(method, []).append(Losses.of(calibrated))
            if method in drawn:
                kept.setdefault(method, []).append(calibrated.forecast)

    # Each method's losses are joined in turn and then let go, which halves the memory.
    candidates, alone = {}, None
    for method in list(parts):
        folds, losses = len(parts[method]), Losses.joined(parts.pop(method))
        if method == "none":
            alone = _baseline(losses, scored, folds)
        candidates[method] = _candidate(method, losses, alone, scored.target)
    return candidates, kept


def _baseline(losses: Losses, scored: Dataset, folds: int) -> Baseline:
    return Baseline(losses, scored.target, discounted(scored).total, crossed=folds > 1)


def _candidate(method: Method, losses: Losses, alone: Baseline | None, design: Sample) -> Candidate:
    def gain(rule: ScoringRule) -> Estimate:
        return _NO_BEFORE if alone is None else alone.gain(losses, rule)

    miss = "Something that was given a probability of 0 happened."
    log_loss, brier = (
        mean_of_losses(each, design.weight, miss) for each in (losses.log_loss, losses.brier)
    )
    return Candidate(method, log_loss, brier, gain("log_loss"), gain("brier"))


def _stage(rows: Dataset, tolerance: float | None) -> Stage:
    """Judge probabilities as an audit would."""
    found, gap_detected, tolerance, scores = AUDITORS[rows.kind].glance(rows, tolerance)
    right = rows.predicted == rows.outcome
    return Stage(
        verdict=found.verdict,
        gap_detected=gap_detected,
        tolerance=tolerance,
        error=found.error,
        scores=scores,
        accuracy=float(np.average(right, weights=rows.weight)),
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


def changes_by(fix: Fitted, alone: Fitted, rows: Dataset) -> Changes:
    (old, was), (new, now) = (_top(each, rows) for each in (alone, fix))
    move = np.average(np.abs(new - old), weights=rows.weight)
    return Changes(float(move), rows.target.take(was != now).n)


def _top(calibrator: Fitted, rows: Dataset) -> tuple[Floats, Array]:
    """Return the chance of the event or of the top label, and the predicted class."""
    blocks = map(rows.take, row_blocks(rows.forecast.reshape(len(rows), -1)))
    found = [(part.target.forecast, part.predicted) for part in map(calibrator.calibrate, blocks)]
    chance, predicted = map(np.concatenate, zip(*found, strict=True))
    return chance, predicted

"""Score every candidate on rows that it was not fitted on."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from calibrant.audits.class_evidence import gather_classes
from calibrant.audits.evidence import Evidence, gather
from calibrant.audits.stated import Stated
from calibrant.core.arrays import Array, Floats
from calibrant.core.class_sample import ClassSample
from calibrant.core.result import Estimate, Undefined
from calibrant.core.sample import Sample
from calibrant.fitting.folds import Fold
from calibrant.fitting.gain import Baseline, Losses, Rule
from calibrant.fitting.methods import fit_method, weighed
from calibrant.fitting.names import Method
from calibrant.fitting.result import Candidate, Changes, Stage, Trial
from calibrant.maps import Fitted

_NO_BEFORE = Estimate.undefined("A raw score is not a probability, so it has no loss to gain on.")


class Round(NamedTuple):
    """Calibrators, and rows that none of them was fitted on."""

    fitted: dict[Method, Fitted]
    rows: Stated


def cross_fit(
    rows: Stated, folds: list[Fold], methods: list[Method]
) -> tuple[Stated, Iterator[Round]]:
    """Return the scored rows, fold after fold, and the rounds that score them."""

    def fit_round(fold: Fold) -> Round:
        fitting = weighed(rows.take(fold.fitting))
        return Round(
            {name: fit_method(name, fitting)[0] for name in methods}, rows.take(fold.scored)
        )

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
    """Score each method. Probabilities can be large, so only those of the `drawn` ones are kept."""
    parts: dict[Method, list[Losses]] = {}
    kept: dict[Method, list[Floats]] = {}
    for fitted, rows in rounds:
        for method, calibrator in fitted.items():
            calibrated = calibrator.transform(rows.forecast, rows.by)
            parts.setdefault(method, []).append(Losses.of(rows.given(calibrated)))
            if method in drawn:
                kept.setdefault(method, []).append(calibrated)

    losses = {method: Losses.joined(found) for method, found in parts.items()}
    alone = _baseline(losses["none"], scored, len(parts["none"])) if "none" in losses else None
    candidates = {m: _candidate(m, found, alone, scored.design) for m, found in losses.items()}
    return candidates, kept


def _baseline(losses: Losses, scored: Stated, folds: int) -> Baseline:
    return Baseline(losses, scored.design, weighed(scored).total, crossed=folds > 1)


def _candidate(method: Method, losses: Losses, alone: Baseline | None, design: Sample) -> Candidate:
    def gain(rule: Rule) -> Estimate:
        return _NO_BEFORE if alone is None else alone.gain(losses, rule)

    log_loss, brier = (
        float(np.average(each, weights=design.weight)) for each in (losses.log_loss, losses.brier)
    )
    if log_loss == math.inf:
        log_loss = Undefined("Something that was given a probability of 0 happened.", math.inf)
    return Candidate(method, log_loss, brier, gain("log_loss"), gain("brier"))


def _stage(rows: Stated, probabilities: Floats, tolerance: float | None) -> Stage:
    """Judge the probabilities as an audit would."""
    sample = rows.given(probabilities)
    evidence: Evidence
    if isinstance(sample, ClassSample):
        evidence = of_classes = gather_classes(sample, [], None, tolerance, 15, "width")
        by_class = of_classes.classwise.error.low > 0 or any(
            c.stands_out for c in of_classes.classes
        )
    else:
        evidence, by_class = gather(sample, [], None, tolerance, None, 15, "width", 1), False
    right = _predicted(probabilities) == rows.outcome
    return Stage(
        verdict=evidence.verdict,
        gap_detected=evidence.gap_detected or by_class,
        tolerance=evidence.tolerance,
        error=evidence.error,
        scores=evidence.scores,
        accuracy=float(np.average(right, weights=rows.design.weight)),
        curve=evidence.curve,
    )


def changes_by(fix: Fitted, alone: Fitted, rows: Stated) -> Changes:
    (old, was), (new, now) = (_top(each.transform(rows.forecast, rows.by)) for each in (alone, fix))
    move = np.average(np.abs(new - old), weights=rows.design.weight)
    return Changes(float(move), rows.design.take(was != now).n)


def _top(probabilities: Floats) -> tuple[Floats, Array]:
    chance = probabilities if probabilities.ndim == 1 else probabilities.max(axis=1)
    return chance, _predicted(probabilities)


def _predicted(probabilities: Floats) -> Array:
    return probabilities >= 0.5 if probabilities.ndim == 1 else probabilities.argmax(axis=1)

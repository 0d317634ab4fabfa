"""The candidate methods, and what each gains on rows that it was not fitted on."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from calibrant.audits.audit import AUDITORS
from calibrant.calibrators.auto import AutoCalibrator
from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.folds import Fold, Folds
from calibrant.calibrators.group import GroupCalibrator
from calibrant.calibrators.histogram import BBQCalibrator, HistogramCalibrator
from calibrant.calibrators.isotonic import IsotonicCalibrator, VennAbersCalibrator
from calibrant.calibrators.preprocessing import effectively_weighted
from calibrant.calibrators.scaling import BetaCalibrator, PlattCalibrator, TemperatureCalibrator
from calibrant.calibrators.spline import SplineCalibrator
from calibrant.calibrators.structured import MatrixCalibrator, VectorCalibrator
from calibrant.core.arrays import Floats, blockwise
from calibrant.core.errors import InputError
from calibrant.core.result import Estimate
from calibrant.data.dataset import Dataset, ScoringRule
from calibrant.data.sample import Sample
from calibrant.fitting.names import Method
from calibrant.fitting.result import Candidate, Stage, Trial
from calibrant.policy.fitted import Fitted
from calibrant.policy.steps import Chain
from calibrant.stats.criteria import Criteria
from calibrant.stats.influence import estimate_mean
from calibrant.stats.scores import LOSSES, mean_of_losses
from calibrant.stats.tails import critical_value
from calibrant.stats.verdict import Grade
from calibrant.tally.sums import Sums

_EDGE = 1e-12

_NO_BEFORE = Estimate.undefined("A raw score is not a probability, so it has no loss to gain on.")


class _Unchanged(Calibrator):
    method = "none"

    def _fit_binary(self, rows: Dataset) -> Chain:
        return rows.unchanged

    _fit_multiclass = _fit_binary


CALIBRATORS: dict[Method, Callable[..., Calibrator]] = {
    "auto": AutoCalibrator,
    "none": _Unchanged,
    "platt": PlattCalibrator,
    "temperature": TemperatureCalibrator,
    "beta": BetaCalibrator,
    "spline": SplineCalibrator,
    "isotonic": IsotonicCalibrator,
    "centred-isotonic": partial(IsotonicCalibrator, centred=True),
    "venn-abers": VennAbersCalibrator,
    "histogram": HistogramCalibrator,
    "bbq": BBQCalibrator,
    "vector": VectorCalibrator,
    "matrix": MatrixCalibrator,
    "group": GroupCalibrator,
}


def method_for(asked: Method, *, has_groups: bool) -> Method:
    """With groups, the default is the one method that reads them."""
    if has_groups and asked not in ("auto", "group"):
        raise InputError(
            f"Corrections for groups go on top of the default method, not {asked}. Drop either "
            "--method or --by (method= or by= in Python)."
        )
    if asked == "group" and not has_groups:
        raise InputError("The group method needs the groups. Name them with --by (by= in Python).")
    return "group" if has_groups else asked


def candidates_for(rows: Dataset, chosen: Method) -> tuple[list[Method], list[Method]]:
    """List the methods to try, "none" and then the chosen one first, and those too slow to try."""
    usual, slow = cast(tuple[list[Method], list[Method]], rows.fixes())
    first: list[Method] = [chosen] if rows.scale == "score" else ["none", chosen]
    tried = list(dict.fromkeys(first + [method for method in usual if method not in slow]))
    return tried, [method for method in slow if method != chosen]


def _is_large(rows: Dataset) -> bool:
    """Tell whether even the default is slow, so that one fold must do."""
    return "auto" in rows.fixes()[1]


def fit_method(method: Method, rows: Dataset) -> tuple[Fitted, list[str]]:
    """Return the fitted calibrator, and what it warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        fitted = CALIBRATORS[method](scale=rows.scale).fit_rows(rows).fitted_
    return replace(fitted, method=method), list(dict.fromkeys(str(w.message) for w in caught))


@dataclass(frozen=True, eq=False)
class Losses:
    """Each row's losses, and its `probability`: that of the event, or of the top label."""

    log_loss: Floats
    brier: Floats
    probability: Floats

    @classmethod
    def of(cls, rows: Dataset) -> "Losses":
        return cls(rows.losses("log_loss"), rows.losses("brier"), rows.target.forecast)

    @classmethod
    def joined(cls, parts: list["Losses"]) -> "Losses":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Baseline:
    """The `losses` of leaving it alone, on rows that are worth `effective_n` independent cases.

    `is_cross_fitted` says that rows that score one fit helped to make another.
    """

    losses: Losses
    design: Sample
    effective_n: float
    is_cross_fitted: bool
    criteria: Criteria

    @property
    def _z(self) -> float:
        return float(critical_value(self.criteria.alpha / 2, self.criteria.df))

    def gain(self, after: Losses, rule: ScoringRule) -> Estimate:
        """Estimate how far the loss falls."""
        old, new = getattr(self.losses, rule), getattr(after, rule)
        for when, losses in (("before", old), ("after", new)):
            if np.isinf(losses).any():
                return Estimate.undefined(f"The log loss {when} the fix is infinite.")
        if after is self.losses:
            return Estimate(0.0, 0.0, 0.0)
        gain = estimate_mean(old - new, self.design, self.criteria)
        margin = max(gain.value - gain.low, self._null_margin(after, rule))
        margin += self._estimation_margin(after, rule) if self.is_cross_fitted else 0
        return Estimate(gain.value, gain.value - margin, gain.value + margin)

    def _null_margin(self, after: Losses, rule: ScoringRule) -> float:
        """Allow for the variance that each row would have if neither forecast were the better.

        Where rare events happen not to occur, every row gains alike from lower forecasts, and the
        rows themselves show no doubt.
        """
        loss = LOSSES[rule]

        def variances(*probabilities: Floats) -> Floats:
            old, new = (probability.clip(_EDGE, 1 - _EDGE) for probability in probabilities)
            event = np.ones(len(old), bool)
            # A gain with two possible values and a mean of 0 has minus their product as variance.
            if_event, if_not = (loss(old, case) - loss(new, case) for case in (event, ~event))
            return np.abs(if_event * if_not)

        each = blockwise(variances, self.losses.probability, after.probability)
        variance = np.average(each, weights=self.design.weight)
        return self._z * math.sqrt(variance / self.effective_n)

    def _estimation_margin(self, after: Losses, rule: ScoringRule) -> float:
        """Allow for what one fitted number can gain or lose by chance, which all folds share.

        Rows that understate a fault give a small fix, and with it too narrow an interval.
        """
        if rule == "log_loss":
            return self._z**2 * 0.5 / self.effective_n
        spread = np.average(after.probability * (1 - after.probability), weights=self.design.weight)
        return self._z**2 * float(spread) / self.effective_n


class FittedFold(NamedTuple):
    """Calibrators, and rows that none of them was fitted on."""

    fitted: dict[Method, Fitted]
    rows: Dataset


def cross_fit(folds: Folds[Dataset], methods: list[Method]) -> tuple[Dataset, Iterator[FittedFold]]:
    """Return the scored rows, fold after fold, and the fits that score them."""

    def fit_fold(split: Fold) -> FittedFold:
        train, test = effectively_weighted(folds.take(split.train)), folds.take(split.test)
        return FittedFold({name: fit_method(name, train)[0] for name in methods}, test)

    splits = folds.splits[-1:] if _is_large(folds.given) else folds.splits
    scored = np.concatenate([np.flatnonzero(split.test) for split in splits])
    return folds.take(scored), map(fit_fold, splits)


def evaluate(
    kind: Literal["folds", "time", "test"],
    scored: Dataset,
    fitted_folds: Iterable[FittedFold],
    chosen: Method,
    criteria: Criteria,
) -> tuple[Trial, Floats]:
    """Return the trial, and the chosen method's probabilities for the scored rows."""
    reported: tuple[Method, ...] = ("none", chosen)
    candidates, kept = score_candidates(
        scored, fitted_folds, (*reported, "auto") if scored.groups else reported, criteria
    )
    calibrated = {method: np.concatenate(found) for method, found in kept.items()}
    stages = {
        m: _stage(scored.with_probabilities(calibrated[m]), criteria) for m in reported if m in kept
    }
    folds, group_gain = len(kept[chosen]), None
    if scored.groups:
        pooled, grouped = (
            Losses.of(scored.with_probabilities(calibrated[m])) for m in ("auto", "group")
        )
        group_gain = _baseline(pooled, scored, folds, criteria).gain(grouped, "log_loss")
    before, after, saved = stages.get("none"), stages[chosen], candidates[chosen]
    infinite = before is not None and math.isnan(saved.log_loss_gain.value)
    trial = Trial(
        kind=kind,
        n=scored.n,
        folds=folds,
        confidence=criteria.confidence,
        rule="brier" if infinite else "log_loss",
        gain=saved.brier_gain if infinite else saved.log_loss_gain,
        candidates=tuple(candidates.values()),
        before=before,
        after=after if kind == "test" else after.unjudged(),
        group_gain=group_gain,
    )
    if kind == "time" and before is not None:
        # A fault that has passed, or is new, barely shows in the gain over all spans.
        latest = scored.take(slice(len(scored) - len(kept[chosen][-1]), None))
        old, new = (latest.with_probabilities(kept[m][-1]) for m in reported)
        gain = _baseline(Losses.of(old), latest, folds, criteria).gain(Losses.of(new), trial.rule)
        left = AUDITORS[new.kind].glance(new, criteria).judgement
        is_shifted = abs(left.predicted - left.observed) > left.tolerance
        trial = replace(
            trial, latest_gain=gain, lags=is_shifted and left.grade is Grade.MISCALIBRATED
        )
    return trial, calibrated[chosen]


def score_candidates(
    scored: Dataset,
    fitted_folds: Iterable[FittedFold],
    reported: tuple[Method, ...],
    criteria: Criteria,
) -> tuple[dict[Method, Candidate], dict[Method, list[Floats]]]:
    """Score each method, "none" first. Only the `reported` ones' probabilities are kept."""
    parts: dict[Method, list[Losses]] = {}
    kept: dict[Method, list[Floats]] = {}
    for fitted, rows in fitted_folds:
        for method, calibrator in fitted.items():
            calibrated = calibrator.calibrate(rows)
            parts.setdefault(method, []).append(Losses.of(calibrated))
            if method in reported:
                kept.setdefault(method, []).append(calibrated.forecast)

    # Each method's losses are joined in turn and then let go, which halves the memory.
    candidates, baseline = {}, None
    for method in list(parts):
        folds, losses = len(parts[method]), Losses.joined(parts.pop(method))
        if method == "none":
            baseline = _baseline(losses, scored, folds, criteria)
        candidates[method] = _candidate(method, losses, baseline, scored.target)
    return candidates, kept


def _baseline(losses: Losses, scored: Dataset, folds: int, criteria: Criteria) -> Baseline:
    effective_n = effectively_weighted(scored).total / criteria.design_effect
    return Baseline(losses, scored.target, effective_n, folds > 1, criteria)


def _candidate(
    method: Method, losses: Losses, baseline: Baseline | None, design: Sample
) -> Candidate:
    def gain(rule: ScoringRule) -> Estimate:
        return _NO_BEFORE if baseline is None else baseline.gain(losses, rule)

    miss = "Something that was given a probability of 0 happened."
    log_loss, brier = (
        mean_of_losses(each, design.weight, miss) for each in (losses.log_loss, losses.brier)
    )
    return Candidate(method, log_loss, brier, gain("log_loss"), gain("brier"))


def _stage(rows: Dataset, criteria: Criteria) -> Stage:
    """Judge probabilities as an audit would."""
    found, scores = AUDITORS[rows.kind].glance(rows, criteria)
    right = rows.predicted == rows.outcome
    return Stage(
        grade=found.grade,
        verdict=found.verdict,
        gap_detected=found.gap_detected or found.grade.severity >= Grade.GAP_FOUND.severity,
        tolerance=found.tolerance,
        rows_needed=found.rows_needed,
        is_unvouched=found.is_unvouched and criteria.design_effect == 1,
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
    baseline, *others = trial.candidates
    before = replace(trial.before, scores=replace(trial.before.scores, **exact))
    return replace(trial, before=before, candidates=(replace(baseline, **exact), *others))

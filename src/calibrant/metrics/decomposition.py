"""A score split into miscalibration, discrimination and the difficulty of the task."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from calibrant.core.arrays import Column, Flags, Floats, inner
from calibrant.core.bins import Binning, require_bins
from calibrant.core.class_sample import ClassSample, Labels, any_sample
from calibrant.core.result import Result, Undefined
from calibrant.core.validate import require_choice
from calibrant.metrics.class_losses import class_squared_error, class_surprise, mean_of_losses
from calibrant.metrics.isotonic import isotonic_starts
from calibrant.metrics.scores import Loss, mean_loss, squared_error, surprise
from calibrant.metrics.totals import Totals
from calibrant.tally import CellTally, tally_of

Score: TypeAlias = Literal["brier", "log_loss"]

LOSSES = {"brier": squared_error, "log_loss": surprise}
CLASS_LOSSES = {"brier": class_squared_error, "log_loss": class_surprise}


@dataclass(frozen=True)
class Decomposition(Result):
    """score = reliability - resolution + uncertainty + residual.

    Reliability is what miscalibration costs, so lower is better. Resolution is what the forecast
    gains by telling cases apart. Uncertainty is the score of always giving the base rate. The
    residual is what bins lose; it is 0 for the isotonic method.
    """

    score: float
    reliability: float
    resolution: float
    uncertainty: float
    residual: float
    n: int
    rule: Score
    method: Literal["isotonic"] | Binning
    n_bins: int | None


def decompose(
    y_true: Column,
    y_prob: Column,
    *,
    rule: Score = "brier",
    n_bins: int | None = None,
    binning: Binning = "width",
    sample_weight: Column = None,
    positive: object = None,
    classes: Labels = None,
) -> Decomposition:
    """Split the Brier score or the log loss into reliability, resolution and uncertainty.

    By default the split is isotonic, exact and free of bins (Dimitriadis, Gneiting, Jordan 2021).
    With `n_bins` it is Murphy's (1973), which leaves a residual. With more than two columns, each
    part is summed over the classes; `classes` names the columns.

    >>> parts = decompose([0, 0, 1, 1], [0.25, 0.25, 0.75, 0.75])
    >>> parts.reliability, parts.resolution, parts.uncertainty
    (0.0625, 0.25, 0.25)
    """
    require_choice("rule", rule, LOSSES)
    require_bins(1 if n_bins is None else n_bins, binning)
    sample = any_sample(y_true, y_prob, sample_weight, positive=positive, classes=classes)
    if not isinstance(sample, ClassSample):
        tally = tally_of(sample, for_intervals=False)
        return split_score(tally, mean_loss(sample, LOSSES[rule]), rule, n_bins, binning)
    split = ClassSplit(rule, n_bins, binning)
    for rows in sample.each_class():
        split.add(cut(tally_of(rows, for_intervals=False), n_bins, binning))
    return split.of(mean_of_losses(CLASS_LOSSES[rule](sample), sample.top.weight), sample.top.n)


def split_score(
    tally: CellTally,
    score: float,
    rule: Score = "brier",
    n_bins: int | None = None,
    binning: Binning = "width",
) -> Decomposition:
    """Decompose a tally's `score` under this rule."""
    levels = _levels(cut(tally, n_bins, binning), LOSSES[rule])
    return _assemble(score, levels, tally.n, rule, n_bins, binning)


def split_totals(tally: CellTally, totals: Totals) -> tuple[Decomposition, Decomposition]:
    """Decompose the Brier score and the log loss, which have the same isotonic blocks."""
    blocks = cut(tally)
    return (
        _assemble(totals.brier, _levels(blocks, squared_error), tally.n, "brier"),
        _assemble(totals.log_loss, _levels(blocks, surprise), tally.n, "log_loss"),
    )


class ClassSplit:
    """The decomposition for many classes: the sum of one for each class against the rest.

    The Brier score is such a sum as it stands. The log loss is the sum of the classes' Poisson
    losses, p - y - y log p, whose first two terms cancel; isotonic regression minimises those too.
    """

    def __init__(self, rule: Score, n_bins: int | None = None, binning: Binning = "width") -> None:
        self._settings = rule, n_bins, binning
        self._loss = squared_error if rule == "brier" else _surprise_of_events
        self._sums = np.zeros(3)

    def add(self, bins: CellTally) -> None:
        self._sums += _levels(bins, self._loss)

    def of(self, score: float, n: int) -> Decomposition:
        return _assemble(score, self._sums.tolist(), n, *self._settings)


def cut(tally: CellTally, n_bins: int | None = None, binning: Binning = "width") -> CellTally:
    """Pool a tally into its isotonic blocks or, given `n_bins`, into bins."""
    return tally.pooled(isotonic_starts(tally) if n_bins is None else tally.starts(n_bins, binning))


def _levels(bins: CellTally, loss: Loss) -> list[float]:
    """Score the bins' mean forecasts, their event rates, and the base rate."""
    rivals = bins.forecast, bins.events / bins.weight, np.full(len(bins.weight), bins.base_rate)
    rows = np.concatenate([bins.misses, bins.events])
    (held,) = np.nonzero(rows > 0)
    outcome, cell = np.divmod(held, len(bins.weight))
    share = rows[held] / rows[held].sum()
    return [inner(loss(forecast[cell], outcome == 1), share) for forecast in rivals]


def _surprise_of_events(forecast: Floats, outcome: Flags) -> Floats:
    return np.where(outcome, surprise(forecast, outcome), 0)


def _assemble(
    score: float,
    levels: list[float],
    n: int,
    rule: Score,
    n_bins: int | None = None,
    binning: Binning = "width",
) -> Decomposition:
    binned, recalibrated, uncertainty = levels
    stated = score if n_bins is None or binned == math.inf else binned
    return Decomposition(
        score=score,
        reliability=stated if isinstance(stated, Undefined) else max(stated - recalibrated, 0.0),
        resolution=max(uncertainty - recalibrated, 0.0),
        uncertainty=uncertainty,
        residual=0.0 if stated == score else score - stated,
        n=n,
        rule=rule,
        method="isotonic" if n_bins is None else binning,
        n_bins=n_bins,
    )

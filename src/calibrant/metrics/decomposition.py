"""A score split into miscalibration, discrimination and the difficulty of the task."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from calibrant.core.arrays import Column, Floats
from calibrant.core.bins import Binning, require_bins
from calibrant.core.result import Result, Undefined
from calibrant.core.sample import Sample
from calibrant.core.validate import require_choice, sample_of
from calibrant.metrics.isotonic import isotonic_starts
from calibrant.metrics.scores import mean_loss, squared_error, surprise
from calibrant.tally import Tally, tally_of

Score: TypeAlias = Literal["brier", "log_loss"]

LOSSES = {"brier": squared_error, "log_loss": surprise}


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
) -> Decomposition:
    """Split the Brier score or the log loss into reliability, resolution and uncertainty.

    By default the split is isotonic, exact and free of bins (Dimitriadis, Gneiting, Jordan 2021).
    With `n_bins` it is Murphy's (1973), which leaves a residual.

    >>> parts = decompose([0, 0, 1, 1], [0.25, 0.25, 0.75, 0.75])
    >>> parts.reliability, parts.resolution, parts.uncertainty
    (0.0625, 0.25, 0.25)
    """
    require_choice("rule", rule, LOSSES)
    require_bins(1 if n_bins is None else n_bins, binning)
    sample = sample_of(y_true, y_prob, sample_weight, positive=positive)
    return split_score(tally_of(sample), sample, rule, n_bins, binning)


def split_score(
    tally: Tally,
    rows: Sample | Tally,
    rule: Score = "brier",
    n_bins: int | None = None,
    binning: Binning = "width",
) -> Decomposition:
    """Decompose a tally. `rows` holds the same cases, in whichever form is quicker to score."""
    bins = tally.pooled(isotonic_starts(tally) if n_bins is None else tally.starts(n_bins, binning))

    def score_of(forecast: Floats) -> float:
        return mean_loss(replace(bins, forecast=forecast), LOSSES[rule])

    score = mean_loss(rows, LOSSES[rule])
    stated = score if n_bins is None else score_of(bins.forecast)
    recalibrated = score_of(bins.events / bins.weight)
    uncertainty = score_of(np.full(len(bins.weight), bins.base_rate))
    return Decomposition(
        score=score,
        reliability=stated if isinstance(stated, Undefined) else max(stated - recalibrated, 0.0),
        resolution=max(uncertainty - recalibrated, 0.0),
        uncertainty=uncertainty,
        residual=0.0 if stated == score else score - stated,
        n=tally.n,
        rule=rule,
        method="isotonic" if n_bins is None else binning,
        n_bins=n_bins,
    )

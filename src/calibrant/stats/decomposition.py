"""A score split into miscalibration, discrimination and the difficulty of the task."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import isotonic_regression

from calibrant.core.arrays import Flags, Floats, Ints, inner
from calibrant.core.result import Result, Undefined
from calibrant.data.dataset import ScoringRule
from calibrant.stats.bins import Binning
from calibrant.stats.cells import CellTally
from calibrant.stats.scores import LOSSES, Loss, Totals, log_losses, squared_error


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
    rule: ScoringRule
    method: Literal["isotonic"] | Binning
    n_bins: int | None


def split_score(
    tally: CellTally,
    score: float,
    rule: ScoringRule = "brier",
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
        _assemble(totals.log_loss, _levels(blocks, log_losses), tally.n, "log_loss"),
    )


class ClassSplit:
    """The decomposition for many classes: the sum of one for each class against the rest.

    The Brier score is such a sum as it stands. The log loss is the sum of the classes' Poisson
    losses, p - y - y log p, whose first two terms cancel; isotonic regression minimises those too.
    """

    def __init__(
        self, rule: ScoringRule, n_bins: int | None = None, binning: Binning = "width"
    ) -> None:
        self._settings = rule, n_bins, binning
        self._loss = squared_error if rule == "brier" else _log_losses_of_events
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


def _log_losses_of_events(forecast: Floats, outcome: Flags) -> Floats:
    return np.where(outcome, log_losses(forecast, outcome), 0)


def _assemble(
    score: float,
    levels: list[float],
    n: int,
    rule: ScoringRule,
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


def isotonic_starts(tally: CellTally) -> Ints:
    """Find the first cell of each block that pooling adjacent violators leaves."""
    rate = tally.events / tally.weight
    # A block can begin only where the rate rises, so most cells are pooled before the solver runs.
    rises = np.flatnonzero(np.concatenate([[True], rate[1:] > rate[:-1]]))
    weight = np.add.reduceat(tally.weight, rises)
    events = np.add.reduceat(tally.events, rises)
    return rises[isotonic_regression(events / weight, weights=weight).blocks[:-1]]

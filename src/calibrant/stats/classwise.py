"""An interval for the mean of the classes' calibration errors."""

import math
from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.data.sample import Sample
from calibrant.stats.clusters import Dependence
from calibrant.stats.error import CalibrationError, error_between, folded_spread, upper_margin
from calibrant.stats.means import estimate_from_influence
from calibrant.stats.residuals import Gaps
from calibrant.stats.tails import MEAN_OF_ABSOLUTE, unfold

# One case adds to every class, and one class's surprise is another's. The covariance of a
# multinomial is at most twice its diagonal, so this covers whatever signs the gaps have.
_SHARED_CASE = math.sqrt(2)


class PooledGaps:
    """The bins of all classes side by side. Each counts in absolute value, so none cancels another.

    With clusters, errors in different classes can go together, although no one class shows it.
    So each row's signed residuals are summed over the classes too.
    """

    def __init__(self, rows: Sample) -> None:
        self._rows = rows
        self._classes: list[Gaps] = []
        self._pull = np.zeros(len(rows.outcome))

    def add(self, gaps: Gaps, sample: Sample, edges: Floats) -> None:
        """Take one class's bins, of which all but the first begin at the forecasts in `edges`."""
        self._classes.append(gaps.detached())
        if sample.cluster is not None:
            signs = np.sign(gaps.gap)[np.searchsorted(edges, sample.forecast, side="right")]
            self._pull += signs * (sample.forecast - sample.outcome)

    @property
    def gaps(self) -> Gaps:
        return _side_by_side(self._classes)

    def low(self, tail: float) -> float:
        """Bound the summed true gaps from below: noise adds no more than its own mean size."""
        gaps = self.gaps
        noise = MEAN_OF_ABSOLUTE * np.sqrt(gaps.safe * gaps.dependence.effect).sum()
        return float(np.abs(gaps.gap).sum() - noise - self._margin(gaps, tail))

    def high(self, tail: float) -> float:
        gaps = self.gaps
        reach = float(np.abs(gaps.gap).sum()) + self._margin(gaps, tail)
        return unfold(reach, folded_spread(gaps))

    def _margin(self, gaps: Gaps, tail: float) -> float:
        margin = _SHARED_CASE * upper_margin(gaps, tail)
        if self._rows.cluster is None:
            return margin
        pull = self._pull - np.average(self._pull, weights=self._rows.weight)
        by_cluster = estimate_from_influence(0.0, pull, self._rows, 2 * tail).high
        return max(margin, by_cluster * gaps.total / len(self._classes))


def bound_classwise(
    binned: PooledGaps, levels: PooledGaps, n: int, alpha: float
) -> CalibrationError:
    """Bound the mean over classes of their errors, with chance alpha / 2 of erring on each side.

    `levels` has one bin a class. It carries less noise, and so proves a bias sooner. With many
    rare classes the value is mostly noise, and the whole interval may lie below it.
    """
    low = max(binned.low(alpha / 4), levels.low(alpha / 4))
    return error_between(binned.gaps, low, binned.high(alpha / 2), n, alpha)


def _side_by_side(classes: Sequence[Gaps]) -> Gaps:
    sums = {
        field.name: np.concatenate([getattr(gaps, field.name) for gaps in classes])
        for field in fields(Gaps)
        if field.name != "measure_dependence"
    }
    effect = np.concatenate([gaps.dependence.effect for gaps in classes])
    bin_df = np.concatenate([gaps.dependence.bin_df for gaps in classes])
    shared = Dependence(effect, classes[0].dependence.df, bin_df)
    return Gaps(**sums, measure_dependence=lambda: shared)

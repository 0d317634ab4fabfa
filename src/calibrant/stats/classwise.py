"""A verdict on all classes within some of the rows, from a few sums for each class.

Judging each class in full in every slice would take classes times slices as long. Three cells a
class show a bias, a thin tail and too much confidence, and they add up over batches.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Floats, Ints, row_blocks
from calibrant.core.result import Estimate, Result
from calibrant.data.forecasts import Chances
from calibrant.data.labels import Label
from calibrant.stats.criteria import Criteria
from calibrant.stats.deviance import Cells, Deviance
from calibrant.stats.judgement import verdict_on
from calibrant.stats.tolerance import default_tolerance, spread_at
from calibrant.stats.verdict import Verdict

# The sums: weight, predicted, observed and binomial variance. The cells: under a tenth of an even
# share, up to a half, and above. Both are part of the tally's file format.
TERMS, CELLS = 4, 3


def class_sums(
    chances: Chances, outcome: Ints, weight: Floats | None, part: Ints | None = None, parts: int = 1
) -> Floats:
    """Sum the rows of each part, into the shape (parts, terms, classes, cells)."""
    size = chances.values.shape[1]
    sums = np.zeros((TERMS, parts * size * CELLS))
    for rows in row_blocks(chances.values):
        p = chances.at(rows).astype(np.float64, copy=False)
        cell = np.arange(size) * CELLS + (p >= 0.1 / size) + (p >= 0.5)
        if part is not None:
            cell += part[rows, None] * (size * CELLS)
        own = np.ones(len(p)) if weight is None else weight[rows]
        happened, predicted = cell[np.arange(len(p)), outcome[rows]], p * own[:, None]
        np.add.at(sums[0], cell.ravel(), own.repeat(size))
        np.add.at(sums[1], cell.ravel(), predicted.ravel())
        np.add.at(sums[2], happened, own)
        np.add.at(sums[3], cell.ravel(), (predicted * (1 - p)).ravel())
    return sums.reshape(TERMS, parts, size, CELLS).swapaxes(0, 1)


@dataclass(frozen=True)
class ClassesWithin(Result):
    """The classes within a slice: their pooled `gap`, and the class that is most surely off.

    The `verdict` is the worse of the pool's and, if it shows a gap, that class's.
    """

    verdict: Verdict
    gap: Estimate
    tolerance: float
    pvalue: float
    label: Label
    predicted: float
    observed: float


class ClassDesign(NamedTuple):
    """What all rows show of their weights and clusters, which a slice is taken to share.

    `units` holds the weight of one independent case of each class, over that of the top label.
    `shared` is how many times the classes' correlation may raise the variance of their sum.
    """

    labels: list[Label]
    units: Floats
    shared: float
    df: float

    def judge(
        self, sums: Floats, unit: float, n: int, criteria: Criteria, family: int
    ) -> ClassesWithin:
        """Judge one of `family` slices, in which a case of the top label weighs `unit`."""
        weight, predicted, observed, binomial = sums
        total, size, alpha = weight[0].sum(), len(self.labels), criteria.alpha / family
        rates, units = observed.sum(axis=1) / total, unit * self.units
        tolerances = criteria.for_classes.strictness * default_tolerance(rates, n)
        k = tolerances / spread_at(rates, n)
        cells = Cells.of(weight, predicted, observed, units[:, None], k[:, None])
        # Forecasts that vary within a cell leave it less noise than their mean would.
        evenness = binomial * weight / (predicted * (weight - predicted)).clip(1e-300)
        squares = cells.root**2
        scale = (squares * cells.variance).sum(axis=1) / squares.sum(axis=1).clip(1e-300)
        least, most = cells.least_noise * evenness.clip(0, 1), cells.most_noise
        terms = (*(term.sum(axis=1) for term in (squares, least, most)), np.maximum(scale, units))
        each = Deviance._make([*(term / total for term in terms), self.df])

        pooled, tolerance = each.pooled(self.shared), float(tolerances.mean())
        gap = pooled.root(alpha, pooled_unit(rates, n))
        pvalues, low = each.pvalue * size, each.low(alpha / 2 / size)
        worst = int(np.lexsort((-each.value / each.scale, pvalues, low <= k**2))[0])
        pvalue = min(2 * family * min(float(pooled.pvalue), float(pvalues[worst])), 1.0)
        verdict = verdict_on(gap, tolerance, pvalue < criteria.alpha)
        if pvalues[worst] < alpha / 2:
            own = Verdict.of(low[worst], each.high(alpha / 2 / size)[worst], k[worst] ** 2)
            verdict = Verdict.worst(verdict, own)
        levels = float(predicted[worst].sum() / total), float(rates[worst])
        return ClassesWithin(verdict, gap, tolerance, pvalue, self.labels[worst], *levels)


def pooled_unit(rates: Floats, n: int) -> float:
    """Return what turns the root of a summed deviance into points, beside the mean tolerance."""
    tolerances = default_tolerance(rates, n)
    return float(tolerances.mean() / np.linalg.norm(tolerances / spread_at(rates, n)))

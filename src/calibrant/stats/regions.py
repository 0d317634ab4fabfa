"""Ranges of the forecast that are surely far off, however good the average is.

This is a scan over every run of adjacent bins, with Bonferroni's correction for their number.
"""

from dataclasses import dataclass

import numpy as np

from calibrant.core.result import Result
from calibrant.stats.partition import adaptive_starts
from calibrant.stats.residuals import Gaps, Residuals, run_sums, run_variances, runs
from calibrant.stats.tails import critical_value
from calibrant.stats.tolerance import REGION_TOLERANCES, Tolerance

MOST_REGIONS = 3


@dataclass(frozen=True)
class Region(Result):
    """A range of forecasts whose mean gap is surely over three tolerances.

    Attributes
    ----------
    low, high : float
        The lowest and the highest forecast in it.
    n : int
        The number of its cases.
    predicted, observed : float
        Their mean forecast and their event rate.
    least_gap : float
        A lower confidence bound on the size of the true mean gap.
    """

    low: float
    high: float
    n: int
    predicted: float
    observed: float
    least_gap: float


def failing_regions(residuals: Residuals, tolerance: Tolerance, alpha: float) -> tuple[Region, ...]:
    """Scan every run of fine bins, and return the clearest failures that do not overlap."""
    tally = residuals.tally
    gaps = residuals.binned(adaptive_starts(residuals, detail=2))
    first, stop = runs(len(gaps.gap))
    weight, predicted, observed = map(run_sums, (gaps.weight, gaps.predicted, gaps.observed))
    # A run that is vastly lighter than the bins before it can round to nothing.
    weight = np.maximum(weight, gaps.weight[first])
    size = np.abs(predicted - observed)
    limit = REGION_TOLERANCES * weight * tolerance.near((predicted / weight).clip(0, 1))
    tail = alpha / len(first) / 2
    # Clusters only widen the margins, and are costly to measure.
    if not (size - critical_value(tail) * np.sqrt(run_sums(gaps.variance)) > limit).any():
        return ()
    spread = np.sqrt(run_variances(gaps, gaps.variance))
    (suspects,) = np.nonzero(size - critical_value(tail) * spread > limit)
    evidence = (size - limit)[suspects] / spread[suspects].clip(1e-9)

    edges = np.append(gaps.starts, len(tally.forecast))
    taken = np.zeros(len(gaps.gap), bool)
    regions: list[Region] = []
    for run in suspects[np.argsort(-evidence, kind="stable")]:
        bins = slice(first[run], stop[run])
        if taken[bins].any():
            continue
        least = size[run] - _margin(gaps, bins, spread[run], tail)
        if least <= limit[run]:
            continue
        taken[bins] = True
        cells = slice(edges[bins.start], edges[bins.stop])
        low, high = tally.forecast[cells][[0, -1]].tolist()
        rates = (float(part / weight[run]) for part in (predicted[run], observed[run], least))
        regions.append(Region(low, high, int(tally.cases[cells].sum()), *rates))
        if len(regions) == MOST_REGIONS:
            break
    return tuple(regions)


def _margin(gaps: Gaps, bins: slice, spread: float, tail: float) -> float:
    """Widen the normal margin for few clusters, and for a run with few cases of one outcome."""
    z = critical_value(tail, gaps.dependence.bin_df[bins].max())
    one_case = gaps.weight[bins].sum() / gaps.effective_sample_size[bins].sum()
    return float(z * spread + critical_value(tail) ** 2 * one_case / 3)

"""A pool as rows with counts, which every formula already takes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibrant.core.arrays import Flags, Floats, Ints
from calibrant.core.sorting import distinct, run_numbers, run_starts
from calibrant.data.sample import ROUNDINGS, Sample
from calibrant.stats.cells import CellTally, Clusters, tally_of
from calibrant.tally.grids import Grid
from calibrant.tally.pool import Pool


@dataclass(frozen=True, eq=False)
class Counted:
    """Rows in the order of `part`, which numbers their slice.

    Clusters are in the rows themselves or, on a coarser grid, in those of `clustered`.
    """

    sample: Sample
    part: Ints
    shifts: Ints | None
    grid: Grid
    clustered: "Counted | None" = None

    @property
    def with_clusters(self) -> "Counted":
        return self.clustered or self

    def tally(self, rows: Ints | Flags | slice = slice(None)) -> CellTally:
        """Tally the rows of some slices, and give the tally their clusters."""
        tally = tally_of(self.sample.take(rows))
        if self.clustered is None:
            return tally
        part = self.part[rows]
        parts = part[run_starts(part)]
        coarse = self.clustered.of_parts(parts)
        shift = max(self.coarsest(parts), self.clustered.coarsest(parts))
        cell = self.grid.keys(tally.forecast) >> shift
        runs = run_starts(cell)
        run = (cell[runs].searchsorted(self.grid.keys(coarse.forecast) >> shift, "right") - 1).clip(
            0
        )
        order = np.argsort(run.astype(np.min_scalar_type(len(runs))), kind="stable")
        outcome, _, _, _, cluster = coarse = coarse.take(order)
        assert cluster is not None
        assert coarse.weight is not None
        weight = coarse.weight * (tally.total / coarse.weight.sum())
        return replace(
            tally, clusters=Clusters(run[order], cluster, weight, weight * outcome, runs)
        )

    def coarsest(self, parts: Ints | slice = slice(None)) -> int:
        """Give the most bits that any of these slices' grids drops."""
        return 0 if self.shifts is None else int(self.shifts[parts].max())

    def levelled(self) -> "Counted":
        """Give all clusters in a cell its one mean, so that no threshold can part them."""
        forecast, weight = self.sample.forecast, self.sample.weight
        assert weight is not None
        starts = run_starts(self.grid.cells_of(forecast, self.shifts, self.sample.rounding))
        mean = np.add.reduceat(weight * forecast, starts) / np.add.reduceat(weight, starts)
        mean = mean.clip(
            np.minimum.reduceat(forecast, starts), np.maximum.reduceat(forecast, starts)
        )
        level = mean.astype(forecast.dtype)[run_numbers(starts, len(forecast))]
        return replace(self, sample=self.sample._replace(forecast=level))

    def of_parts(self, parts: Ints) -> Sample:
        first, lengths = self._bounds[parts], self._bounds[parts + 1] - self._bounds[parts]
        starts = lengths.cumsum() - lengths
        rows = np.arange(lengths.sum())
        return self.sample.take(rows + (first - starts)[run_numbers(starts, len(rows))])

    @cached_property
    def _bounds(self) -> Ints:
        return self.part.searchsorted(np.arange(self.part[-1] + 2))


def counted(pool: Pool, grid: Grid) -> Counted:
    entry, outcome = pool.moments[0].T.nonzero()
    moments = pool.moments[:, outcome, entry]
    cases, weight = moments[0], None
    if len(moments) > 1:
        both_cases, both_weights = _two_weights(*moments)
        row, side = both_cases.T.nonzero()
        entry, outcome = entry[row], outcome[row]
        cases, weight = both_cases[side, row], both_weights[side, row]
        weight = np.ldexp(weight, -math.frexp(weight.max())[1])
    # Forecasts that came as float32 go back to it, since bins and thresholds allow for that.
    forecast = pool.forecast.astype(
        np.float32 if pool.rounding == ROUNDINGS[np.float32] else np.float64
    )
    cluster = None if pool.cluster is None else distinct(pool.cluster)[1][entry]
    sample = Sample(outcome == 1, forecast[entry], weight, cases, cluster)
    return Counted(sample, pool.part[entry], pool.level.shifts, grid)


def _two_weights(
    cases: Floats, first: Floats, second: Floats, third: Floats
) -> tuple[Floats, Floats]:
    """Share cases between a light weight and a heavy one that have the same sums of powers.

    The first two sums are met exactly, and the third as nearly as whole cases allow.
    """
    mean = first / cases
    with np.errstate(all="ignore"):
        spread = second / first / mean - 1
        varies = (spread > 1e-12) & (cases > 1)
        skew = np.nan_to_num((third / first / mean**2 - 3 * spread - 1) / spread**1.5)
        share = (1 - skew / np.hypot(skew, 2)) / 2
        # Rounding down keeps the light weight above 0.
        heavy = np.where(varies, np.floor(cases * share + 1e-3).clip(1, cases - 1), 0)
        light = cases - heavy
        below = np.where(varies, np.sqrt(spread * heavy / light), 0).clip(max=1 - 1e-12)
        above = np.where(varies, below * light / heavy, 0)
    return np.array([light, heavy]), mean * np.array([1 - below, 1 + above])

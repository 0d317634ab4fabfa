"""Luck that the rows of a period share, as told from a step, a drift or one odd spell.

References
----------
Lazarus, Lewis, Stock and Watson (2018). HAR inference: recommendations for practice. Journal of
    Business & Economic Statistics 36.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.fftpack import dct
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc, fdtrc

from calibrant.core.arrays import Array, Floats, Ints, inner
from calibrant.core.sorting import distinct, run_starts
from calibrant.core.wording import points
from calibrant.data.sample import Sample
from calibrant.doubts.signs import Doubt, as_sql, cluster_cure
from calibrant.sources.wording import shell_word
from calibrant.stats.bins import probability_keys

_FEWEST_PERIODS, _MOST_PERIODS = 6, 400
# With so many periods, autocorrelation can be measured.
_MANY_PERIODS = 24
# A period's sum is near enough to normal once its variance is that of so many rare events.
_LEAST_EVENTS = 3
_SCALES = 1, 4, 16
_RANK_BINS = 20
# The format that names a spell of at least so many days.
_CALENDAR = (200, "%Y"), (14, "%Y-%m"), (3, "%G-%V"), (0.5, "%F"), (0, "%F %H")


class _Series(NamedTuple):
    """Each period's sum of centred residuals, its weight, and its variance without shocks."""

    residual: Floats
    weight: Floats
    variance: Floats

    def merged(self, starts: Ints) -> "_Series":
        return _Series(*(np.add.reduceat(part, starts) for part in self))

    def minus(self, fault: Floats) -> "_Series":
        return self._replace(residual=self.residual - fault * self.weight)

    def pvalue(self, levels: int = 1) -> float:
        """Test for overdispersion in periods and in runs of them, where slow shocks show best.

        So many `levels` have been fitted.
        """
        size, tails = len(self.weight), []
        for scale in (scale for scale in _SCALES if size >= scale * _FEWEST_PERIODS):
            residual, _, variance = self.merged(np.arange(0, size, scale))
            df = len(residual) - max(min(levels, len(residual) // 3), 2)
            tails.append(chdtrc(df, (residual**2 / variance).sum()))
        return float(min(tails) * len(tails))

    def simple_fault(self) -> Floats:
        """Fit the gaps by a rise, a fall, or one run of periods at its own level, as is best."""
        gap, precision = self.residual / self.weight, self.weight**2 / self.variance
        if len(gap) >= _MANY_PERIODS:
            fits = [
                isotonic_regression(gap, weights=precision, increasing=up).x for up in (True, False)
            ]
        else:
            # Among few periods, a curve that may bend would take up most of any shock.
            place = np.arange(len(gap))
            fits = [
                np.polyval(np.polyfit(place, gap, 1, w=np.sqrt(precision)), place).astype(float)
            ]
        mean, total = np.average(gap, weights=precision), precision.sum()
        sums = np.append(0, np.cumsum(precision * (gap - mean)))
        ends = np.append(0, np.cumsum(precision))
        inside, mass = sums - sums[:, None], ends - ends[:, None]
        spread = np.where((mass > 0) & (mass < total * (1 - 1e-9)), mass * (total - mass), np.inf)
        run = np.unravel_index((inside**2 / spread).argmax(), mass.shape)
        if spread[run] < np.inf:
            fits.append(np.full(len(gap), mean - inside[run] / (total - mass[run])))
            fits[-1][run[0] : run[1]] = mean + inside[run] / mass[run]
        return min(fits, key=lambda fit: inner(precision, (gap - fit) ** 2))

    @property
    def autocorrelation(self) -> float:
        """That of the shocks themselves, which sampling noise hides."""
        squares = inner(self.residual, self.residual)
        shocks = max(squares - self.variance.sum(), squares / 20)
        return min(max(inner(self.residual[1:], self.residual[:-1]) / shocks, 0.01), 1)

    def has_real_fault(self, rest: "_Series") -> bool:
        """Tell whether the fault that left this `rest` is real, and so no part of the shocks."""
        size = len(self.weight)
        if size >= _MANY_PERIODS:
            return rest.autocorrelation < 0.2 and self.autocorrelation > 0.5
        before, after = ((each.residual**2 / each.variance).sum() for each in (self, rest))
        # An F test, corrected for all the runs that the fault was chosen from.
        return bool(fdtrc(1, size - 2, (before / after - 1) * (size - 2)) * size**2 / 2 < 0.02)

    def long_run_variance(self) -> tuple[float, float]:
        """Estimate the total's variance from as many slow cosines as the spectrum is flat for."""
        size = len(self.weight)
        rho = min(self.autocorrelation, 0.93) if size >= _MANY_PERIODS else 0
        flat = round(0.2 * size * (1 - rho) / math.sqrt(rho)) if rho else size
        terms = min(max(flat, 3), size - 1)
        cosines = dct(self.residual, norm="ortho")[1 : terms + 1]
        # Undo the fall of an AR(1) spectrum from its peak at 0.
        frequency = np.arange(1, terms + 1) * np.pi / size
        cosines *= np.sqrt(1 + 2 * rho * (1 - np.cos(frequency)) / (1 - rho) ** 2)
        periods = (self.weight**2).sum() ** 2 / (self.weight**4).sum()
        # Centring hides the shock of a period that holds most of the rows.
        seen = 1 - (self.weight**2).sum() / self.weight.sum() ** 2
        variance = (size - 1) * float(np.mean(cosines**2)) / seen
        return variance, max(min(terms, periods - 1), 1)


def shared_shocks(
    sample: Sample, times: Array, name: str, false_alarm: float, *, are_scores: bool
) -> Doubt | None:
    """Look for gaps that vary among periods by more than chance and a simple fault explain."""
    if not (known := np.isfinite(times)).all():
        sample, times = sample.take(known), times[known]
    if len(times) < _FEWEST_PERIODS or sample.outcome.all() or not sample.outcome.any():
        return None
    if (period := _periods(times)).max() + 1 < _FEWEST_PERIODS:
        return None
    series, declared = _series(sample, period, are_scores)
    if len(series.weight) < _FEWEST_PERIODS or series.pvalue() >= false_alarm:
        return None
    size, fault = len(series.weight), series.simple_fault()
    if size >= _MANY_PERIODS:
        # One odd period may come on top of another fault.
        gap = series.residual / series.weight
        odd = ((gap - fault) ** 2 * series.weight**2 / series.variance).argmax()
        fault[odd] = gap[odd]
    rest = series.minus(fault)
    if rest.pvalue(len(np.unique(fault)) if size >= _MANY_PERIODS else 2) >= false_alarm:
        return None
    if series.has_real_fault(rest):
        series = rest
    variance, df = series.long_run_variance()
    dispersion = float((series.residual**2).sum() / series.variance.sum())
    # The slowest cosines may be weak by chance, but shocks seldom cancel.
    effect = max(variance, dispersion * series.variance.sum()) / declared
    if effect < 1.2:
        return None
    spread = math.sqrt(max(dispersion - 1, 0) * series.variance.sum() / (series.weight**2).sum())
    reason = (
        f"The gap between outcomes and forecasts swings with {name} by more than chance allows, "
        f"about {points(spread)} points either way over {size:,} periods. Rows of one period seem "
        "to share their luck."
    )
    lasting = size >= _MANY_PERIODS and series.autocorrelation > 0.5
    periods = int(period.max()) + 1
    cure = _cure(name, times, df if lasting else periods if 5 * periods < sample.n else size)
    return Doubt("shared shocks", reason, cure, (name,), effect, df)


def _periods(times: Array) -> Ints:
    """Number the times in order. Moments count by the day or, if days are few, by the hour."""
    if times.dtype.kind == "M":
        days = times.astype("M8[D]").view(np.int64)
        ticks = days if np.ptp(days) >= _FEWEST_PERIODS else times.astype("M8[h]").view(np.int64)
    elif np.abs(times).max() >= 2**53 or not ((ticks := times.astype(np.int64)) == times).all():
        return distinct(times)[1]
    return distinct(ticks - ticks.min())[1]


def _series(sample: Sample, period: Ints, are_scores: bool) -> tuple[_Series, float]:
    """Sum residuals by period. Give too the variance of their total that the formulas assume."""
    forecast, weight = sample.forecast, sample.weight
    if are_scores:
        cuts = np.quantile(forecast, np.arange(1, _RANK_BINS) / _RANK_BINS, method="lower")
        bins, residual = cuts.searchsorted(forecast), sample.outcome.astype(np.float64)
    else:
        # Two bins for each doubling of the distance from 0 or 1.
        bins = (probability_keys(forecast) >> 51).clip(-24, 23) + 24
        residual = np.subtract(sample.outcome, forecast, dtype=np.float64)

    def weighted(values: Floats, by: Floats | None = weight) -> Floats:
        return values if by is None else values * by

    in_bin = np.maximum(np.bincount(bins, weight), 1e-300)
    residual -= (np.bincount(bins, weighted(residual)) / in_bin)[bins]
    squares = weighted(weighted(residual**2), sample.sampling_weight)
    expected = weighted((np.bincount(bins, squares) / in_bin)[bins])
    residual = weighted(residual)
    sums = [np.bincount(period, term) for term in (residual, weight, expected, squares)]
    declared = total = float(sums[3].sum())
    if total <= 0:
        return _Series(*np.empty((3, 0))), 0
    # Join sparse periods to their neighbours, until each has enough events.
    events = total**2 / inner(squares, squares if sample.cases is None else squares / sample.cases)
    most = min(events / _LEAST_EVENTS, _MOST_PERIODS)
    block = ((np.cumsum(sums[2]) - sums[2] / 2) * (most / total)).astype(np.intp)
    starts = run_starts(block)
    residuals, weights, expected, seen = (np.add.reduceat(part, starts) for part in sums)
    if sample.cluster is not None:
        cluster = distinct(sample.cluster)[1]
        clusters = int(cluster.max()) + 1
        pairs, pair = distinct(distinct(block)[1][period] * clusters + cluster)
        seen = np.bincount(pairs // clusters, np.bincount(pair, residual) ** 2)
        expected *= max(seen.sum() / total, 1)
        declared = max(float((np.bincount(cluster, residual) ** 2).sum()), total)
    # A period with no events would seem to have no variance, and one with many too little.
    variance = np.maximum(np.maximum(expected, seen), 1e-12 * total)
    return _Series(residuals, weights.astype(np.float64), variance), declared


def _cure(name: str, times: Array, spells: float) -> str:
    """Name clusters that cut the times into about so many spells, each longer than a shock."""
    if times.dtype.kind == "i" or len(np.unique(times)) <= spells:
        return cluster_cure([name])
    if times.dtype.kind == "M":
        days = np.ptp(times) / np.timedelta64(1, "D") / spells
        form = next(form for least, form in _CALENDAR if days >= least)
        cut = f"strftime({as_sql(name)}, '{form}')"
    else:
        cut = f"floor({as_sql(name)} / {float(f'{np.ptp(times) / spells:.1g}'):g})"
    return f"Run it again with --cluster {shell_word(cut)} (in Python, give cluster= such periods)."

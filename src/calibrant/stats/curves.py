"""Reliability curves with their uncertainty: binned, isotonic, smooth and cumulative.

The isotonic curve is the CORP diagram (Dimitriadis et al.) with a consistency band, the smooth one
a Nadaraya-Watson regression with the normal reference bandwidth, and the cumulative one the plot
of cumulative differences (Arrieta-Ibarra et al.).

References
----------
Dimitriadis, Gneiting and Jordan (2021). Stable reliability diagrams for probabilistic classifiers.
    PNAS 118.
Arrieta-Ibarra, Gujral, Tannen, Tygert and Xu (2022). Metrics of calibration for probabilistic
    predictions. Journal of Machine Learning Research 23.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy.optimize import isotonic_regression

from calibrant.core.arrays import Floats, Ints, inner, logit, sigmoid
from calibrant.core.result import Result
from calibrant.stats.bins import as_starts, first_at_least
from calibrant.stats.cells import CellTally
from calibrant.stats.hypothesis_tests import path_variance
from calibrant.stats.residuals import Gaps, Residuals
from calibrant.stats.tails import ALPHA, clopper_pearson, critical_value, t_inflation

Kind: TypeAlias = Literal["binned", "isotonic", "smooth", "cumulative"]
Axis: TypeAlias = Literal["probability", "logit"]

_BARS = 40
# The logit axis ends here, at about one in a million; forecasts beyond are drawn at its end.
LOGIT_LIMIT = 14.0

_DRAWN_CELLS = 256
_SMOOTHED_CELLS = 128
# So many draws lie on or beyond each edge of a simulated band: 199 in all, at 95%.
_DRAWS_BEYOND = 5


@dataclass(frozen=True)
class Band(Result):
    """What the shaded range around a curve means.

    Attributes
    ----------
    meaning : {"confidence", "consistency"}
        A confidence band holds the true curve. A consistency band holds the curve that calibrated
        forecasts would draw.
    scope : {"simultaneous", "pointwise"}
        Whether it does so everywhere at once, or at each place alone.
    level : float
        The chance that it does.
    """

    meaning: Literal["confidence", "consistency"]
    scope: Literal["simultaneous", "pointwise"]
    level: float = 0.95


@dataclass(frozen=True, eq=False)
class Histogram(Result):
    """The distribution of the forecasts.

    Attributes
    ----------
    edges : ndarray of shape (n_bars + 1,)
        Probabilities that are evenly spaced on the curve's axis.
    shares : ndarray of shape (n_bars,)
        The weighted share of the cases between each pair of edges.
    """

    edges: Floats
    shares: Floats


@dataclass(frozen=True, eq=False)
class Curve(Result):
    """Event rates against forecasts, within a band.

    Attributes
    ----------
    kind : {"binned", "isotonic", "smooth", "cumulative"}
        How the curve was estimated.
    x : ndarray of shape (n_points,)
        Mean forecasts. For a cumulative curve, the share of cases in order of their forecast.
    y : ndarray of shape (n_points,)
        Event rates. For a cumulative curve, the running sum of outcome less forecast, divided by
        the weight of all cases.
    low, high : ndarray of shape (n_points,)
        The edges of the band.
    band : Band
        What the band means.
    n : int
        The number of cases.
    cases : ndarray of shape (n_points,) or None
        For a binned curve, the number of cases in each bin.
    smallest, largest : ndarray of shape (n_points,) or None
        For a binned curve, the lowest and highest forecast in each bin. A cumulative curve has
        `largest` alone: the forecast reached at each point.
    axis : {"probability", "logit"}
        The scale to draw it on. `x` and `y` are never logits.
    histogram : Histogram or None
        The distribution of the forecasts.
    top_label : bool
        Whether the forecast is the likeliest class's probability, and the event that this class
        occurred.
    """

    kind: Kind
    x: Floats
    y: Floats
    low: Floats
    high: Floats
    band: Band
    n: int
    cases: Floats | None = None
    smallest: Floats | None = None
    largest: Floats | None = None
    axis: Axis = "probability"
    histogram: Histogram | None = None
    top_label: bool = False


def natural_axis(tally: CellTally) -> Axis:
    """Choose logits when most forecasts would crowd into the ends of a plain axis."""
    crowded = (tally.forecast < 0.05) | (tally.forecast > 0.95)
    certain = (tally.forecast == 0) | (tally.forecast == 1)
    return "logit" if inner(tally.weight, crowded & ~certain) > 0.6 * tally.total else "probability"


def position(forecast: Floats, axis: Axis) -> Floats:
    return logit(forecast).clip(-LOGIT_LIMIT, LOGIT_LIMIT) if axis == "logit" else forecast


def histogram(tally: CellTally, axis: Axis) -> Histogram:
    edges = np.arange(_BARS + 1) / _BARS
    if axis == "logit":
        low, high = position(tally.forecast[[0, -1]], axis)
        edges = sigmoid(np.linspace(np.floor(low), np.floor(high) + 1, _BARS + 1))
    below = first_at_least(tally.forecast, edges[1:-1], tally.rounding)
    running = np.where(below > 0, tally.cumulative_weight[below - 1], 0)
    return Histogram(edges, np.diff(running, prepend=0, append=tally.total).clip(0) / tally.total)


def fine_starts(tally: CellTally, size: int) -> Ints:
    """Cut a tally into a few times `size` cells at most, narrow in weight and in logits alike."""
    cells = len(tally.forecast)
    if cells <= size:
        return np.arange(cells)
    low, high = position(tally.forecast[[0, -1]], "logit")
    even = np.searchsorted(tally.forecast, sigmoid(np.linspace(low, high, size // 2)))
    return as_starts(np.append(tally.starts(size, "mass"), even), cells)


def curve_of(
    kind: Kind, residuals: Residuals, gaps: Gaps, axis: Axis, alpha: float = ALPHA
) -> Curve:
    match kind:
        case "binned":
            curve = binned_curve(residuals.tally, gaps, alpha, simultaneous=True)
        case "isotonic":
            curve = isotonic_curve(residuals, gaps, alpha)
        case "smooth":
            curve = smooth_curve(residuals, axis, alpha)
        case "cumulative":
            curve = cumulative_curve(residuals, gaps, alpha)
    return replace(curve, axis=axis, histogram=histogram(residuals.tally, axis))


def binned_curve(
    tally: CellTally, gaps: Gaps, alpha: float = ALPHA, *, simultaneous: bool
) -> Curve:
    """Give each bin's event rate an exact interval, corrected for all bins if `simultaneous`."""
    low, high = gaps.rate_bounds(alpha / 2 / (len(gaps.starts) if simultaneous else 1))
    cases = gaps.weight.copy()
    if tally.moments is not None:
        cases = np.add.reduceat(tally.moments[0], gaps.starts, axis=1).sum(axis=0)
    return Curve(
        "binned",
        x=gaps.mean_forecast,
        y=gaps.rate,
        low=low,
        high=high,
        band=Band("confidence", "simultaneous" if simultaneous else "pointwise", 1 - alpha),
        n=tally.n,
        cases=cases,
        smallest=tally.forecast[gaps.starts],
        largest=tally.forecast[np.concatenate([gaps.starts[1:], [0]]) - 1],
    )


def isotonic_curve(residuals: Residuals, coarse: Gaps, alpha: float) -> Curve:
    """Draw the best rising fit, inside the range of fits that right forecasts would give.

    Cells are resampled rather than rows, each with as many cases as its weights and clusters are
    worth. `coarse` holds the wider bins in which the effect of clusters was measured.
    """
    tally = residuals.tally
    starts = fine_starts(tally, _DRAWN_CELLS)
    cells = tally.pooled(starts)
    parent = np.searchsorted(coarse.starts, starts, side="right") - 1
    unit = residuals.binned(starts).unit * coarse.design_effect[parent]
    effective_sample_size = cells.weight / unit
    forecast = cells.forecast.clip(0, 1)

    # A fixed seed keeps the band the same from run to run.
    rng = np.random.default_rng(0)
    draws = math.ceil(2 * _DRAWS_BEYOND / alpha - 1e-6) - 1
    # A cell worth 0.3 of a case holds one in three draws of ten, and is empty in the rest.
    cases = (
        effective_sample_size + 1e-9 + rng.random((draws, len(effective_sample_size))) * (1 - 2e-9)
    ).astype(np.int64)
    rates = np.where(cases > 0, rng.binomial(cases, forecast) / cases.clip(1), forecast)
    weights = (cases + 1e-9) * unit
    # Lifting each draw above the one before lets a single call fit them all, each on its own.
    lift = 2.0 * np.arange(draws)[:, None]
    lifted = isotonic_regression((rates + lift).ravel(), weights=weights.ravel()).x
    fits = np.sort(lifted.reshape(rates.shape) - lift, axis=0)
    low, high = fits[[_DRAWS_BEYOND - 1, -_DRAWS_BEYOND]].round(12).clip(0, 1)

    fit = isotonic_regression(cells.events / cells.weight, weights=cells.weight).x
    return Curve(
        "isotonic", forecast, fit, low, high, Band("consistency", "pointwise", 1 - alpha), tally.n
    )


def smooth_curve(residuals: Residuals, axis: Axis, alpha: float) -> Curve:
    """Average forecasts and outcomes under one moving Gaussian kernel.

    Plotting one average against the other keeps right forecasts on the diagonal, even at the ends.
    """
    tally = residuals.tally
    gaps = residuals.binned(fine_starts(tally, _SMOOTHED_CELLS))
    place = position(gaps.mean_forecast, axis)
    spread = np.sqrt(np.cov(place, aweights=gaps.weight, bias=True))
    bandwidth = max(1.06 * spread * residuals.whole.effective_sample_size[0] ** -0.2, 1e-9)
    kernel = np.exp(-(((place[:, None] - place) / bandwidth) ** 2) / 2)

    weight = kernel @ gaps.weight
    x, y = ((kernel @ sums / weight).clip(0, 1) for sums in (gaps.predicted, gaps.observed))
    # The number of independent cases whose plain mean would be as precise.
    cases = weight**2 / gaps.variance_of(kernel, gaps.unit * gaps.weight)
    low, high = clopper_pearson(
        y, cases / t_inflation(alpha / 2, gaps.dependence.df) ** 2, alpha / 2
    )
    return Curve("smooth", x, y, low, high, Band("confidence", "pointwise", 1 - alpha), tally.n)


def cumulative_curve(residuals: Residuals, gaps: Gaps, alpha: float) -> Curve:
    """Draw the running sum of outcome less forecast, inside the range that chance gives it."""
    tally = residuals.tally
    path = residuals.cumulative_differences()
    ends = np.array([len(tally.forecast), path.argmin(), path.argmax()])
    kept = np.union1d(fine_starts(tally, _DRAWN_CELLS), ends)
    last_cell = (kept - 1).clip(0)

    # By reflection, a random walk passes a bound twice as often as it ends beyond it. The second
    # term is Bernstein's allowance for sums made of few surprises.
    z = float(critical_value(alpha / 4, gaps.dependence.df))
    allowance = z**2 * residuals.contrast().jump / 6
    half_width = (allowance + math.sqrt(allowance**2 + z**2 * path_variance(gaps))) / tally.total
    return Curve(
        "cumulative",
        x=np.where(kept > 0, tally.cumulative_weight[last_cell] / tally.total, 0),
        y=path[kept] / tally.total,
        low=np.full(len(kept), -half_width),
        high=np.full(len(kept), half_width),
        band=Band("consistency", "simultaneous", 1 - alpha),
        n=tally.n,
        largest=tally.forecast[last_cell],
    )

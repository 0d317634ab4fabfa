"""What acting is worth at every threshold: net benefit, and the Murphy diagram."""

from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Array, Column, Floats, as_array, as_floats, as_vector
from calibrant.core.errors import InputError
from calibrant.core.result import Result
from calibrant.data.dataset import Arguments
from calibrant.data.sample import Sample
from calibrant.kinds.reading import read_dataset
from calibrant.stats.bins import as_starts, first_at_least
from calibrant.stats.cells import in_order

_STEPS = 100


@dataclass(frozen=True, eq=False)
class NetBenefit(Result):
    """One entry for each of `thresholds`. Acting on none has a net benefit of 0.

    `murphy` is the mean cost when acting in vain costs t and a miss 1 - t. Twice its integral over
    t is the Brier score (Ehm, Gneiting, Jordan, Krüger 2016).
    """

    n: int
    thresholds: Floats
    value: Floats
    of_all: Floats
    murphy: Floats
    murphy_of_base_rate: Floats


def net_benefit(
    y_true: Column,
    y_prob: Column,
    thresholds: Column | None = None,
    *,
    sample_weight: Column | None = None,
    count: Column | None = None,
    positive: object = None,
) -> NetBenefit:
    """Return the decision curve: what acting is worth at each threshold, with no costs stated.

    For acting when p >= t, with TP true and FP false positives among n cases, it is::

        (TP - FP * t / (1 - t)) / n

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, 2)
        What happened: a label for each row, or one-hot rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, 2)
        The probability of the event, or a column for each of the two classes.
    thresholds : float or array-like of shape (n_thresholds,), default=None
        From 0 to below 1. By default 0, 0.01, ..., 0.99.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say.

    Returns
    -------
    curve : NetBenefit
        For each of its `thresholds`: the net benefit as `value`, that of acting on all as `of_all`,
        and the Murphy diagram as `murphy` and `murphy_of_base_rate`. `n` counts the cases.

    See Also
    --------
    decide : The rule for stated costs, and whether it pays.

    References
    ----------
    Vickers and Elkin (2006). Decision curve analysis: a novel method for evaluating prediction
        models. Medical Decision Making 26.
    Ehm, Gneiting, Jordan and Krüger (2016). Of quantiles and expectiles: consistent scoring
        functions, Choquet representations and forecast rankings. Journal of the Royal Statistical
        Society B 78.

    Examples
    --------
    >>> net_benefit([1, 0, 1, 0], [0, 0.2, 0.8, 0.1], [0, 0.5]).value
    array([0.5 , 0.25])
    """
    rows = read_dataset(Arguments(y_true, y_prob, sample_weight, count, positive=positive))
    rows.require("one event")
    rows.require("rule")
    grid = grid_to(1.0)
    if thresholds is not None:
        listed = as_vector(np.atleast_1d(as_array(thresholds, "thresholds")), "thresholds")
        grid = as_floats(listed, "thresholds").astype(np.float64)
    if not (len(grid) and ((grid >= 0) & (grid < 1)).all()):
        raise InputError("thresholds must hold one or more numbers from 0 to below 1.")
    return benefit_of(in_order(rows.target)[0], grid)


def benefit_of(ordered: Sample, thresholds: Floats) -> NetBenefit:
    events, misses = (
        mean_from(ordered, marked, np.append(thresholds, 0))
        for marked in (ordered.outcome, ~ordered.outcome)
    )
    rate, odds = events[-1], thresholds / (1 - thresholds)
    value, of_all = events[:-1] - misses[:-1] * odds, rate - (1 - rate) * odds
    murphy, flat = ((1 - thresholds) * (rate - found) for found in (value, of_all.clip(0)))
    return NetBenefit(ordered.n, thresholds, value, of_all, murphy, flat)


def mean_from(ordered: Sample, values: Array, thresholds: Floats) -> Floats:
    """Average `values` over all rows, counting as 0 those below each threshold."""
    weight = ordered.weight
    forecast = ordered.forecast.astype(np.float64, copy=False)
    firsts = first_at_least(forecast, thresholds, ordered.rounding)
    starts = as_starts(firsts, len(values))
    weighted = values if weight is None else values * weight
    between = np.add.reduceat(weighted, starts, dtype=np.float64)
    reached = sums_from_each(between)[np.searchsorted(starts, firsts)]
    return np.asarray(reached / (len(values) if weight is None else weight.sum()))


def sums_from_each(values: Array) -> Floats:
    """Sum from each place to the end, the place past the end included."""
    sums = np.zeros(len(values) + 1)
    np.cumsum(values[::-1], dtype=np.float64, out=sums[-2::-1])
    return sums


def grid_to(reach: float) -> Floats:
    """Space thresholds evenly from 0 to below the first round number that is at least `reach`."""
    tops = (step / 10**power for power in range(6, -1, -1) for step in (1, 2, 5))
    top = next(top for top in tops if top >= min(reach, 1))
    return np.linspace(0, top, _STEPS, endpoint=False).round(12)

"""Isotonic regression, and the inductive Venn-Abers predictors that are built on it."""

from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.preprocessing import from_logits
from calibrant.core.arrays import Column, Floats, Ints, blockwise
from calibrant.data.dataset import Dataset
from calibrant.data.forecasts import Scale, stated_forecasts
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, EachClass, Ramp, Stairs
from calibrant.stats.cells import CellTally
from calibrant.stats.decomposition import isotonic_starts

# Forecasts this close are one: other machines round a softmax differently in its last digits.
_SAME = 1e-13


class IsotonicCalibrator(Calibrator):
    """Isotonic regression: the best non-decreasing fit.

    Among non-decreasing f, with tied forecasts pooled, it minimises::

        sum((f(p) - y) ** 2)

    It is linear between the blocks of equal value, and flat beyond the ends.
    Many classes are fitted one against the rest, and each row is then renormalised.

    Parameters
    ----------
    scale : {"probability", "logit", "score"}, default="probability"
        What the forecasts are. A score is any real number that rises with the probability.
    centred : bool, default=False
        Draw the lines between the blocks' centres instead, so that a block is no longer a tie.
    bounded : bool, default=True
        Keep outputs off 0 and 1. An end block with one outcome would otherwise make the log loss
        on new rows infinite.

    Attributes
    ----------
    fitted_ : Fitted
        The map as plain steps, which a `Policy` saves and exports.

    References
    ----------
    Zadrozny and Elkan (2002). Transforming classifier scores into accurate multiclass probability
        estimates. KDD.
    Oron and Flournoy (2017). Centered isotonic regression: point and interval estimation for
        dose-response studies. Statistics in Biopharmaceutical Research 9.

    Examples
    --------
    >>> IsotonicCalibrator(scale="score").fit([1, 1, 1, 2], [1, 1, 0, 0]).transform([0, 1.5])
    array([0.5, 0.5])
    """

    method = "isotonic"

    def __init__(
        self, *, scale: Scale = "probability", centred: bool = False, bounded: bool = True
    ) -> None:
        super().__init__(scale=scale)
        self.centred = centred
        self.bounded = bounded

    def _fit_binary(self, rows: Binary) -> Chain:
        tally = rows.tally
        starts = isotonic_starts(tally)
        weight = np.add.reduceat(tally.weight, starts)
        rates = np.add.reduceat(tally.events, starts) / weight
        if self.bounded:
            rates = _bounded(rates, weight)
        if self.centred:
            # The outermost lines run on to the ends of the scale, or of the data.
            ends = np.array([0.0, 1.0]) if rows.scale == "probability" else tally.forecast[[0, -1]]
            centres = tally.pooled(starts).forecast.clip(tally.forecast[starts], ends[1])
            knots = np.concatenate([centres, ends])
            values = np.concatenate([rates, [rates[0] / 2, (1 + rates[-1]) / 2]])
        else:
            knots = tally.forecast[np.concatenate([starts, np.append(starts[1:], 0) - 1])]
            values = np.tile(rates, 2)
        knots, first = np.unique(knots, return_index=True)
        return Chain((Ramp(knots, values[first]),))


def _bounded(rates: Floats, weight: Floats) -> Floats:
    """Move the end blocks off 0 and 1, but never more than halfway to their neighbours."""
    smoothed = smoothed_rates(rates, weight)
    if len(rates) > 1:
        smoothed[0] = min(smoothed[0], (rates[0] + rates[1]) / 2)
        smoothed[-1] = max(smoothed[-1], (rates[-2] + rates[-1]) / 2)
    return smoothed


def smoothed_rates(rates: Floats, weight: Floats) -> Floats:
    """Give a bin with one outcome half a case of the other (Jeffreys' prior)."""
    margin = 0.5 / (weight + 1)
    return np.where(rates <= 0, margin, np.where(rates >= 1, 1 - margin, rates))


class VennAbersCalibrator(Calibrator):
    """The inductive Venn-Abers predictor: isotonic regression under both outcomes of a new row.

    With p0 as the isotonic fit at the new row if it were a non-event, and p1 if it were an event,
    `interval` gives the pair and `transform` gives::

        p1 / (1 - p0 + p1)

    Many classes are fitted one against the rest, and each row is then renormalised.

    Parameters
    ----------
    scale : {"probability", "logit", "score"}, default="probability"
        What the forecasts are. A score is any real number that rises with the probability.

    Attributes
    ----------
    fitted_ : Fitted
        The map as plain steps, which a `Policy` saves and exports.

    References
    ----------
    Vovk, Petej and Fedorova (2015). Large-scale probabilistic predictors with and without
        guarantees of validity. NeurIPS.

    Examples
    --------
    >>> VennAbersCalibrator().fit([0.5] * 4, [0, 1, 0, 1]).interval([0.5])
    (array([0.4]), array([0.6]))
    """

    method = "venn-abers"

    def fit_rows(self, rows: Dataset) -> Self:
        self._bounds: list[tuple[Stairs, Stairs]] = []
        return super().fit_rows(rows)

    def interval(self, y_prob: Column) -> tuple[Floats, Floats]:
        """Return p0 and p1: for the event or, with many classes, for each against the rest.

        The width shows how much one more row could move the fit. It is no confidence interval.

        Parameters
        ----------
        y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
            Forecasts on the calibrator's `scale`.

        Returns
        -------
        p0, p1 : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The isotonic fit with the row added as a non-event, and as an event.
        """
        check_is_fitted(self)
        fitted = self.fitted_
        if not fitted.classes:
            values = stated_forecasts(fitted.like.aligned(y_prob)[0], fitted.scale).astype(
                np.float64
            )
            return self._bounds[0][0](values), self._bounds[0][1](values)
        prefix = from_logits(fitted.scale)
        low, high = (
            replace(fitted, chain=prefix.then(EachClass(tuple(Chain((s,)) for s in side))))
            for side in zip(*self._bounds, strict=True)
        )
        return low.transform(y_prob), high.transform(y_prob)

    def _fit_unseen(self, rows: Binary) -> Chain:
        return self._fit_binary(rows)

    def _fit_binary(self, rows: Binary) -> Chain:
        tally = rows.tally
        mirrored = replace(tally, weight=tally.weight[::-1], events=tally.misses[::-1])
        # At a forecast that was seen, p1 has the value below it and p0 the value above.
        reach = np.abs(tally.forecast) * _SAME + 1e-300
        high = _compact(tally.forecast + reach, _with_one_more_event(tally))
        low = _compact(tally.forecast - reach, 1 - _with_one_more_event(mirrored)[::-1])
        self._bounds.append((low, high))
        edges = np.union1d(low.edges, high.edges)
        p0, p1 = (bound(np.append(-np.inf, edges)) for bound in (low, high))
        return Chain((Stairs(edges, p1 / (1 - p0 + p1)),))


def _with_one_more_event(tally: CellTally) -> Floats:
    """Return the isotonic fit at an event added just before each cell, and after the last.

    The block that holds it starts at some earlier boundary, and ends at whichever corner of the
    cumulative diagram's lower hull gives the least rate. Bisection finds all those corners at once.
    """
    weight, events = (np.append(0, np.cumsum(part)) for part in (tally.weight, tally.events))
    corners = np.append(isotonic_starts(tally), len(tally.weight))

    def least_rate(start: Ints) -> Floats:
        weight_before, events_before = weight[start], events[start]

        def rate_to(corner: Ints, rows: Ints | slice) -> Floats:
            end = corners[corner]
            gained = events[end] - events_before[rows] + 1
            return np.asarray(gained / (weight[end] - weight_before[rows] + 1))

        first = np.searchsorted(corners, start, side="right")
        last, stride = np.full(len(start), len(corners) - 1), 0
        # One event moves the fit little, so the search starts with the nearest corners.
        while len(rows := np.flatnonzero(first < last)):
            probe = np.minimum(first[rows] + stride, (first[rows] + last[rows]) // 2)
            falling = rate_to(probe + 1, rows) < rate_to(probe, rows)
            first[rows[falling]], last[rows[~falling]] = probe[falling] + 1, probe[~falling]
            stride = min(2 * stride + 1, len(corners))
        return rate_to(first, slice(None))

    rates = blockwise(least_rate, np.arange(len(tally.weight)))
    return np.append(np.maximum.accumulate(rates).clip(max=1), 1)


def _compact(edges: Floats, values: Floats) -> Stairs:
    changes = values[1:] != values[:-1]
    return Stairs(edges[changes], values[np.append(True, changes)])

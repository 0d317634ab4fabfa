"""The correction for a changed base rate."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.preprocessing import from_logits, smoothed_events, to_logits
from calibrant.core.arrays import Column, Floats, as_array, as_floats
from calibrant.core.errors import InputError, require_choice
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.forecasts import Scale
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.steps import Affine, Chain, Line, Logs, Sigmoid, Softmax
from calibrant.stats.label_shift import class_rates, event_rate
from calibrant.stats.logistic import fit_logistic

_MAX_ITERATIONS = 1_000


class PriorShiftCalibrator(Calibrator):
    """Multiply the odds by one factor for each class, as a change of base rate does (Elkan 2001).

    It assumes label shift: each class's cases look as they did, and only their numbers changed.

    Parameters
    ----------
    event_weight
        How much more an event counted in training than a non-event, which this undoes: 10 if a
        tenth of the non-events were kept, or if the class weights were 10 to 1.
    source_rate, target_rate
        The event's rate that the forecasts assume, and the true one; for many classes, one each.
        Without `target_rate` it is taken from the labels or, if `fit` gets none, estimated from the
        forecasts by EM. `rate_` then holds that estimate, for one event with its interval.

    Examples
    --------
    >>> PriorShiftCalibrator(event_weight=9).fit([0.5]).transform([0.5]).round(6)
    array([0.1])
    """

    method = "prior-shift"
    _needs_labels = False

    def __init__(
        self,
        *,
        scale: Scale = "probability",
        event_weight: float | None = None,
        source_rate: Any = None,
        target_rate: Any = None,
    ) -> None:
        super().__init__(scale=scale)
        self.event_weight = event_weight
        self.source_rate = source_rate
        self.target_rate = target_rate

    def fit(
        self,
        y_prob: Column,
        y_true: Column | None = None,
        sample_weight: Column | None = None,
        **options: Any,
    ) -> Self:
        """Fit on new forecasts, with their labels or without."""
        require_choice("scale", self.scale, ("probability", "logit"))
        if y_true is not None:
            return super().fit(y_prob, y_true, sample_weight, **options)
        rows = self._read(Arguments(None, y_prob, sample_weight, **options))
        if self.event_weight is not None or self.target_rate is not None:
            self.fit_rows(rows)
        else:
            self.fitted_ = self._estimating(rows).fit_rows(rows).fitted_
        # No label was used, so auditing these same rows later is no leak.
        self.fitted_ = replace(self.fitted_, sketch=None)
        return self

    def _estimating(self, rows: Dataset) -> "PriorShiftCalibrator":
        """Return the calibrator whose target is the rate that the forecasts themselves suggest."""
        if self.source_rate is None:
            raise InputError(
                "Without labels, give event_weight, or the source_rate that the model was "
                "calibrated at."
            )
        source, p = _rates(self.source_rate, "source_rate", rows), _probabilities(rows)
        weight = np.ones(len(p)) if rows.weight is None else rows.weight
        self.rate_: Any
        if rows.classes:
            self.rate_ = target = class_rates(p, weight, source)
        else:
            self.rate_ = event_rate(p[:, 1], weight, float(source[1]))
            estimate = source[1] if math.isnan(self.rate_.value) else self.rate_.value
            target = np.array([1 - estimate, estimate])
        # Half a case for each class keeps an estimate of 0 from ruling that class out.
        target = (target * rows.total + 0.5) / (rows.total + len(target) / 2)
        return PriorShiftCalibrator(scale=self.scale, source_rate=source, target_rate=target)

    def _fit_binary(self, rows: Binary) -> Chain:
        link, tally = to_logits(rows), rows.tally
        if (stated := self._stated(rows)) is not None:
            shift = float(stated[1] - stated[0])
        else:
            level, logits = np.ones((1, len(tally.weight))), link(tally.forecast)
            fit = fit_logistic(level, smoothed_events(tally), tally.weight, logits)
            shift = float(fit.coefficients[0])
        return link.then(Line(1.0, shift), Sigmoid())

    def _fit_multiclass(self, rows: Multiclass) -> Chain:
        stated = self._stated(rows)
        bias = _matching_bias(rows) if stated is None else stated
        link = from_logits(rows.scale)
        return link.then(Logs(1e-300), Affine(np.ones(len(bias)), bias), Softmax())

    def _stated(self, rows: Dataset) -> Floats | None:
        """Return each class's log factor, if the parameters give it."""
        if self.event_weight is not None:
            alone = self.source_rate is None and self.target_rate is None and not rows.classes
            if not (
                alone and isinstance(self.event_weight, Real) and 0 < self.event_weight < 1e300
            ):
                raise InputError(
                    "event_weight must be a number above 0, for one event and without rates; "
                    f"got {self.event_weight!r}."
                )
            return np.array([0, -math.log(self.event_weight)])
        if self.target_rate is None:
            return None
        if self.source_rate is None:
            raise InputError("Give the source_rate too: the rate that the model was calibrated at.")
        target = _rates(self.target_rate, "target_rate", rows)
        return np.asarray(np.log(target / _rates(self.source_rate, "source_rate", rows)))


def _rates(given: Any, name: str, rows: Dataset) -> Floats:
    rates = as_floats(np.atleast_1d(as_array(given, name)), name).astype(np.float64)
    if rates.shape == (1,):
        rates = np.array([1 - rates[0], rates[0]])
    size = len(rows.classes) or 2
    if rates.shape != (size,) or not rates.min() > 0 or abs(rates.sum() - 1) > 0.01:
        wanted = f"{size} rates above 0 that sum to 1" if rows.classes else "a rate between 0 and 1"
        raise InputError(f"{name} must be {wanted}; got {given!r}.")
    return rates


def _probabilities(rows: Dataset) -> Floats:
    values = rows.forecast.astype(np.float64)
    probabilities = rows.unchanged(values)
    return (
        probabilities
        if probabilities.ndim == 2
        else np.column_stack([1 - probabilities, probabilities])
    )


def _matching_bias(rows: Dataset) -> Floats:
    """Scale the classes in turn until each is forecast as often as it happened."""
    p = _probabilities(rows).clip(1e-12)
    weight = np.ones(len(p)) if rows.weight is None else rows.weight
    # One imagined case for each class, under an even forecast, keeps an absent class alive.
    wanted = np.bincount(rows.outcome, weight, p.shape[1]) + 1
    factors = np.ones(p.shape[1])
    for _ in range(_MAX_ITERATIONS):
        change = wanted / (factors * ((weight / (p @ factors)) @ p + p.shape[1] / factors.sum()))
        factors *= change
        if np.abs(change - 1).max() < 1e-10:
            break
    return np.log(factors)

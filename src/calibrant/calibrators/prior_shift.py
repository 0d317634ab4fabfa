"""The correction for a changed base rate."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.preprocessing import from_logits, smoothed_events, to_logits
from calibrant.core.arrays import Column, Floats, as_array, as_floats
from calibrant.core.errors import InputError, require_choice
from calibrant.core.result import Estimate
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.forecasts import Scale
from calibrant.data.frames import Columns
from calibrant.data.labels import Labels
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.steps import Affine, Chain, Line, Logs, Sigmoid, Softmax
from calibrant.stats.label_shift import class_rates, event_rate
from calibrant.stats.logistic import fit_logistic

_MAX_ITERATIONS = 1_000
_BAD_EVENT_WEIGHT = (
    "event_weight must be a number above 0, for one event and without rates; got {!r}."
)


class PriorShiftCalibrator(Calibrator):
    """The correction for a changed base rate: one factor for each class.

    Each class's probability becomes, before the row is renormalised::

        p * target_rate / source_rate

    It assumes label shift: each class's cases look as they did, and only their numbers changed.
    Given labels, and neither `event_weight` nor `target_rate`, the factors are fitted to them.

    Parameters
    ----------
    scale : {"probability", "logit"}, default="probability"
        What the forecasts are.
    event_weight : float, default=None
        How much more an event counted in training than a non-event, which this undoes: 10 if a
        tenth of the non-events were kept, or if the class weights were 10 to 1. It is for one
        event, and takes the place of both rates.
    source_rate : float or array-like of shape (n_classes,), default=None
        The rate of the event, or of each class, that the forecasts assume.
    target_rate : float or array-like of shape (n_classes,), default=None
        The true rate. If `fit` gets no labels either, it is estimated from the forecasts by EM.

    Attributes
    ----------
    rate_ : Estimate or ndarray of shape (n_classes,)
        The target rate, only where EM estimated it. One event's comes with its 95% interval.
    fitted_ : Fitted
        The map as plain steps, which a `Policy` saves and exports.

    References
    ----------
    Elkan (2001). The foundations of cost-sensitive learning. IJCAI.
    Saerens, Latinne and Decaestecker (2002). Adjusting the outputs of a classifier to new a priori
        probabilities: a simple procedure. Neural Computation 14.

    Examples
    --------
    >>> PriorShiftCalibrator(event_weight=9).fit([0.5]).transform([0.5]).round(6)
    array([0.1])
    """

    method = "prior-shift"
    _needs_labels = False
    rate_: Estimate | Floats

    def __init__(
        self,
        *,
        scale: Scale = "probability",
        event_weight: float | None = None,
        source_rate: ArrayLike | None = None,
        target_rate: ArrayLike | None = None,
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
        *,
        count: Column | None = None,
        cluster: Columns | None = None,
        classes: Labels = None,
        positive: object = None,
    ) -> Self:
        """Fit on new forecasts, with their labels or without.

        Parameters
        ----------
        y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
            The forecast of the event, or a column for each class. Two columns are one event.
        y_true : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
            What happened: a label for each row, or one-hot rows. Without it, `event_weight` or
            `source_rate` is needed.
        sample_weight : array-like of shape (n_samples,), default=None
            Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
        count : array-like of shape (n_samples,), default=None
            The number of identical cases that each row stands for. The fit is that on so many
            repeated rows, so more cases overrule a prior further, which larger weights do not.
        cluster : array-like, data frame or dict of columns, default=None
            Rows that agree in these columns may depend on each other, and then count for less.
        classes : sequence of labels, default=None
            The class of each column. By default their names say, or else the sorted labels.
        positive : label, default=None
            The label of the event, where labels such as 0/1 or yes/no do not say.

        Returns
        -------
        self : object
            The fitted calibrator.
        """
        require_choice("scale", self.scale, ("probability", "logit"))
        arguments = Arguments(y_true, y_prob, sample_weight, count, cluster, positive, classes)
        self.fit_rows(self._read(arguments))
        if y_true is None:
            # No label was used, so auditing these same rows later is no leak.
            self.fitted_ = replace(self.fitted_, sketch=None)
        return self

    def _fit_binary(self, rows: Binary) -> Chain:
        link, tally = to_logits(rows), rows.tally
        if (factor := self.event_weight) is not None:
            is_alone = self.source_rate is None and self.target_rate is None
            if not (is_alone and isinstance(factor, Real) and 0 < factor < 1e300):
                raise InputError(_BAD_EVENT_WEIGHT.format(factor))
            shift = -math.log(factor)
        elif self._follows_labels(rows):
            level, logits = np.ones((1, len(tally.weight))), link(tally.forecast)
            fit = fit_logistic(level, smoothed_events(tally), tally.weight, logits)
            shift = float(fit.coefficients[0])
        else:
            other, own = self._log_ratios(rows, 2, self._estimate_event).tolist()
            shift = own - other
        return link.then(Line(1.0, shift), Sigmoid())

    def _fit_multiclass(self, rows: Multiclass) -> Chain:
        if self.event_weight is not None:
            raise InputError(_BAD_EVENT_WEIGHT.format(self.event_weight))
        if self._follows_labels(rows):
            bias = _matching_bias(rows)
        else:
            bias = self._log_ratios(rows, len(rows.classes), self._estimate_classes)
        link = from_logits(rows.scale)
        return link.then(Logs(1e-300), Affine(np.ones(len(bias)), bias), Softmax())

    def _follows_labels(self, rows: Dataset) -> bool:
        return self.target_rate is None and rows.known is None

    def _log_ratios(
        self, rows: Dataset, size: int, estimate: Callable[[Floats, Floats, Floats], Floats]
    ) -> Floats:
        """Return the log of each class's target rate, given or estimated, over its source rate."""
        if self.source_rate is None:
            raise InputError(
                "Without labels, give event_weight, or the source_rate that the model was "
                "calibrated at."
                if self.target_rate is None
                else "Give the source_rate too: the rate that the model was calibrated at."
            )
        source = _rates(self.source_rate, "source_rate", size)
        if self.target_rate is not None:
            target = _rates(self.target_rate, "target_rate", size)
        else:
            # Half a case for each class keeps an estimate of 0 from ruling that class out.
            found = estimate(*_probabilities_and_weights(rows), source)
            target = (found * rows.total + 0.5) / (rows.total + size / 2)
        return np.asarray(np.log(target / source))

    def _estimate_event(self, p: Floats, weight: Floats, source: Floats) -> Floats:
        self.rate_ = rate = event_rate(p, weight, float(source[1]))
        return source if math.isnan(rate.value) else np.array([1 - rate.value, rate.value])

    def _estimate_classes(self, p: Floats, weight: Floats, source: Floats) -> Floats:
        self.rate_ = rates = class_rates(p, weight, source)
        return rates


def _rates(given: ArrayLike, name: str, size: int) -> Floats:
    rates = as_floats(np.atleast_1d(as_array(given, name)), name).astype(np.float64)
    if rates.shape == (1,):
        rates = np.array([1 - rates[0], rates[0]])
    if rates.shape != (size,) or not rates.min() > 0 or abs(rates.sum() - 1) > 0.01:
        wanted = f"{size} rates above 0 that sum to 1" if size > 2 else "a rate between 0 and 1"
        raise InputError(f"{name} must be {wanted}; got {given!r}.")
    return rates


def _probabilities_and_weights(rows: Dataset) -> tuple[Floats, Floats]:
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    return rows.unchanged(rows.forecast.astype(np.float64)), weight


def _matching_bias(rows: Dataset) -> Floats:
    """Scale the classes in turn until each is forecast as often as it happened."""
    p, weight = _probabilities_and_weights(rows)
    p = p.clip(1e-12)
    # One imagined case for each class, under an even forecast, keeps an absent class alive.
    wanted = np.bincount(rows.outcome, weight, p.shape[1]) + 1
    factors = np.ones(p.shape[1])
    for _ in range(_MAX_ITERATIONS):
        change = wanted / (factors * ((weight / (p @ factors)) @ p + p.shape[1] / factors.sum()))
        factors *= change
        if np.abs(change - 1).max() < 1e-10:
            break
    return np.log(factors)

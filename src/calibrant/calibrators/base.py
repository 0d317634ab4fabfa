"""What every calibrator shares."""

from abc import ABC, abstractmethod
from functools import singledispatchmethod
from typing import ClassVar, Self, TypedDict, Unpack

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from calibrant.calibrators.preprocessing import effectively_weighted, from_logits
from calibrant.core.arrays import Column, Floats, at_rows
from calibrant.core.errors import InputError
from calibrant.data.classes import Layout
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.forecasts import Scale
from calibrant.data.frames import Columns
from calibrant.data.labels import Labels
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.kinds.reading import read_dataset
from calibrant.policy.fitted import Fitted
from calibrant.policy.sketch import Sketch
from calibrant.policy.steps import Chain, EachClass, Normalise


class FitOptions(TypedDict, total=False):
    """The arguments of `Calibrator.fit` that follow the outcomes."""

    sample_weight: Column | None
    count: Column | None
    cluster: Columns | None
    classes: Labels
    positive: object


class Calibrator(BaseEstimator, ABC):  # type: ignore[misc]
    """A map from forecasts on `scale` ("probability", "logit" or "score") to probabilities."""

    method: ClassVar[str]
    _needs_labels: ClassVar[bool] = True

    def __init__(self, *, scale: Scale = "probability") -> None:
        self.scale = scale

    def fit(
        self,
        y_prob: Column,
        y_true: Column,
        sample_weight: Column | None = None,
        *,
        count: Column | None = None,
        cluster: Columns | None = None,
        classes: Labels = None,
        positive: object = None,
    ) -> Self:
        """Fit on rows that the model itself was not trained on.

        Parameters
        ----------
        y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
            The forecast of the event, or a column for each class. Two columns are one event.
        y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
            What happened: a label for each row, or one-hot rows.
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
        arguments = Arguments(y_true, y_prob, sample_weight, count, cluster, positive, classes)
        return self.fit_rows(self._read(arguments))

    def _read(self, arguments: Arguments) -> Dataset:
        if arguments.y_true is None and self._needs_labels:
            raise InputError("A calibrator is fitted on forecasts and outcomes. Pass y_true too.")
        return effectively_weighted(read_dataset(arguments._replace(scale=self.scale)))

    def fit_rows(self, rows: Dataset) -> Self:
        """Fit on rows that are validated, and `effectively_weighted`."""
        chain = self._fit(rows)
        sketch = Sketch.of(rows.forecast, rows.outcome)
        layout = None if rows.layout == Layout(rows.classes) else rows.layout
        self.fitted_ = Fitted(
            self.method, rows.scale, chain, sketch.rows, rows.classes, sketch, layout=layout
        )
        return self

    def transform(self, y_prob: Column) -> Floats:
        """Return calibrated probabilities.

        Parameters
        ----------
        y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
            Forecasts on the calibrator's `scale`. Named columns are matched to classes by name.

        Returns
        -------
        calibrated : ndarray of the shape of `y_prob`
            Probabilities as float64, each class's in the column where its forecast was.
        """
        check_is_fitted(self)
        return self.fitted_.transform(y_prob)

    def fit_transform(
        self, y_prob: Column, y_true: Column, **options: Unpack[FitOptions]
    ) -> Floats:
        """Fit, then transform the same rows. Auditing those would flatter the fit.

        Parameters
        ----------
        y_prob : array-like of shape (n_samples,) or (n_samples, n_classes)
            The forecast of the event, or a column for each class. Two columns are one event.
        y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
            What happened: a label for each row, or one-hot rows.
        **options : dict
            `sample_weight`, `count`, `cluster`, `classes` and `positive`, as in `fit`.

        Returns
        -------
        calibrated : ndarray of the shape of `y_prob`
            Probabilities as float64, each class's in the column where its forecast was.
        """
        return self.fit(y_prob, y_true, **options).transform(y_prob)

    @singledispatchmethod
    def _fit(self, rows: Dataset) -> Chain:
        raise InputError(f"{type(self).__name__} cannot be fitted on {rows.kind} forecasts.")

    @_fit.register
    def _(self, rows: Binary) -> Chain:
        if rows.scale == "score" and (infinite := np.isinf(rows.forecast)).any():
            raise InputError(f"Scores must be finite, but are not in {at_rows(infinite)}.")
        return self._fit_binary(rows)

    @_fit.register
    def _(self, rows: Multiclass) -> Chain:
        return self._fit_multiclass(rows)

    @abstractmethod
    def _fit_binary(self, rows: Binary) -> Chain: ...

    def _fit_multiclass(self, rows: Multiclass) -> Chain:
        """Fit each class against the rest, and renormalise."""
        prefix = from_logits(rows.scale)
        scale: Scale = "score" if rows.scale == "score" else "probability"
        chains, weight = [], rows.weight
        for column, forecast in enumerate(np.ascontiguousarray(prefix(rows.forecast).T)):
            happened = rows.outcome == column
            fit = self._fit_binary if happened.any() else self._fit_unseen
            chains.append(fit(Binary(happened, forecast, scale, count=weight)))
        return prefix.then(EachClass(tuple(chains)), Normalise())

    def _fit_unseen(self, rows: Binary) -> Chain:
        """Leave a class that never occurred as it is: the rows say nothing about its curve."""
        return Chain() if rows.scale == "probability" else self._fit_binary(rows)

"""What every calibrator shares."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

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
        y_prob, y_true
            One forecast a row, or one column a class; and what happened.
        sample_weight, count
            Sampling weights, whose scale never matters, and the number of cases in each row.
        cluster
            Marks rows that may depend on each other, which then count for less.
        classes, positive
            The label of each column; or, for two outcomes, the label of the event.
        """
        arguments = Arguments(y_true, y_prob, sample_weight, count, cluster, positive, classes)
        return self.fit_rows(self._read(arguments))

    def _read(self, arguments: Arguments) -> Dataset:
        if arguments.y_true is None and self._needs_labels:
            raise InputError("A calibrator is fitted on forecasts and outcomes. Pass y_true too.")
        return effectively_weighted(read_dataset(arguments._replace(scale=self.scale)))

    def fit_rows(self, rows: Dataset) -> Self:
        """Fit on rows that are validated, and `effectively_weighted`."""
        if rows.scale == "score" and not rows.classes and np.isinf(rows.forecast).any():
            infinite = at_rows(np.isinf(rows.forecast))
            raise InputError(f"Scores must be finite, but are not in {infinite}.")
        chain = getattr(self, f"_fit_{rows.kind}")(rows)
        sketch = Sketch.of(rows.forecast, rows.outcome)
        layout = None if rows.layout == Layout(rows.classes) else rows.layout
        self.fitted_ = Fitted(
            self.method, rows.scale, chain, sketch.rows, rows.classes, sketch, layout=layout
        )
        return self

    def transform(self, y_prob: Column) -> Floats:
        """Return calibrated probabilities, in the shape of `y_prob`."""
        check_is_fitted(self)
        return self.fitted_.transform(y_prob)

    def fit_transform(self, y_prob: Column, y_true: Column, **options: Any) -> Floats:
        """Fit, then transform the same rows. Auditing those would flatter the fit."""
        return self.fit(y_prob, y_true, **options).transform(y_prob)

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

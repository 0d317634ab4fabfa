"""What every calibrator shares."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from calibrant.calibrators.logits import from_logits
from calibrant.calibrators.rows import Rows, fitting_rows
from calibrant.core.arrays import Column, Floats
from calibrant.data.forecasts import Scale
from calibrant.policy.fitted import Fitted
from calibrant.policy.sketch import Sketch
from calibrant.policy.steps import Chain, EachClass, Normalise


class Calibrator(BaseEstimator, ABC):  # type: ignore[misc]
    """A map from forecasts on `scale` ("probability", "logit" or "score") to probabilities."""

    method: ClassVar[str]

    def __init__(self, *, scale: Scale = "probability") -> None:
        self.scale = scale

    def fit(
        self,
        y_prob: Column,
        y_true: Column,
        sample_weight: Column = None,
        *,
        cluster: Any = None,
        classes: Sequence[Any] | None = None,
        positive: object = None,
    ) -> Self:
        """Fit on rows that the model itself was not trained on.

        Parameters
        ----------
        y_prob, y_true
            One forecast a row, or one column a class; and what happened.
        sample_weight
            Whole numbers count as repeated rows. Others are sampling weights of any scale.
        cluster
            Marks rows that may depend on each other, which then count for less.
        classes, positive
            The label of each column; or, for two outcomes, the label of the event.
        """
        rows = fitting_rows(y_prob, y_true, self.scale, sample_weight, cluster, classes, positive)
        return self.fit_rows(rows)

    def fit_rows(self, rows: Rows) -> Self:
        """Fit on rows that are already validated."""
        chain = self._fit_classes(rows) if rows.classes else self._fit_event(rows)
        sketch = Sketch.of(rows.forecast, rows.outcome)
        self.fitted_ = Fitted(self.method, rows.scale, chain, sketch.rows, rows.classes, sketch)
        return self

    def transform(self, y_prob: Column) -> Floats:
        """Return calibrated probabilities, in the shape of `y_prob`."""
        check_is_fitted(self)
        return self.fitted_.transform(y_prob)

    def fit_transform(self, y_prob: Column, y_true: Column, **options: Any) -> Floats:
        """Fit, then transform the same rows. Auditing those would flatter the fit."""
        return self.fit(y_prob, y_true, **options).transform(y_prob)

    @abstractmethod
    def _fit_event(self, rows: Rows) -> Chain: ...

    def _fit_classes(self, rows: Rows) -> Chain:
        """Fit each class against the rest, and renormalise."""
        prefix = from_logits(rows.scale)
        scale: Scale = "score" if rows.scale == "score" else "probability"
        chains = []
        for column, forecast in enumerate(np.ascontiguousarray(prefix(rows.forecast).T)):
            happened = rows.outcome == column
            fit = self._fit_event if happened.any() else self._fit_unseen
            chains.append(fit(Rows(forecast, happened, scale, rows.weight)))
        return prefix.then(EachClass(tuple(chains)), Normalise())

    def _fit_unseen(self, rows: Rows) -> Chain:
        """Leave a class that never occurred as it is: the rows say nothing about its curve."""
        return Chain() if rows.scale == "probability" else self._fit_event(rows)

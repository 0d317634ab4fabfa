"""The default fix, corrected for each group."""

import warnings
from dataclasses import replace
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from calibrant.calibrators.auto import AutoCalibrator
from calibrant.calibrators.backfitting import fit_groups
from calibrant.calibrators.cutting import require_groups
from calibrant.core.arrays import Column, Floats
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.frames import Columns
from calibrant.data.groups import group_notes
from calibrant.data.labels import Labels
from calibrant.kinds.binary import Binary


class GroupCalibrator(AutoCalibrator):
    """The default fix, then a level and a slope for each group, shrunk toward that fix.

    Groups are the labels of each column, the ranges of a measurement, its missing values, and
    intersections of up to three columns. How far they differ is learned from the rows, so a small
    or irrelevant group is left nearly alone, and an unseen one entirely. Within a group the order
    is kept. It needs two classes.

    >>> import numpy as np
    >>> from calibrant import simulate
    >>> model = simulate(20_000)
    >>> side = np.arange(20_000) % 2
    >>> odds = model.forecast / (1 - model.forecast) * np.where(side, 3, 1 / 3)
    >>> fix = GroupCalibrator().fit(odds / (1 + odds), model.outcome, by=side)
    >>> fix.transform([0.25, 0.75, 0.5], by=[0, 1, "new"]).round(1)
    array([0.5, 0.5, 0.5])
    """

    method = "group"

    def fit(
        self,
        y_prob: Column,
        y_true: Column,
        sample_weight: Column | None = None,
        *,
        by: Columns | None = None,
        count: Column | None = None,
        cluster: Columns | None = None,
        classes: Labels = None,
        positive: object = None,
    ) -> Self:
        """Fit as `AutoCalibrator` does. `by` is a frame, a dict of columns or one column."""
        arguments = Arguments(
            y_true, y_prob, sample_weight, count, cluster, positive, classes, by=by
        )
        rows = self._read(arguments)
        require_groups(rows)
        for note in group_notes(rows.groups):
            warnings.warn(note, stacklevel=2)
        return self.fit_rows(rows)

    def fit_rows(self, rows: Dataset) -> Self:
        assert isinstance(rows, Binary)
        pooled = super().fit_rows(rows).fitted_
        self.fitted_ = replace(pooled, groups=fit_groups(rows, pooled.to_logits))
        return self

    def transform(self, y_prob: Column, *, by: Columns | None = None) -> Floats:
        """Return calibrated probabilities. `by` holds the columns that it was fitted by."""
        check_is_fitted(self)
        return self.fitted_.transform(y_prob, by)

    def fit_transform(self, y_prob: Column, y_true: Column, **options: Any) -> Floats:
        return self.fit(y_prob, y_true, **options).transform(y_prob, by=options["by"])

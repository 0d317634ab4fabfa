"""The rows that a calibrator is fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from calibrant.core.arrays import (
    Array,
    Column,
    Floats,
    Ints,
    as_array,
    as_vector,
    at_rows,
    require_same_index,
)
from calibrant.core.errors import InputError
from calibrant.data.classes import class_outcomes
from calibrant.data.forecasts import Scale, class_forecasts, stated_forecasts
from calibrant.data.frames import columns_of
from calibrant.data.groups import Coded, encode_clusters
from calibrant.data.labels import outcomes
from calibrant.data.sample import Sample
from calibrant.data.validate import amounts
from calibrant.policy.groups import UNNAMED, coded_columns, take_rows
from calibrant.policy.steps import Softmax
from calibrant.stats.cells import CellTally, tally_of
from calibrant.stats.residuals import Residuals


@dataclass(frozen=True, eq=False)
class Rows:
    """Forecasts on their stated scale: one number a row, or with `classes` one for each class.

    `weight` counts independent cases, which is what decides how far the data may overrule a prior.
    `heft` is a row's sampling weight over the typical one: a group of heavy rows is worth less than
    its weight says.
    """

    forecast: Array
    outcome: Array
    scale: Scale
    weight: Floats | None = None
    cluster: Ints | None = None
    classes: tuple[Any, ...] = ()
    by: Mapping[str, Coded] = field(default_factory=dict)
    heft: Floats | None = None

    @cached_property
    def total(self) -> float:
        return len(self.outcome) if self.weight is None else float(self.weight.sum())

    @cached_property
    def tally(self) -> CellTally:
        """The tally of a single event, with infinite logits moved just past the finite ones."""
        tally = tally_of(Sample(self.outcome, self.forecast, cases=self.weight))
        if -np.inf < tally.forecast[0] and tally.forecast[-1] < np.inf:
            return tally
        finite = np.append(tally.forecast[np.isfinite(tally.forecast)], [-5, 5])
        return replace(tally, forecast=tally.forecast.clip(finite.min() - 1, finite.max() + 1))

    def take(self, rows: Array | slice) -> "Rows":
        names = ("forecast", "outcome", "weight", "cluster", "heft")
        columns = {name: getattr(self, name) for name in names}
        taken = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, by=take_rows(self.by, rows), **taken)


def fitting_rows(
    y_prob: Column,
    y_true: Column,
    scale: Scale,
    sample_weight: Column = None,
    cluster: Any = None,
    classes: Sequence[Any] | None = None,
    positive: object = None,
    by: Any = None,
) -> Rows:
    """Validate, and drop the rows of weight 0."""
    clusters, groups = columns_of(None, cluster, "cluster"), columns_of(None, by, UNNAMED)
    given = {"y_prob": y_prob, "y_true": y_true, "sample_weight": sample_weight}
    require_same_index(given | clusters | groups)
    rows = _labelled(as_array(y_prob, "y_prob"), y_true, scale, classes, positive)
    size = len(rows.outcome)
    if groups:
        rows = replace(rows, by=coded_columns(groups, size))
    if clusters:
        rows = replace(rows, cluster=encode_clusters(clusters, size))
    if sample_weight is not None:
        weight = amounts(sample_weight, "sample_weight", size)
        if not weight.any():
            raise InputError("Every weight is zero, so there are no rows to fit on.")
        rows = replace(rows, weight=weight).take(slice(None) if weight.all() else weight > 0)
    # Whole numbers stand for repeated rows, as in scikit-learn. Other weights have no scale.
    if rows.weight is not None and ((rows.weight % 1).any() or rows.weight.max() > 2**53):
        return discounted(rows, rows.weight / rows.weight.max(), None)
    return rows if rows.cluster is None else discounted(rows, None, rows.weight)


def discounted(rows: Rows, sampling_weight: Floats | None, cases: Floats | None) -> Rows:
    """Scale the weights to the number of independent cases that the rows are worth."""
    forecast, outcome = rows.forecast, rows.outcome
    if rows.classes:
        outcome = forecast.argmax(axis=1) == outcome
        forecast = (forecast if rows.scale == "probability" else Softmax()(forecast)).max(axis=1)
    sample = Sample(outcome, forecast, sampling_weight, cases, rows.cluster)
    # What the rows are worth must not depend on how wrong the forecasts are, or on their scale.
    tally = tally_of(sample)
    starts = tally.starts(20, "mass")
    rates = np.add.reduceat(tally.events, starts) / np.add.reduceat(tally.weight, starts)
    rates = rates.clip(1e-6, 1 - 1e-6)
    tally = replace(tally, forecast=rates.repeat(np.diff(starts, append=len(tally.forecast))))
    gaps = Residuals(tally).binned(starts)
    information = gaps.weight * rates * (1 - rates)
    worth = information.sum() / (information @ (gaps.unit * gaps.design_effect))
    weight = np.ones(len(outcome)) if sample.weight is None else sample.weight
    if sampling_weight is not None:
        rows = replace(rows, heft=sampling_weight / np.average(sampling_weight, weights=weight))
    return replace(rows, weight=weight * worth)


def _labelled(
    given: Array, y_true: Column, scale: Scale, classes: Sequence[Any] | None, positive: object
) -> Rows:
    labels = as_array(y_true, "y_true")
    if given.ndim == 2 and given.shape[1] > 2:
        if positive is not None:
            raise InputError("positive names the event of two outcomes. For more, use classes=.")
        matrix = class_forecasts(given, scale)
        outcome, names = class_outcomes(labels, matrix, classes)
        return Rows(matrix, outcome, scale, classes=tuple(names))
    if given.shape[1:] == (2,) and (classes is not None or labels.shape == given.shape):
        labels = class_outcomes(labels, given, classes)[0]
    vector = stated_forecasts(given, scale)
    if scale == "score" and np.isinf(vector).any():
        raise InputError(f"Scores must be finite, but are not in {at_rows(np.isinf(vector))}.")
    return Rows(vector, outcomes(as_vector(labels, "y_true", len(vector)), positive, vector), scale)

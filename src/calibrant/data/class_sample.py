"""Rows with one forecast a class, and the yes-or-no questions that they reduce to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant.core.arrays import Array, Column, Flags, Ints, as_array, require_same_index
from calibrant.core.errors import InputError, listing, require_choice
from calibrant.data.classes import class_outcomes
from calibrant.data.forecasts import Chances, ClassScale, class_forecasts
from calibrant.data.frames import column_names, columns_of
from calibrant.data.groups import encode
from calibrant.data.labels import Labels, labels_in_names, meaning, pairing
from calibrant.data.sample import Sample
from calibrant.data.validate import all_rows, sample_of


@dataclass(frozen=True, eq=False)
class ClassSample:
    """Each row's outcome, as a column of `chances`.

    `top` asks whether the top label was right, and holds how the rows were drawn.
    """

    outcome: Ints
    chances: Chances
    labels: list[Any]
    top: Sample

    def take(self, rows: Ints | Flags | slice) -> "ClassSample":
        return ClassSample(
            self.outcome[rows], self.chances.take(rows), self.labels, self.top.take(rows)
        )

    def each_class(self) -> Iterator[Sample]:
        """Ask of each class in turn whether it was the outcome."""
        for column, forecast in enumerate(self.chances.columns()):
            yield self.top._replace(outcome=self.outcome == column, forecast=forecast)


def class_rows(
    y_true: Column,
    y_prob: Column,
    sample_weight: Column = None,
    count: Column = None,
    cluster: Any = None,
    classes: Labels = None,
    scale: ClassScale = "probability",
) -> ClassSample:
    """Validate forecasts of two or more classes, and keep all rows."""
    require_choice("scale", scale, ("probability", "logit"))
    clusters = columns_of(None, cluster, "cluster")
    given = {"y_true": y_true, "y_prob": y_prob, "sample_weight": sample_weight, "count": count}
    require_same_index(given | clusters)
    values = class_forecasts(y_prob, scale)
    outcome, labels = _outcomes(y_true, values, column_names(y_prob), classes)
    chances, guess = Chances.of(values, scale), values.argmax(axis=1)
    top = all_rows(
        guess == outcome, chances.picked(guess), sample_weight, count, clusters, None, "probability"
    )
    return ClassSample(outcome, chances, labels, top)


def _outcomes(
    y_true: Column, values: Array, names: list[str] | None, classes: Labels
) -> tuple[Ints, list[Any]]:
    """Find each outcome's column, using the names of a frame's columns where it has any."""
    array = as_array(y_true, "y_true")
    if names and classes is None and array.shape != values.shape:
        found = [label for label in encode(array, "y_true").values if label is not None]
        classes = labels_in_names(names, found)
        if classes is None and not set(map(meaning, found)) <= set(range(len(names))):
            raise InputError(
                f"y_true holds {listing(list(map(repr, found)))}, but the columns of y_prob are "
                f"{listing(names)}. List the label of each column, in order, with classes=."
            )
    outcome, labels = class_outcomes(array, values, classes)
    if names and array.shape == values.shape and (marks := column_names(y_true)):
        outcome = np.array(pairing(names, marks))[outcome]
    return outcome, names if names and classes is None else labels


def has_classes(y_true: Column, y_prob: Column, classes: Labels) -> bool:
    """Tell whether forecasts are to be read class by class, without converting them."""
    width = _width(y_prob)
    return classes is not None or width > 2 or (width == 2 and _width(y_true) == 2)


def _width(values: Column) -> int:
    shape = getattr(values, "shape", None)
    if shape is not None:
        # A polars column of arrays keeps its width in its type.
        return shape[1] if len(shape) == 2 else getattr(getattr(values, "dtype", None), "size", 1)
    first: Any = values[0] if isinstance(values, list | tuple) and values else None
    is_row = isinstance(first, list | tuple) or getattr(first, "ndim", 0) > 0
    return len(first) if is_row else 1


def reduced(sample: ClassSample, positive: object) -> Sample | ClassSample:
    """Read two classes as one event, the second."""
    if positive is not None:
        raise InputError(
            "positive names the event of a yes-or-no forecast. With a column for each class, leave "
            "it out or, to judge one class, pass its column alone."
        )
    return list(sample.each_class())[1] if len(sample.labels) == 2 else sample


def any_sample(
    y_true: Column,
    y_prob: Column,
    sample_weight: Column = None,
    count: Column = None,
    cluster: Any = None,
    positive: object = None,
    classes: Labels = None,
) -> Sample | ClassSample:
    """Validate probabilities of one event or of many classes, and drop rows of weight 0."""
    if not has_classes(y_true, y_prob, classes):
        return sample_of(y_true, y_prob, sample_weight, count, cluster, positive)
    sample = class_rows(y_true, y_prob, sample_weight, count, cluster, classes)
    weight = sample.top.weight
    return reduced(sample if weight is None or weight.all() else sample.take(weight > 0), positive)


def event_of(sample: Sample | ClassSample) -> Sample:
    """Return the one yes-or-no question that stands for the rows: for classes, the top label."""
    return sample.top if isinstance(sample, ClassSample) else sample

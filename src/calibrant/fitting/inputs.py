"""The fitting rows and the test rows, read by the same rules."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrant.audits.stated import Stated, names_of, stated_rows, subject_of
from calibrant.core.arrays import Column, Flags, as_vector, is_missing, require_same_index
from calibrant.core.class_sample import Labels
from calibrant.core.errors import InputError
from calibrant.core.frames import column_names, column_of, columns_of, matrix_of
from calibrant.core.left_out import LeftOut, weightless
from calibrant.core.validate import Scale
from calibrant.decisions.goal import Goal
from calibrant.maps.groups import UNNAMED, coded_columns
from calibrant.maps.sketch import Overlap, Sketch


@dataclass(frozen=True, eq=False)
class Read:
    """The `rows` that count, which `kept` marks among those given."""

    rows: Stated
    kept: Flags
    clusters: dict[str, Column]
    subject: str
    left_out: tuple[LeftOut, ...]

    @property
    def cluster_labels(self) -> set[tuple[Any, ...]]:
        columns = (as_vector(c, name)[self.kept].tolist() for name, c in self.clusters.items())
        labels = set(zip(*columns, strict=True))
        return {label for label in labels if not any(map(is_missing, label))}


@dataclass(frozen=True, eq=False)
class Arguments:
    """Columns as the caller gave them: values, or names in `data`."""

    y_true: Column
    y_prob: Column
    sample_weight: Column = None
    count: Column = None
    cluster: Any = None
    data: Any = None
    by: Any = None

    @property
    def forecast_names(self) -> list[str]:
        if self.data is None:
            return []
        if isinstance(self.y_prob, str):
            return [self.y_prob]
        return column_names(matrix_of(self.data, self.y_prob, "y_prob")) or []

    def read(
        self, classes: Labels, positive: object, scale: Scale, goal: Goal | None = None
    ) -> Read:
        data = self.data
        given = {name: matrix_of(data, getattr(self, name), name) for name in ("y_true", "y_prob")}
        given |= {name: column_of(data, getattr(self, name)) for name in ("sample_weight", "count")}
        clusters = columns_of(data, self.cluster, "cluster")
        groups = columns_of(data, self.by, UNNAMED)
        require_same_index(given | groups | (goal.columns if goal else {}))
        rows = stated_rows(given, clusters, classes, positive, scale)
        size = len(rows.outcome)
        amounts = goal.on_rows(slice(None), size).columns if goal else {}
        rows = replace(rows, by=coded_columns(groups, size), amounts=amounts)
        weight, left_out = rows.design.weight, weightless(rows.design)
        kept = np.ones(size, bool) if weight is None else weight > 0
        subject = subject_of(*names_of(self.y_true, self.y_prob, given))
        return Read(rows.take(kept) if left_out else rows, kept, clusters, subject, left_out)

    def of_test(self, test: Any) -> "Arguments":
        if isinstance(test, tuple) and len(test) == 2 + (self.by is not None):
            return Arguments(test[0], test[1], by=None if self.by is None else test[2])
        columns = self.y_true, self.y_prob, self.sample_weight, self.count, self.cluster, self.by
        if self.data is None or isinstance(test, tuple) or not all(map(_is_named, columns)):
            values = "pair (y_true, y_prob)" if self.by is None else "triple (y_true, y_prob, by)"
            raise InputError(
                f"test must be a {values} or, where every column is given by its name in data, a "
                "frame with the same columns."
            )
        return replace(self, data=test)


def _is_named(column: Any) -> bool:
    names = column if isinstance(column, list | tuple) else [column]
    return column is None or all(isinstance(name, str) for name in names)


def overlap_of(fitting: Read, test: Read) -> Overlap:
    """With all fitting rows at hand, compare every one of them, and their clusters too."""
    if fitting.cluster_labels & test.cluster_labels:
        return Overlap.FOUND
    sketch = Sketch.of(fitting.rows.forecast, fitting.rows.outcome, complete=True)
    return sketch.overlap(test.rows.forecast, test.rows.outcome)


def of_test_rows(left_out: tuple[LeftOut, ...]) -> tuple[LeftOut, ...]:
    return tuple(LeftOut(part.rows, f"of the test {part.reason}") for part in left_out)

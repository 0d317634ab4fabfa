"""The fitting rows and the test rows, read by the same rules."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrant.core.arrays import Array, Column, as_vector, is_missing, require_same_index
from calibrant.core.errors import InputError
from calibrant.core.frames import column_names, name_of
from calibrant.core.left_out import LeftOut, weightless
from calibrant.core.periods import as_times
from calibrant.decisions.goal import Aims, Goal
from calibrant.maps.groups import UNNAMED, coded_columns, take_rows
from calibrant.maps.sketch import Overlap, Sketch
from calibrant.maps.stated import Stated, stated_rows
from calibrant.streams.form import LayerName
from calibrant.streams.limits import UnstreamableError
from calibrant.streams.plan import Plan
from calibrant.streams.rules import fixed_goal
from calibrant.streams.sources import opened
from calibrant.streams.sums import Sums
from calibrant.streams.tally import Tally, is_tallied, sums_for

# Cells any wider than an eighth of a doubling would blunt a fit.
_COARSEST_SHIFT = 49


@dataclass(frozen=True, eq=False)
class Read:
    """The `rows` that count. They are counted ones if they come from `sums`."""

    rows: Stated
    times: Array | None
    clusters: list[Array]
    subject: str
    left_out: tuple[LeftOut, ...]
    sums: Sums | None = None

    @property
    def cluster_labels(self) -> set[tuple[Any, ...]]:
        labels = set(zip(*(np.asarray(c).tolist() for c in self.clusters), strict=True))
        return {label for label in labels if not any(map(is_missing, label))}


def read_inputs(
    plan: Plan, data: Any, aims: Aims, test: Any
) -> tuple[Goal | None, Read, Read | None]:
    """Read the goal, the fitting rows and any test rows. If either is streamed, both are pooled."""
    tested, frame = (None, None) if test is None else _of_test(plan, data, test)
    frame = tested and opened(frame, *tested.columns)
    if is_tallied(plan, data) or (tested and is_tallied(tested, frame)):
        return (
            fixed_goal(aims),
            _read_sums(plan, data),
            _read_sums(tested, frame) if tested else None,
        )
    goal = aims.goal(data)
    read = _read_rows(plan, data, goal, is_tested=tested is not None)
    if tested and plan.classes is None and data is None:
        tested = replace(tested, classes=read.rows.classes or None)
    return goal, read, _read_rows(tested, frame, None, is_tested=True) if tested else None


def _read_rows(plan: Plan, data: Any, goal: Goal | None, *, is_tested: bool) -> Read:
    """Read rows in memory. Their clusters' labels are kept only where there is a test."""
    given = plan.given(data, UNNAMED)
    require_same_index(given.everything | (goal.columns if goal else {}))
    rows = stated_rows(given.rows, given.clusters, plan.classes, plan.positive, plan.scale)
    size = len(rows.outcome)
    amounts = goal.on_rows(slice(None), size).columns if goal else {}
    rows = replace(rows, by=coded_columns(given.groups, size), amounts=amounts)
    weight, left_out = rows.design.weight, weightless(rows.design)
    kept = weight > 0 if left_out and weight is not None else slice(None)
    times = (
        None if given.time is None else as_times(given.time, name_of(plan.time, "time"), size)[kept]
    )
    clusters = [
        as_vector(column, name)[kept] for name, column in given.clusters.items() if is_tested
    ]
    return Read(rows.take(kept) if left_out else rows, times, clusters, given.subject, left_out)


def _read_sums(plan: Plan, data: Any) -> Read:
    if plan.by is not None and plan.time is not None:
        raise UnstreamableError(
            "Fitting by groups and proving it over time needs all rows at once. Drop either."
        )
    sums = sums_for(plan, data)
    if sums.form.classes:
        raise UnstreamableError("With more than two classes, a fit needs the rows, not a tally.")
    name: LayerName = (
        "groups" if plan.by is not None else "whole" if plan.time is None else "periods"
    )
    layer, counted = sums.layers[name], sums.rows(name).with_clusters
    if counted.shift > _COARSEST_SHIFT:
        raise UnstreamableError(
            "So many groups or periods leave a streamed fit too few cells for each. Use fewer, "
            "or drop the clusters."
        )
    design, columns = counted.sample, {column: layer.column(column) for column in layer.columns}
    by = (
        take_rows(coded_columns(columns, len(layer.labels)), counted.part)
        if name == "groups"
        else {}
    )
    times = columns[layer.columns[0]][counted.part] if name == "periods" else None
    rows = Stated(design.forecast, design.outcome, sums.form.scale, (), design, by)
    return Read(rows, times, [], sums.subject, sums.left_out, sums)


def forecast_names(plan: Plan, data: Any) -> list[str]:
    if data is None or isinstance(plan.y_prob, str):
        return [] if data is None else [plan.y_prob]
    if isinstance(plan.y_prob, list | tuple) and _is_named(plan.y_prob):
        return list(plan.y_prob)
    return column_names(plan.y_prob) or (list(plan.y_prob) if isinstance(plan.y_prob, dict) else [])


def _of_test(plan: Plan, data: Any, test: Any) -> tuple[Plan, Any]:
    """Say which columns hold the test rows, and in which frame."""
    plan = replace(plan, time=None)
    if isinstance(test, Tally):
        return Plan(test, None), None
    if isinstance(test, tuple) and len(test) == 2 + (plan.by is not None):
        bare = replace(plan, cluster=None, sample_weight=None, count=None)
        by = None if plan.by is None else test[2]
        return replace(bare, y_true=test[0], y_prob=test[1], by=by), None
    if data is None or isinstance(test, tuple) or not all(map(_is_named, plan.columns)):
        values = "pair (y_true, y_prob)" if plan.by is None else "triple (y_true, y_prob, by)"
        raise InputError(
            f"test must be a {values} or, where every column is given by its name in data, a "
            "frame with the same columns."
        )
    return plan, test


def _is_named(column: Column) -> bool:
    names = (
        column.values()
        if isinstance(column, dict)
        else column
        if isinstance(column, list | tuple)
        else [column]
    )
    return column is None or all(isinstance(name, str) for name in names)


def overlap_of(fitting: Read, test: Read) -> Overlap:
    """With all fitting rows at hand, compare every one of them, and their clusters too."""
    if fitting.sums and test.sums:
        return test.sums.overlap(fitting.sums.sketch)
    if fitting.cluster_labels & test.cluster_labels:
        return Overlap.FOUND
    sketch = Sketch.of(fitting.rows.forecast, fitting.rows.outcome, complete=True)
    return sketch.overlap(test.rows.forecast, test.rows.outcome)


def of_test_rows(left_out: tuple[LeftOut, ...]) -> tuple[LeftOut, ...]:
    return tuple(LeftOut(part.rows, f"of the test {part.reason}") for part in left_out)

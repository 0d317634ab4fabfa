"""The fitting rows and the test rows, read by the same rules."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Column, as_vector, is_missing, require_same_index
from calibrant.core.errors import InputError
from calibrant.core.result import Approximation, LeftOut
from calibrant.data.frames import column_names, name_of
from calibrant.data.sample import weightless
from calibrant.data.times import as_times
from calibrant.decisions.goal import Aims, Goal
from calibrant.decisions.streamed import fixed_goal
from calibrant.kinds.arguments import Arguments
from calibrant.kinds.stated import Stated
from calibrant.policy.groups import UNNAMED, coded_columns, take_rows
from calibrant.policy.sketch import Overlap, Sketch
from calibrant.sources.source import UnstreamableError, opened
from calibrant.tally.form import LayerName
from calibrant.tally.plan import Plan
from calibrant.tally.sums import Sums
from calibrant.tally.tally import Tally, is_tallied, sums_for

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


class Inputs(NamedTuple):
    goal: Goal | None
    fitting: Read
    test: Read | None

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        return self.fitting.left_out + of_test_rows(self.test.left_out if self.test else ())

    @property
    def approximation(self) -> Approximation | None:
        for read in (self.fitting, self.test):
            if read and read.sums and read.sums.approximation:
                return read.sums.approximation
        return None


def read_inputs(arguments: Arguments, data: Any, aims: Aims, test: Any) -> Inputs:
    """Read the goal, the fitting rows and any test rows. If either is streamed, both are pooled."""
    tested = frame = None
    if test is not None:
        tested, frame = _of_test(arguments, data, test)
        frame = opened(frame, *tested.columns)
    if is_tallied(arguments, data) or (tested and is_tallied(tested, frame)):
        goal, read = fixed_goal(aims), _read_sums(arguments, data)
        return Inputs(goal, read, _read_sums(tested, frame) if tested else None)
    goal = aims.goal(data)
    read = _read_rows(arguments, data, goal, is_tested=tested is not None)
    if tested is None:
        return Inputs(goal, read, None)
    if arguments.classes is None and data is None:
        tested = replace(tested, classes=read.rows.classes or None)
    return Inputs(goal, read, _read_rows(tested, frame, None, is_tested=True))


def _read_rows(arguments: Arguments, data: Any, goal: Goal | None, *, is_tested: bool) -> Read:
    """Read rows in memory. Their clusters' labels are kept only where there is a test."""
    given = arguments.given(data, UNNAMED)
    require_same_index(given.everything | (goal.columns if goal else {}))
    rows = arguments.stated(given)
    size = len(rows.outcome)
    amounts = goal.on_rows(slice(None), size).columns if goal else {}
    rows = replace(rows, by=coded_columns(given.groups, size), amounts=amounts)
    weight, left_out = rows.design.weight, weightless(rows.design)
    kept = weight > 0 if left_out and weight is not None else slice(None)
    times = None
    if given.time is not None:
        times = as_times(given.time, name_of(arguments.time, "time"), size)[kept]
    clusters = [
        as_vector(column, name)[kept] for name, column in given.clusters.items() if is_tested
    ]
    return Read(rows.take(kept) if left_out else rows, times, clusters, given.subject, left_out)


def plan_for(arguments: Arguments) -> Plan:
    return Plan(arguments, as_stated=True, sketch=True, one_event="a fit", few_buckets=True)


def _read_sums(arguments: Arguments, data: Any) -> Read:
    if arguments.by is not None and arguments.time is not None:
        raise UnstreamableError(
            "Fitting by groups and proving it over time needs all rows at once. Drop either."
        )
    sums = sums_for(plan_for(arguments), data)
    if sums.form.classes:
        raise UnstreamableError("With more than two classes, a fit needs the rows, not a tally.")
    name: LayerName = "whole" if arguments.time is None else "periods"
    if arguments.by is not None:
        name = "groups"
    layer, counted = sums.layers[name], sums.rows(name).with_clusters
    if counted.coarsest() > _COARSEST_SHIFT:
        raise UnstreamableError(
            "So many groups or periods leave a streamed fit too few cells for each. Use fewer, "
            "or drop the clusters."
        )
    design, columns = counted.sample, {column: layer.column(column) for column in layer.columns}
    coded = coded_columns(columns, len(layer.labels)) if name == "groups" else {}
    by = take_rows(coded, counted.part)
    times = columns[layer.columns[0]][counted.part] if name == "periods" else None
    rows = Stated(design.forecast, design.outcome, sums.form.scale, (), design, by)
    return Read(rows, times, [], sums.subject, sums.left_out, sums)


def forecast_names(y_prob: Column, data: Any) -> list[str]:
    if data is None:
        return []
    if isinstance(y_prob, str):
        return [y_prob]
    if isinstance(y_prob, list | tuple) and _is_named(y_prob):
        return list(y_prob)
    return column_names(y_prob) or (list(y_prob) if isinstance(y_prob, dict) else [])


def _of_test(arguments: Arguments, data: Any, test: Any) -> tuple[Arguments, Any]:
    """Say which columns hold the test rows, and in which frame."""
    arguments = replace(arguments, time=None)
    if isinstance(test, Tally):
        return Arguments(test), None
    if isinstance(test, tuple) and len(test) == 2 + (arguments.by is not None):
        bare = replace(arguments, cluster=None, sample_weight=None, count=None)
        by = None if arguments.by is None else test[2]
        return replace(bare, y_true=test[0], y_prob=test[1], by=by), None
    if data is None or isinstance(test, tuple) or not all(map(_is_named, arguments.columns)):
        values = "pair (y_true, y_prob)" if arguments.by is None else "triple (y_true, y_prob, by)"
        raise InputError(
            f"test must be a {values} or, where every column is given by its name in data, a "
            "frame with the same columns."
        )
    return arguments, test


def _is_named(column: Column) -> bool:
    if isinstance(column, dict | list | tuple):
        names = column.values() if isinstance(column, dict) else column
        return all(isinstance(name, str) for name in names)
    return column is None or isinstance(column, str)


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

"""The fitting rows and the test rows, read by the same rules."""

from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from typing import NamedTuple, TypeAlias

from calibrant.core.arrays import is_missing
from calibrant.core.errors import InputError
from calibrant.data.dataset import Arguments, Dataset, Names, cluster_key
from calibrant.data.frames import Columns
from calibrant.decisions.objective import Objective
from calibrant.kinds.binary import Binary
from calibrant.policy.groups import take_rows
from calibrant.policy.sketch import Overlap, Sketch
from calibrant.sources.source import Data, Source, UnstreamableError, are_all_names, open_source
from calibrant.tally.plan import Plan
from calibrant.tally.sums import LayerName, Sums
from calibrant.tally.tally import Tally, sums_for, will_sum

# Cells any wider than an eighth of a doubling would blunt a fit.
_COARSEST_SHIFT = 49

TestRows: TypeAlias = Data | Tally | tuple[Columns, ...]


class Input(NamedTuple):
    """Rows, which are counted ones if they come from `sums`."""

    rows: Dataset
    sums: Sums | None = None


def plan_for(arguments: Arguments, objective: Objective | None) -> Plan:
    arguments, task = (
        (objective.reading(arguments), objective.task) if objective else (arguments, None)
    )
    return Plan(
        arguments, as_stated=True, sketch=True, task=task, one_event="a fit", few_buckets=True
    )


def read_inputs(plan: Plan, source: Source, test: TestRows) -> tuple[Input, Input | None]:
    """Read the fitting rows and any test rows. If either is streamed, both are pooled."""
    probe = partial(_probe, plan)
    is_summed = will_sum(plan.arguments, source, probe)
    if test is None:
        return _read(plan, source, is_summed), None
    arguments, data = _of_test(plan.arguments, source, test)
    other = open_source(data, arguments)
    is_summed |= will_sum(arguments, other, probe)
    fitting = _read(plan, source, is_summed, keep_clusters=True)
    if not isinstance(test, Tally):
        arguments = arguments._replace(like=fitting.rows.layout)
    return fitting, _read(plan_for(arguments, None), other, is_summed, keep_clusters=True)


def _probe(plan: Plan, first: Dataset | None) -> None:
    plan.probe(first)
    arguments = plan.arguments
    if arguments.by is not None and arguments.time is not None:
        raise UnstreamableError(
            "Fitting by groups and proving it over time needs all rows at once. Drop either."
        )
    if first is not None and len(first) and (first.groups or first.time is not None):
        _counted(plan.of_batch(first, None).total)


def _read(plan: Plan, source: Source, is_summed: bool, *, keep_clusters: bool = False) -> Input:
    if not is_summed:
        return Input(source.read(plan.arguments._replace(keep_clusters=keep_clusters)))
    sums = sums_for(plan, source)
    if sums.form.classes:
        raise UnstreamableError("With more than two classes, a fit needs the rows, not a tally.")
    return Input(_counted(sums, is_sliced=not isinstance(plan.arguments.y_true, Tally)), sums)


def _counted(sums: Sums, *, is_sliced: bool = True) -> Dataset:
    """Give a tally's cells as counted rows, each with its groups or its time."""
    name: LayerName = "groups" if sums.form.by else "periods" if sums.form.time else "whole"
    name = name if is_sliced else "whole"
    layer, counted = sums.layers[name], sums.rows(name).with_clusters
    if counted.coarsest() > _COARSEST_SHIFT:
        raise UnstreamableError(
            "So many groups or periods leave a streamed fit too few cells for each. Use fewer, "
            "or drop the clusters."
        )
    rows = Binary.of(counted.sample, sums.form.scale, sums.layout)
    rows = replace(
        rows, names=Names(columns=sums.columns), left_out=sums.left_out, notes=sums.notes
    )
    if name == "periods":
        return replace(rows, time=layer.column(layer.columns[0])[counted.part])
    return replace(rows, groups=take_rows(layer.groups(), counted.part))


def _of_test(arguments: Arguments, source: Source, test: TestRows) -> tuple[Arguments, Data]:
    """Say which columns hold the test rows, and in which frame."""
    arguments = arguments._replace(time=None, ids=None, amounts={})
    if isinstance(test, Tally):
        return Arguments(test), None
    if isinstance(test, tuple) and len(test) == 2 + (arguments.by is not None):
        bare = arguments._replace(cluster=None, sample_weight=None, count=None)
        by = None if arguments.by is None else test[2]
        return bare._replace(y_true=test[0], y_prob=test[1], by=by), None
    has_data = getattr(source, "data", source) is not None
    if not has_data or isinstance(test, tuple) or not are_all_names(arguments):
        values = "pair (y_true, y_prob)" if arguments.by is None else "triple (y_true, y_prob, by)"
        raise InputError(
            f"test must be a {values} or, where every column is given by its name in data, a "
            "frame with the same columns."
        )
    return arguments, test


def overlap_of(fitting: Input, test: Input) -> Overlap:
    """With all fitting rows at hand, compare every one of them, and their clusters too."""
    if fitting.sums and test.sums:
        return test.sums.overlap(fitting.sums.sketch)
    if _clusters(fitting.rows) & _clusters(test.rows):
        return Overlap.FOUND
    sketch = Sketch.of(fitting.rows.forecast, fitting.rows.outcome, complete=True)
    return sketch.overlap(test.rows.forecast, test.rows.outcome)


def _clusters(rows: Dataset) -> set[tuple[object, ...]]:
    keys = takewhile(rows.extra.__contains__, map(cluster_key, count()))
    labels = set(zip(*(rows.extra[key].tolist() for key in keys), strict=True))
    return {label for label in labels if not any(map(is_missing, label))}

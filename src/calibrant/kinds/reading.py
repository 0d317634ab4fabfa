"""The one function that turns arguments into a `Dataset`, for every entry point."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from calibrant.core.arrays import (
    Array,
    Column,
    Flags,
    as_array,
    as_vector,
    require_same_index,
    row_amounts,
    width_of,
)
from calibrant.core.errors import InputError
from calibrant.core.result import NO_WEIGHT
from calibrant.data.classes import require_width
from calibrant.data.clusters import cluster_hashes
from calibrant.data.dataset import SINGLE_COLUMNS, Arguments, Dataset, cluster_key
from calibrant.data.frames import Columns, NamedColumns, column_names, columns_of, name_of
from calibrant.data.groups import encode_clusters, encode_groups
from calibrant.data.labels import read_events
from calibrant.data.times import as_times
from calibrant.data.weights import case_counts, non_negative, rescaled
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass

MAX_MODELS = 30


def read_dataset(arguments: Arguments, *, is_batch: bool = False) -> Dataset:
    """Validate columns that hold values, and leave out the rows of weight 0.

    One batch of many need not hold the event, or any weight. Its weights keep their scale and its
    clusters are hashed, so that they mean the same in every batch.
    """
    y_true, y_prob = arguments.y_true, arguments.y_prob
    if _is_bare(arguments):
        if hasattr(y_true, "index"):
            require_same_index({"y_true": y_true, "y_prob": y_prob})
        rows = _forecast(arguments, y_prob, "y_prob", is_batch)
        rows.check_order()
        return rows

    groups = columns_of(None, arguments.by, "by")
    needed = arguments.policy_by if isinstance(arguments.policy_by, Mapping) else {}
    clusters = columns_of(None, arguments.cluster, "cluster")
    models = columns_of(None, arguments.models, "model")
    named = {name: getattr(arguments, name) for name in ("y_true", "y_prob", *SINGLE_COLUMNS)}
    require_same_index({**named, **models, **groups, **needed, **clusters, **arguments.amounts})

    known = None
    if y_true is not None and arguments.labelled is not None:
        y_true, known = _filled(y_true, arguments.labelled)
        arguments = arguments._replace(y_true=y_true)
    if arguments.models is None:
        rows = _forecast(arguments, y_prob, "y_prob", is_batch)
    else:
        rows = _rivals(arguments, models, is_batch)
    size = len(rows)

    rows.known = np.zeros(size, bool) if y_true is None else known
    rows.check_order()
    if arguments.sample_weight is not None:
        weight = non_negative(arguments.sample_weight, "sample_weight", size)
        rows.sample_weight = weight if is_batch else rescaled(weight)
    if arguments.count is not None:
        rows.count = case_counts(arguments.count, size)
    if clusters and is_batch:
        rows.cluster, rows.cluster_forms = cluster_hashes(clusters, rows.forecast)
    elif clusters:
        rows.cluster = encode_clusters(clusters, size)
    if arguments.time is not None:
        rows.time = as_times(arguments.time, name_of(arguments.time, "time"), size)
    rows.groups = {name: encode_groups(column, name, size) for name, column in groups.items()}
    rows.policy_groups = {name: encode_groups(needed[name], name, size) for name in needed}
    extra = {name: named[name] for name in ("split", "ids") if named[name] is not None}
    if arguments.keep_clusters:
        extra |= {cluster_key(place): column for place, column in enumerate(clusters.values())}
    rows.extra = {name: as_vector(column, name, size) for name, column in extra.items()} | {
        name: row_amounts(column, name, size) for name, column in arguments.amounts.items()
    }

    if (total := rows.weight) is None:
        return rows
    if not (is_batch or total.any()):
        raise InputError("Every weight or count is 0, and rows of zero weight do not count.")
    return rows if total.all() else rows.without(total == 0, NO_WEIGHT)


def _is_bare(given: Arguments) -> bool:
    """Tell whether there are only outcomes and forecasts, as in most calls of a score."""
    drawn = given.sample_weight is given.count is given.cluster is given.labelled is None
    sliced = given.by is given.time is given.split is given.ids is given.models is None
    return drawn and sliced and given.y_true is not None and not (given.amounts or given.policy_by)


def _forecast(arguments: Arguments, y_prob: Columns | None, name: str, is_batch: bool) -> Dataset:
    if y_prob is None:
        raise InputError("Pass the outcomes and then the forecasts, or else one Tally.")
    width = width_of(y_prob)
    if arguments.like:
        require_width(len(arguments.like.classes), max(width, 2))
    return (Multiclass if width > 2 or arguments.by_class else Binary).read(
        arguments, y_prob, name, is_batch
    )


def _rivals(arguments: Arguments, models: dict[str, Column], is_batch: bool) -> Dataset:
    """Read each model's forecast of the event that the first one's is about."""
    if not 1 <= len(models) <= MAX_MODELS:
        raise InputError(f"Pass from 1 to {MAX_MODELS} models; got {len(models):,}.")
    if len({len(as_array(column, name)) for name, column in models.items()}) > 1:
        raise InputError("The models differ in length. Pass forecasts of the same rows for each.")
    for name, column in models.items():
        if (size := width_of(column)) > 2:
            raise InputError(
                f"{name} has {size:,} classes, but only forecasts of one event can be compared. "
                "To judge classes, audit each model."
            )
    each = {name: _forecast(arguments, column, name, is_batch) for name, column in models.items()}
    first, *others = each.values()
    for rows in each.values():
        rows.check_order()
    if any((rows.outcome != first.outcome).any() for rows in others):
        raise InputError(
            "The models' columns have the classes in different orders. Name the event with "
            "positive=."
        )
    return replace(first, models={name: rows.forecast for name, rows in each.items()})


def _filled(y_true: Columns, labelled: Column) -> tuple[Columns | None, Flags]:
    """Mark the labelled rows, and give the others a label that passes, whatever they held."""
    labels: Array = as_array(y_true, "y_true")
    known = read_events(labelled, len(labels))
    if known.all() or not known.any():
        return y_true if known.any() else None, known
    filled = labels[np.where(known, np.arange(len(known)), known.argmax())]
    names = column_names(y_true)
    return NamedColumns(filled, names) if names else filled, known

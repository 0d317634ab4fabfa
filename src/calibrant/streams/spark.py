"""A Spark frame as a source. Rows stay on the executors, and one sum reaches the driver."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from calibrant.core.errors import InputError
from calibrant.streams.sources import BATCH_CELLS, Source, Total, Work, require_rows

# Sums are added in this many tasks, and then in one, so that neither step sees too many.
_BRANCHES = 8
_SUMS = "sums binary"


@dataclass(frozen=True)
class SparkSource(Source):
    frame: Any

    def reduce(self, names: list[str], work: Work[Total]) -> Total:
        from pyspark.sql.functions import spark_partition_id

        columns = self.frame.select([plain_column(self.frame, name) for name in names])
        sums = columns.mapInArrow(partial(_summed, work), _SUMS)
        branches = sums.withColumn("branch", spark_partition_id() % _BRANCHES)
        sums = branches.repartition("branch").mapInArrow(_added, _SUMS)
        found = [
            pickle.loads(row.sums)
            for row in sums.repartition(1).mapInArrow(_added, _SUMS).collect()
        ]
        if found and isinstance(found[0], InputError):
            raise found[0]
        total: Total = require_rows(found[0] if found else None)
        return total


def plain_column(frame: Any, name: str) -> Any:
    """Select a column whatever its name holds, with a vector from Spark ML as an array."""
    column = frame["`" + name.replace("`", "``") + "`"]
    if type(frame.schema[name].dataType).__name__ == "VectorUDT":
        from pyspark.ml.functions import vector_to_array

        column = vector_to_array(column)
    return column.alias(name)


def as_polars(batches: list[Any]) -> Any:
    """Join Arrow batches, with each list of numbers as a row of a matrix."""
    import polars as pl
    import pyarrow as pa

    frame = pl.DataFrame(pa.Table.from_batches(batches))
    for column in frame.select(pl.selectors.list()):
        widths = column.list.len().drop_nulls().unique()
        if len(widths) > 1:
            raise InputError(f"The rows of {column.name} differ in length. Give each the same.")
        frame = frame.with_columns(column.list.to_array(widths[0] if len(widths) else 1))
    return frame


def _summed(work: Work[Total], batches: Iterable[Any]) -> Iterator[Any]:
    """Sum one partition. An error goes back as a value, to be raised as plainly as any other."""
    total: Total | None = None
    try:
        for joined in _joined(batches):
            part = work(as_polars(joined), total)
            total = part if total is None else total + part
    except InputError as error:
        yield from _packed(type(error)(f"In one batch of the Spark frame: {error}"))
    else:
        yield from _packed(total)


def _joined(batches: Iterable[Any]) -> Iterator[list[Any]]:
    """Gather Spark's batches, which are too short to pool quickly."""
    held: list[Any] = []
    for batch in filter(len, batches):
        held.append(batch)
        if sum(each.nbytes for each in held) >= 4 * BATCH_CELLS:
            yield held
            held = []
    if held:
        yield held


def _added(batches: Iterable[Any]) -> Iterator[Any]:
    total: Any = None
    # These bytes come from this job's own tasks, as the functions that Spark ships do.
    for part in (pickle.loads(sums.as_py()) for batch in batches for sums in batch["sums"]):
        if total is None or isinstance(part, InputError):
            total = part
        elif not isinstance(total, InputError):
            try:
                total += part
            except InputError as error:
                total = error
    yield from _packed(total)


def _packed(total: object) -> Iterator[Any]:
    import pyarrow as pa

    if total is not None:
        yield pa.record_batch({"sums": pa.array([pickle.dumps(total)], pa.binary())})

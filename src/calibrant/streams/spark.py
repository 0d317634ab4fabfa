"""A Spark frame as a source. Rows stay on the executors, and one sum reaches the driver.

Only the DataFrame interface is used, since Spark Connect has no other.
"""

import pickle
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from calibrant.core.errors import InputError
from calibrant.streams.sources import Source, Total, Work, require_rows
from calibrant.streams.spark_columns import as_polars, joined, numbered, plain_columns

# Sums are added in this many branches, and then in one task, so that no task sees too many.
_BRANCHES = 8
_SUMS = "place int, sums binary"


@dataclass(frozen=True)
class SparkSource(Source):
    frame: Any

    def reduce(self, names: list[str], work: Work[Total]) -> Total:
        if self.frame.isStreaming:
            raise InputError(
                "data is a Spark stream, which has no end to sum to. Add up Tally.of for each "
                "batch in foreachBatch."
            )
        columns = numbered(self.frame).select(plain_columns(self.frame, names))
        sums = columns.mapInArrow(partial(_summed, work, names), _SUMS)
        sums = _added_in_order(sums.repartition(sums["place"] % _BRANCHES))
        found = _collected(_added_in_order(sums.repartition(1)))
        if isinstance(found, InputError):
            raise found
        total: Total = require_rows(found)
        return total


def _added_in_order(sums: Any) -> Any:
    """A shuffle delivers in any order, and that would show in the last digits."""
    return sums.sortWithinPartitions("place").mapInArrow(_added, _SUMS)


def _collected(sums: Any) -> Any:
    from pyspark.errors import PythonException

    try:
        rows = sums.collect()
    except PythonException as error:
        if "No module named 'calibrant" not in str(error):
            raise
        raise InputError(
            "Spark's executors cannot import Calibrant. Install the same version of "
            "calibrant[spark] on each, or point PYSPARK_PYTHON at a Python that has it."
        ) from None
    return pickle.loads(rows[0].sums) if rows else None


def _summed(work: Work[Total], names: list[str], batches: Iterable[Any]) -> Iterator[Any]:
    """Sum one partition. An error goes back as a value, to be raised as plainly as any other."""
    total: Total | None = None
    try:
        for table in joined(batches):
            part = work(as_polars(table, names), total)
            total = part if total is None else total + part
    except InputError as error:
        # Spark replaces a worker that leaves rows unread, and a new one is slow to start.
        deque(batches, maxlen=0)
        yield _packed(partition(), type(error)(f"In one batch of the Spark frame: {error}"))
    else:
        if total is not None:
            yield _packed(partition(), total)


def _added(batches: Iterable[Any]) -> Iterator[Any]:
    first, total = 0, None
    for batch in batches:
        for place, sums in zip(batch["place"], batch["sums"], strict=True):
            # These bytes come from this job's own tasks, as the functions that Spark ships do.
            part = pickle.loads(sums.as_py())
            first, total = (place.as_py(), part) if total is None else (first, _plus(total, part))
    if total is not None:
        yield _packed(first, total)


def _plus(total: Any, part: Any) -> Any:
    """Add two sums, or keep the first error."""
    if errors := [each for each in (total, part) if isinstance(each, InputError)]:
        return errors[0]
    try:
        return total + part
    except InputError as error:
        return error


def _packed(place: int, total: object) -> Any:
    import pyarrow as pa

    try:
        packed = pickle.dumps(total)
    except InputError as error:
        # Sums that were waiting are added as they are pickled, which may pass a limit.
        packed = pickle.dumps(error)
    return pa.record_batch({"place": pa.array([place], pa.int32()), "sums": pa.array([packed])})


def partition() -> int:
    """Give the number of the partition that this executor is working on."""
    from pyspark import TaskContext

    task = TaskContext.get()
    return int(task.partitionId()) if task else 0

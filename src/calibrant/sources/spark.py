"""A Spark frame as a source. Rows stay on the executors, and one sum reaches the driver.

Only the DataFrame interface is used, since Spark Connect has no other.
"""

import pickle
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from calibrant.core.errors import InputError
from calibrant.data.dataset import Arguments
from calibrant.sources.source import (
    BATCH_CELLS,
    Source,
    Total,
    Work,
    names_in,
    read_frame,
    require_rows,
)

if TYPE_CHECKING:
    import polars as pl

# Sums are added in this many branches, and then in one task, so that no task sees too many.
_BRANCHES = 8
_SUMS = "place int, sums binary"

_INT64_DIGITS = 18
_NUMBERS = ("byte", "short", "integer", "long", "float", "double", "decimal", "boolean")
_PLAIN = (*_NUMBERS, "string", "char", "varchar", "date", "timestamp", "timestamp_ntz", "void")


@dataclass(eq=False)
class SparkSource(Source):
    frame: Any

    def reduce(self, arguments: Arguments, work: Work[Total]) -> Total:
        if self.frame.isStreaming:
            raise InputError(
                "data is a Spark stream, which has no end to sum to. Add up Tally.of for each "
                "batch in foreachBatch."
            )
        names = names_in(arguments)
        columns = numbered(self.frame).select(plain_columns(self.frame, names))
        sums = columns.mapInArrow(partial(_summed, work, arguments), _SUMS)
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


def _summed(work: Work[Total], arguments: Arguments, batches: Iterable[Any]) -> Iterator[Any]:
    """Sum one partition. An error goes back as a value, to be raised as plainly as any other."""
    total: Total | None = None
    try:
        for table in joined(batches):
            frame = as_polars(table, names_in(arguments))
            part = work(read_frame(frame, arguments, is_batch=True), total)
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


def is_spark(data: Any) -> bool:
    """Recognise a Spark frame without importing pyspark."""
    spark = sys.modules.get("pyspark.sql")
    return spark is not None and isinstance(data, spark.DataFrame)


def numbered(frame: Any) -> Any:
    """Name the columns by place, since Spark reads dots and backticks in a name as syntax."""
    return frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))


def plain_columns(frame: Any, names: list[str]) -> list[Any]:
    """Choose columns of `numbered(frame)`, each in a type that NumPy holds."""
    from pyspark.sql.functions import col

    fields, columns = frame.schema.fields, []
    for name in names:
        place, *others = (i for i, field in enumerate(fields) if field.name == name)
        if others:
            raise InputError(f"data has {len(others) + 1} columns called {name!r}. Rename one.")
        columns.append(_plain(col(f"c{place}"), fields[place].dataType, name).alias(f"in{place}"))
    return columns


def _plain(column: Any, dtype: Any, name: str) -> Any:
    kind = dtype.typeName()
    if kind == "vectorudt":
        from pyspark.ml.functions import vector_to_array
        from pyspark.sql.functions import when

        return when(column.isNotNull(), vector_to_array(column))
    if kind == "array" and dtype.elementType.typeName() in _NUMBERS:
        return column if dtype.elementType.typeName() == "float" else column.cast("array<double>")
    if kind == "decimal" and dtype.scale:
        return column.cast("double")
    if kind == "decimal":
        # As floats, long ids would merge.
        return column.cast("long" if dtype.precision <= _INT64_DIGITS else "string")
    if kind == "binary":
        from pyspark.sql.functions import hex as as_hex

        return as_hex(column)
    if kind not in _PLAIN:
        raise InputError(
            f"The column {name!r} holds {dtype.simpleString()}. It needs one number, text or date "
            "in each row, or an array or vector of forecasts. Select the part that you mean first."
        )
    return column


def joined(batches: Iterable[Any]) -> Iterator[Any]:
    """Gather Spark's batches, which are too short to work on quickly, into Arrow tables."""
    import pyarrow as pa

    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        if (size := size + batch.nbytes) >= 4 * BATCH_CELLS:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def as_polars(table: Any, names: list[str]) -> "pl.DataFrame":
    """Convert an Arrow table, with each list of numbers as a row of a matrix."""
    import polars as pl

    columns = zip(names, pl.DataFrame(table), strict=True)
    return pl.DataFrame({name: as_matrix(column.alias(name)) for name, column in columns})


def as_matrix(column: "pl.Series") -> "pl.Series":
    """Give lists the one length that they all have. Other columns stay as they are."""
    import polars as pl

    if not isinstance(column.dtype, pl.List):
        return column
    widths = column.alias("").list.len().drop_nulls().unique()
    if len(widths) > 1 or 0 in widths:
        raise InputError(
            f"The rows of {column.name} are empty or differ in length. Give each one value a class."
        )
    return column.alias("").list.to_array(widths[0] if len(widths) else 1).alias(column.name)

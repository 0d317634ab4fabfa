"""From a Spark frame's columns to polars, on the driver and then on the executors."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from calibrant.core.errors import InputError
from calibrant.streams.sources import BATCH_CELLS

if TYPE_CHECKING:
    import polars as pl

_INT64_DIGITS = 18
_NUMBERS = ("byte", "short", "integer", "long", "float", "double", "decimal", "boolean")
_PLAIN = (*_NUMBERS, "string", "char", "varchar", "date", "timestamp", "timestamp_ntz", "void")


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

"""Score a Spark frame on its executors."""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import polars as pl

from calibrant.applying.scorer import Scorer
from calibrant.streams.spark import partition
from calibrant.streams.spark_columns import joined, numbered, plain_columns

_TYPES = {"Float64": "double", "Int64": "long", "Boolean": "boolean", "String": "string"}


def score_spark(scorer: Scorer, data: Any) -> Any:
    from pyspark.sql.functions import lit

    names, added = data.columns, scorer.added
    scorer.check(names)
    inputs, rows = scorer.inputs(names), numbered(data)
    results = (
        lit(None).cast(_TYPES[str(dtype)]).alias(f"out{place}")
        for place, dtype in enumerate(added.values())
    )
    schema = rows.select("*", *results).schema
    rows = rows.select("*", *plain_columns(data, inputs))
    return rows.mapInArrow(partial(_scored, scorer, inputs), schema).toDF(*names, *added)


def _scored(scorer: Scorer, inputs: list[str], batches: Iterable[Any]) -> Iterator[Any]:
    """Swap the last columns, which are copies of the `inputs`, for the results."""
    import pyarrow as pa

    # If every partition counted its ties from 0, all would round the same way.
    scoring = scorer.start(tied_before=zlib.crc32(str(partition()).encode()) >> 8)
    for table in joined(batches):
        kept = table.select(range(table.num_columns - len(inputs)))
        rows = table.select(range(kept.num_columns, table.num_columns)).rename_columns(inputs)
        for place, column in enumerate(scorer.score(scoring, pl.DataFrame(rows))):
            values = column.to_arrow()
            values = values.cast(pa.string()) if column.dtype == pl.String else values
            kept = kept.append_column(f"out{place}", values)
        yield from kept.to_batches()

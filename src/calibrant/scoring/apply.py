"""`apply`: a policy's results added to a pandas, polars, Arrow or Spark frame."""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
import polars as pl

from calibrant.core.arrays import is_missing
from calibrant.core.errors import InputError
from calibrant.core.wording import fold
from calibrant.policy.policy import RESULT, FittedCalibrator, Policy
from calibrant.policy.rules import Capacity
from calibrant.scoring.scorer import BatchScorer, decision_type
from calibrant.sources.files.part import Part
from calibrant.sources.source import BATCH_CELLS
from calibrant.sources.spark import as_matrix, is_spark, joined, numbered, partition, plain_columns
from calibrant.sources.table import Table

# pandas' types that name groups by how they print, and that polars lacks.
_SPELT_OUT = "period[", "interval["
Frame = TypeVar("Frame")

_RESULTS, _TIED = "calibrant results", "calibrant tied"

_TYPES = {"Float64": "double", "Int64": "long", "Boolean": "boolean", "String": "string"}


def apply(
    policy: Policy | FittedCalibrator,
    data: Frame,
    *,
    columns: str | Sequence[str] | None = None,
    name: str = RESULT,
) -> Frame:
    """Add calibrated probabilities and decisions to a frame, keeping every row and column.

    The new columns are those of ``calibrant apply``. A row with no forecast gets missing results.

    Parameters
    ----------
    policy : Policy or fitted calibrator
        What to apply. Groups, costs, odds and ids are found in `data` by the policy's names.
    data : data frame
        A pandas, polars, Arrow or Spark frame. A lazy frame and a Spark frame stay lazy, so a bad
        value in one is found only when the result is computed.
    columns : str or sequence of str, default=None
        The name or SQL expression of the forecast, or one for each class, or one column of arrays.
        By default, the policy's own.
    name : str, default="calibrated"
        The new column's name. Many classes each add their label to it. Another name also goes
        before ``decision``.

    Returns
    -------
    scored : data frame
        A frame of the same kind as `data`, with the new columns last.

    See Also
    --------
    Policy.transform : The probabilities alone, from an array.

    Examples
    --------
    >>> from calibrant import Costs
    >>> policy = Policy(rule=Costs(fp=1, fn=3).rule)
    >>> apply(policy, pl.DataFrame({"p": [0.1, None, 0.4]}), columns="p")["decision"].to_list()
    [False, None, True]
    """
    policy = policy if isinstance(policy, Policy) else Policy(policy)
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"name must be text for the new column, and not empty; got {name!r}.")
    scorer = FrameScorer(policy, policy.columns if columns is None else _texts(columns), name)
    score = score_eager
    if isinstance(data, pl.LazyFrame):
        score = score_lazy
    elif is_spark(data):
        score = score_spark
    scored: Frame = score(scorer, data)
    return scored


def _texts(columns: object) -> tuple[str, ...]:
    texts = (columns,) if isinstance(columns, str) else columns
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(
            'columns must be a name or a list of names, as in columns="score". For the forecasts '
            "themselves, use policy.transform."
        )
    return tuple(texts)


@dataclass(frozen=True)
class FrameScorer:
    """What was asked for. It holds no state, so threads and executors may share it."""

    policy: Policy
    forecasts: tuple[str, ...]
    name: str

    def start(self, tied_before: int = 0) -> BatchScorer:
        return BatchScorer(self.policy, self.forecasts, self.name, in_python=True, tied=tied_before)

    @property
    def added(self) -> dict[str, pl.DataType]:
        """The new columns and their types."""
        types: list[pl.DataType] = [pl.Float64()] * len(self.policy.result_names())
        types += [decision_type(self.policy.rule)] * bool(self.policy.rule)
        return dict(zip(self.start().names, types, strict=True))

    def inputs(self, names: Sequence[str]) -> list[str]:
        """Choose the columns that may be read, so that no others need be converted."""
        texts = {fold(text) for _, text in self.start().reads}
        formulas = " ".join(texts - set(map(fold, names)))
        return [
            name
            for name in dict.fromkeys(names)
            if name
            if fold(name) in texts or re.search(rf"(?<!\w){re.escape(fold(name))}(?!\w)", formulas)
        ]

    def check(self, names: Sequence[str], inputs: pl.DataFrame | None = None) -> None:
        """Refuse what the columns alone show to be wrong, before any row is read."""
        known = {column.name: column for column in (() if inputs is None else inputs.clear())}
        columns = (known.get(name, pl.Series(dtype=pl.Null)) for name in names)
        frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        part = Part("data", list(names), frame.lazy(), range(0))
        table = Table([part], {}, pl.Series(dtype=pl.UInt32), is_batch=True)
        self.start().check(table, has_types=inputs is not None)

    def score(self, run: BatchScorer, rows: pl.DataFrame, first: int | None = None) -> pl.DataFrame:
        """Give the new columns of some rows. `first` is their place in the frame, if known."""
        if not len(rows) or any(_is_empty_list(column) for column in rows):
            return pl.DataFrame(schema=self.added).clear(len(rows))
        return run.score(table_of(rows, first))


def table_of(rows: pl.DataFrame, first: int | None = None) -> Table:
    frame = pl.DataFrame([as_matrix(column) for column in rows]).lazy()
    lines = range(first or 0, (first or 0) + len(rows))
    part = Part("data", rows.columns, frame, lines, "batch row" if first is None else "row")
    return Table([part], {}, pl.int_range(len(rows), dtype=pl.UInt32, eager=True), is_batch=True)


def _is_empty_list(column: pl.Series) -> bool:
    """With every row missing, a column of lists does not show how many classes it has."""
    return isinstance(column.dtype, pl.List) and not column.count()


def score_eager(scorer: FrameScorer, data: Any) -> Any:
    frame = _wrapped(data)
    names = list(map(str, frame.columns))
    scorer.check(names)
    chosen = {name: frame.columns[names.index(name)] for name in scorer.inputs(names)}
    rows = pl.DataFrame({name: _as_polars(frame.get_column(own)) for name, own in chosen.items()})
    scorer.check(names, rows)
    run, size = scorer.start(), max(BATCH_CELLS // len(scorer.added), 1)
    results = pl.concat(
        scorer.score(run, rows.slice(first, size), first)
        for first in range(0, len(rows) or 1, size)
    )
    if frame.implementation.is_polars():
        return data.hstack(results)
    if frame.implementation.is_pyarrow():
        for column in results:
            data = data.append_column(column.name, column.to_arrow())
        return data
    added = nw.get_native_namespace(frame).DataFrame(
        {column.name: _for_pandas(column, frame) for column in results}, index=data.index
    )
    return nw.get_native_namespace(frame).concat([data, added], axis=1)


def _wrapped(data: Any) -> nw.DataFrame[Any]:
    try:
        frame = nw.from_native(data, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("data has two columns of the same name. Rename one.") from None
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"data must be a pandas, polars, Arrow or Spark frame, not {type(data).__name__}. "
            "For the forecasts alone, use policy.transform."
        )
    return frame


def _as_polars(column: nw.Series[Any]) -> pl.Series:
    dtype = getattr(column.to_native(), "dtype", None)
    if str(getattr(getattr(dtype, "categories", None), "dtype", dtype)).startswith(_SPELT_OUT):
        return pl.Series(
            [None if is_missing(cell) else str(cell) for cell in column], dtype=pl.String
        )
    try:
        return column.to_polars()
    except (ImportError, TypeError, ValueError):
        # pandas may come without pyarrow, and its objects may be of mixed types.
        cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in column]
        cells = [None if is_missing(cell) else cell for cell in cells]
        return pl.Series(cells, strict=False)


def _for_pandas(column: pl.Series, frame: nw.DataFrame[Any]) -> Any:
    """NumPy's booleans and integers cannot be missing, so those need pandas' own types."""
    if column.has_nulls() and (column.dtype == pl.Boolean or column.dtype.is_integer()):
        dtype = "boolean" if column.dtype == pl.Boolean else "Int64"
        return nw.get_native_namespace(frame).array(column.to_list(), dtype)
    return column.to_numpy(writable=True)


def score_lazy(scorer: FrameScorer, data: Any) -> Any:
    schema = data.collect_schema()
    names, added, rule = schema.names(), scorer.added, scorer.policy.rule
    scorer.check(names, pl.DataFrame(schema=schema))
    inputs = pl.struct(pl.nth(names.index(name)) for name in scorer.inputs(names))

    def results(batch: pl.Series) -> pl.Series:
        return scorer.score(scorer.start(), batch.struct.unnest()).to_struct()

    def ties(batch: pl.Series) -> pl.Series:
        rows = batch.struct.unnest()
        return pl.Series(scorer.start().ties(table_of(rows)) if len(rows) else [], dtype=pl.Boolean)

    scored = inputs.map_batches(results, pl.Struct(added), is_elementwise=True)
    data = data.with_columns(scored.alias(_RESULTS)).unnest(_RESULTS)
    if not isinstance(rule, Capacity) or scorer.policy.id_column:
        return data
    # Batches are scored in any order, so polars itself must count the ties before each row.
    data = data.with_columns(inputs.map_batches(ties, pl.Boolean, is_elementwise=True).alias(_TIED))
    ranks = pl.col(_TIED).cast(pl.Int64).cum_sum()
    taken = ranks.map_batches(
        lambda batch: pl.Series(rule.takes(batch.to_numpy())), pl.Boolean, is_elementwise=True
    )
    decision = pl.when(_TIED).then(taken).otherwise(pl.nth(len(names) + len(added) - 1))
    return data.with_columns(decision.alias(list(added)[-1])).drop(_TIED)


def score_spark(scorer: FrameScorer, data: Any) -> Any:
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


def _scored(scorer: FrameScorer, inputs: list[str], batches: Iterable[Any]) -> Iterator[Any]:
    """Swap the last columns, which are copies of the `inputs`, for the results."""
    import pyarrow as pa

    # If every partition counted its ties from 0, all would round the same way.
    run = scorer.start(tied_before=zlib.crc32(str(partition()).encode()) >> 8)
    for table in joined(batches):
        kept = table.select(range(table.num_columns - len(inputs)))
        rows = table.select(range(kept.num_columns, table.num_columns)).rename_columns(inputs)
        for place, column in enumerate(scorer.score(run, pl.DataFrame(rows))):
            values = column.to_arrow()
            values = values.cast(pa.string()) if column.dtype == pl.String else values
            kept = kept.append_column(f"out{place}", values)
        yield from kept.to_batches()

"""Score a pandas, polars or Arrow frame that is in memory."""

from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from calibrant.applying.scorer import Scorer
from calibrant.core.arrays import is_missing
from calibrant.core.errors import InputError
from calibrant.streams.sources import BATCH_CELLS


def score_eager(scorer: Scorer, data: Any) -> Any:
    frame = _wrapped(data)
    names = list(map(str, frame.columns))
    scorer.check(names)
    chosen = {name: frame.columns[names.index(name)] for name in scorer.inputs(names)}
    rows = pl.DataFrame({name: _as_polars(frame.get_column(own)) for name, own in chosen.items()})
    scorer.check(names, rows)
    scoring, size = scorer.start(), max(BATCH_CELLS // len(scorer.added), 1)
    results = pl.concat(
        scorer.score(scoring, rows.slice(first, size), first)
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

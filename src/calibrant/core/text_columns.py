"""Text in a frame, coded by the frame's own library: a Python object for each row is slow."""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

# For each row a place in the sorted labels. Some may be unused, and the last is None, for missing.
TextCodes = tuple[NDArray[Any], list[str | None]]

_WORTH_CODING = 1_000


def coded_text(column: Any) -> TextCodes | None:
    """Code a long pandas, polars or Arrow column of text or of categories. Pass over all else."""
    coder = _CODERS.get(type(column).__module__.partition(".")[0])
    is_column = type(column).__name__.endswith(("Series", "Array"))
    return coder(column) if coder and is_column and len(column) >= _WORTH_CODING else None


def _of_polars(column: Any) -> TextCodes | None:
    import polars as pl

    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    labels = column.unique().drop_nulls().cast(pl.String).sort()
    codes = column.cast(pl.Enum(labels)).to_physical().cast(pl.UInt32).fill_null(len(labels))
    return codes.to_numpy(), [*labels.to_list(), None]


def _of_pandas(column: Any) -> TextCodes | None:
    dtype = column.dtype
    if getattr(dtype, "categories", None) is not None:
        if dtype.categories.inferred_type != "string":
            return None
        codes, labels = np.asarray(getattr(column, "cat", column).codes), dtype.categories
    elif dtype.type is str:
        codes, labels = column.factorize()
    else:
        return None
    order = labels.argsort()
    # A missing value has the code -1, which picks the last place.
    places = np.append(np.argsort(order), len(labels))
    return places.take(codes), [*labels[order].tolist(), None]


def _of_arrow(column: Any) -> TextCodes | None:
    is_coded = hasattr(column.type, "index_type")
    if str(column.type.value_type if is_coded else column.type) not in ("string", "large_string"):
        return None
    coded = column.dictionary_encode()
    coded = coded.combine_chunks() if hasattr(coded, "chunks") else coded
    labels = coded.dictionary.unique().drop_null().sort()
    places = import_module("pyarrow.compute").index_in(coded.dictionary, labels)
    return places.take(coded.indices).fill_null(len(labels)).to_numpy(), [*labels.to_pylist(), None]


_CODERS = {"polars": _of_polars, "pandas": _of_pandas, "pyarrow": _of_arrow}

"""Arguments that name columns of a data frame, or hold several columns themselves."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Protocol, TypeAlias

import numpy as np

from calibrant.core.arrays import Array, Column, as_vector, require_same_index
from calibrant.core.errors import InputError, listing

# One column or several: a frame, a dict of columns, or names in `data`.
Columns: TypeAlias = Column | Mapping[str, Column]


class Frame(Protocol):
    """A pandas, polars, Arrow or Spark frame."""

    @property
    def columns(self) -> Any: ...


def column_of(data: object, given: Any) -> Any:
    """Look a name up in `data`; pass values through."""
    if data is None or not isinstance(given, str):
        return given
    columns = _columns(data, only=given)
    if columns is None:
        raise InputError(
            f"data must be a pandas, polars or Arrow frame, not {type(data).__name__}."
        )
    if given not in columns:
        names = list(map(str, columns))
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(given, names, 1))
        raise InputError(
            f"No column is named {given!r}.{hint} There are {listing(names, shown=30)}."
        )
    return columns[given]


def columns_of(data: Any, given: Any, parameter: str) -> dict[str, Column]:
    """Read a frame, a dict of columns, names in `data` or a single column as named columns."""
    if given is None:
        return {}
    names = [given] if isinstance(given, str) else given
    is_list = isinstance(names, list | tuple)
    if data is not None and is_list and all(isinstance(name, str) for name in names):
        return {name: column_of(data, name) for name in names}
    columns = _columns(given)
    if columns is not None:
        return {str(name): column_of(data, column) for name, column in columns.items()}
    if getattr(given, "ndim", 1) == 2:
        return {f"{parameter}{number}": column for number, column in enumerate(given.T, 1)}
    return {name_of(given, parameter): given}


class NamedColumns:
    """A matrix whose columns have names, as a frame's do."""

    def __init__(self, values: Array, columns: Sequence[Any], index: object = None) -> None:
        self.values, self.columns, self.index = values, list(columns), index
        self.shape, self.name = values.shape, listing(self.columns)

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "NamedColumns":
        require_same_index(columns)
        name, first = next(iter(columns.items()))
        rows = len(as_vector(first, name))
        vectors = [as_vector(columns[name], name, rows) for name in columns]
        return cls(np.stack(vectors, axis=1), list(columns), getattr(first, "index", None))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.values


def matrix_of(data: object, given: Any, parameter: str) -> Any:
    """Look up one name, or join a list of names or a dict of columns; pass values through."""
    # A list of texts may also be the outcomes themselves.
    listed = data is not None and isinstance(given, list | tuple)
    named = listed and any(isinstance(n, str) and n in (_columns(data) or ()) for n in given[:2])
    if (named and len(set(given)) == len(given)) or (isinstance(given, Mapping) and given):
        return NamedColumns.of(columns_of(data, given, parameter))
    return column_of(data, given)


def column_names(frame: object) -> list[Any] | None:
    """Return the names of a frame's columns, if it is a frame and they are text or numbers."""
    if type(frame) is np.ndarray:
        return None
    in_arrow = hasattr(type(frame), "column_names")
    found = getattr(frame, "column_names" if in_arrow else "columns", ())
    # A pivot gives each column a name of several levels.
    joined = ("_".join(map(str, name)) if isinstance(name, tuple) else name for name in found)
    names = [name.item() if isinstance(name, np.generic) else name for name in joined]
    return names if names and all(isinstance(name, str | int | float) for name in names) else None


def name_of(given: object, default: str) -> str:
    """Find what the user calls a column."""
    name = given if isinstance(given, str) else getattr(given, "name", None)
    return name if isinstance(name, str) and name else default


def _columns(frame: Any, only: str | None = None) -> Mapping[Any, Column] | None:
    """Take a frame apart, or just take out the column named `only` if it has one."""
    if isinstance(frame, Mapping):
        return frame
    import narwhals as nw

    wrapped = nw.from_native(frame, eager_only=True, pass_through=True)
    if not isinstance(wrapped, nw.DataFrame):
        return None
    if only is not None and only in wrapped.columns:
        return {only: wrapped.get_column(only).to_native()}
    return {series.name: series.to_native() for series in wrapped.iter_columns()}

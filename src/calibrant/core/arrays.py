"""From whatever users hold to NumPy arrays, and work on those: in blocks of rows, and hashing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibrant.core.errors import InputError, counted, listing

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
# A value or a row of values for each case: a list, an array, a series, a frame or a tensor. With
# `data`, text is a column's name.
Column: TypeAlias = ArrayLike | Sequence[object]

# For each row a place in the sorted labels. Some may be unused, and the last is None, for missing.
TextCodes = tuple[NDArray[Any], list[str | None]]

_WORTH_CODING = 1_000

_NARROW = 128

# Rows worked on at a time: the temporaries of a block stay in the processor's cache.
BLOCK = 1 << 15
# Short enough for BLAS to stay on one thread.
SHORT = 1 << 13
_BLOCK_CELLS = 1 << 17
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}

Hashes = NDArray[np.uint32]

_MOST_COLUMNS = 32


def as_array(values: object, name: str) -> Array:
    """Convert without importing the library that `values` came from."""
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        return np.asarray(tensor.float() if "bfloat16" in str(tensor.dtype) else tensor)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    if isinstance(values, str):
        raise InputError(f"{name} is the text {values!r}. To name a column, pass data= as well.")
    if text := coded_text(values):
        return np.array(text[1], object).take(text[0])
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length. Give each the same.") from error
    # NumPy would spell a NaN among strings as the label "nan".
    return np.array(values, dtype=object) if array.dtype.kind == "U" else array


def as_vector(values: object, name: str, length: int | None = None) -> Array:
    """Convert to one value a row, and check the number of rows."""
    array = as_array(values, name)
    if array.ndim != 1:
        if array.ndim != 2 or array.shape[1] != 1:
            raise InputError(f"{name} must hold one value a row, but its shape is {array.shape}.")
        array = array[:, 0]
    if length is not None and len(array) != length:
        raise InputError(
            f"{name} has {counted(len(array), 'row')} and the forecasts have {length:,}. "
            "Pass one value for each forecast."
        )
    return array


def as_floats(array: Array, name: str) -> Array:
    """Convert to float64, with NaN for what is missing. Float32 stays as it is."""
    if array.dtype == np.float64 or array.dtype == np.float32:
        return array
    if array.dtype.kind == "O":
        array = np.where(np.vectorize(is_missing, otypes=[bool])(array), np.nan, array)
    if array.dtype.kind in "cmM":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers ({error}).") from error


def inner(first: Array, second: Array) -> float:
    """Sum the products of two vectors.

    On long ones `@` would wake the BLAS threads, which costs milliseconds if another core is busy.
    """
    return float(np.vdot(first, second) if len(first) <= SHORT else np.einsum("i,i", first, second))


def is_missing(value: object) -> bool:
    """Recognise None, NaN, NaT and pandas' NA, which refuses to be compared."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def at_rows(bad: Flags) -> str:
    """Name the first bad rows, counted from 0 as Python does."""
    rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
    return f"{'row' if len(rows) == 1 else 'rows'} {listing(rows[:5].tolist(), total=len(rows))}"


def require_same_index(columns: Mapping[str, object]) -> None:
    """Refuse pandas objects that pair up one way by label and another way by position."""
    first: tuple[str, Any] | None = None
    for name, column in columns.items():
        index = getattr(column, "index", None)
        if index is None or not hasattr(index, "equals"):
            continue
        first = first or (name, index)
        if len(index) == len(first[1]) and not index.equals(first[1]):
            raise InputError(
                f"{first[0]} and {name} have different indexes, so it is unclear which rows belong "
                "together. Use .reindex() to pair them by label, or .to_numpy() by position."
            )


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


def blocks_of(size: int, block: int = BLOCK) -> Iterator[slice]:
    return (slice(first, first + block) for first in range(0, size, block))


def blockwise(function: Callable[..., Array], *columns: Array) -> Floats:
    """Apply a function that treats each row on its own."""
    if len(columns[0]) <= BLOCK:
        return function(*columns)
    result = np.empty(len(columns[0]))
    for rows in blocks_of(len(result)):
        result[rows] = function(*(column[rows] for column in columns))
    return result


def layout_for(matrix: Array) -> Literal["F", "K"]:
    """Choose to lay a narrow matrix out by column, since NumPy pays dearly for each short row."""
    return "F" if matrix.shape[-1] <= _NARROW else "K"


@np.errstate(divide="ignore")
def logit(p: Floats) -> Floats:
    return np.log(p / (1 - p))


@np.errstate(over="ignore")
def sigmoid(z: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-z)))


def row_blocks(matrix: Array) -> Iterator[slice]:
    """Cut a matrix into blocks of rows that fit the processor's cache."""
    return blocks_of(len(matrix), max(_BLOCK_CELLS // matrix.shape[1], 1))


def row_maxima(matrix: Array) -> Array:
    layout = layout_for(matrix)
    blocks = (np.asarray(matrix[rows], order=layout) for rows in row_blocks(matrix))
    return np.concatenate([block.max(axis=1) for block in blocks])


def largest_bits(array: Array) -> Any:
    bits = array.view(_UNSIGNED[array.itemsize])
    # On short arrays argmax costs a fraction of max.
    return bits[bits.argmax()] if bits.ndim == 1 else bits.max()


def require_present(array: Array, name: str) -> None:
    missing = np.isnan(array)
    if missing.any():
        raise missing_error(name, missing)


def missing_error(name: str, rows: Flags) -> InputError:
    return InputError(f"{name} is missing in {at_rows(rows)}. Drop such rows, or fill them in.")


def width_of(values: object) -> int:
    """Count the values in each row, without converting them."""
    shape = getattr(values, "shape", None)
    if shape is not None:
        # A polars column of arrays keeps its width in its type.
        return shape[1] if len(shape) == 2 else getattr(getattr(values, "dtype", None), "size", 1)
    first: Any = values[0] if isinstance(values, list | tuple) and values else None
    is_row = isinstance(first, list | tuple) or getattr(first, "ndim", 0) > 0
    return len(first) if is_row else 1


def row_amounts(values: object, name: str, rows: int) -> Floats:
    """Validate one finite number for all rows, or one for each."""
    array = as_array(values, name)
    array = as_floats(array if array.ndim == 0 else as_vector(array, name, rows), name)
    array = np.broadcast_to(array.astype(np.float64, copy=False), rows)
    if (bad := ~np.isfinite(array)).any():
        raise InputError(f"{name} must be a finite number, but is not in {at_rows(bad)}.")
    return array


def hash_rows(forecast: Array) -> Hashes:
    """Hash a number or a row of numbers. Saved sketches rely on this never changing."""
    if forecast.ndim == 2 and forecast.shape[1] > _MOST_COLUMNS:
        # The first columns of a wide row may all be 0, but its largest value tells it apart.
        forecast = np.column_stack([forecast[:, :_MOST_COLUMNS], forecast.max(axis=1)])
    with np.errstate(over="ignore", under="ignore"):
        narrow = forecast.astype(np.float32)
    # Adding 0 turns a negative zero into the usual one.
    narrow += 0
    bits = narrow.view(np.uint32)
    if bits.ndim == 2:
        bits += scramble(np.arange(1, bits.shape[1] + 1, dtype=np.uint32))
        bits = scramble(bits).sum(axis=1, dtype=np.uint32)
    return scramble(bits)


def scramble(bits: Hashes) -> Hashes:
    """Mix each integer's bits, in place and one to one, by multiplying and folding twice."""
    for odd in (0x9E3779B1, 0x2C1B3C6D):
        bits *= np.uint32(odd)
        bits ^= bits >> 15
    return bits

"""NumPy's .npy files, each of which is one column."""

import io
from tokenize import TokenError

import numpy as np
import polars as pl

from calibrant.core.errors import InputError
from calibrant.tables.limits import check_width
from calibrant.tables.sources import expand, read_bytes, reading

NPY = b"\x93NUMPY"


def names_array(text: str) -> bool:
    """Say whether a column option is the path of a .npy file."""
    return text.lower().endswith((".npy", ".npy.gz"))


def read_array(typed: str) -> pl.Series:
    """Read a vector, or a matrix with one row for each case."""
    path, *others = expand([typed])
    if others:
        raise InputError(f"{typed} matches several files. Name one.")
    with reading(path):
        data = read_bytes(path)
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TokenError) as error:
        raise InputError(
            f"{path} is not a whole .npy file, or holds Python objects, which are unsafe to load. "
            "Save an array of numbers or strings with numpy.save."
        ) from error
    if array.ndim not in (1, 2) or array.size == 0 or array.dtype.kind not in "biufUSM":
        raise InputError(
            f"{path} holds {array.dtype} in the shape {array.shape}. "
            "Save a vector or a matrix, with one row for each case."
        )
    check_width(path, array[0].size)
    if array.shape[1:] == (1,):
        array = array[:, 0]
    with reading(path):
        return pl.Series(array.astype(_native(array.dtype), order="C", copy=False))


def _native(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """Choose the nearest type that polars holds."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    if dtype.kind in "SM":
        return np.dtype("U" if dtype.kind == "S" else "datetime64[us]")
    return dtype.newbyteorder("=")

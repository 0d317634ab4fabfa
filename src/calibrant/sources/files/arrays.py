"""NumPy's .npy files, each of which is one column."""

import io
import sys
import warnings

import numpy as np
import polars as pl

from calibrant.core.arrays import Array
from calibrant.core.errors import InputError
from calibrant.sources.files.limits import check_width
from calibrant.sources.files.paths import expand, read_bytes, reading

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
    # NumPy warns of old spellings in a header, and of casts that the checks on values refuse later.
    with warnings.catch_warnings(action="ignore"):
        return _as_column(_parse(data, path), path)


def _parse(data: bytes, path: str) -> Array:
    try:
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    # A header is a Python literal, so a damaged one can raise anything. One that claims a huge
    # shape costs no memory: the pages are asked for, but never touched.
    except Exception as error:
        raise InputError(
            f"{path} is not a whole .npy file, or holds Python objects, which are unsafe to load. "
            "Save an array of numbers or strings with numpy.save."
        ) from error


def _as_column(array: Array, path: str) -> pl.Series:
    kinds = "biuf" if array.shape[1:] > (1,) else "biufUSM"
    if array.ndim not in (1, 2) or array.nbytes == 0 or array.dtype.kind not in kinds:
        raise InputError(
            f"{path} holds {array.dtype} in the shape {array.shape}. "
            "Save a vector or a matrix of numbers, with one row for each case."
        )
    if array.dtype.kind == "U" and _code_points(array).max() > sys.maxunicode:
        raise InputError(f"{path} is damaged: its text is not Unicode. Save it again.")
    check_width(path, array[0].size)
    if array.shape[1:] == (1,):
        array = array[:, 0]
    with reading(path):
        return pl.Series(array.astype(_native(array.dtype), order="C", copy=False))


def _code_points(texts: Array) -> Array:
    return texts.ravel().view(np.dtype(np.uint32).newbyteorder(texts.dtype.byteorder))


def _native(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """Choose the nearest type that polars holds."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    if dtype.kind in "SM":
        return np.dtype("U" if dtype.kind == "S" else "datetime64[us]")
    return dtype.newbyteorder("=")

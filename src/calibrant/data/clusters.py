"""Hashes of clusters that are the same in every batch, process and release."""

import re
import zlib
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from calibrant.core.arrays import Array, Column, Flags, Ints, as_vector
from calibrant.core.errors import InputError
from calibrant.data.groups import RESPELT_TEXTS, encode_groups, key_of

if TYPE_CHECKING:
    import polars as pl

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# Text that does not match this is its own key, unless it is one of `RESPELT_TEXTS`.
_RESPELT = r"[^ -9;-~]|^ | $|\.0+$"
HASH_BITS = 62

# Ids that were read as numbers have lost any zeros that pad them as text.
IdForm: TypeAlias = Literal["numbers", "padded"] | None


class Hashed(NamedTuple):
    """Each row's cluster, and the form of each column's ids."""

    hashes: Ints
    forms: tuple[IdForm, ...]


def cluster_hashes(columns: Mapping[str, Column], forecast: Array) -> Hashed:
    """Hash the values of all columns together. A row with a missing value stands alone."""
    size = len(forecast)
    hashes, alone = np.zeros(size, np.uint64), np.zeros(size, bool)
    forms = []
    for name, column in columns.items():
        bits, missing, form = _bits(column, name, size)
        forms.append(form)
        hashes = _mixed(hashes + bits)
        alone |= missing
    if alone.any():
        batch = np.uint64(zlib.crc32(forecast[alone].tobytes()) << 32)
        hashes[alone] = _mixed(_mixed(batch + np.arange(alone.sum(), dtype=np.uint64)))
    return Hashed((hashes >> (64 - HASH_BITS)).view(np.int64), tuple(forms))


def joined_forms(batches: Iterable[tuple[IdForm, ...]]) -> tuple[IdForm, ...]:
    """Give the forms of several batches, or refuse them if one cluster could have two hashes."""
    columns = [set(forms) - {None} for forms in zip_longest(*batches)]
    if any(len(forms) > 1 for forms in columns):
        raise InputError(
            "These tallies cannot be added: the clusters are numbers in one, and text with leading "
            "zeros in the other, so 7 and '007' would count as two. Read them as text in every "
            "batch."
        )
    return tuple(next(iter(forms), None) for forms in columns)


def cluster_keys(ids: "pl.Series") -> "pl.Series":
    """Spell text ids as `key_of` does, so that polars can match or hash them."""
    import polars as pl

    if ids.dtype != pl.String:
        return ids
    odd = ids.filter(ids.str.contains(_RESPELT) | ids.is_in(RESPELT_TEXTS)).unique()
    return ids.replace(odd, pl.Series(map(key_of, odd), dtype=pl.String)) if len(odd) else ids


def _bits(column: Column, name: str, size: int) -> tuple[Array, Flags, IdForm]:
    import narwhals as nw

    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and series.dtype.is_integer():
        # One missing id would turn the rest into floats, and round the long ones.
        ids = as_vector(series.fill_null(0).to_numpy(), name, size)
        return ids.astype(np.uint64), series.is_null().to_numpy(), "numbers"
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu":
        return as_vector(column, name, size).astype(np.uint64), np.zeros(size, bool), "numbers"
    codes, values = coded = encode_groups(column, name, size)
    bits = np.fromiter(map(_label_bits, values), np.uint64, len(values))
    return bits[codes], coded.has_missing & (codes == len(values) - 1), _form(values)


def _form(values: list[object]) -> IdForm:
    if any(type(text) is str and text[:1] == "0" and text[1:].isdigit() for text in values):
        return "padded"
    kinds = set(map(type, values))
    return "numbers" if int in kinds and str not in kinds else None


def _label_bits(label: object) -> int:
    if isinstance(label, int):
        return label % 2**64
    key = key_of(label) or ""
    if _INTEGER.fullmatch(key):
        # One batch may hold as text the ids that another holds as numbers.
        return int(key) % 2**64
    text = key.encode(errors="surrogatepass")
    return zlib.crc32(text) << 32 | zlib.crc32(text[::-1])


def _mixed(bits: Array) -> Array:
    """Mix each integer's bits one to one, with the constants of SplitMix64 (Steele et al. 2014)."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    for shift, odd in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> shift
        bits *= np.uint64(odd)
    return np.asarray(bits ^ bits >> 31)

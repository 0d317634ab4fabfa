"""Saved files: strict JSON that says what it is, decoded into dataclasses by their annotations.

A format lists its records as dataclasses, and `require`s what their types cannot say. Whatever is
wrong raises `UnsoundError`, which `Format.reading` turns into a message about the file. A file can
name only the classes that its `Codec` was given, so reading one never imports or runs anything.
"""

import hashlib
import json
import reprlib
import struct
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache, partial, reduce
from itertools import filterfalse
from operator import countOf, iadd
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np

from calibrant import __version__
from calibrant.core.arrays import Array, Floats, Ints
from calibrant.core.errors import InputError, listing
from calibrant.core.files import FilePath, read_within, write_whole

_UPGRADE = f"This is Calibrant {__version__}; install a newer one to open the file."
_MAX_DEPTH = 16
_TOO_DEEP = f"it is nested more than {_MAX_DEPTH} deep"
_PICKLE = b"\x80"

# Takes a JSON value and the path to it, for messages.
_Decoder: TypeAlias = Callable[[Any, str], Any]


class UnsoundError(InputError):
    """A part of a `noun` that cannot be right. `fault` is a clause that says which, and why."""

    def __init__(self, fault: str, noun: str = "record") -> None:
        super().__init__(fault, noun)
        self.fault, self.noun = fault, noun

    def __str__(self) -> str:
        return f"This cannot be a {self.noun}: {self.fault}."


class _UnknownError(UnsoundError):
    """A field or a class that this release does not have, though a later one may."""


def require(holds: object, fault: str) -> None:
    if not holds:
        raise UnsoundError(fault)


def require_checksum(claimed: object, actual: str) -> None:
    require(claimed == actual, "its checksum does not match, so it changed after it was saved")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Format:
    """One kind of file: a `noun`, which its `writers` make.

    The cures say how to make a smaller one, how to `remake` a damaged one, and what to do
    `for_pickle` where people are likely to have one.
    """

    name: str
    version: int
    noun: str
    writers: str
    max_bytes: int
    shrink: str
    remake: str
    for_pickle: str = ""

    @property
    def head(self) -> dict[str, Any]:
        return {"format": self.name, "format_version": self.version}

    def write(self, path: FilePath, text: str) -> Path:
        data = f"{text}\n".encode()
        if len(data) > self.max_bytes:
            raise InputError(
                f"This {self.noun} takes more than {self.max_bytes >> 20} MiB, which is the limit. "
                + self.shrink
            )
        return write_whole(path, data)

    @contextmanager
    def reading(self, path: FilePath) -> Iterator[dict[str, Any]]:
        """Give what the file holds beside its head, and blame it for what the block finds wrong."""
        try:
            yield self._content(path)
        except _UnknownError as error:
            raise InputError(
                f"{path} was edited, or a newer release wrote it: {error.fault}. {_UPGRADE}"
            ) from None
        except (UnsoundError, RecursionError) as error:
            fault = error.fault if isinstance(error, UnsoundError) else _TOO_DEEP
            raise InputError(
                f"{path} is damaged: {fault}. Restore it from a copy, or {self.remake}."
            ) from None

    def _content(self, path: FilePath) -> dict[str, Any]:
        content = self._parse(self._bytes(path), path)
        if not isinstance(content, dict) or content.pop("format", None) != self.name:
            raise self._foreign(f"{path} is JSON, but not a {self.noun}")
        version = content.pop("format_version", None)
        is_version = type(version) is int and version >= 1
        require(is_version, f"its format_version is {reprlib.repr(version)}")
        if version > self.version:
            raise InputError(
                f"{path} has format_version {version}, so a newer release wrote it. {_UPGRADE}"
            )
        return content

    def _foreign(self, fault: str, cure: str = "") -> InputError:
        cure = cure or f"Give a file that {self.writers} wrote."
        return InputError(f"{fault}. {cure}")

    def _bytes(self, path: FilePath) -> bytearray:
        try:
            data = read_within(path, self.max_bytes)
        except OSError as error:
            raise self._foreign(f"Cannot read {path}: {error.strerror}") from error
        if data is None:
            limit = self.max_bytes >> 20
            raise self._foreign(f"{path} is not a {self.noun}: none is larger than {limit} MiB")
        return data

    def _parse(self, data: bytearray, path: FilePath) -> Any:
        try:
            return json.loads(data, object_pairs_hook=_without_repeats)
        except UnsoundError:
            raise
        except ValueError as error:
            if data.startswith(_PICKLE):
                fault = f"{path} is a pickle, which could run code and so is never opened"
                raise self._foreign(fault, self.for_pickle) from None
            if bytes(data.lstrip()[:1]) not in (b"", b"{"):
                raise self._foreign(f"{path} is not a {self.noun}: it is not JSON") from None
            line = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise UnsoundError(f"its JSON is cut short or broken{line}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    require(len(record) == len(pairs), "an object in it has the same key twice")
    return record


class Scalar(NamedTuple):
    """The JSON values that may stand for a type, in words and as a test."""

    wanted: str
    accepts: Callable[[Any], bool]


_SCALARS: dict[type, Scalar] = {
    str: Scalar("text", lambda plain: type(plain) is str),
    bool: Scalar("true or false", lambda plain: type(plain) is bool),
    int: Scalar("a whole number", lambda plain: type(plain) is int),
    # Some JSON tools rewrite 1.0 as 1.
    float: Scalar(
        "a finite number",
        lambda plain: type(plain) in (int, float) and abs(plain) <= sys.float_info.max,
    ),
}
_INDEX = Scalar("a whole number", lambda plain: type(plain) is int and abs(plain) <= sys.maxsize)


class Codec:
    """Dataclasses to plain JSON values and back.

    A field may be a scalar, a literal, `Floats`, `Ints`, a dataclass, a tuple, list, dict or union
    of those, or an `object`, which is taken as it comes. One with a default may be absent, so that
    files written before it existed still open. One that has `metadata={"optional": True}` is not
    written while it is None, so that adding it changes no checksum.

    Parameters
    ----------
    tags
        Families of dataclasses that can stand in one place: for the key that says which one an
        object is, the classes by name.
    scalars
        The types for which this format accepts more, or less, than usual.
    """

    def __init__(
        self,
        tags: Mapping[str, Mapping[str, type]] | None = None,
        scalars: Mapping[type, Scalar] | None = None,
    ) -> None:
        self._tags, self._scalars = tags or {}, {**_SCALARS, **(scalars or {})}
        self._heads = {
            kind: {tag: name} for tag, kinds in self._tags.items() for name, kind in kinds.items()
        }
        # Reading an annotation takes far longer than checking a value against it.
        self._decoder = cache(self._make_decoder)
        self._fields = cache(self._make_fields)

    def encode(self, value: Any) -> Any:
        """Turn a dataclass, and all that it holds, into dicts, lists, text and numbers."""
        if type(value) in _SCALARS:
            return value
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, tuple | list):
            return [self.encode(item) for item in value]
        if isinstance(value, dict):
            return {key: self.encode(item) for key, item in value.items()}
        if not is_dataclass(value):
            return value
        return self._heads.get(type(value), {}) | {
            field.name: self.encode(held)
            for field in fields(value)
            if (held := getattr(value, field.name)) is not None
            or not field.metadata.get("optional")
        }

    def decode(self, kind: Any, plain: Any, where: str) -> Any:
        """Build a value of the type `kind`. `where` is the path to it, for messages."""
        return self._decoder(kind)(plain, where)

    def _make_decoder(self, kind: Any) -> _Decoder:
        origin, arguments = get_origin(kind), get_args(kind)
        if kind is object:
            return lambda plain, _: plain
        if kind in self._scalars:
            return partial(_scalar, kind, self._scalars[kind])
        if kind in (Floats, Ints):
            return partial(_array, int if kind == Ints else float)
        if origin is Literal:
            return partial(_literal, arguments)
        if origin is dict:
            return partial(_mapping, self._decoder(arguments[0]), self._decoder(arguments[1]))
        if origin is list or (origin is tuple and arguments[-1] is ...):
            return partial(_sequence, origin, self._decoder(arguments[0]))
        if origin is tuple:
            return partial(_fixed_tuple, list(map(self._decoder, arguments)))
        if origin in (Union, UnionType):
            return self._union_decoder(arguments)
        return self._record_decoder((kind,))

    def _union_decoder(self, kinds: tuple[Any, ...]) -> _Decoder:
        """Go by the type of the JSON value. Where none fits, the first kind says what is wrong."""
        by_type = {kind: self._decoder(kind) for kind in kinds if kind in self._scalars}
        if float in by_type:
            by_type.setdefault(int, by_type[float])
        if NoneType in kinds:
            by_type[NoneType] = self._decoder(object)
        if records := tuple(filter(is_dataclass, kinds)):
            by_type[dict] = self._record_decoder(records)
        first = self._decoder(kinds[0])
        return lambda plain, where: by_type.get(type(plain), first)(plain, where)

    def _record_decoder(self, kinds: tuple[Any, ...]) -> _Decoder:
        for tag, family in self._tags.items():
            if allowed := [name for name, kind in family.items() if issubclass(kind, kinds)]:
                return partial(self._tagged, tag, allowed)
        return partial(self._record, kinds[0])

    def _tagged(self, tag: str, allowed: list[str], plain: Any, where: str) -> Any:
        _expect(isinstance(plain, dict), "an object", plain, where)
        name = self.decode(str, plain.get(tag), f"{where}.{tag}")
        if name not in self._tags[tag]:
            raise _UnknownError(f"{where} is the unknown {tag} {reprlib.repr(name)}")
        _expect(name in allowed, f"a {allowed[0]}", name, where)
        rest = {key: value for key, value in plain.items() if key != tag}
        return self._record(self._tags[tag][name], rest, where)

    def _record(self, kind: type, plain: Any, where: str) -> Any:
        _expect(isinstance(plain, dict), "an object", plain, where)
        require(where.count(".") <= _MAX_DEPTH, _TOO_DEEP)
        decoders, needed = self._fields(kind)
        for name in (name for name in plain if name not in decoders):
            raise _UnknownError(f"{where} has the unknown field {reprlib.repr(name)}")
        for name in (name for name in needed if name not in plain):
            raise UnsoundError(f"{where} lacks the field {name!r}")
        return kind(**{name: decoders[name](plain[name], f"{where}.{name}") for name in plain})

    def _make_fields(self, kind: type) -> tuple[dict[str, _Decoder], list[str]]:
        """Give each field's decoder, and the names of those that have no default."""
        kinds = get_type_hints(kind)
        decoders = {field.name: self._decoder(kinds[field.name]) for field in fields(kind)}
        return decoders, [f.name for f in fields(kind) if f.default is f.default_factory is MISSING]


def _scalar(kind: type, scalar: Scalar, plain: Any, where: str) -> Any:
    _expect(scalar.accepts(plain), scalar.wanted, plain, where)
    return kind(plain)


def _literal(choices: tuple[object, ...], plain: Any, where: str) -> Any:
    _expect(plain in choices, f"one of {listing(choices)}", plain, where)
    return plain


def _sequence(kind: type, decode: _Decoder, plain: Any, where: str) -> Any:
    _expect(isinstance(plain, list), "a list", plain, where)
    return kind([decode(item, f"{where}[{i}]") for i, item in enumerate(plain)])


def _fixed_tuple(decoders: list[_Decoder], plain: Any, where: str) -> tuple[Any, ...]:
    size = len(decoders)
    _expect(isinstance(plain, list) and len(plain) == size, f"a list of {size}", plain, where)
    return tuple(decode(plain[i], f"{where}[{i}]") for i, decode in enumerate(decoders))


def _mapping(key: _Decoder, value: _Decoder, plain: Any, where: str) -> dict[Any, Any]:
    _expect(isinstance(plain, dict), "an object", plain, where)
    return {
        key(name, f"each key of {where}"): value(item, f"{where}[{reprlib.repr(name)}]")
        for name, item in plain.items()
    }


def _array(kind: type, plain: Any, where: str) -> Array:
    """Read a vector or a matrix, which is read-only, of `int` or `float`."""
    _expect(isinstance(plain, list), "a list", plain, where)
    items, width = plain, None
    if plain and isinstance(plain[0], list):
        is_even = set(map(type, plain)) == {list} and len(set(map(len, plain))) == 1
        _expect(is_even, "rows of one length", plain, where)
        items, width = reduce(iadd, plain, []), len(plain[0])
    # There may be millions. Counting their types and packing them takes no longer than `np.array`,
    # which would let text, true and null pass for numbers.
    code, (wanted, accepts) = ("q", _INDEX) if kind is int else ("d", _SCALARS[float])
    if countOf(map(type, items), kind) == len(items) or all(map(accepts, items)):
        with suppress(struct.error):
            array = np.frombuffer(struct.pack(f"{len(items)}{code}", *items), code)
            if kind is int or np.count_nonzero(np.isfinite(array)) == len(array):
                return array if width is None else array.reshape(len(plain), width)
    stray = reprlib.repr(next(filterfalse(accepts, items)))
    raise UnsoundError(f"{where} must hold {wanted.removeprefix('a ')}s, but has {stray}")


def _expect(holds: bool, wanted: str, plain: Any, where: str) -> None:
    if not holds:
        raise UnsoundError(f"{where} must be {wanted}, but is {reprlib.repr(plain)}")

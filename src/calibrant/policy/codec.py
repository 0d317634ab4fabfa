"""Dataclasses to plain JSON values and back, led by their fields' annotations.

A file can name only what is in `STEPS` and `RULES`, so reading one never imports or runs anything.
"""

import re
import reprlib
import sys
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.documents import MAX_DEPTH
from calibrant.core.errors import InputError, listing
from calibrant.policy import rules, steps

# These names, and those of their fields, are the file format. Add to them; never rename.
STEPS: dict[str, type[steps.Step]] = {
    "affine": steps.Affine,
    "blend": steps.Blend,
    "chain": steps.Chain,
    "each_class": steps.EachClass,
    "line": steps.Line,
    "log_odds": steps.LogOdds,
    "logs": steps.Logs,
    "normalise": steps.Normalise,
    "ramp": steps.Ramp,
    "sigmoid": steps.Sigmoid,
    "softmax": steps.Softmax,
    "stairs": steps.Stairs,
}
RULES: dict[str, type[rules.Rule]] = {
    "abstention": rules.Abstention,
    "capacity": rules.Capacity,
    "cost_matrix": rules.CostMatrix,
    "review": rules.Review,
    "row_costs": rules.RowCosts,
    "stake": rules.Stake,
    "threshold": rules.Threshold,
}
STEP_NAMES = {step: name for name, step in STEPS.items()}
RULE_NAMES = {rule: name for name, rule in RULES.items()}

_WORDS = {str: "text", int: "a whole number", float: "a finite number", bool: "true or false"}
# JSON can spell a lone surrogate. Those left out stand for the stray bytes of a file's name.
_HALF_A_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_annotations = cache(get_type_hints)


class UnsoundError(InputError):
    """A part of a policy that cannot be right. `fault` is a clause that says which."""

    def __init__(self, fault: str) -> None:
        super().__init__(fault)
        self.fault = fault

    def __str__(self) -> str:
        return f"This cannot be a policy: {self.fault}."


class UnknownError(UnsoundError):
    """A step or field that this release does not have, though a later one may."""


def encode(value: Any) -> Any:
    """Turn a dataclass, and all that it holds, into dicts, lists, text and numbers."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if not is_dataclass(value):
        return value
    # An optional field is written only once set, so adding one keeps older checksums the same.
    plain = {
        field.name: encode(held)
        for field in fields(value)
        if (held := getattr(value, field.name)) is not None or not field.metadata.get("optional")
    }
    if isinstance(value, steps.Step):
        return {"step": STEP_NAMES.get(type(value), type(value).__name__), **plain}
    return {"rule": RULE_NAMES[type(value)], **plain} if isinstance(value, rules.Rule) else plain


def decode(kind: Any, plain: Any, where: str) -> Any:
    """Build a value of the type `kind`. `where` is the path to it, for messages."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind == Floats:
        return _array(plain, where)
    if origin in (Union, UnionType):
        return _either(arguments, plain, where)
    if origin is tuple:
        _expect(isinstance(plain, list), "a list", plain, where)
        return tuple(decode(arguments[0], item, f"{where}[{i}]") for i, item in enumerate(plain))
    if origin is Literal:
        _expect(plain in arguments, f"one of {listing(arguments)}", plain, where)
        return plain
    if kind in _WORDS:
        _expect(_is_a(kind, plain), _WORDS[kind], plain, where)
        return kind(plain)
    _expect(isinstance(plain, dict), "an object", plain, where)
    if where.count(".") > MAX_DEPTH:
        raise UnsoundError(f"its steps are nested more than {MAX_DEPTH} deep")
    if kind is rules.Rule or kind in RULE_NAMES:
        return _record(*_tagged("rule", RULES, plain, where), where)
    if issubclass(kind, steps.Step):
        step, plain = _tagged("step", STEPS, plain, where)
        _expect(issubclass(step, kind), "a chain", STEP_NAMES[step], where)
        return _record(step, plain, where)
    return _record(kind, plain, where)


def _is_a(kind: type, plain: Any) -> bool:
    if kind is float:
        # Some JSON tools rewrite 1.0 as 1.
        return type(plain) in (int, float) and abs(plain) <= sys.float_info.max
    if isinstance(plain, str) and _HALF_A_CHARACTER.search(plain):
        return False
    return type(plain) is kind


def _either(kinds: tuple[Any, ...], plain: Any, where: str) -> Any:
    if plain is None and NoneType in kinds:
        return None
    return decode(type(plain) if type(plain) in kinds else kinds[0], plain, where)


def _array(plain: Any, where: str) -> Floats:
    _expect(isinstance(plain, list), "a list", plain, where)
    rows = plain if plain and isinstance(plain[0], list) else [plain]
    even = all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows)
    _expect(even, "rows of one length", plain, where)
    for stray in (item for row in rows for item in row if not _is_a(float, item)):
        raise UnsoundError(f"{where} must hold finite numbers, but has {reprlib.repr(stray)}")
    array = np.array(plain, np.float64)
    array.flags.writeable = False
    return array


def _tagged(
    tag: str, kinds: dict[str, Any], plain: dict[str, Any], where: str
) -> tuple[Any, dict[str, Any]]:
    """Find the class that an object names under `tag`, and give it with the other keys."""
    name = decode(str, plain.get(tag), f"{where}.{tag}")
    if name not in kinds:
        raise UnknownError(f"{where} is the unknown {tag} {reprlib.repr(name)}")
    return kinds[name], {key: plain[key] for key in plain if key != tag}


def _record(kind: type, plain: dict[str, Any], where: str) -> Any:
    known = {field.name: field for field in fields(kind)}
    for name in plain:
        if name not in known:
            raise UnknownError(f"{where} has the unknown field {reprlib.repr(name)}")
    # A field with a default may be absent, so that files written before it existed still open.
    for name, field in known.items():
        if name not in plain and field.default is MISSING:
            raise UnsoundError(f"{where} lacks the field {name!r}")
    kinds = _annotations(kind)
    return kind(**{name: decode(kinds[name], plain[name], f"{where}.{name}") for name in plain})


def _expect(holds: bool, wanted: str, plain: Any, where: str) -> None:
    if not holds:
        raise UnsoundError(f"{where} must be {wanted}, but is {reprlib.repr(plain)}")

"""JSON Lines, read as text like CSV.

The standard library parses it, because polars rejects the NaN that Python writes, takes the
last of two equal keys and cannot say which line is broken.
"""

import json
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.files.limits import (
    MAX_CELLS,
    MAX_NESTED_KEY_LENGTH,
    check_lines,
    check_width,
)
from calibrant.sources.files.part import Part
from calibrant.sources.wording import shown


class _Number(str):
    """The text of a number."""


_BATCH = 20_000
# An object becomes a tuple of pairs, and a number stays as it was written.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=_Number, parse_int=_Number, parse_constant=_Number
)

_Record = dict[str, str | None]


def read_json_lines(text: bytes, source: str, first_line: int, known: Sequence[str]) -> Part:
    """Read one object a line. A nested key becomes a dotted name.

    The keys `known` from earlier lines come first, and are columns even if no object here has them.
    """
    check_lines(source, text, first_line)
    lines = array("q")
    names = dict.fromkeys(known)

    def records() -> Iterator[_Record]:
        for number, line in enumerate(text.decode().split("\n"), start=first_line):
            if line and not line.isspace():
                lines.append(number)
                yield _parse(line, f"Line {number} of {source}")

    frames = []
    filled = 0
    pending = records()
    while batch := list(islice(pending, _BATCH)):
        names |= dict.fromkeys(chain.from_iterable(batch))
        check_width(source, len(names))
        filled += sum(map(len, batch))
        if len(lines) * len(names) - filled > MAX_CELLS:
            raise InputError(
                f"The objects of {source} have {len(names):,} different keys, so its table passes "
                f"the limit of {MAX_CELLS:,} empty cells. Save only the keys that you need."
            )
        columns = {name: [record.get(name) for record in batch] for name in names}
        schema = dict.fromkeys(names, pl.String)
        frames.append(pl.DataFrame(columns, schema) if names else pl.DataFrame(height=len(batch)))
    frame = pl.concat(frames, how="diagonal")
    return Part(source, frame.columns, frame.lazy(), lines, "line")


def _parse(line: str, place: str) -> _Record:
    record: _Record = {}
    try:
        pairs = _DECODER.decode(line)
        if isinstance(pairs, tuple):
            _flatten(pairs, "", record, place)
            return record
    except RecursionError:
        raise _too_deep(place) from None
    except json.JSONDecodeError:
        pass
    raise InputError(
        f"{place} is not a JSON object. JSON Lines has one whole object a line, "
        'such as {"prob": 0.8, "outcome": 1}.'
    )


def _flatten(pairs: tuple[tuple[str, object], ...], prefix: str, into: _Record, place: str) -> None:
    for key, value in pairs:
        name = prefix + key
        if name in into:
            raise InputError(f"{place} has the key {shown(name)} twice. Give each its own name.")
        if isinstance(value, str) or value is None:
            into[name] = value
        elif isinstance(value, tuple):
            # Every inner name repeats this one.
            if len(name) > MAX_NESTED_KEY_LENGTH:
                raise _too_deep(place)
            check_width(place, len(into) + len(value))
            _flatten(value, name + ".", into, place)
        else:
            into[name] = _as_json(value)


def _too_deep(place: str) -> InputError:
    return InputError(
        f"{place} is nested too deeply: the limit is a few hundred levels, under a dotted name of "
        f"{MAX_NESTED_KEY_LENGTH:,} characters. Save only the keys that you need."
    )


def _as_json(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_json, value))}]"
    if isinstance(value, tuple):
        members = (f"{_as_json(key)}: {_as_json(inner)}" for key, inner in value)
        return f"{{{', '.join(members)}}}"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)

"""The policy file: strict, readable JSON with a version and a checksum."""

import hashlib
import json
import reprlib
from pathlib import Path
from typing import Any

from calibrant import __version__
from calibrant.core.errors import InputError
from calibrant.core.files import FilePath, read_within, write_whole
from calibrant.policy.codec import MAX_DEPTH, UnsoundError

FORMAT = "calibrant-policy"
FORMAT_VERSION = 1
MAX_BYTES = 64 * 1024**2

UPGRADE = f"This is Calibrant {__version__}; install a newer one to open the file."
_MAKE_ONE = "Give a file that calibrant fit or Policy.save wrote."
_PICKLE = b"\x80"


def write_document(path: FilePath, content: dict[str, Any]) -> Path:
    """Save a policy's parts, under the keys that say what the file is."""
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "checksum": checksum_of(content)}
    data = f"{_layout(head | content)}\n".encode()
    if len(data) > MAX_BYTES:
        raise InputError(
            f"This policy takes more than {MAX_BYTES >> 20} MiB, which is the limit. "
            "Fit a method with fewer parameters."
        )
    return write_whole(path, data)


def read_document(path: FilePath) -> tuple[dict[str, Any], object]:
    """Give a policy's parts, unchecked, and the checksum that the file claims for them."""
    content = _parse(_read(path), path)
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise InputError(f"{path} is JSON, but not a Calibrant policy. {_MAKE_ONE}")
    version = content.pop("format_version", None)
    if type(version) is not int or version < 1:
        raise UnsoundError(f"its format_version is {reprlib.repr(version)}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}, so a newer release wrote it. {UPGRADE}"
        )
    return content, content.pop("checksum", None)


def checksum_of(content: dict[str, Any]) -> str:
    """Digest the values alone: spacing, the order of keys and 1 for 1.0 do not count."""
    values = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _read(path: FilePath) -> bytearray:
    try:
        data = read_within(path, MAX_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {_MAKE_ONE}") from error
    if data is None:
        raise InputError(
            f"{path} is not a policy: none is larger than {MAX_BYTES >> 20} MiB. {_MAKE_ONE}"
        )
    return data


def _parse(data: bytearray, path: FilePath) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except UnsoundError:
        raise
    except RecursionError:
        raise UnsoundError(f"it is nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        if data.startswith(_PICKLE):
            raise InputError(
                f"{path} is a pickle, which could run code and so is never opened. "
                'Save the calibrator with Policy(calibrator).save("policy.json").'
            ) from None
        if bytes(data.lstrip()[:1]) not in (b"", b"{"):
            raise InputError(f"{path} is not a policy: it is not JSON. {_MAKE_ONE}") from None
        line = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise UnsoundError(f"its JSON is cut short or broken{line}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise UnsoundError("an object in it has the same key twice")
    return record


def _layout(value: Any, indent: str = "") -> str:
    """Indent as `json.dumps` does, but keep a list of numbers, or a plain step, on one line."""
    members = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(members, list) or not any(isinstance(m, dict | list) for m in members):
        return json.dumps(value, allow_nan=False)
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(key)}: {_layout(value[key], inner)}" for key in value]
    else:
        lines = [inner + _layout(member, inner) for member in members]
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return "\n".join([opening, ",\n".join(lines), indent + closing])

"""The policy file: strict, readable JSON with a version and a checksum."""

import json
from pathlib import Path
from typing import Any, TypeVar

from calibrant.core.documents import UPGRADE, Format, digest
from calibrant.core.errors import InputError
from calibrant.core.files import FilePath
from calibrant.policy.codec import UnknownError, UnsoundError, decode, encode

POLICY = Format(
    "calibrant-policy",
    version=1,
    noun="Calibrant policy",
    writers="calibrant fit or Policy.save",
    max_bytes=64 * 1024**2,
    shrink="Fit a method with fewer parameters.",
    remake="fit it again",
    for_pickle='Save the calibrator with Policy(calibrator).save("policy.json").',
)

_Policy = TypeVar("_Policy")


def write_policy(path: FilePath, policy: object) -> Path:
    content = encode(policy)
    return POLICY.write(path, _layout(POLICY.head | {"checksum": checksum_of(content)} | content))


def read_policy(path: FilePath, kind: type[_Policy]) -> _Policy:
    content = POLICY.read(path)
    claimed = content.pop("checksum", None)
    # Decoding comes first, since it can say which part of an edited file is wrong.
    try:
        policy: _Policy = decode(kind, content, "policy")
    except UnknownError as error:
        raise InputError(
            f"{path} was edited, or a newer release wrote it: {error.fault}. {UPGRADE}"
        ) from None
    except UnsoundError as error:
        raise POLICY.damaged(path, error.fault) from None
    POLICY.require_checksum(path, claimed, checksum_of(content))
    return policy


def checksum_of(content: dict[str, Any]) -> str:
    """Digest the values alone: spacing, the order of keys and 1 for 1.0 do not count."""
    values = json.loads(json.dumps(content), parse_int=float)
    return digest(json.dumps(values, sort_keys=True))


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

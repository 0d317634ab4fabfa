"""The policy file: strict, readable JSON with a version and a checksum."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from calibrant.core.documents import Codec, Format, Scalar, UnsoundError, digest, require_checksum
from calibrant.core.files import FilePath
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

# JSON can spell a lone surrogate, which no export could write. Those left out stand for the stray
# bytes of a file's name.
_HALF_A_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_TEXT = Scalar("text", lambda plain: type(plain) is str and not _HALF_A_CHARACTER.search(plain))
_CODEC = Codec(tags={"step": STEPS, "rule": RULES}, scalars={str: _TEXT})
encode, decode = _CODEC.encode, _CODEC.decode

POLICY = Format(
    "calibrant-policy",
    version=2,
    noun="Calibrant policy",
    writers="calibrant fit or Policy.save",
    max_bytes=64 * 1024**2,
    shrink="Fit a method with fewer parameters.",
    remake="fit it again",
    for_pickle='Save the calibrator with Policy(calibrator).save("policy.json").',
)

_Policy = TypeVar("_Policy")


@contextmanager
def building_a_policy() -> Iterator[None]:
    """Say what an unsound part was meant for, where there is no file to blame."""
    try:
        yield
    except UnsoundError as error:
        error.noun = "policy"
        raise


def write_policy(path: FilePath, policy: object) -> Path:
    content = encode(policy)
    return POLICY.write(path, _layout(POLICY.head | {"checksum": checksum_of(content)} | content))


def read_policy(path: FilePath, kind: type[_Policy]) -> _Policy:
    with POLICY.reading(path) as content:
        claimed = content.pop("checksum", None)
        # Decoding comes first, since it can say which part of an edited file is wrong.
        policy: _Policy = decode(kind, content, "policy")
        require_checksum(claimed, checksum_of(content))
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

"""What `apply` and `export` share: the forecast's columns, and where the result goes."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, Annotated

from cyclopts import Parameter

from calibrant.cli.options import COLUMNS, OUTPUT, Columns, Expressions, Many
from calibrant.cli.outputs import STDOUT, Outputs
from calibrant.core.errors import InputError, listing
from calibrant.core.files import held_back, whole_file

if TYPE_CHECKING:
    from calibrant.policy.policy import Policy

Id = Annotated[str | None, Parameter(name="--id", group=COLUMNS)]
Target = Annotated[str, Parameter(alias="-o", group=OUTPUT, allow_leading_hyphen=True)]


@Parameter(name="*", group=COLUMNS)
@dataclass(frozen=True, kw_only=True)
class Forecast:
    prob: Expressions = ()
    """The forecast, if the policy takes probabilities. By default, what it was fitted on."""
    logit: Expressions = ()
    """The same, if it takes logits."""
    score: Expressions = ()
    """The same, if it takes scores."""

    @property
    def typed(self) -> Many:
        return self.prob or self.logit or self.score

    def texts(self, policy: "Policy") -> Many:
        """Give the columns that were typed, or else the policy's own."""
        from calibrant.sources.columns.forecasts import SCALE_OPTIONS
        from calibrant.sources.files.arrays import names_array

        scale, stated = policy.scale, Columns(**vars(self)).scale
        option = SCALE_OPTIONS[scale]
        if self.typed and stated != scale:
            raise InputError(
                f"This policy was fitted on the {scale} scale, so it cannot take "
                f"{SCALE_OPTIONS[stated]}. Give the same kind of forecast with {option}."
            )
        if not self.typed and any(map(names_array, policy.columns)):
            raise InputError(
                f"This policy was fitted on {listing(policy.columns)}. "
                f"Name the new forecasts with {option}."
            )
        return self.typed or policy.columns


def with_id(policy: "Policy", id_column: str | None) -> "Policy":
    """Split the policy's ties by another column, if one was typed."""
    from calibrant.policy.rules import Capacity

    if id_column is not None and not isinstance(policy.rule, Capacity):
        raise InputError("--id splits the ties of a --capacity rule, and this policy has none.")
    return policy if id_column is None else replace(policy, id_column=id_column)


def check_target(output: str, inputs: Sequence[str]) -> None:
    """Refuse to overwrite an input, by the rule for any output that is not a report."""
    Outputs(json=output).check(inputs)


def open_target(output: str) -> AbstractContextManager[IO[bytes]]:
    """Give a draft that reaches the file, or standard output, whole or not at all."""
    return held_back(sys.stdout.buffer) if output == STDOUT else whole_file(output)

"""What the command keeps in a monitor's settings, so that one run cannot undo another's work."""

import json
from dataclasses import dataclass, field, fields
from typing import Self

from calibrant.core.documents import Codec
from calibrant.core.errors import InputError
from calibrant.monitor.history import History


@dataclass
class Memory:
    """The options that last, as they were typed, and notes on stored periods.

    `policy` is a fingerprint. `unpriced` lists periods that were judged without the present costs.
    `fullest` holds the most cases ever seen in periods that a shorter copy has replaced.
    """

    every: str = ""
    cost: str = ""
    policy: str = ""
    subject: str = ""
    by: list[str] = field(default_factory=list)
    unpriced: list[str] = field(default_factory=list)
    fullest: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, history: History) -> Self:
        memory = cls()
        for part in (part for part in fields(cls) if part.name in history.settings):
            text = history.settings[part.name]
            try:
                plain = text if part.type is str else json.loads(text)
                setattr(memory, part.name, Codec().decode(part.type, plain, part.name))
            except ValueError as error:
                raise InputError(
                    f"The state's setting {part.name} is damaged. Restore the state from a copy."
                ) from error
        return memory

    def keep_in(self, history: History) -> None:
        ours = {k: v if isinstance(v, str) else json.dumps(v) for k, v in vars(self).items()}
        history.settings = dict(sorted((history.settings | ours).items()))

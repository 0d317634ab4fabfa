"""Options that take a fraction or a percentage."""

import re
from collections.abc import Sequence

from cyclopts import Parameter, Token


def read_share(text: str) -> float:
    """Read 0.07 or 7%. Moving the point in the text keeps it from being 0.07000000000000001."""
    return float(re.sub(r"\s*%\s*$", "e-2", text))


def _convert(_: object, tokens: Sequence[Token]) -> float:
    try:
        return read_share(tokens[0].value)
    except ValueError:
        raise ValueError("Give a share, such as 2% or 0.02.") from None


SHARE = Parameter(converter=_convert)

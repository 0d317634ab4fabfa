"""What can be said of the exports without loading them, or NumPy. Each needs its own extra."""

from importlib.util import find_spec
from typing import Literal

from calibrant.core.errors import InputError

Dialect = Literal["duckdb", "sqlite", "postgres", "spark", "bigquery", "snowflake"]

# The column, or the output, that holds what the rule decides.
DECISION = "decision"

_PACKAGES = {"sql": "sqlglot", "onnx": "onnx"}


def require_extra(extra: str) -> None:
    """Say what to install, before an import would fail."""
    if find_spec(_PACKAGES[extra]) is None:
        raise InputError(
            f"Exporting to {extra.upper()} needs the {_PACKAGES[extra]} package. "
            f'Install it with: pip install "calibrant[{extra}]"'
        )

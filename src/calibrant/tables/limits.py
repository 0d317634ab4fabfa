"""Bounds on input, each far above real use."""

from calibrant.core.errors import InputError

MAX_BYTES = 2 * 1024**3
MAX_COLUMNS = 20_000
MAX_EXPRESSION_LENGTH = 2_000
MAX_EXPRESSION_DEPTH = 20


def check_size(name: str, size: int) -> None:
    """Refuse a file that is too large to hold in memory."""
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds more than {MAX_BYTES / 1024**3:g} GiB of data, which is the limit. "
            "Save it as Parquet, or split it into several files."
        )


def check_width(name: str, columns: int) -> None:
    """Refuse a file with too many columns."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Save only the columns that you need."
        )

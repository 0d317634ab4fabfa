"""Bounds on input, each far above real use. docs/limits.md lists them."""

import polars as pl

from calibrant.core.errors import InputError

MAX_BYTES = 2 * 1024**3
MAX_LINE_BYTES = 64 * 1024**2
MAX_COLUMNS = 20_000
# Empty cells take no room in a workbook or in JSON Lines, but do in memory.
MAX_CELLS = 100_000_000
MAX_NESTED_KEY_LENGTH = 1_000
MAX_EXPRESSION_LENGTH = 2_000
MAX_EXPRESSION_DEPTH = 20

# The years 1 to 9999, which Python's dates hold, in days from 1970.
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
_TICKS_A_DAY = {None: 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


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


def check_lines(name: str, text: bytes, first_line: int = 1) -> None:
    """Refuse a line that is too long, at the cost of a glance every `MAX_LINE_BYTES`."""
    start = 0
    while len(text) - start > MAX_LINE_BYTES:
        end = text.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
        if end < 0:
            line = first_line + text.count(b"\n", 0, start)
            raise InputError(
                f"Line {line} of {name} is longer than {MAX_LINE_BYTES >> 20} MiB, which is the "
                "limit. Give each case its own line, and save only the columns that you need."
            )
        start = end + 1


def check_years(name: object, values: pl.Series) -> None:
    """Refuse dates that no calendar can spell."""
    if values.dtype in (pl.Date, pl.Datetime):
        days = values.to_physical() // _TICKS_A_DAY[getattr(values.dtype, "time_unit", None)]
        if not days.is_between(_FIRST_DAY, _LAST_DAY).all():
            raise InputError(
                f"{name} has dates outside the years 1 to 9999, which are the limit. "
                "Check the unit of time that they were saved in."
            )

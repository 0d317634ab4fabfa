"""One file's share of a table, and where its header is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from calibrant.core.arrays import Ints
from calibrant.core.errors import InputError, counted
from calibrant.core.wording import fold
from calibrant.data.missing import MISSING
from calibrant.sources.files.limits import check_width
from calibrant.sources.wording import shown

if TYPE_CHECKING:
    from calibrant.sources.files.batches import Origin

HEADER_SEARCH_ROWS = 100
SAMPLE_ROWS = 100

# So much of a table shows which of its columns hold numbers.
_TELLING_ROWS, _TELLING_COLUMNS = 20, 64
# Titles may look like a row of data, but not like so many.
_ROWS_OF_DATA = 3
_NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/%eETZ ]*")


@dataclass(frozen=True)
class Part:
    """A file whose columns are read only when asked for.

    `names` follows the columns of `frame`, and may hold blanks and repeats. `lines` holds each
    row's number as the user sees it, counted in `unit`. `origin` can read the file again.
    """

    source: str
    names: list[str]
    frame: pl.LazyFrame
    lines: Sequence[int]
    unit: str = "row"
    notices: tuple[str, ...] = ()
    origin: "Origin | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_width(self.source, len(self.names))

    def line_numbers(self) -> Ints:
        if isinstance(self.lines, range):
            return np.arange(self.lines.start, self.lines.stop, dtype=np.int64)
        return np.asarray(self.lines, np.int64)

    def first_texts(self) -> list[pl.Series]:
        """Give the first values of every column of text."""
        return self.frame.head(SAMPLE_ROWS).select(pl.col(pl.String)).collect().get_columns()

    def position(self, name: str) -> int | None:
        """Find a column by its exact name or, failing that, in any letter case."""
        found = [i for i, own in enumerate(self.names) if own == name]
        found = found or [i for i, own in enumerate(self.names) if fold(own) == fold(name)]
        if len(found) > 1:
            raise InputError(
                f"{self.source} has {len(found)} columns called {shown(name)}. "
                "Give each its own name."
            )
        return found[0] if found else None


def span(row: Sequence[str]) -> int:
    """Count a row's cells up to the last that is filled."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return end


def is_number(cell: str) -> bool:
    """Say whether a cell looks like a number or a date."""
    return _NUMBER_OR_DATE.fullmatch(cell.strip()) is not None


def is_word(cell: str) -> bool:
    """Say whether a cell would be out of place among numbers."""
    return not is_number(cell) and cell.strip().lower() not in MISSING


def numeric_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """Find the columns that hold mostly numbers or dates, going by the last of the first rows."""
    width = _width(rows)
    full = [row[:_TELLING_COLUMNS] for row in rows[-_TELLING_ROWS:] if span(row) >= width]
    return [
        place
        for place, cells in enumerate(zip(*full, strict=False))
        if (numbers := sum(map(is_number, cells))) > 0
        # One of the words may be the header's.
        if 2 * numbers >= len(cells) or numbers + 1 >= sum(map(is_word, cells))
    ]


def _width(rows: Sequence[Sequence[str]]) -> int:
    return max(map(span, rows[-5:]), default=0)


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """Find the header: of the rows above the data, the one with most words over numeric columns."""
    width, numeric = _width(rows), numeric_columns(rows)
    likeness: list[tuple[int, int]] = []
    data_rows = 0
    for row in rows:
        cells = [row[place].strip() if place < len(row) else "" for place in numeric]
        words = sum(map(is_word, cells))
        if cells and all(cells) and not words:
            data_rows += 1
            if data_rows == _ROWS_OF_DATA or any(count for count, _ in likeness):
                break
        # The first cell does not count: pandas and R leave it blank above their row labels.
        filled = sum(bool(cell.strip()) for cell in row[1:width])
        is_title = len(row) < width - 1 or len(row) == 1 < width
        likeness.append((0 if is_title else words, filled))
    return likeness.index(max(likeness)) if likeness else 0


def is_header_alone(rows: Sequence[Sequence[str]]) -> bool:
    """Say whether a file with these rows is empty. Numbers, or a second row, may be data."""
    return len(rows) < 2 and all(2 * sum(map(is_number, row)) <= len(row) for row in rows)


def title_notices(source: str, above: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Say that rows above the header were skipped, unless they were empty."""
    titles = sum(span(row) > 0 for row in above)
    return (f"Skipped {counted(titles, 'row')} above the header of {source}.",) if titles else ()

"""One file's share of a table, and where its header is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from calibrant.core.errors import InputError, counted
from calibrant.sources.files.limits import check_width
from calibrant.sources.wording import shown

HEADER_SEARCH_ROWS = 100

_NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/%eETZ ]*")


def fold(name: str) -> str:
    """Reduce a name to what must match: neither letter case nor the kind of space does."""
    return " ".join(name.split()).casefold()


@dataclass(frozen=True)
class Part:
    """A file whose columns are read only when asked for.

    `names` follows the columns of `frame`, and may hold blanks and repeats. `lines` holds each
    row's number as the user sees it, counted in `unit`.
    """

    source: str
    names: list[str]
    frame: pl.LazyFrame
    lines: Sequence[int]
    unit: str = "row"
    notices: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_width(self.source, len(self.names))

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


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """Find the header among the first rows: the first that is all words and spans the table."""
    spans = Counter(width for row in rows if (width := span(row)))
    usual = max(spans, key=lambda width: (spans[width], width), default=0)

    def likeness(index: int) -> tuple[bool, int]:
        cells = [cell.strip() for cell in rows[index]]
        words = sum(map(bool, cells)) > 1 and not any(map(_NUMBER_OR_DATE.fullmatch, cells))
        # The first cell does not count: pandas and R leave it blank above their row labels.
        return words, sum(map(bool, cells[1:usual])) + any(cells)

    return max(range(len(rows)), key=likeness, default=0)


def title_notices(source: str, above: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Say that rows above the header were skipped, unless they were empty."""
    titles = sum(span(row) > 0 for row in above)
    return (f"Skipped {counted(titles, 'row')} above the header of {source}.",) if titles else ()

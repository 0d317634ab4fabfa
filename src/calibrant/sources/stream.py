"""Files that are too large to hold, as a series of tables."""

import gzip
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import polars as pl

from calibrant.core.wording import fold
from calibrant.sources import source as limits
from calibrant.sources.columns.expressions import split_list
from calibrant.sources.files.batches import format_on_disk, read_batches
from calibrant.sources.files.part import Part
from calibrant.sources.files.paths import GZIP, expand, reading
from calibrant.sources.table import Table

TABLE_ROWS = 1 << 21
LARGE_TEXT = 1 << 27

# Text is held until its table is done with, and a wide file has few rows to the megabyte.
_MOST_PARTS = 8
_SAMPLE = 1 << 20


class Size(NamedTuple):
    """Rows, estimated for text, and the bytes of text. What comes through a pipe counts as 0.

    `width` is the number of forecasts in a row.
    """

    rows: int
    text: int
    width: int = 1

    @property
    def is_large(self) -> bool:
        return (
            self.rows > min(limits.LARGE_ROWS, limits.LARGE_CELLS / self.width)
            or self.text > LARGE_TEXT
        )


def size_of(files: Sequence[str], forecasts: Sequence[str] = ()) -> Size:
    names = [fold(text) for text in split_list(forecasts)]
    sizes = [Size(0, 0, max(len(names), 1))]
    for path in expand(files):
        if Path(path).is_file():
            with reading(path):
                sizes.append(_size(Path(path), names))
    rows, text, widths = zip(*sizes, strict=True)
    return Size(sum(rows), sum(text), max(widths))


def is_large(files: Sequence[str]) -> bool:
    return size_of(files).is_large


def _size(path: Path, forecasts: list[str]) -> Size:
    found = format_on_disk(path)
    if found == "parquet":
        frame = pl.scan_parquet(path.resolve(), glob=False)
        types = [kind for name, kind in frame.collect_schema().items() if fold(name) in forecasts]
        width = sum(kind.size if isinstance(kind, pl.Array) else 1 for kind in types)
        return Size(frame.select(pl.len()).collect().item(), 0, width)
    if found == "workbook":
        return Size(0, 0)
    with path.open("rb") as file:
        start = file.peek(len(GZIP))
        text = (gzip.GzipFile(fileobj=file) if start.startswith(GZIP) else file).read(_SAMPLE)
        scale = path.stat().st_size / max(file.tell(), 1)
    return Size(round(text.count(b"\n") * scale), round(len(text) * scale))


def read_tables(
    files: Sequence[str],
    *,
    sheet: str | None = None,
    date_format: str | None = None,
    rows: int | None = None,
    task: str = "Reading",
) -> Generator[Table]:
    """Yield about `rows` rows at a time, under a progress bar. A column is read when asked for."""
    most = rows or TABLE_ROWS
    parts: list[Part] = []
    held = texts = 0
    with closing(read_batches(expand(files), sheet, task, most, verbatim=False)) as batches:
        for batch in batches:
            if held and (held + len(batch.part.lines) > most or texts == _MOST_PARTS):
                yield Table.of_batch(parts, date_format)
                parts, held, texts = [], 0, 0
            parts.append(batch.part)
            held += len(batch.part.lines)
            texts += batch.part.unit == "line"
    yield Table.of_batch(parts, date_format)

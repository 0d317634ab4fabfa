"""Files that are too large to hold, as a series of tables."""

import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from calibrant.streams.limits import LARGE_ROWS
from calibrant.tables.batches import read_batches
from calibrant.tables.formats import PARQUET, ZIP
from calibrant.tables.part import Part
from calibrant.tables.sources import GZIP, expand, reading
from calibrant.tables.table import Table

TABLE_ROWS = 1 << 21
LARGE_TEXT = 1 << 27

# Text is held until its table is done with, and a wide file has few rows to the megabyte.
_MOST_PARTS = 8
_SAMPLE = 1 << 20


class Size(NamedTuple):
    """Rows, estimated for text, and the bytes of text. What comes through a pipe counts as 0."""

    rows: int
    text: int

    @property
    def is_large(self) -> bool:
        return self.rows > LARGE_ROWS or self.text > LARGE_TEXT


def size_of(files: Sequence[str]) -> Size:
    sizes = [Size(0, 0)]
    for path in expand(files):
        if Path(path).is_file():
            with reading(path):
                sizes.append(_size(Path(path)))
    return Size(*map(sum, zip(*sizes, strict=True)))


def is_large(files: Sequence[str]) -> bool:
    return size_of(files).is_large


def _size(path: Path) -> Size:
    with path.open("rb") as file:
        start = file.peek(len(PARQUET))
        if start.startswith(PARQUET):
            frame = pl.scan_parquet(path.resolve(), glob=False)
            return Size(frame.select(pl.len()).collect().item(), 0)
        if start.startswith(ZIP):
            return Size(0, 0)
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
) -> Iterator[Table]:
    """Yield about `rows` rows at a time, under a progress bar. A column is read when asked for."""
    paths, most = expand(files), rows or TABLE_ROWS
    parts: list[Part] = []
    held = texts = 0

    def table() -> Table:
        every_row = pl.int_range(held, dtype=pl.UInt32, eager=True)
        return Table(parts, {}, every_row, date_format, is_batch=True, among_files=len(paths) > 1)

    for batch in read_batches(paths, sheet, task, most):
        if held and (held + len(batch.part.lines) > most or texts == _MOST_PARTS):
            yield table()
            parts, held, texts = [], 0, 0
        parts.append(batch.part)
        held += len(batch.part.lines)
        texts += batch.part.unit == "line"
    yield table()

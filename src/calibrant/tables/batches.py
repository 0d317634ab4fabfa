"""Read a file a batch of rows at a time, with every row and every cell as it was written."""

import codecs
import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TextIO

import polars as pl

from calibrant.core.errors import InputError
from calibrant.tables.arrays import NPY
from calibrant.tables.delimited import Layout, find_layout, split_rows
from calibrant.tables.formats import JSON, PARQUET, ZIP
from calibrant.tables.json_lines import read_json_lines
from calibrant.tables.part import Part, span
from calibrant.tables.sources import detect_text, name_of, on_disk, reading, with_line_feeds
from calibrant.tables.workbook import read_workbook

BATCH_CHARACTERS = 1 << 22
BATCH_CELLS = 1 << 19


@dataclass(frozen=True)
class Batch:
    """Rows of one file. `header` names the columns of `part` without tidying them.

    `separator` is that of a CSV file, and `objects` holds the lines of JSON Lines.
    """

    part: Part
    header: list[str]
    separator: str | None = None
    objects: list[bytes] | None = None


def read_batches(path: str, sheet: str | None) -> Iterator[Batch]:
    """Read any format that `open_part` does. Only a workbook is held in memory whole."""
    source = name_of(path)
    with reading(source), on_disk(path) as plain:
        with plain.open("rb") as file:
            start = file.read(len(NPY))
        if start.startswith(PARQUET):
            yield from _parquet(pl.scan_parquet(plain, glob=False), source)
        elif start.startswith(ZIP):
            part = read_workbook(plain.read_bytes(), source, sheet)
            yield Batch(part, part.names)
        elif start == NPY:
            raise InputError(f"{source} is an array. Name it alone, and end its name with .npy.")
        else:
            yield from _text(plain, source)


def _parquet(frame: pl.LazyFrame, source: str) -> Iterator[Batch]:
    header = frame.collect_schema().names()
    height, size = frame.select(pl.len()).collect().item(), max(BATCH_CELLS // len(header), 1)
    if not height:
        raise InputError(f"There are no rows in {source}.")
    for first in range(0, height, size):
        rows = frame.slice(first, size).collect()
        lines = range(first + 1, first + len(rows) + 1)
        yield Batch(Part(source, [name.strip() for name in header], rows.lazy(), lines), header)


def _text(path: Path, source: str) -> Iterator[Batch]:
    encoding, notices = _encoding(path, source)
    with path.open(encoding=encoding, newline="") as stream:
        start = with_line_feeds(_read_lines(stream))
        stream.seek(0)
        if JSON.match(start):
            batches = _json_lines(stream, source)
        else:
            batches = _delimited(stream, find_layout(start, source))
        for batch in batches:
            yield replace(batch, part=replace(batch.part, notices=notices + batch.part.notices))


def _encoding(path: Path, source: str) -> tuple[str, tuple[str, ...]]:
    """Judge by the first stretch of the file that is not plain ASCII."""
    with path.open("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "utf_16", ()
        file.seek(0)
        while stretch := file.read(BATCH_CHARACTERS) + file.readline(BATCH_CHARACTERS):
            if not stretch.isascii() or b"\0" in stretch:
                match, notices = detect_text(stretch, source)
                return match.encoding.replace("utf_8", "utf_8_sig"), notices
    return "utf_8", ()


def _read_lines(stream: TextIO) -> str:
    return stream.read(BATCH_CHARACTERS) + stream.readline()


def _json_lines(stream: TextIO, source: str) -> Iterator[Batch]:
    line = 1
    seen: dict[str, None] = {}
    while text := with_line_feeds(_read_lines(stream)):
        if objects := [row for row in text.splitlines() if row.strip()]:
            part = read_json_lines(text, source, line)
            # A key that only earlier objects have is still a column, of missing values.
            absent = [name for name in seen if name not in part.names]
            seen |= dict.fromkeys(part.names)
            frame = part.frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
            part = replace(part, names=part.names + absent, frame=frame)
            yield Batch(part, frame.collect_schema().names(), objects=objects)
        line += text.count(b"\n")


def _delimited(stream: TextIO, layout: Layout) -> Iterator[Batch]:
    line = layout.first_line
    for _ in range(line - 1):
        stream.readline()
    while text := _read_lines(stream):
        body = with_line_feeds(text).removesuffix(b"\n") + b"\n"
        if part := layout.regular_part(body, line):
            part = replace(part, frame=part.frame.collect().lazy())
            line += len(part.lines)
        else:
            part, line = _irregular_part(text, stream, layout, line)
        if part.lines:
            yield Batch(part, layout.header, layout.separator)


def _irregular_part(text: str, rest: TextIO, layout: Layout, first: int) -> tuple[Part, int]:
    """Read the rows that start in `text`, though the last may end in `rest`. Give the next line."""
    own = io.StringIO(text, newline="").readlines()
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for line in chain(own, iter(rest.readline, "")):
            taken.append(line)
            yield line

    rows: dict[int, list[str | None]] = {}
    width = len(layout.header)
    for line, cells in split_rows(lines(), layout.separator, layout.source, first):
        if span(cells):
            cells = layout.filled(line, _untrimmed(taken[line - first :], cells, layout.separator))
            rows[line] = [cell or None for cell in cells]
        elif len(cells) > 1 or width == 1:
            # A row of empty cells is a row. So is an empty line, where there is one column.
            rows[line] = [None] * width
        if len(taken) >= len(own):
            break
    frame = pl.DataFrame(list(rows.values()), layout.schema, orient="row")
    return layout.part(frame.lazy(), list(rows)), first + len(taken)


def _untrimmed(lines: list[str], cells: list[str], separator: str) -> list[str]:
    """Put back the spaces that reading a row dropped, unless they lay outside quotes."""
    written = "".join(lines)
    if " " in written:
        with suppress(csv.Error, ValueError):
            (exact,) = csv.reader(lines, delimiter=separator, strict=True)
            padded = any(cell[:1] == " " and cell.lstrip()[:1] == '"' for cell in exact)
            if len(exact) == len(cells) and not padded:
                return exact
    return cells

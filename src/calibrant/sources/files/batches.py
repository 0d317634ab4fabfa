"""Read a file a batch of rows at a time, with every row and every cell as it was written."""

import codecs
import csv
import io
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from pathlib import Path
from typing import Literal, TextIO

import polars as pl

from calibrant.core.errors import InputError, listing
from calibrant.core.progress import progress
from calibrant.sources.files.arrays import NPY
from calibrant.sources.files.delimited import Layout, find_layout, read_delimited, split_rows
from calibrant.sources.files.json_lines import read_json_lines
from calibrant.sources.files.limits import MAX_LINE_BYTES
from calibrant.sources.files.part import Part, span
from calibrant.sources.files.paths import (
    STDIN,
    detect_text,
    name_of,
    on_disk,
    read_bytes,
    reading,
    to_utf8,
    with_line_feeds,
    with_partitions,
)
from calibrant.sources.files.workbook import read_workbook

BATCH_CHARACTERS = 1 << 22
BATCH_CELLS = 1 << 19

JSON = re.compile(rb"\s*(\[\s*)?\{")

Format = Literal["parquet", "workbook", "array", "text"]
_SIGNATURES: dict[bytes, Format] = {b"PAR1": "parquet", b"PK\x03\x04": "workbook", NPY: "array"}


@dataclass(frozen=True)
class Batch:
    """Rows of one file. `header` names the columns of `part` without tidying them.

    `separator` is that of a CSV file, and `objects` holds the lines of JSON Lines. `share`
    says how much of the file has now been read.
    """

    part: Part
    header: list[str]
    separator: str | None = None
    objects: list[bytes] | None = None
    share: float = 1.0

    def loaded(self) -> "Batch":
        """Read every column now."""
        with reading(self.part.source):
            return replace(self, part=replace(self.part, frame=self.part.frame.collect().lazy()))


def read_batches(
    paths: Sequence[str], sheet: str | None, task: str, rows: int | None = None
) -> Generator[Batch]:
    """Read any format that `open_part` does, under a progress bar. A workbook is held whole.

    Parquet comes `rows` at a time, or by default in batches whose every column can be held.
    """
    sizes = [Path(path).stat().st_size if Path(path).is_file() else 0 for path in paths]
    found = False
    with progress(task, sum(sizes) or None) as done:
        for path, size, end in zip(paths, sizes, accumulate(sizes), strict=True):
            for batch in _batches(path, sheet, rows):
                part, found = with_partitions(batch.part, path), True
                header = batch.header + part.names[len(batch.part.names) :]
                yield replace(batch, part=part, header=header)
                done(end - size * (1 - batch.share))
    if not found:
        raise InputError(f"There are no rows in {listing(list(map(name_of, paths)))}.")


def _batches(path: str, sheet: str | None, rows: int | None) -> Iterator[Batch]:
    source = name_of(path)
    with reading(source), on_disk(path) as plain:
        found = format_on_disk(plain)
        if found == "parquet":
            for batch in _parquet(pl.scan_parquet(plain, glob=False), source, rows):
                # A copy on disk may be gone by the time that a column is asked for.
                yield batch if plain == Path(path).resolve() else batch.loaded()
        elif found == "workbook":
            part = read_workbook(plain.read_bytes(), source, sheet)
            yield Batch(part, part.names)
        elif found == "array":
            raise InputError(f"{source} is an array. Name it alone, and end its name with .npy.")
        else:
            yield from _text(plain, source)


def _parquet(frame: pl.LazyFrame, source: str, rows: int | None) -> Iterator[Batch]:
    header = frame.collect_schema().names()
    height, size = frame.select(pl.len()).collect().item(), rows or BATCH_CELLS // len(header) + 1
    for first in range(0, height, size):
        lines = range(first + 1, min(first + size, height) + 1)
        part = Part(source, [name.strip() for name in header], frame.slice(first, size), lines)
        yield Batch(part, header, share=lines[-1] / height)


def _text(path: Path, source: str) -> Iterator[Batch]:
    encoding, notices = _encoding(path, source)
    with path.open("rb") as file, io.TextIOWrapper(file, encoding, newline="") as stream:
        start = with_line_feeds(_read_lines(stream))
        stream.seek(0)
        if JSON.match(start):
            batches = _json_lines(stream, source)
        else:
            batches = _delimited(stream, find_layout(start, source))
        for batch in batches:
            part = replace(batch.part, notices=notices + batch.part.notices)
            yield replace(batch, part=part, share=file.tell() / path.stat().st_size)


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
    return stream.read(BATCH_CHARACTERS) + stream.readline(MAX_LINE_BYTES + 1)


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


def format_of(start: bytes) -> Format:
    return next((name for mark, name in _SIGNATURES.items() if start.startswith(mark)), "text")


def format_on_disk(path: Path) -> Format:
    with path.open("rb") as file:
        return format_of(file.read(max(map(len, _SIGNATURES))))


def open_part(path: str, sheet: str | None) -> Part:
    """Open one file."""
    source = name_of(path)
    with reading(source):
        # Looking at the first bytes of a pipe would use them up.
        if path != STDIN and Path(path).is_file() and format_on_disk(Path(path)) == "parquet":
            return _whole_parquet(pl.scan_parquet(Path(path).resolve(), glob=False), source)
        data = read_bytes(path)
        found = format_of(data)
        if found == "parquet":
            return _whole_parquet(pl.scan_parquet(io.BytesIO(data)), source)
        if found == "workbook":
            return read_workbook(data, source, sheet)
        if found == "array":
            raise InputError(
                f"{source} is an array, with no column names. "
                "Give arrays as options: --prob probs.npy --outcome labels.npy"
            )
        data, notices = to_utf8(data, source)
        part = (read_json_lines if JSON.match(data) else read_delimited)(data, source)
        return replace(part, notices=(*notices, *part.notices))


def _whole_parquet(frame: pl.LazyFrame, source: str) -> Part:
    names = [name.strip() for name in frame.collect_schema()]
    return Part(source, names, frame, range(1, frame.select(pl.len()).collect().item() + 1))

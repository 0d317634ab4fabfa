"""The one reader of files: a batch of rows at a time. A whole file is its batches end to end."""

import io
import re
import weakref
from array import array
from collections import Counter
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from threading import RLock
from typing import Literal, NamedTuple, TextIO

import numpy as np
import polars as pl

from calibrant.core.errors import InputError, listing
from calibrant.core.files import progress
from calibrant.core.wording import fold
from calibrant.sources.files.arrays import NPY
from calibrant.sources.files.delimited import find_layout, with_line_feeds
from calibrant.sources.files.json_lines import read_json_lines
from calibrant.sources.files.limits import MAX_LINE_BYTES, check_size
from calibrant.sources.files.part import SAMPLE_ROWS, Part
from calibrant.sources.files.paths import (
    SAFE_ENCODING,
    encoding_of,
    is_pipe,
    name_of,
    not_a_table,
    on_disk,
    partitions_of,
    reading,
)
from calibrant.sources.files.workbook import read_workbook

BATCH_CHARACTERS = 1 << 22
BATCH_CELLS = 1 << 19

Format = Literal["parquet", "workbook", "array", "text"]
_SIGNATURES: dict[bytes, Format] = {b"PAR1": "parquet", b"PK\x03\x04": "workbook", NPY: "array"}
# An array or a Markdown fence is then refused as JSON Lines, not as CSV with stray quotes.
_JSON = re.compile(rb"\s*(```\w*\s*)?(\[\s*)?\{")
_HEAD_CHARACTERS = 1 << 20
_EVERY_ROW = 1 << 62


def format_on_disk(path: Path) -> Format:
    """Tell a file's format by its content."""
    with path.open("rb") as file:
        start = file.read(max(map(len, _SIGNATURES)))
    return next((name for mark, name in _SIGNATURES.items() if start.startswith(mark)), "text")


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


class File:
    """One input, which can be read any number of times. A copy on disk lasts as long as this."""

    def __init__(self, path: str, sheet: str | None, *, to_hold: bool) -> None:
        self.path, self.name, self._sheet = path, name_of(path), sheet
        self._is_json = False
        copies = ExitStack()
        weakref.finalize(self, copies.close)
        with reading(self.name):
            self._plain = copies.enter_context(on_disk(path, to_hold=to_hold))
            self._format, self._size = format_on_disk(self._plain), self._plain.stat().st_size
        if to_hold and self._format != "parquet":
            check_size(self.name, self._size)

    def batches(self, rows: int | None = None, *, verbatim: bool = False) -> Iterator[Batch]:
        """Yield the rows, if there are any. A workbook is one batch.

        Parquet comes `rows` at a time, or by default in batches whose every column can be held.
        """
        with reading(self.name):
            if self._format == "array":
                raise InputError(
                    f"{self.name} is an array, with no column names. Give arrays as options, and "
                    "end their names with .npy: --prob probs.npy --outcome labels.npy"
                )
            if self._format == "parquet":
                batches = self._parquet(rows)
            elif self._format == "workbook":
                part = read_workbook(self._plain.read_bytes(), self.name, self._sheet)
                batches = iter([Batch(part, part.names)])
            else:
                batches = self._text(verbatim)
            partitions = partitions_of(self.path)
            yield from (_named(batch, partitions) for batch in batches if len(batch.part.lines))

    @cached_property
    def late_names(self) -> list[str]:
        """The columns that a batch may lack: a key of JSON Lines may first occur on any line."""
        if not self._is_json:
            return []
        return list({name: None for batch in self.batches() for name in batch.part.names})

    @cached_property
    def first_texts(self) -> list[pl.Series]:
        return next(self.batches(SAMPLE_ROWS)).part.first_texts()

    def _parquet(self, rows: int | None) -> Iterator[Batch]:
        frame = pl.scan_parquet(self._plain, glob=False)
        header = frame.collect_schema().names()
        height = frame.select(pl.len()).collect().item()
        size = rows or BATCH_CELLS // max(len(header), 1) + 1
        for first in range(0, height, size):
            lines = range(first + 1, min(first + size, height) + 1)
            some = frame if size >= height else frame.slice(first, size)
            yield Batch(Part(self.name, header, some, lines), header, share=lines[-1] / height)

    @cached_property
    def _encoding(self) -> str:
        return encoding_of(self._plain, self.name)

    def _text(self, verbatim: bool) -> Iterator[Batch]:
        notice = f"Read {self.name} as Windows-1252. If letters look wrong, {SAFE_ENCODING}"
        notices = (notice,) if self._encoding == "cp1252" else ()
        with (
            self._plain.open("rb") as file,
            io.TextIOWrapper(file, self._encoding, newline="") as stream,
        ):
            start = with_line_feeds(self._read_lines(stream, _HEAD_CHARACTERS))
            stream.seek(0)
            self._is_json = _JSON.match(start) is not None
            if self._is_json:
                batches = self._json_lines(stream, verbatim)
            else:
                batches = self._delimited(stream, start, verbatim)
            for batch in batches:
                part = replace(batch.part, notices=notices + batch.part.notices)
                yield replace(batch, part=part, share=file.tell() / self._size)

    def _read_lines(self, stream: TextIO, characters: int) -> str:
        text = stream.read(characters) + stream.readline(MAX_LINE_BYTES + 1)
        if "\0" in text:
            raise not_a_table(self.name, "it holds NUL characters")
        return text

    def _json_lines(self, stream: TextIO, verbatim: bool) -> Iterator[Batch]:
        line = 1
        keys: list[str] = []
        while text := with_line_feeds(self._read_lines(stream, BATCH_CHARACTERS)):
            if not text.isspace():
                part = read_json_lines(text, self.name, line, keys)
                keys = part.names
                objects = [row for row in text.splitlines() if row.strip()] if verbatim else None
                yield Batch(part, keys, objects=objects)
            line += text.count(b"\n")
        if not keys:
            raise InputError(f"{self.name} has no columns: its objects are all empty.")

    def _delimited(self, stream: TextIO, start: bytes, verbatim: bool) -> Iterator[Batch]:
        if (layout := find_layout(start, self.name)) is None:
            return
        line = layout.first_line
        for _ in range(line - 1):
            stream.readline()
        while text := self._read_lines(stream, BATCH_CHARACTERS):
            part, line = layout.read(text, stream, line, verbatim=verbatim)
            yield Batch(part, layout.header, layout.separator)


def _named(batch: Batch, partitions: dict[str, str | None]) -> Batch:
    """Tidy the names, give one to each column that has none, and add the folders' columns."""
    own = set(map(fold, batch.header))
    names = [
        name.strip() or ("" if f"column_{place}" in own else f"column_{place}")
        for place, name in enumerate(batch.header, start=1)
    ]
    added = {name: value for name, value in partitions.items() if fold(name) not in own}
    frame = batch.part.frame
    if added:
        frame = frame.with_columns(pl.lit(text, pl.String).alias(n) for n, text in added.items())
    part = replace(batch.part, names=[*names, *added], frame=frame)
    return replace(batch, part=part, header=[*batch.header, *added])


class Files:
    """The files of one table. `findings` keeps what looking ahead has shown, under `lock`."""

    def __init__(self, paths: Sequence[str], sheet: str | None, *, to_hold: bool = False) -> None:
        self.paths, self._sheet, self._to_hold = paths, sheet, to_hold
        self.findings: dict[Hashable, Counter[str]] = {}
        self.lock = RLock()
        self._in_use = weakref.WeakValueDictionary[str, File]()
        self._pipes: list[File] = []

    def open(self, path: str) -> "Origin":
        with self.lock:
            if (file := self._in_use.get(path)) is None:
                file = self._in_use[path] = File(path, self._sheet, to_hold=self._to_hold)
                if is_pipe(path):
                    self._pipes.append(file)
        return Origin(self, file)

    def no_rows(self) -> InputError:
        names = listing(list(map(name_of, self.paths)))
        has = "has" if len(self.paths) == 1 else "have"
        return InputError(f"{names} {has} no rows. A table needs a header and a row for each case.")


class Origin(NamedTuple):
    """A file among those of its table."""

    files: Files
    file: File

    def batches(self, rows: int | None = None, *, verbatim: bool = False) -> Iterator[Batch]:
        for batch in self.file.batches(rows, verbatim=verbatim):
            yield replace(batch, part=replace(batch.part, origin=self))


def read_batches(
    paths: Sequence[str],
    sheet: str | None,
    task: str,
    rows: int | None = None,
    *,
    verbatim: bool = True,
) -> Generator[Batch]:
    """Read files under a progress bar. If `verbatim`, keep every row and cell as it was written."""
    files, found = Files(paths, sheet), False
    sizes = [0 if is_pipe(path) else Path(path).stat().st_size for path in paths]
    with progress(task, sum(sizes) or None) as done:
        for path, size, end in zip(paths, sizes, accumulate(sizes), strict=True):
            for batch in files.open(path).batches(rows, verbatim=verbatim):
                found = True
                yield batch
                done(end - size * (1 - batch.share))
    if not found:
        raise files.no_rows()


def read_whole(paths: Sequence[str], sheet: str | None) -> list[Part]:
    """Give a part for each file that has rows."""
    files = Files(paths, sheet, to_hold=True)
    pieces = ([batch.part for batch in files.open(path).batches(_EVERY_ROW)] for path in paths)
    parts = [_end_to_end(some) for some in pieces if some]
    if paths and not parts:
        raise files.no_rows()
    return parts


def _end_to_end(parts: list[Part]) -> Part:
    last = parts[-1]
    if len(parts) == 1:
        return last
    # The last has every key of JSON Lines, so its order of columns must come first.
    frames = [last.frame.clear()]
    frames += [part.frame if part.names else last.frame.clear(len(part.lines)) for part in parts]
    frame = pl.concat(frames, how="diagonal")
    spans = [part.lines for part in parts]
    lines: Sequence[int] = range(spans[0][0], spans[-1][-1] + 1)
    if len(lines) != sum(map(len, spans)):
        lines = array("q", np.concatenate([part.line_numbers() for part in parts]).tobytes())
    return replace(last, frame=frame, lines=lines)

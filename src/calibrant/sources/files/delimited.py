"""CSV and its relatives. Every column is read as text, so no type is guessed from first rows."""

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import polars as pl

from calibrant.core.errors import InputError, counted
from calibrant.sources.files.limits import MAX_BYTES, check_lines, check_width
from calibrant.sources.files.part import HEADER_SEARCH_ROWS, Part, find_header, span, title_notices

# In order of preference: the later ones are more often part of a value.
_SEPARATORS = "\t;|,"
_DECLARED_SEPARATOR = re.compile(rb'"?sep=([\t -~])"?[\t;,]*\n', re.IGNORECASE)

# The number of the line that a row starts on, and its cells.
_Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    """How a file is separated, its header as written, and the line after that header."""

    source: str
    separator: str
    header: list[str]
    first_line: int
    notices: tuple[str, ...]

    def part(self, frame: pl.LazyFrame, lines: Sequence[int]) -> Part:
        names = [cell.strip() for cell in self.header]
        return Part(self.source, names, frame, lines, "line", self.notices)

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({str(position): pl.String for position in range(len(self.header))})

    def scan(self, body: bytes) -> pl.LazyFrame:
        return pl.scan_csv(body, has_header=False, separator=self.separator, schema=self.schema)

    def regular_part(self, body: bytes, first_line: int) -> Part | None:
        """Read rows by the fast way, if they allow it."""
        check_lines(self.source, body, first_line)
        count = _count_regular_rows(body, self.separator, len(self.header))
        return self.part(self.scan(body), range(first_line, first_line + count)) if count else None

    def filled(self, line: int, cells: list[str]) -> list[str]:
        """Make a row as wide as the header, which it may differ from only by empty cells."""
        width = len(self.header)
        if not _fits(cells, self.header):
            raise InputError(
                f"Line {line} of {self.source} has {counted(len(cells), 'value')}, but the header "
                f"has {width}. Mend or remove that line. A value that holds {self.separator!r} "
                "needs double quotes round it."
            )
        return cells[:width] + [""] * (width - len(cells))


def read_delimited(text: bytes, source: str) -> Part:
    """Find the separator and the header, and check that every row fits the header."""
    layout = find_layout(text, source)
    body = text.split(b"\n", layout.first_line - 1)[-1]
    if body.endswith(b"\n\n") or not body.endswith(b"\n"):
        body = body.rstrip(b"\n") + b"\n"
    return layout.regular_part(body, layout.first_line) or _regularise(body, layout)


def find_layout(text: bytes, source: str) -> Layout:
    """Find the separator and the header from the start of a file."""
    check_lines(source, text)
    csv.field_size_limit(MAX_BYTES - 1)  # The default is shorter than some prompts.
    if declared := _DECLARED_SEPARATOR.match(text):
        separator = declared[1].decode()
        text = text[declared.end() - 1 :]  # Its line end stays, for the line numbers.
    else:
        separator = max(_SEPARATORS, key=lambda mark: _fit(_head(text, mark, source)))
    head = _head(text, separator, source)
    rows = [cells for _, cells in head]
    header = find_header(rows)
    if header + 1 >= len(head):
        for _ in _records(text, separator, source):  # A broken quote may be the cause.
            pass
        raise InputError(f"{source} has no rows. It needs a header and a row for each case.")
    line, names = head[header]
    check_width(source, len(names))
    first_line = line + "".join(names).count("\n") + 1
    return Layout(source, separator, names, first_line, title_notices(source, rows[:header]))


def split_rows(lines: Iterable[str], separator: str, source: str, first: int) -> Iterator[_Record]:
    """Yield every row, allowing spaces round a quoted value. `first` numbers the first line."""
    padding = re.compile(f'" +(?=[{re.escape(separator)}\r\n]|$)')
    tidy = (padding.sub('"', line) for line in lines)
    reader = csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {line} of {source} has a quote that does not close at the end of its value. "
            'Close it, and write a quote inside a value as "".'
        ) from error


def _records(text: bytes, separator: str, source: str, first: int = 1) -> Iterator[_Record]:
    """Yield the rows that are not empty."""
    rows = split_rows(map(bytes.decode, io.BytesIO(text)), separator, source, first)
    return ((line, cells) for line, cells in rows if span(cells))


def _head(text: bytes, separator: str, source: str) -> list[_Record]:
    """Read the first rows, up to any broken quote: the separator on trial may be at fault."""
    head: list[_Record] = []
    with suppress(InputError):
        head.extend(islice(_records(text, separator, source), HEADER_SEARCH_ROWS))
    return head


def _fit(head: list[_Record]) -> tuple[bool, int]:
    """Rate a separator by the rows that it makes as wide as the header, less the others."""
    rows = [cells for _, cells in head]
    rows = rows[find_header(rows) :]
    if not rows:
        return False, 0
    return span(rows[0]) > 1, sum(1 if _fits(row, rows[0]) else -1 for row in rows)


def _fits(cells: list[str], names: list[str]) -> bool:
    """Allow a row and its header to differ only by separators at the end."""
    return span(cells) <= len(names) and span(names) <= len(cells)


def _count_regular_rows(body: bytes, separator: str, width: int) -> int | None:
    """Count the rows if each is one line of `width` cells, none empty, with tidy quotes.

    polars pads short rows, and overlooks long ones when it reads only some columns. This proves
    cheaply that there are neither, by comparing the punctuation with what it should be.
    """
    mark = separator.encode()
    ordinary = b'[^%b\n"]' % re.escape(mark)
    empty_row = b'\n[%b \t"]*\n' % re.escape(mark)
    stray_quote = b'"(?<=%b")%b' % (ordinary, ordinary)
    first_row = b"\n" + body[: body.find(b"\n") + 1]
    if re.match(empty_row, first_row) or re.search(empty_row, body):
        return None
    if b'"' in body and re.search(stray_quote, body):
        return None
    skeleton = body.translate(None, bytes(set(range(256)) - set(mark + b'"\n')))
    skeleton = re.sub(b'"[^"\n]*"', b"", skeleton.replace(b'""', b""))
    row = mark * (width - 1) + b"\n"
    count = len(skeleton) // len(row)
    return count if skeleton == row * count else None


def _regularise(text: bytes, layout: Layout) -> Part:
    """Write the rows again in the form that polars reads, and note the line of each."""
    body = io.StringIO()
    writer = csv.writer(body, delimiter=layout.separator, lineterminator="\n")
    lines = array("q")
    for line, cells in _records(text, layout.separator, layout.source, layout.first_line):
        writer.writerow(layout.filled(line, cells))
        lines.append(line)
    return layout.part(layout.scan(body.getvalue().encode()), lines)

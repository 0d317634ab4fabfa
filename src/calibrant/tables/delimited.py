"""CSV and its relatives. Every column is read as text, so no type is guessed from first rows."""

import csv
import io
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import polars as pl

from calibrant.core.errors import InputError, counted
from calibrant.tables.limits import MAX_BYTES, check_width
from calibrant.tables.part import HEADER_SEARCH_ROWS, Part, find_header, span, title_notices

# In order of preference: the later ones are more often part of a value.
_SEPARATORS = "\t;|,"
_DECLARED_SEPARATOR = re.compile(rb'"?sep=([\t -~])"?[\t;,]*\n', re.IGNORECASE)

# The number of the line that a row starts on, and its cells.
_Record = tuple[int, list[str]]


def read_delimited(text: bytes, source: str) -> Part:
    """Find the separator and the header, and check that every row fits the header."""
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
    names = [cell.strip() for cell in rows[header]]
    check_width(source, len(names))

    first_line = head[header + 1][0]
    body = text.split(b"\n", first_line - 1)[-1]
    if body.endswith(b"\n\n") or not body.endswith(b"\n"):
        body = body.rstrip(b"\n") + b"\n"
    lines: Sequence[int]
    if count := _count_regular_rows(body, separator, len(names)):
        lines = range(first_line, first_line + count)
    else:
        records = islice(_records(text, separator, source), header + 1, None)
        body, lines = _regularise(records, separator, names, source)
    frame = pl.scan_csv(
        body,
        has_header=False,
        separator=separator,
        schema={str(position): pl.String for position in range(len(names))},
    )
    return Part(source, names, frame, lines, "line", title_notices(source, rows[:header]))


def _records(text: bytes, separator: str, source: str) -> Iterator[_Record]:
    """Yield the rows that are not empty."""
    padding = re.compile(f'" +(?=[{re.escape(separator)}\n]|$)')
    lines = (padding.sub('"', line.decode()) for line in io.BytesIO(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if span(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} of {source} has a quote that does not close at the end of its value. "
            'Close it, and write a quote inside a value as "".'
        ) from error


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
    if re.search(empty_row, body) or (b'"' in body and re.search(stray_quote, body)):
        return None
    skeleton = body.translate(None, bytes(set(range(256)) - set(mark + b'"\n')))
    skeleton = re.sub(b'"[^"\n]*"', b"", skeleton.replace(b'""', b""))
    row = mark * (width - 1) + b"\n"
    count = len(skeleton) // len(row)
    return count if skeleton == row * count else None


def _regularise(
    records: Iterator[_Record], separator: str, names: list[str], source: str
) -> tuple[bytes, Sequence[int]]:
    """Write the rows again in the form that polars reads, and note the line of each."""
    body = io.StringIO()
    writer = csv.writer(body, delimiter=separator, lineterminator="\n")
    lines = array("q")
    for line, cells in records:
        if not _fits(cells, names):
            raise InputError(
                f"Line {line} of {source} has {counted(len(cells), 'value')}, but the header has "
                f"{len(names)}. Mend or remove that line. A value that holds {separator!r} needs "
                "double quotes round it."
            )
        writer.writerow(cells[: len(names)] + [""] * (len(names) - len(cells)))
        lines.append(line)
    return body.getvalue().encode(), lines

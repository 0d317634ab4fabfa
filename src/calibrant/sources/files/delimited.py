"""CSV and its relatives. Every column is read as text, so no type is guessed from first rows."""

import csv
import io
import re
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, TextIO

import polars as pl

from calibrant.core.errors import InputError, counted
from calibrant.sources.files.limits import MAX_BYTES, check_lines, check_width
from calibrant.sources.files.part import (
    HEADER_SEARCH_ROWS,
    Part,
    find_header,
    is_header_alone,
    is_word,
    numeric_columns,
    span,
    title_notices,
)

# In order of preference: the later ones are more often part of a value.
_SEPARATORS = "\t;|, "
_DECLARED_SEPARATOR = re.compile(rb'"?sep=([\t -~])"?[\t;,]*\n', re.IGNORECASE)

# The number of the line that a row starts on, and its cells.
_Record = tuple[int, list[str]]


def with_line_feeds(text: str) -> bytes:
    """Encode text as UTF-8, with every kind of line end as LF, as polars needs."""
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True).encode()


@dataclass(frozen=True)
class Layout:
    """How a file is separated, its header as written, and the line after that header.

    `numeric` holds the places of some columns of numbers or dates.
    """

    source: str
    separator: str
    header: list[str]
    first_line: int
    numeric: list[int]
    notices: tuple[str, ...]

    def read(self, text: str, rest: TextIO, first: int, *, verbatim: bool) -> tuple[Part, int]:
        """Read the rows that start in `text`, on line `first`. Give the next line's number too.

        The last row may end in `rest`. If `verbatim`, empty rows and spaces in cells are kept.
        """
        whole, width = with_line_feeds(text), len(self.header)
        check_lines(self.source, whole, first)
        body = whole if whole.endswith(b"\n") else whole + b"\n"
        blank_lines = 0
        if body.endswith(b"\n\n") and width > 1:
            body = body.rstrip(b"\n") + b"\n"
            blank_lines = len(whole) - len(body)
        if count := _count_regular_rows(body, self.separator, width):
            part = self._part(body, self.separator, range(first, first + count))
            return part, first + count + blank_lines
        return self._mend(text, rest, first, verbatim)

    def _part(self, body: bytes, separator: str, lines: Sequence[int]) -> Part:
        schema = {str(place): pl.String for place in range(len(self.header))}
        frame = pl.scan_csv(body, has_header=False, separator=separator, schema=schema)
        return Part(self.source, self.header, frame, lines, "line", self.notices)

    def _mend(self, text: str, rest: TextIO, first: int, verbatim: bool) -> tuple[Part, int]:
        """Write the rows again in the form that polars reads, and note the line of each."""
        written = io.StringIO(text, newline="").readlines()
        own, width = len(written), len(self.header)

        def further() -> Iterator[str]:
            for line in iter(rest.readline, ""):
                written.append(line)
                yield line

        body, lines, start = io.StringIO(), array("q"), 0
        writer = csv.writer(body, lineterminator="\n")
        for end, cells in _split(chain(written, further()), self.separator, self.source, first):
            if end - start > 1:
                self._check_not_joined(written[start:end], first + start)
            if span(cells):
                if verbatim:
                    cells = _untrimmed(written[start:end], cells, self.separator)
                writer.writerow(
                    cells if len(cells) == width else self._filled(first + start, cells)
                )
                lines.append(first + start)
            elif verbatim and (len(cells) > 1 or width == 1):
                # A row of empty cells is a row. So is an empty line, where there is one column.
                body.write("," * (width - 1) + "\n")
                lines.append(first + start)
            if (start := end) >= own:
                break
        return self._part(body.getvalue().encode(), ",", lines), first + start

    def _filled(self, line: int, cells: list[str]) -> list[str]:
        """Make a row as wide as the header, which it may differ from only by empty cells."""
        width = len(self.header)
        if not _fits(cells, self.header):
            raise InputError(
                f"Line {line} of {self.source} has {counted(len(cells), 'value')}, but the header "
                f"has {width}. Mend or remove that line. A value that holds {self.separator!r} "
                "needs double quotes round it."
            )
        return cells[:width] + [""] * (width - len(cells))

    def _check_not_joined(self, lines: list[str], first: int) -> None:
        """Refuse a quoted value whose lines are rows: two stray quotes would swallow them."""
        if self._is_row(lines[0]) and any(map(self._is_row, lines[1:])):
            raise InputError(
                f"Line {first} of {self.source} has a quote that closes on line "
                f"{first + len(lines) - 1}, which would make one value of lines that look like "
                'rows. Put a value that holds a quote in quotes, and write its own as "".'
            )

    def _is_row(self, line: str) -> bool:
        """Say whether a line is a row of this table if quotes mean nothing."""
        if line.count(self.separator) < max(span(self.header) - 1, 1):
            return False
        cells = line.replace('"', "").split(self.separator)
        numbers = [cells[place] for place in self.numeric if place < len(cells)]
        # Text seldom holds tabs, so with those the width is evidence enough.
        return _fits(cells, self.header) and (
            self.separator == "\t" or not any(map(is_word, numbers))
        )


def find_layout(text: bytes, source: str) -> Layout | None:
    """Find the separator and the header from the start of a file, unless it is empty."""
    check_lines(source, text)
    csv.field_size_limit(MAX_BYTES - 1)  # The default is shorter than some prompts.
    marks = [mark for mark in _SEPARATORS if mark.encode() in text] or [","]
    if declared := _DECLARED_SEPARATOR.match(text):
        marks = [declared[1].decode()]
        text = text[declared.end() - 1 :]  # Its line end stays, for the line numbers.
    trials = [trial for mark in marks if (trial := _try_separator(text, mark, source))]
    if not declared:
        trials = list(filter(_is_plausible, trials))
    best = max(trials, key=lambda trial: trial.fit, default=None)
    best = best or _try_separator(text, ",", source)
    if best is None:
        next(_records(text, ",", source), None)  # A broken quote may be the cause.
        return None
    check_width(source, len(best.layout.header))
    if best.lacks_rows:
        deque(_records(text, best.layout.separator, source), maxlen=0)
        raise InputError(f"{source} has no rows under a header. It needs both.")
    return best.layout


class _Trial(NamedTuple):
    """`fit` says if there are several columns, and counts the rows that fit less the others."""

    fit: tuple[bool, int]
    lacks_rows: bool
    layout: Layout


def _try_separator(text: bytes, mark: str, source: str) -> _Trial | None:
    head: list[_Record] = []
    # Stop at a broken quote: the separator on trial may be at fault.
    with suppress(InputError):
        head.extend(islice(_records(text, mark, source), HEADER_SEARCH_ROWS))
    if not head:
        return None
    rows = [cells for _, cells in head]
    if _has_row_names(rows, mark, is_quoted=text.startswith(b'"')):
        place, rows[0] = 0, ["", *rows[0]]
        notices: tuple[str, ...] = (f"Read the first column of {source} as row names, as R does.",)
    else:
        place = find_header(rows)
        notices = title_notices(source, rows[:place])
    header = rows[place]
    first_line = head[place][0] + "".join(header).count("\n") + 1
    fit = span(header) > 1, sum(1 if _fits(row, header) else -1 for row in rows[place:])
    layout = Layout(source, mark, header, first_line, numeric_columns(rows), notices)
    return _Trial(fit, place + 1 == len(rows) and not is_header_alone(rows), layout)


def _is_plausible(trial: _Trial) -> bool:
    """Spaces are in so many values that they separate only where nothing speaks against it."""
    fit, _, layout = trial
    if layout.separator != " ":
        return True
    names = "".join(layout.header)
    return fit[0] and fit[1] > 0 and not any(mark in names for mark in _SEPARATORS[:-1])


def _has_row_names(rows: list[list[str]], separator: str, *, is_quoted: bool) -> bool:
    """Recognise R's write.table, which starts each row with a name that the header lacks."""
    header, *body = rows
    if not body or any(len(row) != len(header) + 1 for row in body):
        return False
    names = [row[0] for row in body]
    return (
        len(set(names)) == len(names)
        # Otherwise the extra cell may be half of a decimal, or follow a separator at the end.
        and (is_quoted or (separator != "," and all(map(str.isdigit, names))))
        and any(row[-1].strip() for row in body)
        # Under a title, the second row would be all words.
        and not all(map(is_word, body[0][1:]))
    )


def _split(
    lines: Iterable[str], separator: str, source: str, first: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the lines read so far, and each row. Spaces may lie round a quoted value."""
    padding = re.compile(f'" +(?=[{re.escape(separator)}\r\n]|$)')
    tidy = (padding.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True)
    read = 0
    try:
        for cells in reader:
            yield (read := reader.line_num), cells
    except csv.Error as error:
        raise InputError(
            f"Line {first + read} of {source} has a quote that does not close at the end of its "
            'value. Close it, and write a quote inside a value as "".'
        ) from error


def _records(text: bytes, separator: str, source: str) -> Iterator[_Record]:
    """Yield the rows that are not empty."""
    line = 1
    for read, cells in _split(map(bytes.decode, io.BytesIO(text)), separator, source, 1):
        if span(cells):
            yield line, cells
        line = read + 1


def _fits(cells: list[str], names: list[str]) -> bool:
    """Allow a row and its header to differ only by separators at the end."""
    return len(cells) == len(names) or (span(cells) <= len(names) and span(names) <= len(cells))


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


def _untrimmed(lines: list[str], cells: list[str], separator: str) -> list[str]:
    """Put back the spaces that reading a row dropped, unless they lay outside quotes."""
    if " " in "".join(lines):
        with suppress(csv.Error, ValueError):
            (exact,) = csv.reader(lines, delimiter=separator, strict=True)
            padded = any(cell[:1] == " " and cell.lstrip()[:1] == '"' for cell in exact)
            if len(exact) == len(cells) and not padded:
                return exact
    return cells

"""Excel workbooks, read as text like CSV."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import reduce
from typing import IO

import fastexcel
import polars as pl

from calibrant.core.errors import InputError, is_panic
from calibrant.core.wording import fold
from calibrant.sources.files.limits import MAX_CELLS, check_size
from calibrant.sources.files.part import (
    HEADER_SEARCH_ROWS,
    Part,
    find_header,
    is_header_alone,
    title_notices,
)
from calibrant.sources.wording import choices, shell_word, shown

# zipfile raises the last for a password, and for a method of compression that it lacks.
_DAMAGE = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError)

_CHUNK = 1 << 22
# Only a cell with content counts: people often colour whole rows and columns.
_FILLED = rb"""[^<>]*+(?<!/)>(?!</)"""
_COLUMN = re.compile(rb"""r=["']([A-Za-z]{1,20}+)\d++["']""" + _FILLED)
_ROW = re.compile(rb"""r=["'][A-Za-z]++(\d{1,20}+)["']""" + _FILLED)
# Cells may leave their place to their row.
_ROW_OF_BARE_CELLS = re.compile(rb"""r=["'](\d{1,20}+)["'][^<>]*+><[\w:]*c\b(?![^<>]*r=)""")
_TEXTS_CLAIMED = re.compile(rb"""uniqueCount=["'](\d{1,20})""")


def read_workbook(data: bytes, source: str, sheet: str | None) -> Part:
    """Read the sheet named, or the only one that holds a table."""
    try:
        check_workbook(data, source)
        return _read(fastexcel.read_excel(data), source, sheet)
    except BaseException as error:
        if not (isinstance(error, _DAMAGE) or is_panic(error)):
            raise
        raise InputError(
            f"{source} is a zip archive but not a sound xlsx workbook. Unzip it, or save it again."
        ) from error


def _read(book: fastexcel.ExcelReader, source: str, sheet: str | None) -> Part:
    if not book.sheet_names:
        raise InputError(f"{source} has no sheets. Save it again, or as CSV.")
    name = _only_table(book, source) if sheet is None else _named(book, source, sheet)
    cells = _cells(book, name)
    filled = pl.zeros(len(cells), pl.Boolean, eager=True)
    for column in cells:
        if column.null_count() < len(column):
            filled |= column.str.strip_chars() != ""
    rows = filled.arg_true()
    head = [[cell or "" for cell in row] for row in cells[rows[:HEADER_SEARCH_ROWS]].rows()]
    header = find_header(head)
    body = rows[header + 1 :]
    notices = title_notices(source, head[:header])
    if body.is_empty() and not is_header_alone(head):
        raise InputError(f"Sheet {shown(name)} of {source} has no rows under a header.")
    if sheet is None and len(book.sheet_names) > 1:
        notices = (f"Read sheet {shown(name)} of {source}.", *notices)
    names = [cell.strip() for cell in head[header]] if head else []
    return Part(source, names, cells[body].lazy(), (body + 1).to_list(), "row", notices)


def _named(book: fastexcel.ExcelReader, source: str, sheet: str) -> str:
    for name in book.sheet_names:
        if fold(name) == fold(sheet):
            return name
    raise InputError(
        f"{source} has no sheet {shown(sheet)}. {choices('sheets', book.sheet_names, sheet)}"
    )


def _only_table(book: fastexcel.ExcelReader, source: str) -> str:
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    sheets = (book.load_sheet(name, dtypes="string") for name in book.sheet_names)
    tables = [s.name for s in sheets if s.visible == "visible" and s.width > 1 and s.height > 0]
    if len(tables) == 1:
        return tables[0]
    raise InputError(
        f"Say which sheet of {source} to read. {choices('sheets', book.sheet_names)} "
        f"For example: --sheet {shell_word((tables or book.sheet_names)[0])}"
    )


def _cells(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Read every cell from row 1 as text, with numbers in full and dates without midnight."""
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    # Column by column, since the time to plan one query grows with the square of its width.
    return pl.DataFrame(list(map(_in_full, texts, numbers)))


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    if texts.null_count() == len(texts):
        return texts
    # fastexcel rounds a number to nine decimals when it writes it as text.
    is_rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    without_midnight = texts.str.replace(r"^([\d-]{10}) 00:00:00$", "$1")
    return numbers.cast(pl.String).zip_with(is_rounded, without_midnight)


def check_workbook(data: bytes, source: str) -> None:
    """Refuse a workbook that would not fit in memory. A damaged one raises what zipfile does."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(source, sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            with archive.open(member) as xml:
                _check_member(xml, source)


def _check_member(xml: IO[bytes], source: str) -> None:
    width = height = 1
    for chunk in _chunks(xml):
        if _largest(_TEXTS_CLAIMED, chunk) > MAX_CELLS:
            raise zipfile.BadZipFile("its count of texts is false")
        width = max([width, *map(_column_number, set(_COLUMN.findall(chunk)))])
        height = max(height, _largest(_ROW, chunk), _largest(_ROW_OF_BARE_CELLS, chunk))
    if width * height > MAX_CELLS:
        raise InputError(
            f"A sheet of {source} reaches row {height:,} and column {width:,}, and the limit is "
            f"{MAX_CELLS:,} cells. Delete any stray cell far from the table, or save it as CSV."
        )


def _chunks(xml: IO[bytes]) -> Iterator[bytes]:
    """Overlap the chunks, so that every tag is whole in one."""
    chunk = b""
    while more := xml.read(_CHUNK):
        chunk = chunk[-1_000:] + more
        yield chunk


def _largest(number: re.Pattern[bytes], chunk: bytes) -> int:
    return max(map(int, set(number.findall(chunk))), default=0)


def _column_number(letters: bytes) -> int:
    """Count columns from A.

    >>> _column_number(b"XFD")
    16384
    """
    return reduce(lambda number, letter: 26 * number + letter - ord("@"), letters.upper(), 0)

"""Measure a workbook before it is opened.

The reader sets aside memory for every cell up to the farthest, and for as many texts as the file
claims to hold. Where that fails it ends the process, with no error to catch.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from typing import IO

from calibrant.core.errors import InputError
from calibrant.tables.limits import MAX_CELLS, check_size

_CHUNK = 1 << 22
# Only a cell with content counts: people often colour whole rows and columns.
_FILLED = rb"""[^<>]*+(?<!/)>(?!</)"""
_COLUMN = re.compile(rb"""r=["']([A-Za-z]{1,20}+)\d++["']""" + _FILLED)
_ROW = re.compile(rb"""r=["'][A-Za-z]++(\d{1,20}+)["']""" + _FILLED)
# Cells may leave their place to their row.
_ROW_OF_BARE_CELLS = re.compile(rb"""r=["'](\d{1,20}+)["'][^<>]*+><[\w:]*c\b(?![^<>]*r=)""")
_TEXTS_CLAIMED = re.compile(rb"""uniqueCount=["'](\d{1,20})""")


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

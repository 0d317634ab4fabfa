"""Tell a file's format by its content, and open it."""

import io
import re
from dataclasses import replace
from pathlib import Path

import polars as pl

from calibrant.core.errors import InputError
from calibrant.tables.arrays import NPY
from calibrant.tables.delimited import read_delimited
from calibrant.tables.json_lines import read_json_lines
from calibrant.tables.part import Part
from calibrant.tables.sources import STDIN, name_of, read_bytes, reading, to_utf8
from calibrant.tables.workbook import read_workbook

PARQUET = b"PAR1"
ZIP = b"PK\x03\x04"
JSON = re.compile(rb"\s*(\[\s*)?\{")


def open_part(path: str, sheet: str | None) -> Part:
    """Open one file."""
    source = name_of(path)
    with reading(source):
        if _is_parquet_on_disk(path):
            return _parquet(pl.scan_parquet(Path(path).resolve(), glob=False), source)
        data = read_bytes(path)
        if data.startswith(PARQUET):
            return _parquet(pl.scan_parquet(io.BytesIO(data)), source)
        if data.startswith(ZIP):
            return read_workbook(data, source, sheet)
        if data.startswith(NPY):
            raise InputError(
                f"{source} is an array, with no column names. "
                "Give arrays as options: --prob probs.npy --outcome labels.npy"
            )
        data, notices = to_utf8(data, source)
        part = (read_json_lines if JSON.match(data) else read_delimited)(data, source)
        return replace(part, notices=(*notices, *part.notices))


def _is_parquet_on_disk(path: str) -> bool:
    """Look at the first bytes, unless that would take them from a pipe."""
    if path == STDIN or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(PARQUET)) == PARQUET


def _parquet(frame: pl.LazyFrame, source: str) -> Part:
    names = [name.strip() for name in frame.collect_schema()]
    return Part(source, names, frame, range(1, frame.select(pl.len()).collect().item() + 1))

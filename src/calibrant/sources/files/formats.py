"""Tell a file's format by its content, and open it."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.files.arrays import NPY
from calibrant.sources.files.delimited import read_delimited
from calibrant.sources.files.json_lines import read_json_lines
from calibrant.sources.files.part import Part
from calibrant.sources.files.paths import STDIN, name_of, read_bytes, reading, to_utf8
from calibrant.sources.files.workbook import read_workbook

JSON = re.compile(rb"\s*(\[\s*)?\{")

Format = Literal["parquet", "workbook", "array", "text"]
_SIGNATURES: dict[bytes, Format] = {b"PAR1": "parquet", b"PK\x03\x04": "workbook", NPY: "array"}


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
            return _parquet(pl.scan_parquet(Path(path).resolve(), glob=False), source)
        data = read_bytes(path)
        found = format_of(data)
        if found == "parquet":
            return _parquet(pl.scan_parquet(io.BytesIO(data)), source)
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


def _parquet(frame: pl.LazyFrame, source: str) -> Part:
    names = [name.strip() for name in frame.collect_schema()]
    return Part(source, names, frame, range(1, frame.select(pl.len()).collect().item() + 1))

"""From what was typed to bytes, and from bytes to text."""

import glob
import gzip
import io
import math
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Self
from urllib.parse import unquote

import fastexcel
import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.files.limits import check_size
from calibrant.sources.files.part import Part, fold
from calibrant.sources.wording import first_line

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

STDIN = "-"
# The last is raised for an option whose bytes were not valid text.
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError)

GZIP = b"\x1f\x8b"
_CHUNK = 1 << 24
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAFE_ENCODING = 'save it as UTF-8 ("CSV UTF-8" in Excel).'

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def expand(files: Sequence[str]) -> list[str]:
    """Expand globs and folders, and refuse a file named twice: its rows would count double."""
    paths: dict[Path, str] = {}
    for typed in files:
        with reading(typed):
            for path in _matches(typed):
                if Path(path).resolve() in paths:
                    raise InputError(f"{path} is named twice. Name each file once.")
                paths[Path(path).resolve()] = path
    return list(paths.values())


def _matches(typed: str) -> list[str]:
    if typed == STDIN:
        return [typed]
    found = [typed]
    if not Path(typed).exists():
        found = sorted(glob.glob(typed, recursive=True))  # noqa: PTH207 (Path.glob needs a root)
    if not found:
        raise InputError(f"There is no file {typed}. Check its name and folder.")
    files = [path for path in found if not Path(path).is_dir()]
    # A pattern such as ** matches folders as well as the files in them.
    return files or [path for folder in found for path in members(Path(folder))]


def name_of(path: str) -> str:
    """Name a source in messages."""
    return "standard input" if path == STDIN else path


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a library's failure to read a file as bad input."""
    failures = (OSError, EOFError, ValueError, zlib.error, fastexcel.FastExcelError)
    try:
        yield
    except InputError:
        raise
    except (*failures, *POLARS_ERRORS) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(
            f"Cannot read {name}: {cause}. Check that it is complete and readable."
        ) from error


def read_bytes(path: str) -> bytes:
    """Read a file, a pipe or standard input to its end, and undo gzip."""
    name = name_of(path)
    if path == STDIN:
        data = _drain(sys.stdin.buffer, name)  # type: ignore[arg-type]
    else:
        check_size(name, Path(path).stat().st_size)
        with Path(path).open("rb") as file:
            data = _drain(file, name)
    return _drain(gzip.GzipFile(fileobj=io.BytesIO(data)), name) if data[:2] == GZIP else data


def _drain(stream: io.BufferedIOBase, name: str) -> bytes:
    held = io.BytesIO()
    while held.write(stream.read(_CHUNK)):
        check_size(name, held.tell())
    return held.getvalue()


@contextmanager
def on_disk(path: str) -> Iterator[Path]:
    """Give a plain file that can be read twice. A pipe or gzip is first copied to one."""
    with ExitStack() as stack:

        def copied(stream: IO[bytes] | gzip.GzipFile) -> Path:
            copy = Path(stack.enter_context(TemporaryDirectory()), "input")
            with copy.open("wb") as file:
                shutil.copyfileobj(stream, file)
            return copy

        plain = Path(path)
        if path == STDIN:
            plain = copied(sys.stdin.buffer)
        elif not plain.is_file():
            plain = copied(stack.enter_context(plain.open("rb")))
        if stack.enter_context(plain.open("rb")).read(len(GZIP)) == GZIP:
            plain = copied(stack.enter_context(gzip.GzipFile(plain)))
        yield plain.resolve()


def to_utf8(data: bytes, name: str) -> tuple[bytes, tuple[str, ...]]:
    """Recode text as UTF-8 with LF line ends, as polars needs. Give notice of a guess."""
    match, notices = detect_text(data, name)
    return with_line_feeds(str(match)), notices


def with_line_feeds(text: str) -> bytes:
    """Encode text as UTF-8, with every kind of line end as LF."""
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True).encode()


def detect_text(data: bytes, name: str) -> tuple["CharsetMatch", tuple[str, ...]]:
    """Find how text is encoded. Give notice of a guess."""
    import charset_normalizer

    # Tables are not prose, so their symbols must not count against an encoding. Nearly any bytes
    # are valid cp1252, which makes it the last choice.
    matches = charset_normalizer.from_bytes(data, threshold=math.inf, cp_isolation=_ENCODINGS)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(
            f"{name} is not CSV, Parquet, JSON Lines or xlsx, or its encoding is unclear. "
            f"If it is text, {_SAFE_ENCODING}"
        )
    notice = f"Read {name} as Windows-1252. If letters look wrong, {_SAFE_ENCODING}"
    return match, (notice,) if match.encoding == "cp1252" else ()


class Member(str):
    """The path of a file that was found in a folder, and the folders between the two."""

    within: tuple[str, ...]

    def __new__(cls, path: str, within: tuple[str, ...] = ()) -> Self:
        member = super().__new__(cls, path)
        member.within = within
        return member


def members(folder: Path) -> list[str]:
    """List the files at any depth, but for bookkeeping such as _SUCCESS and .part.crc."""
    found: list[str] = []
    for path in sorted(folder.rglob("*")):
        steps = path.relative_to(folder).parts
        if path.is_file() and not any(step[0] in "._" and "=" not in step for step in steps):
            found.append(Member(str(path), steps[:-1]))
    if not found:
        raise InputError(f"The folder {folder} holds no files. Name one that holds the tables.")
    return found


def with_partitions(part: Part, path: str) -> Part:
    """Add a column for each folder that is named as in region=EU."""
    steps = path.within if isinstance(path, Member) else ()
    pairs = (map(unquote, step.split("=", 1)) for step in steps if "=" in step)
    own = set(map(fold, part.names))
    added = {name: value for name, value in pairs if fold(name) not in own}
    if not added:
        return part
    columns = (
        pl.lit(None if value == _NO_VALUE else value, pl.String).alias(name)
        for name, value in added.items()
    )
    return replace(part, names=[*part.names, *added], frame=part.frame.with_columns(columns))

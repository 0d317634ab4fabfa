"""From what was typed to files, and from those to bytes and text."""

import glob
import gzip
import math
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Self
from urllib.parse import unquote

import fastexcel
import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.files.lakehouse import live_files
from calibrant.sources.files.limits import check_size
from calibrant.sources.wording import first_line

STDIN = "-"
# The last is raised for an option whose bytes were not valid text.
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError)
GZIP = b"\x1f\x8b"
SAFE_ENCODING = 'save it as UTF-8 ("CSV UTF-8" in Excel).'

_BLOCK = 1 << 20
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Member(str):
    """The path of one file among many, and the folders on the way that may name its partition."""

    within: tuple[str, ...]

    def __new__(cls, path: str, within: tuple[str, ...] = ()) -> Self:
        member = super().__new__(cls, path)
        member.within = within
        return member


def expand(files: Sequence[str]) -> list[str]:
    """Expand globs and folders, and refuse a file named twice: its rows would count double."""
    paths: dict[Path, str] = {}
    for typed in files:
        with reading(typed):
            # The shell may have expanded a glob already.
            for path in _matches(typed, is_alone=len(files) == 1):
                if (real := Path(path).resolve()) in paths:
                    raise InputError(f"{path} is named twice. Name each file once.")
                paths[real] = path
    found = list(paths.values())
    return live_files(found) if any(isinstance(path, Member) for path in found) else found


def _matches(typed: str, *, is_alone: bool) -> list[str]:
    if typed == STDIN or isinstance(typed, Member):
        return [typed]
    path = Path(typed)
    if path.is_dir():
        return [_member(found, path if is_alone else None) for found in _files_in(path)]
    if path.exists():
        return [typed] if is_alone else [Member(typed, path.parent.parts)]
    matched = [Path(name) for name in sorted(glob.glob(typed, recursive=True))]  # noqa: PTH207
    matched = [found for found in matched if found.suffix or not _is_bookkeeping(found.name)]
    if not matched:
        raise InputError(f"There is no file {typed}. Check its name and folder.")
    # Beside files, a folder is passed over unless it is a partition. ** matches its files too.
    has_files = not all(map(Path.is_dir, matched))
    files: list[Path] = []
    for found in matched:
        if not found.is_dir():
            files.append(found)
        elif not has_files or ("=" in found.name and "**" not in typed):
            files += _files_in(found)
    return [_member(found, None) for found in files]


def _member(path: Path, root: Path | None) -> Member:
    return Member(str(path), (path.relative_to(root) if root else path).parent.parts)


def _files_in(folder: Path) -> list[Path]:
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(map(_is_bookkeeping, path.relative_to(folder).parts))
    ]
    if not found:
        raise InputError(f"The folder {folder} holds no files. Name one that holds the tables.")
    return found


def _is_bookkeeping(name: str) -> bool:
    """Recognise what Spark and Hive write beside the data, such as _SUCCESS and .part.crc."""
    return name.startswith((".", "_")) and "=" not in name


def partitions_of(path: str) -> dict[str, str | None]:
    """Give the columns that a file's folders add, where they are named as in region=EU."""
    steps = path.within if isinstance(path, Member) else ()
    pairs = (map(unquote, step.split("=", 1)) for step in steps if "=" in step)
    return {name: None if value == _NO_VALUE else value for name, value in pairs}


def name_of(path: str) -> str:
    """Name a source in messages."""
    return "standard input" if path == STDIN else path


def is_pipe(path: str) -> bool:
    """Say whether a source can be read only once."""
    return path == STDIN or not Path(path).is_file()


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a library's failure to read a file as bad input."""
    failures = (OSError, EOFError, ValueError, zlib.error, fastexcel.FastExcelError)
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(
            f"{name} mixes encodings, or is damaged. Open it and {SAFE_ENCODING}"
        ) from error
    except (*failures, *POLARS_ERRORS) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(
            f"Cannot read {name}: {cause}. Check that it is complete and readable."
        ) from error


@contextmanager
def on_disk(path: str, *, to_hold: bool) -> Iterator[Path]:
    """Give a plain file that can be read twice. A pipe or gzip is first copied to one.

    A copy that one means `to_hold` in memory stops at the limit on size.
    """
    with ExitStack() as stack:

        def copied(stream: IO[bytes] | gzip.GzipFile) -> Path:
            copy = Path(stack.enter_context(TemporaryDirectory()), "input")
            with copy.open("wb") as file:
                while file.write(stream.read(_BLOCK)):
                    if to_hold:
                        check_size(name_of(path), file.tell())
            return copy

        plain = Path(path)
        if path == STDIN:
            plain = copied(sys.stdin.buffer)
        elif is_pipe(path):
            with plain.open("rb") as pipe:
                plain = copied(pipe)
        with plain.open("rb") as file:
            if file.peek().startswith(GZIP):
                plain = copied(gzip.GzipFile(fileobj=file))
        yield plain.resolve()


def read_bytes(path: str) -> bytes:
    """Read a file, a pipe or standard input to its end, and undo gzip."""
    with on_disk(path, to_hold=True) as plain:
        check_size(name_of(path), plain.stat().st_size)
        return plain.read_bytes()


def encoding_of(path: Path, name: str) -> str:
    """Name the codec that reads a file of text."""
    import charset_normalizer

    # Tables are not prose, so the one character sampled leaves only validity to judge by.
    match = charset_normalizer.from_bytes(
        _telling_block(path),
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise not_a_table(name, "its encoding is unclear")
    return match.encoding.replace("utf_8", "utf_8_sig")


def _telling_block(path: Path) -> bytes:
    """Give the first stretch of a file that is not ASCII, which all these encodings share."""
    with path.open("rb") as file:
        while (block := file.read(_BLOCK)) and block.isascii():
            pass
        sample = bytearray(block)
        # It must not end inside a character.
        while not sample[-2:].isascii() and len(sample) < 2 * _BLOCK and (more := file.read(2)):
            sample += more
    return bytes(sample) or b" "


def not_a_table(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} is not CSV, Parquet, JSON Lines or xlsx, or {cause}. "
        f"If it is text, {SAFE_ENCODING}"
    )

"""Input and output: reading up to a limit, writing whole or not at all, and showing progress."""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from calibrant.core.errors import InputError

FilePath = str | os.PathLike[str]

_CHUNK = 1 << 20


def read_within(path: FilePath, limit: int) -> bytearray | None:
    """Read a file or a pipe, unless it holds more than `limit` bytes."""
    if Path(path).stat().st_size > limit:
        return None
    data = bytearray()
    with Path(path).open("rb") as file:
        while len(data) <= limit and (chunk := file.read(_CHUNK)):
            data += chunk
    return data if len(data) <= limit else None


def write_whole(path: FilePath, content: bytes) -> Path:
    """Write `content`, so that a failure leaves any older file as it was."""
    with whole_file(path) as file:
        file.write(content)
    return Path(path)


@contextmanager
def whole_file(path: FilePath) -> Iterator[IO[bytes]]:
    """Give a seekable draft, which becomes `path` only if the block ends without an error."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            # Renaming over a pipe or a device would destroy it.
            with target.open("wb") as stream, held_back(stream) as file:
                yield file
        else:
            with _beside(target.resolve()) as file:
                yield file
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write {path}: {cause}. Choose another path.") from error


@contextmanager
def held_back(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Give a seekable draft, which goes to `stream` only if the block ends without an error."""
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, stream)
        stream.flush()


@contextmanager
def _beside(target: Path) -> Iterator[IO[bytes]]:
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            # Otherwise a power cut could leave the new name on an empty file.
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def progress(task: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Give a function that takes how much of `total` is done. The bar goes when the work ends."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        row = bar.add_task(task, total=total)
        yield lambda done: bar.update(row, completed=done)

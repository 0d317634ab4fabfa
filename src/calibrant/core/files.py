"""Reading a file up to a limit, and writing one whole or not at all."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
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

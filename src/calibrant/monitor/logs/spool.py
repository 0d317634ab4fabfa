"""Rows set aside to be read again: in memory while they are few, and then on disk."""

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from calibrant.core.arrays import Array
from calibrant.core.errors import InputError
from calibrant.core.files import progress
from calibrant.data.groups import rows_by_code
from calibrant.sources.source import LARGE_ROWS

# What one spool may hold in memory, and the most that is worked on at a time.
HELD_BYTES = 48 << 20
PIECE_BYTES = 32 << 20
PIECE_ROWS = 1 << 19


class _Stretch(NamedTuple):
    start: int
    size: int


class _Disk:
    """A temporary file, opened when first needed. It has no name, so not even a kill leaves it."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._file: IO[bytes] | None = None

    def write(self, frame: pl.DataFrame) -> _Stretch:
        data = io.BytesIO()
        frame.write_ipc_stream(data)
        with _explained():
            if self._file is None:
                self._file = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                # Runs first, since closing a file on a full disk fails once more.
                self._cleanup.callback(self.close)
            stretch = _Stretch(self._file.seek(0, io.SEEK_END), self._file.write(data.getbuffer()))
            self._file.flush()
        return stretch

    def read(self, stretch: _Stretch) -> pl.DataFrame:
        assert self._file is not None
        with _explained():
            self._file.seek(stretch.start)
            return pl.read_ipc_stream(self._file.read(stretch.size))

    def close(self) -> None:
        if self._file is not None:
            with _explained():
                self._file.close()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot keep temporary data in {tempfile.tempdir or 'any folder'}: {error.strerror}. "
            "Free some space, or set TMPDIR to a folder with more."
        ) from error


class Spool:
    """Frames with the same columns, which come back in order and in types that hold them all.

    The rows of input that `is_small` stay in memory.
    """

    def __init__(self, cleanup: ExitStack, *, is_small: bool) -> None:
        self._cleanup, self._is_small, self.schema = cleanup, is_small, pl.Schema()
        self._conversions: list[Callable[[pl.DataFrame], pl.DataFrame]] = []
        self._frames: list[pl.DataFrame | _Stretch] = []
        self._disk, self._owns_disk, self._is_held = _Disk(cleanup), True, True
        self._rows, self._bytes = 0, 0.0

    def __len__(self) -> int:
        return self._rows

    @property
    def piece_rows(self) -> int:
        return max(min(PIECE_ROWS, int(PIECE_BYTES * self._rows / max(self._bytes, 1))), 1)

    def empty_like(self) -> "Spool":
        return Spool(self._cleanup, is_small=self._is_small)

    def add(self, frame: pl.DataFrame) -> None:
        if not self.schema:
            self.schema = frame.schema
        elif frame.schema != self.schema:
            empty = [self.schema.to_frame(), frame.clear()]
            self.schema = pl.concat(empty, how="diagonal_relaxed").schema
        self._rows += len(frame)
        # The estimate leaves out the 16 bytes that point to each text.
        self._bytes += frame.estimated_size() + 16 * len(frame) * frame.dtypes.count(pl.String())
        if self._is_held and self._bytes > HELD_BYTES and not self._is_small:
            self._is_held = False
            self._frames = [self._disk.write(self._read(held)) for held in self._frames]
        if len(frame):
            self._frames.append(frame if self._is_held else self._disk.write(frame))

    def then(self, convert: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        """Apply this to every piece, whenever it is read."""
        self._conversions.append(convert)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Yield pieces of `piece_rows` rows, and then the rest."""
        waiting, rows, size = [], 0, self.piece_rows
        for frame in map(self._read, self._frames):
            if frame.schema != self.schema:
                frame = pl.concat([self.schema.to_frame(), frame], how="diagonal_relaxed")
            waiting.append(frame)
            rows += len(frame)
            while rows >= size:
                both = pl.concat(waiting)
                waiting, rows = [both.slice(size)], rows - size
                yield self._converted(both.head(size))
        if rows:
            yield self._converted(pl.concat(waiting))

    @contextmanager
    def split(
        self,
        count: int,
        place: Callable[[pl.DataFrame], Array],
        advance: Callable[[int], None] = lambda _: None,
    ) -> Iterator[list["Spool"]]:
        """Move each row, in order, to the one of `count` spools that `place` gives.

        The rows are used up when the block ends.
        """
        if count == 1:
            advance(len(self))
            yield [self]
            self._release()
            return
        shares, disk = [self.empty_like() for _ in range(count)], _Disk(self._cleanup)
        for share in shares:
            share._disk, share._is_held, share._owns_disk = disk, self._is_held, False
        for piece in self:
            for share, rows in zip(shares, rows_by_code(place(piece), count), strict=True):
                if len(rows):
                    share.add(piece[rows])
            advance(len(piece))
        self._release()
        yield shares
        disk.close()
        shares.clear()

    def share_count(self) -> int:
        """Count the shares of `by_hash` that make nearly every one a single piece."""
        return 1 if len(self) <= self.piece_rows else int(1.1 * len(self) / self.piece_rows) + 1

    def _release(self) -> None:
        self._frames = []
        if self._owns_disk:
            self._disk.close()

    def _converted(self, piece: pl.DataFrame) -> pl.DataFrame:
        return reduce(lambda frame, convert: convert(frame), self._conversions, piece.rechunk())

    def _read(self, frame: pl.DataFrame | _Stretch) -> pl.DataFrame:
        return self._disk.read(frame) if isinstance(frame, _Stretch) else frame


def by_hash(names: list[str], count: int) -> Callable[[pl.DataFrame], Array]:
    """Give rows that agree in these columns the same of `count` places."""
    return lambda frame: (frame.select(names).hash_rows().to_numpy() % count).astype(np.intp)


@contextmanager
def step(task: str, rows: int) -> Iterator[Callable[[int], None]]:
    """Give a function that takes how many more rows are done. A short step shows no bar."""
    if rows <= LARGE_ROWS:
        yield lambda _: None
        return
    so_far = 0
    with progress(task, rows) as done:

        def advance(more: int) -> None:
            nonlocal so_far
            so_far += more
            done(so_far)

        yield advance

"""Where batches come from, and how their sums are gathered."""

import os
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from calibrant.core.errors import InputError
from calibrant.core.progress import progress
from calibrant.data.frames import column_of

BATCH_ROWS = 1 << 21
BATCH_CELLS = 1 << 22
_FEW_VALUES = 20
# Each thread holds a batch, so more cores must not mean more memory without end.
_THREADS = min(os.cpu_count() or 1, 3)

# More rows than this are streamed. Fewer are judged exactly, in well under a gigabyte.
LARGE_ROWS = 2_000_000
# So are more values than this, where there are many classes or models.
LARGE_CELLS = 100_000_000
# What cannot be streamed is read into memory instead, up to this many rows.
MAX_ROWS_IN_MEMORY = 50_000_000
# The combinations of groups, the periods or the classes that one tally keeps apart.
MAX_PARTS = 8_192


class Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Total = TypeVar("Total", bound=Addable)
# Sums a batch, given the total so far if there is one.
Work: TypeAlias = Callable[[Any, Total | None], Total]


class Source(ABC):
    """Rows that are read a batch at a time, as often as needed."""

    @abstractmethod
    def reduce(self, names: list[str], work: Work[Total]) -> Total:
        """Add up what `work` makes of each batch, which is a frame with the columns named."""

    def settled(self, name: str, values: list[Any]) -> list[Any]:
        """Say what the values of a column of groups mean, now that all have been seen."""
        return values


def folded(batches: Iterable[Callable[[], Any]], work: Work[Total]) -> Total | None:
    """Load and sum batches on a few threads, and add them in order. An empty one loads as None."""
    total: Total | None = None
    running: deque[Future[Total | None]] = deque()

    def summed(load: Callable[[], Any]) -> Total | None:
        batch = load()
        return None if batch is None else work(batch, total)

    def add_oldest() -> None:
        nonlocal total
        if (part := running.popleft().result()) is not None:
            total = part if total is None else total + part

    threads = ThreadPoolExecutor(_THREADS)
    try:
        for load in batches:
            running.append(threads.submit(summed, load))
            if len(running) > _THREADS:
                add_oldest()
        while running:
            add_oldest()
    finally:
        threads.shutdown(cancel_futures=True)
    return total


def batch_rows(values: int) -> int:
    """Size a batch whose rows have so many values beside the outcome."""
    return max(BATCH_ROWS // values if values <= _FEW_VALUES else BATCH_CELLS // values, 1)


class NoRowsError(InputError):
    """A source turned out to be empty."""


def require_rows(total: Total | None) -> Total:
    if total is None:
        raise NoRowsError("data has no rows. Check its source, and any filter on it.")
    return total


@dataclass(frozen=True)
class LazySource(Source):
    """A polars lazy frame."""

    frame: Any

    def reduce(self, names: list[str], work: Work[Total]) -> Total:
        def located(batch: tuple[int, Any], so_far: Total | None) -> Total:
            first, rows = batch
            try:
                return work(rows, so_far)
            except InputError as error:
                if not first or isinstance(error, UnstreamableError):
                    raise
                raise InputError(f"Counting from row {first:,} of data: {error}") from error

        return require_rows(folded(self._batches(names), located))

    def _batches(self, names: list[str]) -> Iterator[Callable[[], Any]]:
        frame, first = self.frame.select(names), 0
        size = batch_rows(max(values_a_row(frame) - 1, 1))
        with progress("Reading", None) as done:
            for rows in frame.collect_batches(chunk_size=size):
                if len(rows):
                    yield partial(tuple, (first, rows))
                done(first := first + len(rows))


def opened(data: Any, *columns: Any) -> Any:
    """Make a source of a Spark frame or a long lazy one. Collect the `columns` of a short one."""
    polars, spark = sys.modules.get("polars"), sys.modules.get("pyspark.sql")
    is_lazy = polars is not None and isinstance(data, polars.LazyFrame)
    if not (is_lazy or (spark is not None and isinstance(data, spark.DataFrame))):
        return data
    names = names_in(*columns, only_names=True)
    known = dict.fromkeys(data.collect_schema().names() if is_lazy else data.columns)
    for name in names:
        column_of(known, name)
    if not is_lazy:
        from calibrant.sources.spark import SparkSource

        return SparkSource(data)
    frame = data.select(names)
    most = min(LARGE_ROWS, LARGE_CELLS // values_a_row(frame))
    start = frame.head(most + 1).collect(engine="streaming")
    return start if len(start) <= most else LazySource(frame)


def names_in(*columns: Any, only_names: bool = False) -> list[str]:
    """List the names of columns that some arguments hold."""
    names: list[str] = []
    for given in columns:
        if isinstance(given, str):
            names.append(given)
        elif isinstance(given, Mapping | list | tuple) and all(
            isinstance(name, str)
            for name in (given.values() if isinstance(given, Mapping) else given)
        ):
            names += given.values() if isinstance(given, Mapping) else given
        elif only_names and not (given is None or isinstance(given, int | float)):
            raise InputError(
                "With a lazy frame or a Spark frame as data, give every column by its name. "
                "Add computed ones to the frame first."
            )
    return list(dict.fromkeys(names))


def values_a_row(frame: Any) -> int:
    """Count the values in a polars frame's row, an array's each on its own."""
    return sum(getattr(dtype, "size", 1) for dtype in frame.collect_schema().dtypes()) or 1


class UnstreamableError(InputError):
    """A request that needs all rows at once. The message names it, and what would stream."""

"""Where rows are. A source looks columns up, and gives them as one `Dataset` or in batches."""

import os
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

from calibrant.core.arrays import Column
from calibrant.core.errors import InputError
from calibrant.core.files import progress
from calibrant.core.result import LeftOut
from calibrant.data.dataset import SINGLE_COLUMNS, Arguments, Dataset, Names
from calibrant.data.frames import Frame, column_names, column_of, columns_of, matrix_of, name_of
from calibrant.kinds.reading import read_dataset

if TYPE_CHECKING:
    import polars as pl

# More rows than this are streamed. Fewer are judged exactly, in well under a gigabyte.
LARGE_ROWS = 2_000_000
# So are more values than this, where there are many classes or models.
LARGE_CELLS = 100_000_000
BATCH_ROWS = 1 << 21
BATCH_CELLS = 1 << 22
# Of a stream, only so many rows have their side columns read.
FIRST_ROWS = 1 << 18
_FEW_VALUES = 20
# Each thread holds a batch, so more cores must not mean more memory without end.
_THREADS = min(os.cpu_count() or 1, 3)


class UnstreamableError(InputError):
    """A request that needs all rows at once. The message names it, and what would stream."""


class NoRowsError(InputError):
    """No rows are there, or every one was `left_out`. In one batch of many, that is no fault."""

    def __init__(self, message: str, left_out: Iterable[LeftOut] = ()) -> None:
        super().__init__(message)
        self.left_out = tuple(left_out)


class Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Total = TypeVar("Total", bound=Addable)
_Batch = TypeVar("_Batch")
# Sums a batch, given the total so far if there is one.
Work: TypeAlias = Callable[[Dataset, Total | None], Total]
# Raises `UnstreamableError` if a request needs all rows. It gets any first batch.
Probe: TypeAlias = Callable[[Dataset | None], None]


class SideColumns(NamedTuple):
    """All of a source's columns. `read(names, n)` gives the first `n` rows of some, or more.

    Where the source is streamed, these are only the rows of its `first` batch.
    """

    names: list[str]
    read: Callable[[list[str], int], list[Any]]
    first: Dataset | None = None


class Source(ABC):
    """Rows that can be read as often as needed. `left_out` counts what the last pass dropped."""

    left_out: tuple[LeftOut, ...] = ()

    def streams(self, arguments: Arguments, probe: Probe) -> bool:
        """Settle, before any summing, whether to `reduce` the rows or to `read` them."""
        probe(None)
        return True

    def read(self, arguments: Arguments) -> Dataset:
        """Give all rows at once."""
        raise UnstreamableError("These rows are too many to hold at once.")

    @abstractmethod
    def reduce(self, arguments: Arguments, work: Work[Total]) -> Total:
        """Add up what `work` makes of each batch."""

    def settled(self, name: str, values: list[Any]) -> list[Any]:
        """Say what the values of a column of groups mean, now that all have been seen."""
        return values

    def side_columns(self, arguments: Arguments) -> SideColumns | None:
        """Offer the columns beside the rows last read, if they can be had without another pass."""
        return None


# What `data` may be: a frame, a dict of columns or, from the command line, files.
Data: TypeAlias = Frame | Mapping[str, Column] | Source | None


@dataclass(eq=False)
class MemorySource(Source):
    """A frame in memory or, with no `data`, the arguments' own values.

    The frame may be some columns of a `whole` lazy one.
    """

    data: Data = None
    whole: "pl.LazyFrame | None" = None

    def streams(self, arguments: Arguments, probe: Probe) -> bool:
        return False

    def read(self, arguments: Arguments) -> Dataset:
        return read_frame(self.data, arguments)

    def reduce(self, arguments: Arguments, work: Work[Total]) -> Total:
        holders = (arguments.y_true, arguments.y_prob) if self.data is None else (self.data,)
        if all(isinstance(holder, Sized) and not len(holder) for holder in holders):
            return require_rows(None)
        return work(read_frame(self.data, arguments, is_batch=True), None)

    def side_columns(self, arguments: Arguments) -> SideColumns | None:
        if self.whole is not None:
            return _lazy_columns(self.whole)
        data: Any = self.data
        found = data if isinstance(data, Mapping) else column_names(data) or ()
        names = [name for name in found if isinstance(name, str)]
        return SideColumns(names, lambda some, _: [data[name] for name in some]) if names else None


@dataclass(eq=False)
class LazySource(Source):
    """The named columns of a `whole` polars lazy frame that is long, and their `start`."""

    frame: "pl.LazyFrame"
    whole: "pl.LazyFrame"
    start: "pl.DataFrame"

    def side_columns(self, arguments: Arguments) -> SideColumns | None:
        return _lazy_columns(self.whole, read_frame(self.start, arguments, is_batch=True))

    def reduce(self, arguments: Arguments, work: Work[Total]) -> Total:
        def located(batch: tuple[int, "pl.DataFrame"], so_far: Total | None) -> Total:
            first, frame = batch
            try:
                return work(read_frame(frame, arguments, is_batch=True), so_far)
            except InputError as error:
                if not first or isinstance(error, UnstreamableError):
                    raise
                raise InputError(f"Counting from row {first:,} of data: {error}") from error

        return require_rows(folded(self._batches(names_in(arguments)), located))

    def _batches(self, names: list[str]) -> Iterator[Callable[[], Any]]:
        frame, first = self.frame.select(names), 0
        size = batch_rows(max(values_a_row(frame) - 1, 1))
        with progress("Reading", None) as done:
            for rows in frame.collect_batches(chunk_size=size):
                if len(rows):
                    yield partial(tuple, (first, rows))
                done(first := first + len(rows))


def _lazy_columns(frame: "pl.LazyFrame", first: Dataset | None = None) -> SideColumns:
    def read(names: list[str], rows: int) -> list[Any]:
        return frame.select(names).head(rows).collect(engine="streaming").get_columns()

    return SideColumns(frame.collect_schema().names(), read, first)


def open_source(data: Any, arguments: Arguments) -> Source:
    """Find the source for `data`. A short lazy frame is collected."""
    if isinstance(data, Source):
        return data
    polars, spark = sys.modules.get("polars"), sys.modules.get("pyspark.sql")
    is_lazy = polars is not None and isinstance(data, polars.LazyFrame)
    if not (is_lazy or (spark is not None and isinstance(data, spark.DataFrame))):
        return MemorySource(data)
    if not are_all_names(arguments):
        raise InputError(
            "With a lazy frame or a Spark frame as data, give every column by its name. "
            "Add computed ones to the frame first."
        )
    names = names_in(arguments)
    known = dict.fromkeys(data.collect_schema().names() if is_lazy else data.columns)
    for name in names:
        column_of(known, name)
    if not is_lazy:
        from calibrant.sources.spark import SparkSource

        return SparkSource(data)
    frame = data.select(names)
    most = min(LARGE_ROWS, LARGE_CELLS // values_a_row(frame))
    start = frame.head(most + 1).collect(engine="streaming")
    if len(start) <= most:
        return MemorySource(start, data)
    return LazySource(frame, data, start.head(FIRST_ROWS))


def read_frame(data: Any, arguments: Arguments, *, is_batch: bool = False) -> Dataset:
    """Look up the columns that are given by name, and validate them all."""
    y_true, y_prob = (matrix_of(data, getattr(arguments, n), n) for n in ("y_true", "y_prob"))
    groups = columns_of(data, arguments.by, "by")
    unlisted = [name for name in arguments.policy_by if name not in groups and data is not None]
    found = arguments._replace(
        y_true=y_true,
        y_prob=y_prob,
        by=groups or None,
        cluster=columns_of(data, arguments.cluster, "cluster") or None,
        models=None if arguments.models is None else columns_of(data, arguments.models, "model"),
        policy_by={name: column_of(data, name) for name in unlisted},
        amounts={name: column_of(data, given) for name, given in arguments.amounts.items()},
        **{name: column_of(data, getattr(arguments, name)) for name in SINGLE_COLUMNS},
    )
    columns = [arguments.y_prob] if isinstance(arguments.y_prob, str) else column_names(y_prob)
    names = Names(
        name_of(arguments.y_true, name_of(y_true, "outcomes")),
        name_of(arguments.y_prob, name_of(y_prob, "forecasts")),
        () if data is None else tuple(name for name in columns or () if isinstance(name, str)),
        name_of(arguments.time, "time"),
        name_of(arguments.split, "split"),
    )
    return replace(read_dataset(found, is_batch=is_batch), names=names)


def names_in(arguments: Arguments) -> list[str]:
    """List the columns that the arguments name."""
    return list(dict.fromkeys(name for given in _columns(arguments) for name in listed(given)))


def are_all_names(arguments: Arguments) -> bool:
    return all(listed(given) or _is_absent(given) for given in _columns(arguments))


def listed(given: object) -> list[str]:
    """List the names that one argument holds, if it holds nothing else."""
    names = list(given.values()) if isinstance(given, Mapping) else given
    names = [names] if isinstance(names, str) else names
    is_named = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return list(names) if is_named and isinstance(names, list | tuple) else []


def _is_absent(given: object) -> bool:
    return given is None or (isinstance(given, Mapping | list | tuple) and not given)


def _columns(arguments: Arguments) -> list[object]:
    several = "y_true", "y_prob", "models", "by", "policy_by", "cluster", "amounts"
    return [getattr(arguments, name) for name in (*several, *SINGLE_COLUMNS)]


def folded(
    batches: Iterable[Callable[[], _Batch | None]], work: Callable[[_Batch, Total | None], Total]
) -> Total | None:
    """Load and sum batches on a few threads, and add them in order. An empty one loads as None."""
    total: Total | None = None
    running: deque[Future[Total | None]] = deque()

    def summed(load: Callable[[], _Batch | None]) -> Total | None:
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


def require_rows(total: Total | None) -> Total:
    if total is None:
        raise NoRowsError("data has no rows. Check its source, and any filter on it.")
    return total


def batch_rows(values: int) -> int:
    """Size a batch whose rows have so many values beside the outcome."""
    return max(BATCH_ROWS // values if values <= _FEW_VALUES else BATCH_CELLS // values, 1)


def values_a_row(frame: "pl.LazyFrame") -> int:
    """Count the values in a polars frame's row, an array's each on its own."""
    return sum(getattr(dtype, "size", 1) for dtype in frame.collect_schema().dtypes()) or 1

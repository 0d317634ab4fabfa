"""A period's rows, which may be too many to hold, and the events and slices watched in them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from calibrant.core.arrays import Array, Flags, Ints, blocks_of
from calibrant.core.errors import InputError
from calibrant.data.clusters import cluster_keys
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.sample import Sample
from calibrant.monitor.history import WHOLE, GivenKey
from calibrant.sources.source import LazySource, listed, open_source, read_frame, values_a_row
from calibrant.sources.spark import is_spark

if TYPE_CHECKING:
    import polars as pl

Piece = TypeVar("Piece")
Other = TypeVar("Other")

PIECE_CELLS = 1 << 20
# A share's clusters are held until it ends, and each share reads the frame again.
SHARE_ROWS = 1 << 22

_MOST_EXAMPLES = 50_000
# A cluster's code, times the number of slices, must fit 63 bits.
_CLUSTER_BITS = 46

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Pieces(Generic[Piece]):
    """Rows that can be gone through any number of times, a piece at a time.

    Each of `shares` reads some of the pieces, and no cluster lies in two shares. `only` is the
    piece, if there is just one.
    """

    shares: Sequence[Callable[[], Iterable[Piece]]]
    only: Piece | None = None

    def __iter__(self) -> Iterator[Piece]:
        for share in self.shares:
            yield from share()

    def map(self, convert: Callable[[Piece], Other]) -> "Pieces[Other]":
        """Convert an only piece once, and others whenever they are read."""
        if self.only is not None:
            return one_piece(convert(self.only))

        def converted(share: Callable[[], Iterable[Piece]]) -> Iterable[Other]:
            return map(convert, share())

        return Pieces([partial(converted, share) for share in self.shares])


def one_piece(piece: Piece) -> Pieces[Piece]:
    return Pieces([lambda: [piece]], piece)


def pieces_of(arguments: Arguments, data: Any) -> Pieces[Dataset]:
    if is_spark(data):
        raise InputError(
            "A monitor cannot read a Spark frame. Write the period to Parquet and pass "
            "data=polars.scan_parquet(...), or pass data=frame.toArrow() if it fits in memory."
        )
    source = open_source(data, arguments)
    if isinstance(source, LazySource):
        return _Stream(arguments, source.frame).pieces()
    return one_piece(source.read(arguments))


class _Stream:
    """A long lazy frame, whose batches must all be read as the whole would be.

    A first pass keeps a few rows as examples: one of each outcome and group, and the heaviest.
    Each batch is validated together with them, and so gets the same event, codes and scale.
    """

    def __init__(self, arguments: Arguments, frame: "pl.LazyFrame") -> None:
        self.arguments, self.frame = arguments._replace(cluster=None), frame
        self.clusters = listed(arguments.cluster)
        self.rows, self.examples = 0, frame.clear().collect()
        for batch in self._batches(frame):
            self.rows += len(batch)
            self.examples = self._examples_in(self.examples.vstack(batch))
        self.extra = len(self._read(self.examples))

    def pieces(self) -> Pieces[Dataset]:
        shares = math.ceil(self.rows / SHARE_ROWS) if self.clusters else 1
        return Pieces([partial(self._share, share, shares) for share in range(shares)])

    def _batches(self, frame: "pl.LazyFrame") -> Iterator["pl.DataFrame"]:
        return iter(frame.collect_batches(chunk_size=PIECE_CELLS // values_a_row(frame) + 1))

    def _examples_in(self, rows: "pl.DataFrame") -> "pl.DataFrame":
        import polars as pl

        given = self.arguments
        amounts = [
            rows.get_column(name).cast(pl.Float64, strict=False)
            for name in listed(given.sample_weight) + listed(given.count)
        ]
        counted = [amount > 0 for amount in amounts]
        labelled = [rows.get_column(name) for name in listed(given.labelled)]
        kinds = [[rows.get_column(name), *counted] for name in listed(given.by)]
        kinds += [[rows.get_column(name), *labelled] for name in listed(given.y_true)]
        places = [0, *(amount.arg_max() or 0 for amount in amounts)]
        for columns in filter(None, [*kinds, counted]):
            kind = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
            places += (kind.to_struct() if kind.width > 1 else columns[0]).arg_unique().to_list()
        if len(places) > _MOST_EXAMPLES:
            raise InputError(
                f"y_true and by hold tens of thousands of different values in the first "
                f"{self.rows:,} rows of data. Check their columns, or merge them into fewer groups."
            )
        return rows[np.unique(places)].rechunk()

    def _share(self, share: int, shares: int) -> Iterator[Dataset]:
        import polars as pl

        frame, first = self.frame, 0
        if shares > 1:
            # Rows that stand alone may go anywhere, if they go there every time.
            hashes = self._hashes().fill_null(pl.struct(pl.all()).hash())
            frame = frame.filter(hashes % shares == share)
        for batch in self._batches(frame):
            found = self._read(batch.vstack(self.examples))
            rows = found.take(slice(len(found) - self.extra))
            if self.clusters:
                rows = replace(rows, cluster=self._cluster_codes(batch, first))
            first += len(batch)
            if len(rows):
                yield rows

    def _read(self, rows: "pl.DataFrame") -> Dataset:
        try:
            return read_frame(rows, self.arguments)
        except InputError as error:
            raise InputError(f"In one batch of data: {error}") from error

    def _hashes(self) -> "pl.Expr":
        """Hash each row's cluster. It is null where any part of that is missing."""
        import polars as pl

        names, schema = self.examples.columns, self.examples.schema
        parts = [pl.nth(names.index(name)) for name in self.clusters]
        parts = [p.map_batches(cluster_keys, pl.self_dtype(), is_elementwise=True) for p in parts]
        present = [
            part.is_not_nan() if schema[name].is_float() else part.is_not_null()
            for name, part in zip(self.clusters, parts, strict=True)
        ]
        return pl.when(*present).then(pl.struct(parts).hash())

    def _cluster_codes(self, batch: "pl.DataFrame", first: int) -> Ints:
        """Code the rows that count alike in all batches. One with no cluster gets its own code."""
        import polars as pl

        alone = pl.int_range(first, first + len(batch)) + (1 << _CLUSTER_BITS)
        hashed = (self._hashes() // (1 << 64 - _CLUSTER_BITS)).cast(pl.Int64)
        codes = batch.select(hashed.fill_null(alone)).to_series().to_numpy()
        kept = np.ones(len(batch), bool)
        for name in listed(self.arguments.sample_weight) + listed(self.arguments.count):
            kept &= batch.get_column(name).cast(pl.Float64).to_numpy() > 0
        return codes[kept]


def known_in(rows: Dataset) -> Flags:
    return np.ones(len(rows), bool) if rows.known is None else rows.known


def blocks_in(rows: Dataset) -> Iterator[Dataset]:
    """Cut long rows into blocks that fit the cache. Clusters are quicker to sum at once."""
    if rows.cluster is not None or len(rows) <= _BLOCK:
        return iter([rows])
    return map(rows.take, blocks_of(len(rows), _BLOCK))


def slice_keys(rows: Dataset) -> list[list[list[GivenKey]]]:
    """Give, for each event and each of its cuts, the slice that each code stands for."""
    groups = [[(name, value) for value in values] for name, (_, values) in rows.groups.items()]
    classes: list[GivenKey] = [("forecast of class", str(label)) for label in rows.classes]
    return [[[WHOLE], *groups], *([[key]] for key in classes)]


def cuts_in(rows: Dataset) -> Iterator[tuple[Sample, list[Array]]]:
    """Yield each event, with the rows' codes in each way of cutting it into slices."""
    together = np.zeros(len(rows), np.intp)
    yield rows.target, [together, *(coded.codes for coded in rows.groups.values())]
    for target in rows.class_targets():
        yield target, [together]


def labelled_events(rows: Dataset) -> Iterator[Sample]:
    """Yield each event's labelled rows, if there are any, without their clusters."""
    if (known := known_in(rows)).any():
        for event, _ in cuts_in(rows):
            yield event._replace(cluster=None).take(known)

"""A period's rows, which may be too many to hold at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

Piece = TypeVar("Piece")
Other = TypeVar("Other")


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

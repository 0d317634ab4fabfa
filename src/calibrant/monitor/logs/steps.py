"""Progress through the steps that follow reading."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from calibrant.core.progress import progress
from calibrant.sources.source import LARGE_ROWS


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

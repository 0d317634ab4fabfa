"""Reading a command's files: into memory, or as a stream where they are large."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, TypeVar

from cyclopts import Parameter

from calibrant.cli.options import READING
from calibrant.core.errors import InputError
from calibrant.views.text import notify

if TYPE_CHECKING:
    from calibrant.sources.request import Request
    from calibrant.sources.rows.reading import Reading

Stream = Annotated[
    bool | None,
    Parameter(
        group=READING,
        negative="--no-stream",
        help="Pool rows in bounded memory, or hold them all. Large files are streamed by default.",
    ),
]

_Result = TypeVar("_Result")
_BYTES_A_ROW = 250


def with_rows(
    request: "Request", stream: bool | None, work: Callable[["Reading"], _Result], where: str = ""
) -> _Result:
    """Do some work on the rows. If a stream will not do, hold them all, unless they are too many.

    An error in reading begins by saying `where` it is.
    """
    from calibrant.sources import source as limits
    from calibrant.sources.rows.reading import Reading, frame_of
    from calibrant.sources.rows.rows import arrays_in, read_rows
    from calibrant.sources.stream import size_of
    from calibrant.sources.table import AmbiguousError

    if stream and arrays_in(request):
        raise InputError(
            "A .npy file is read whole. Drop --stream, or put its values in the table."
        )
    with _located(where):
        size = size_of(request.files, request.forecasts)
    if stream or (stream is None and size.is_large and not arrays_in(request)):
        try:
            return _streamed(request, size.width, work)
        except (limits.UnstreamableError, AmbiguousError) as error:
            if stream or size.rows > limits.MAX_ROWS_IN_MEMORY:
                need = max(size.rows * max(_BYTES_A_ROW, 30 * size.width) / 1e9, 1)
                raise InputError(
                    f"This cannot be streamed. {error}\n"
                    f"To hold all rows instead, in roughly {need:,.0f} GB, use --no-stream."
                ) from error
            notify(f"This cannot be streamed, so all rows are read into memory. {error}")
    with _located(where):
        rows = read_rows(request)
    for notice in rows.notices:
        notify(notice)
    return work(Reading(rows, frame_of(rows)))


@contextmanager
def _located(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}{error}") from error


def _streamed(request: "Request", width: int, work: Callable[["Reading"], _Result]) -> _Result:
    from calibrant.sources.file_source import FileSource
    from calibrant.sources.rows.reading import Reading

    with closing(FileSource(request, width)) as source:
        for notice in source.first.notices:
            notify(notice)
        result = work(Reading(source.first, source))
    for notice in source.notices:
        if notice not in source.first.notices:
            notify(notice)
    return result

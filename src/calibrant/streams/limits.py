"""When rows are streamed, and what happens to a request that cannot be."""

from calibrant.core.errors import InputError

# More rows than this are streamed. Fewer are judged exactly, in well under a gigabyte.
LARGE_ROWS = 2_000_000
# So are more values than this, where there are many classes or models.
LARGE_CELLS = 100_000_000
# What cannot be streamed is read into memory instead, up to this many rows.
MAX_ROWS_IN_MEMORY = 50_000_000
# The combinations of groups, the periods or the classes that one tally keeps apart.
MAX_PARTS = 8_192


class UnstreamableError(InputError):
    """A request that needs all rows at once. The message names it, and what would stream."""

"""Exit codes."""

OK = 0
FAILED = 1
BAD_INPUT = 2
INCONCLUSIVE = 3
# As shells report a signal: this, plus its number.
SIGNALLED = 128
PIPE_CLOSED = 141

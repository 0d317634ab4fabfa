"""The command line: parse, call, print.

Commands import what they need when they run, so that `--help` stays quick.
"""

import os
import signal
import sys
from collections.abc import Sequence

from calibrant.cli import process
from calibrant.cli.exits import BAD_INPUT, PIPE_CLOSED, SIGNALLED
from calibrant.core.errors import InputError, is_panic
from calibrant.views.text import notify

_OUT_OF_MEMORY = (
    "There is not enough memory for this input. Save only the rows and columns that you need, as "
    "Parquet, or use a machine with more memory."
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. With no `arguments`, it is the whole process."""
    if arguments is not None:
        return _run(arguments)
    with process.unwinding_on_signals(), process.collecting_seldom():
        return _run(None)


def _run(arguments: Sequence[str] | None) -> int:
    try:
        # Imported here, so that Ctrl-C is quiet from the first moment.
        from calibrant.cli.app import run

        # Help, and a command's name alone, read nothing and need not wait for polars.
        if arguments is None and sys.argv[2:] and not {"-h", "--help"} & set(sys.argv):
            process.interrupt_waiting()
        return run(arguments)
    except BrokenPipeError:
        # Python would fail once more while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except BaseException as error:
        if process.received or isinstance(error, KeyboardInterrupt):
            return SIGNALLED + next(iter(process.received), signal.SIGINT)
        if (cause := _cause_in_input(error)) is None:
            raise
        notify(f"Error: {cause}")
        return BAD_INPUT


def _cause_in_input(error: BaseException) -> str | None:
    if isinstance(error, MemoryError):
        return _OUT_OF_MEMORY
    if is_panic(error):
        return f"A value in the input cannot be read: {error}. Check the file, or save it again."
    return str(error) if isinstance(error, InputError) else None

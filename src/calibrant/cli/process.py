"""What the command line changes about its own process: signals and the collection of garbage."""

import gc
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

_STOPPING = [signal.Signals[n] for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]

# A library may turn the interrupt into an error of its own, so the signal is noted apart.
received: list[int] = []


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Treat a request to end like Ctrl-C, so that drafts and temporary files are removed."""
    with ExitStack() as at_end:
        # A signal can cut short the removal of a temporary folder, so all go in one that is removed
        # last. Most commands need none, and still run where none can be made.
        with suppress(OSError):
            tempfile.tempdir = at_end.enter_context(tempfile.TemporaryDirectory())
        # Once the command has ended, nothing would catch an interrupt.
        at_end.callback(_handle_with, signal.SIG_IGN)
        _handle_with(_interrupt)
        yield


def _handle_with(handler: "signal._HANDLER") -> None:
    for number in _STOPPING:
        # nohup, and a shell's background jobs, ask for a signal to be ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _interrupt(number: int, _: FrameType | None) -> None:
    received.append(number)
    # A second Ctrl-C must not cut short the cleaning up after the first.
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise KeyboardInterrupt


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Spare the searches for garbage during imports and at exit: a sixth of a short command."""
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.freeze()


def interrupt_waiting() -> None:
    """Let Ctrl-C end a wait on a pipe. Loading polars undoes that, so it is loaded first."""
    import polars  # noqa: F401

    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)

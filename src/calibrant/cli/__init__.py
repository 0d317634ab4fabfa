"""The command line: parse, call, print.

Commands import what they need when they run, so that `--help` stays quick.
"""

import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from calibrant import __version__
from calibrant.cli.apply import apply
from calibrant.cli.audit import audit
from calibrant.cli.compare import compare
from calibrant.cli.decide import decide
from calibrant.cli.demo import demo
from calibrant.cli.exits import BAD_INPUT, INTERRUPTED, PIPE_CLOSED
from calibrant.cli.export import export
from calibrant.cli.fit import fit
from calibrant.cli.lab import lab
from calibrant.cli.monitor import monitor
from calibrant.cli.text import notify
from calibrant.core.errors import InputError

app = App(
    name="calibrant",
    help="Find out whether predicted probabilities mean what they say.",
    help_epilogue="New here? Run `calibrant demo`.",
    version=__version__,
    default_parameter=Parameter(negative=(), show_default=False, json_dict=False, json_list=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: tuple[Callable[..., object], ...] = (
    demo,
    audit,
    compare,
    fit,
    decide,
    apply,
    export,
    monitor,
    lab,
)
for place, command in enumerate(_COMMANDS):
    app.command(command, sort_key=place)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    try:
        return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except (InputError, CycloptsError) as error:
        notify(f"Error: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python would fail once more while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED

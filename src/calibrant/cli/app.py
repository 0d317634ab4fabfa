"""The commands, gathered under one name."""

import re
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from calibrant import __version__
from calibrant.cli.apply import apply
from calibrant.cli.audit import audit
from calibrant.cli.compare import compare
from calibrant.cli.decide import decide
from calibrant.cli.demo import demo
from calibrant.cli.exits import reworded
from calibrant.cli.export import export
from calibrant.cli.fit import fit
from calibrant.cli.lab import lab
from calibrant.cli.monitor import monitor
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


def _with_signed_values(words: Sequence[str]) -> list[str]:
    """Attach a value that starts with a minus sign to its option, so that it is not taken for one.

    >>> _with_signed_values(["--logit", "-ln(x)", "--check", "-o", "a.html"])
    ['--logit=-ln(x)', '--check', '-o', 'a.html']
    """
    attached: list[str] = []
    for word in words:
        follows_option = attached and re.fullmatch(r"--[\w-]+", attached[-1])
        if follows_option and re.fullmatch(r"-(?![oh]$|o=)[^-].*", word, re.DOTALL):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached


def run(arguments: Sequence[str] | None) -> int:
    """Parse the arguments, call their command and return its exit code."""
    words = sys.argv[1:] if arguments is None else arguments
    try:
        return int(app(_with_signed_values(words), exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        raise InputError(str(error)) from error
    except InputError as error:
        raise InputError(reworded(str(error), words)) from error

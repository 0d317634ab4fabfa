"""How a command ends: its exit code, and the library's errors in the command line's words."""

import re
from collections.abc import Sequence
from itertools import takewhile

OK = 0
FAILED = 1
BAD_INPUT = 2
INCONCLUSIVE = 3
# As shells report a signal: this, plus its number.
SIGNALLED = 128
PIPE_CLOSED = 141

_LIST_OPTIONS = (
    "--by",
    "--ranges",
    "--cluster",
    "--prob",
    "--logit",
    "--score",
    "--classes",
    "--keep",
)
_RENAMED = {"n_bins": "--bins", "sample_weight": "--weight", "costs": "--cost"}
# A name that is also a plain word is known by what follows it. Quoted text is the user's.
_PARAMETER = re.compile(
    r"""(?<![\w'"-])(?:n_bins|sample_weight|min_accuracy"""
    r"|(?:tolerance|confidence|every|evaluate|count|kelly|odds|capacity)"
    r"(?= (?:must|sets|names|scales) )"
    r"|(?:costs|capacity|odds)(?=[\w, ]* were given))\b"
)
_ASIDE_FOR_PYTHON = re.compile(r" \([^()]* in Python\)")


def reworded(message: str, words: Sequence[str]) -> str:
    """Name options in place of parameters. `words` are the arguments that were typed.

    >>> reworded("n_bins must be a whole number.", ["audit", "--bins", "0"])
    '--bins must be a whole number.'
    """

    def option(parameter: re.Match[str]) -> str:
        name = parameter[0]
        if any(name in word for word in words if not word.startswith("-")) and "_" in name:
            return name  # It is a column's or a file's name here.
        return _RENAMED.get(name, "--" + name.replace("_", "-"))

    plain = _PARAMETER.sub(option, _ASIDE_FOR_PYTHON.sub("", message))
    return _missing_comma(message, words) or plain


def _missing_comma(message: str, words: Sequence[str]) -> str | None:
    """Explain `--by a b`, in which the parser takes b for a file."""
    for place, option in enumerate(words):
        if option in _LIST_OPTIONS:
            values = list(takewhile(_may_be_a_column, words[place + 1 :]))
            for stray in values[1:]:
                if message.startswith(f"There is no file {stray}. "):
                    joined = ",".join(value.strip(",") for value in values if value != ",")
                    return (
                        f"There is no file {stray}. If it belongs to {option}, separate the list "
                        f"with commas and no spaces: {option} {joined}"
                    )
    return None


def _may_be_a_column(word: str) -> bool:
    return re.fullmatch(r"[\w,][\w,-]*", word) is not None

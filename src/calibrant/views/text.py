"""Users' text on its way to a terminal."""

import sys


def printable(text: str) -> str:
    r"""Spell out control characters, so that a label cannot steer the terminal.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def notify(message: str) -> None:
    """Write to standard error, unwrapped, so that a suggested command can be copied."""
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)

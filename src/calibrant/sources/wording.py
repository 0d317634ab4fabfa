"""Put the user's text into messages and suggested commands so that it stays text."""

import difflib
import re
import shlex
from collections.abc import Sequence

from calibrant.core.errors import counted, listing

EXAMPLES = 3

_LONGEST_VALUE = 60
_NAMES_SHOWN = 40
# A column with one of these names is read as SQL unless it is quoted.
_SQL_WORDS = frozenset({"case", "false", "interval", "not", "null", "true", "user"})


def shown(value: object) -> str:
    """Show a value briefly: text in quotes and escaped, a whole number without its point."""
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, str):
        return repr(value if len(value) <= _LONGEST_VALUE else value[:_LONGEST_VALUE] + "...")
    return str(value)


def choices(kind: str, names: Sequence[str], typed: str = "") -> str:
    """List the names on offer, after the one nearest to what was typed."""
    folded = {name.casefold(): name for name in names}
    nearest = difflib.get_close_matches(typed.casefold(), folded, n=1) if typed else []
    guess = f"Did you mean {shown(folded[nearest[0]])}? " if nearest else ""
    return f"{guess}The {kind} are {listing([*map(shown, names)], shown=_NAMES_SHOWN)}."


def rows_error(
    subject: object,
    problem: str,
    rows: int,
    examples: list[str],
    cure: str,
    *,
    at_least: bool = False,
) -> str:
    """Say how many rows have a `problem`, which is worded to follow "is", and show a few."""
    how_many = "at least " * at_least + counted(rows, "row")
    return (
        f"{subject} is {problem} in {how_many}: {listing(examples[:EXAMPLES], total=rows)}.\n{cure}"
    )


def first_line(error: BaseException) -> str:
    """Keep a library's diagnosis and drop its advice, which is about options that we lack."""
    return str(error).strip().partition("\n")[0][:200].rstrip(".")


def sql_name(name: str) -> str:
    """Write a column's name as SQL."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _SQL_WORDS:
        return name
    return '"' + name.replace('"', '""') + '"'


def sql_value(value: object) -> str:
    """Write a value as SQL."""
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


def shell_word(text: str) -> str:
    """Quote text for the shell, in double quotes where they are safe: SQL is full of single ones.

    >>> print(shell_word("p"), shell_word("y != 'tie'"), shell_word("$HOME"))
    p "y != 'tie'" '$HOME'
    """
    quoted = shlex.quote(text)
    return quoted if quoted == text or re.search(r'["$`\\]|!(?!=)', text) else f'"{text}"'


def where_option(where: str | None, condition: str) -> str:
    """Write the --where to type for one more condition."""
    return "--where " + shell_word(f"({where}) AND {condition}" if where else condition)

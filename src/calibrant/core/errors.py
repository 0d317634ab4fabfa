"""The one error that bad input raises, and the wording that its messages share."""

from collections.abc import Collection, Sequence
from numbers import Real

SHOWN = 5


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the cure.

    It is a `ValueError`, raised for bad data, arguments and files. The command line prints its
    message and exits with status 2.

    Attributes
    ----------
    args : tuple
        The message comes first, as in any exception.

    Examples
    --------
    >>> from calibrant import load
    >>> try:
    ...     load("absent.json")
    ... except InputError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    Cannot read absent.json: No such file or directory. Give a file that calibrant fit or ...
    """


def is_panic(error: BaseException) -> bool:
    """Recognise a failure in Rust. Each library has its own class for it, which is no Exception."""
    return type(error).__name__ == "PanicException"


def listing(items: Sequence[object], *, total: int | None = None, shown: int = SHOWN) -> str:
    """Join the first few items and count the rest.

    >>> listing(range(8))
    '0, 1, 2, 3, 4 and 3 more'
    """
    first = items[:shown]
    rest = (len(items) if total is None else total) - len(first)
    return ", ".join(map(str, first)) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: float, noun: str) -> str:
    """Put a number before its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,.0f} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def require_fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(
            f"{name} must lie between 0 and 1, such as 0.02 for 2 points; got {value!r}."
        )
    return float(value)

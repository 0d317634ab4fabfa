"""Which labels mean that the event happened. Files and arrays share these rules."""

from collections.abc import Sequence

from calibrant.core.errors import InputError

# Spellings that leave no doubt about which side is the event.
_PAIRS = (
    (1.0, 0.0),
    (1.0, -1.0),
    ("yes", "no"),
    ("y", "n"),
    ("t", "f"),
)
_BOOLEANS = {"true": 1.0, "false": 0.0}


class UnclearOutcomesError(InputError):
    """The labels do not say which of them is the event.

    `strays` holds the labels that spoil an otherwise clear pair, such as 0.5 among 0 and 1.
    Callers reword this error for their own interface.
    """

    def __init__(self, labels: Sequence[object], strays: Sequence[object] = ()) -> None:
        super().__init__(labels, strays)
        self.labels = list(labels)
        self.strays = list(strays)


def meaning(label: object) -> float | str:
    """Reduce a label to what it says, so that 1, "1.0" and True, or "Yes" and "yes ", agree."""
    text = str(label).strip().casefold()
    try:
        return float(text)
    except ValueError:
        return _BOOLEANS.get(text, text)


def mark_events(labels: Sequence[object], positive: object = None) -> list[bool]:
    """Say for each distinct label whether it is the event.

    With `positive`, that label is the event and every other is not. It must occur, unless all
    outcomes are the same: otherwise a misspelling would pass for a sample with no events.
    """
    meanings = [meaning(label) for label in labels]
    distinct = set(meanings)
    if positive is not None:
        event = meaning(positive)
        if event not in distinct and len(distinct) > 1:
            raise UnclearOutcomesError(labels)
        return [said == event for said in meanings]
    for pair in _PAIRS:
        if distinct <= set(pair):
            return [said == pair[0] for said in meanings]
    for pair in _PAIRS:
        if distinct > set(pair):
            strays = [label for label in labels if meaning(label) not in pair]
            raise UnclearOutcomesError(labels, strays)
    raise UnclearOutcomesError(labels)

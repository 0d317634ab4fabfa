"""Reading the classes off the names of their columns. Files and frames share these rules."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from calibrant.core.outcomes import meaning


def labels_in_names(names: Sequence[str], outcomes: Sequence[object]) -> list[str] | None:
    """Give each column's label, if every distinct outcome is found among them.

    >>> labels_in_names(["prob_home", "prob_draw", "prob_away"], ["Away", "Home"])
    ['home', 'draw', 'away']
    >>> labels_in_names(["home", "draw", "away"], ["A", "H"]) is None
    True
    """
    wanted = set(map(meaning, outcomes))
    return next((stems for stems in _stems(names) if wanted <= set(map(meaning, stems))), None)


def pairing(names: Sequence[str], marks: Sequence[str]) -> list[int]:
    """Give the column of `names` that each one-hot column marks: by name, or else by place.

    >>> pairing(["p_a", "p_b", "p_c"], ["c_won", "a_won", "b_won"])
    [2, 0, 1]
    """
    for stems in _stems(marks):
        if labels := labels_in_names(names, stems):
            column_of = {meaning(label): column for column, label in enumerate(labels)}
            return [column_of[meaning(stem)] for stem in stems]
    return list(range(len(names)))


def _stems(names: Sequence[str]) -> Iterator[list[str]]:
    """Strip more and more of the start and the end that all names share."""
    start, end = _shared_start(names), _shared_start([name[::-1] for name in names])
    for front in range(start + 1):
        for back in range(end + 1):
            stems = [name[front : len(name) - back] for name in names]
            if all(stems) and len(set(map(meaning, stems))) == len(names):
                yield stems


def _shared_start(names: Sequence[str]) -> int:
    letters = zip(*map(str.lower, names), strict=False)
    return len(list(takewhile(lambda place: len(set(place)) == 1, letters)))

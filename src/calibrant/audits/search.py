"""The search of intersections of the `by` columns for groups that are priced wrongly."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from calibrant.audits.groupings import Grouping
from calibrant.audits.screening import ROWS, beyond_the_whole, evidence, sum_by
from calibrant.core.arrays import Flags, Floats, Ints
from calibrant.inference.tails import ALPHA, critical

DEPTH = 3

_LEAST_CASES = 10
# In an intersection a column offers its commonest values, or runs between this many edges.
_MOST_VALUES = 40
_RUN_EDGES = 6
_MOST_PICKS = 10
# A pick is worth judging when its screening score reaches this share of the bar.
_PROMISING = 0.7

# A column's part in a set of rows: the first and last of its codes.
Span = tuple[int, int]


@dataclass(frozen=True)
class Pick:
    """The rows within a span of each of some groupings, chosen among `tested` such sets."""

    spans: dict[int, Span]
    tested: int


class Atoms:
    """Rows merged where they agree in every grouping, so that the search need not revisit them."""

    def __init__(self, groupings: list[Grouping], terms: Floats) -> None:
        key, size = np.zeros(terms.shape[1], np.intp), 1
        for grouping in groupings:
            key, size = key * len(grouping.values) + grouping.codes, size * len(grouping.values)
            if size > 4 * len(key):
                distinct, key = np.unique(key, return_inverse=True)
                size = len(distinct)
        self.of_row: Ints = (np.cumsum(np.bincount(key) > 0) - 1)[key]
        example = np.empty(self.of_row.max() + 1, np.intp)
        example[self.of_row] = np.arange(len(key))
        self.codes = [grouping.codes[example] for grouping in groupings]
        self.sums = sum_by(terms, self.of_row, len(example))

    def within(self, spans: dict[int, Span]) -> Flags:
        inside = [(a <= self.codes[i]) & (self.codes[i] <= b) for i, (a, b) in spans.items()]
        return np.asarray(np.logical_and.reduce(inside))


@dataclass(frozen=True, eq=False)
class _Options:
    """The spans that one grouping offers, as unions (`members`) of the pieces atoms fall in."""

    spans: list[Span]
    piece: Ints
    members: Floats | None


def search(groupings: list[Grouping], atoms: Atoms, families: int) -> Iterator[Pick]:
    """Pick the clearest set, put its rows aside, and look again.

    A fault is then picked once, and not again in each set that holds it or lies within it. Sets
    that are judged anyway take their turn too, but are not yielded.
    """
    crossed = [i for i, g in enumerate(groupings) if g.kind == "group" and g.listed]
    options = {i: _options(groupings[i], atoms.codes[i], atoms.sums[ROWS]) for i in crossed}
    tables = {
        columns: [options[i] for i in columns]
        for depth in range(1, DEPTH + 1)
        for columns in combinations(crossed, depth)
    }
    for i, grouping in enumerate(groupings):
        if not grouping.listed:
            singles = [(code, code) for code in range(len(grouping.values))]
            tables[i,] = [_Options(singles, atoms.codes[i], None)]
    # Each depth is one family of claims, and so is each column that is searched but not listed.
    family = {c: len(c) if groupings[c[0]].listed else -1 - c[0] for c in tables}
    if set(family.values()) <= {1}:
        return

    tested: Counter[int] = Counter()
    left = np.ones(atoms.sums.shape[1], bool)
    for attempt in range(_MOST_PICKS):
        remaining = atoms.sums[:, left]
        whole = remaining.sum(axis=1)
        best = {}
        for columns, offered in tables.items():
            sums = _table(remaining, left, offered)
            (usable,) = np.nonzero((sums[ROWS] >= _LEAST_CASES) & (sums[ROWS] < whole[ROWS]))
            tested[family[columns]] += 0 if attempt else len(usable)
            if len(usable):
                scores = evidence(beyond_the_whole(sums[:, usable], whole))
                best[columns] = scores.max(), usable[scores.argmax()]
        if not best:
            return
        # A deeper set has more rivals, and must be that much clearer to be preferred.
        rivals = {columns: max(tested[family[columns]], 1) for columns in best}
        columns = max(best, key=lambda c: best[c][0] - 2 * math.log(rivals[c]))
        score, flat = best[columns]
        if score < _PROMISING * critical(ALPHA / 6 / families / rivals[columns]) ** 2:
            return
        offered = tables[columns]
        places = np.unravel_index(flat, [len(part.spans) for part in offered])
        spans = {i: part.spans[at] for i, part, at in zip(columns, offered, places, strict=True)}
        if family[columns] != 1:
            yield Pick(spans, rivals[columns])
        left &= ~atoms.within(spans)


def _options(grouping: Grouping, codes: Ints, cases: Floats) -> _Options:
    size, ordered = len(grouping.values), len(grouping.spans or ())
    if not ordered:
        common = np.sort(np.argsort(-np.bincount(codes, cases, size), kind="stable")[:_MOST_VALUES])
        piece = np.full(size, len(common))
        piece[common] = np.arange(len(common))
        return _Options([(c, c) for c in common.tolist()], piece[codes], None)
    edges = np.unique(np.linspace(0, ordered, _RUN_EDGES).round().astype(int)).tolist()
    spans = [(a, b - 1) for a, b in combinations(edges, 2) if b - a < ordered]
    spans += [(ordered, ordered)] * (size > ordered)
    members = np.array([[a <= edge <= b for edge in edges] for a, b in spans], float)
    return _Options(spans, np.searchsorted(edges, codes, side="right") - 1, members)


def _table(sums: Floats, left: Flags, offered: list[_Options]) -> Floats:
    """Sum the atoms that are left over every combination of the spans offered."""
    # A spare last piece takes the values that a column does not offer.
    shape = [len(o.spans) + 1 if o.members is None else o.members.shape[1] for o in offered]
    cell = np.ravel_multi_index([part.piece[left] for part in offered], shape)
    table = sum_by(sums, np.asarray(cell), math.prod(shape)).reshape(-1, *shape)
    for part in offered:
        table = np.moveaxis(table, 1, -1)
        table = table[..., :-1] if part.members is None else table @ part.members.T
    return table.reshape(len(sums), -1)

"""The search of runs and intersections for groups that are priced wrongly.

Sets of rows are screened by sums that add. Screening only picks what is worth judging. The pick is
then judged afresh and pays for all of its rivals, so an error here costs power and never validity.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.sparse import csc_array

from calibrant.audits.slicing.groupings import Grouping
from calibrant.core.arrays import BLOCK, Flags, Floats, Ints, blocks_of
from calibrant.core.sorting import distinct
from calibrant.data.sample import Sample
from calibrant.stats.hypothesis_tests import bounded_logit
from calibrant.stats.residuals import runs
from calibrant.stats.tails import ALPHA, critical_value, standardise

# The sums, along the first axis: residuals and their variances, each with powers of the logit.
LEVEL, TILT, NULL, MOMENT, SQUARE, THIRD, ROWS = range(7)

_MOST_RUN_EDGES = 200
# A run stands out only if its squared z-score passes the whole sample's by this much.
_RUN_LEAD = 4

DEPTH = 3

_LEAST_CASES = 10
# In an intersection a column offers its commonest values, or runs between this many edges.
_MOST_VALUES = 40
_RUN_EDGES = 6
_MOST_PICKS = 10
_TABLES_AT_ONCE, _ENTRIES_AT_ONCE = 32, 1 << 18
# A pick is worth judging when its screening score reaches this share of the bar.
_PROMISING = 0.7

# A column's part in a set of rows: the first and last of its codes.
Span = tuple[int, int]


def sum_rows(sample: Sample, codes: Ints, size: int) -> Floats:
    """Sum the rows that share each of `size` codes."""
    unit = 1.0
    if sample.sampling_weight is not None:
        # Weights may depend on the outcome, so the residuals say what a typical one is.
        miss = np.abs(sample.forecast.astype(np.float64) - sample.outcome) * sample.weight
        unit = float(np.average(sample.sampling_weight, weights=miss if miss.any() else None))
    sums = np.zeros((ROWS + 1, size))
    for rows in blocks_of(len(codes), max(BLOCK, 4 * size)):
        sums += sum_by(_row_terms(sample.take(rows), unit), codes[rows], size)
    return sums


def _row_terms(sample: Sample, unit: float) -> list[Floats]:
    p, weight = sample.forecast.astype(np.float64, copy=False), sample.weight
    logits = bounded_logit(p)
    residual, variance = p - sample.outcome, (p * (1 - p)).clip(1e-30)
    jump = np.abs(1 - 2 * p)
    if weight is not None:
        residual, variance, jump = residual * weight, variance * weight * unit, jump * unit
    moment = variance * logits
    ones = np.ones(len(p)) if sample.cases is None else sample.cases
    return [residual, residual * logits, variance, moment, moment * logits, variance * jump, ones]


def sum_by(terms: Iterable[Floats], codes: Ints, size: int) -> Floats:
    return np.array([np.bincount(codes, term, size) for term in terms])


def evidence(sums: Floats) -> Floats:
    """Return the larger squared z-score of the tests of level and of slope."""
    null = sums[NULL].clip(1e-100)
    centre, jump = sums[MOMENT] / null, sums[THIRD] / null
    spread = (sums[SQUARE] - centre * sums[MOMENT]).clip(1e-6 * null)
    level = standardise(sums[LEVEL], null, jump)
    tilt = standardise(sums[TILT] - centre * sums[LEVEL], spread, 2 * jump * np.sqrt(spread / null))
    return np.asarray(np.maximum(level, tilt) ** 2)


def beyond_the_whole(sums: Floats, whole: Floats) -> Floats:
    """Take out of each set's residuals the fault of level and slope that the whole has."""
    information = whole[[[NULL, MOMENT], [MOMENT, SQUARE]]]
    shift, turn = np.linalg.lstsq(information, whole[[LEVEL, TILT]], rcond=1e-9)[0]
    own = sums.copy()
    own[LEVEL] -= shift * sums[NULL] + turn * sums[MOMENT]
    own[TILT] -= shift * sums[MOMENT] + turn * sums[SQUARE]
    # A set helps to fit the whole, and so hides its own share of the fault.
    own[[LEVEL, TILT]] /= np.sqrt((1 - sums[NULL] / max(whole[NULL], 1e-100)).clip(0.05))
    return own


def clearest_run(sums: Floats) -> tuple[int, int, int] | None:
    """Pick the run of two or more slices to judge, and count the runs that it was picked from."""
    size = sums.shape[1]
    edges: Ints = np.unique(np.linspace(0, size, _MOST_RUN_EDGES).round().astype(np.intp))
    first, stop = (edges[ends] for ends in runs(len(edges) - 1))
    running = np.pad(sums.cumsum(axis=1), ((0, 0), (1, 0)))
    scores = evidence(running[:, stop] - running[:, first])
    whole = stop - first == size
    (rivals,) = np.nonzero(~whole & (stop - first > 1))
    best = rivals[scores[rivals].argmax()]
    if scores[best] < scores[whole][0] + _RUN_LEAD:
        return None
    return int(first[best]), int(stop[best]) - 1, len(rivals)


@dataclass(frozen=True)
class Pick:
    """The rows within a span of each of some groupings, chosen among `tested` such sets."""

    spans: dict[int, Span]
    tested: int


class Atoms:
    """Rows merged where they agree in every grouping, so that the search need not revisit them."""

    def __init__(self, groupings: list[Grouping], sample: Sample) -> None:
        codes = [grouping.codes for grouping in groupings]
        self.of_row, example = _alike(codes, [len(grouping.values) for grouping in groupings])
        self.codes = [column[example] for column in codes]
        self.sums = sum_rows(sample, self.of_row, len(example))

    def within(self, spans: dict[int, Span]) -> Flags:
        inside = [(a <= self.codes[i]) & (self.codes[i] <= b) for i, (a, b) in spans.items()]
        return np.asarray(np.logical_and.reduce(inside))


def _alike(columns: list[Ints], sizes: list[int]) -> tuple[Ints, Ints]:
    """Number the sets of rows that agree in every column, and find one row of each."""
    key, size = columns[0], sizes[0]
    for codes, more in zip(columns[1:], sizes[1:], strict=True):
        if size * more > 4 * len(key):
            found, key = distinct(key)
            size = len(found)
        key, size = key * more + codes, size * more
    found, of_row = distinct(key)
    example = np.empty(len(found), np.intp)
    example[of_row] = np.arange(len(key))
    return of_row, example


@dataclass(frozen=True, eq=False)
class _Options:
    """The spans that one grouping offers, as unions (`members`) of the pieces atoms fall in."""

    spans: list[Span]
    piece: Ints
    members: Floats | None

    @property
    def pieces(self) -> int:
        # A spare last piece takes the values that a column does not offer.
        return len(self.spans) + 1 if self.members is None else self.members.shape[1]


def search(groupings: list[Grouping], atoms: Atoms, families: int) -> Iterator[Pick]:
    """Pick the clearest set, put its rows aside, and look again.

    A fault is then picked once, and not again in each set that holds it or lies within it. Sets
    that are judged anyway take their turn too, but are not yielded.
    """
    crossed = [i for i, g in enumerate(groupings) if g.kind == "group" and g.listed]
    options = {i: _options(groupings[i], atoms.codes[i], atoms.sums[ROWS]) for i in crossed}
    tables = [c for depth in range(1, DEPTH + 1) for c in combinations(crossed, depth)]
    for i, grouping in enumerate(groupings):
        if not grouping.listed:
            singles = [(code, code) for code in range(len(grouping.values))]
            options[i] = _Options(singles, atoms.codes[i], None)
            tables.append((i,))
    # Each depth is one family of claims, and so is each column that is searched but not listed.
    family = {c: len(c) if groupings[c[0]].listed else -1 - c[0] for c in tables}
    if set(family.values()) <= {1}:
        return

    # The search sees only pieces, so atoms that lie in the same ones merge again.
    pieces = [part.piece for part in options.values()]
    merged, example = _alike(pieces, [part.pieces for part in options.values()])
    sums = sum_by(atoms.sums, merged, len(example))

    tested: Counter[int] = Counter()
    for attempt in range(_MOST_PICKS):
        left = {i: replace(part, piece=part.piece[example]) for i, part in options.items()}
        best = {}
        for columns, usable, scores in _scored(sums, left, tables):
            tested[family[columns]] += 0 if attempt else len(usable)
            if len(usable):
                top = scores.argmax()
                best[columns] = scores[top], usable[top]
        if not best:
            return
        # A deeper set has more rivals, and must be that much clearer to be preferred.
        rivals = {columns: max(tested[family[columns]], 1) for columns in best}
        columns = max(best, key=lambda c: best[c][0] - 2 * math.log(rivals[c]))
        score, flat = best[columns]
        if score < _PROMISING * critical_value(ALPHA / 6 / families / rivals[columns]) ** 2:
            return
        offered = [options[i] for i in columns]
        places = np.unravel_index(flat, [len(part.spans) for part in offered])
        spans = {i: part.spans[at] for i, part, at in zip(columns, offered, places, strict=True)}
        if family[columns] != 1:
            yield Pick(spans, rivals[columns])
        outside = ~atoms.within(spans)[example]
        sums, example = sums[:, outside], example[outside]


def _scored(
    sums: Floats, options: dict[int, _Options], tables: list[tuple[int, ...]]
) -> Iterator[tuple[tuple[int, ...], Ints, Floats]]:
    """Yield each table's usable sets and their scores. Small tables are scored together."""
    whole, by_atom = sums.sum(axis=1), np.ascontiguousarray(sums.T)
    at_once = min(_TABLES_AT_ONCE, _ENTRIES_AT_ONCE // max(len(by_atom), 1) + 1)
    for batch in blocks_of(len(tables), at_once):
        places, parts = [], []
        for table in _tables(by_atom, [[options[i] for i in columns] for columns in tables[batch]]):
            (usable,) = ((table[ROWS] >= _LEAST_CASES) & (table[ROWS] < whole[ROWS])).nonzero()
            places.append(usable)
            parts.append(table.take(usable, axis=1))
        scores = evidence(beyond_the_whole(np.hstack(parts), whole))
        ends = np.cumsum([len(usable) for usable in places])
        yield from zip(tables[batch], places, np.split(scores, ends[:-1]), strict=True)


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


def _tables(by_atom: Floats, offers: list[list[_Options]]) -> Iterator[Floats]:
    """Sum atoms over every combination of the spans in each offer."""
    shapes = [[part.pieces for part in offered] for offered in offers]
    bounds = np.cumsum([0, *map(math.prod, shapes)])
    cells = np.empty((len(by_atom), len(offers)), np.intp)
    for place, (first, *others) in enumerate(offers):
        cell = first.piece
        for part in others:
            cell = cell * part.pieces + part.piece
        cells[:, place] = cell + bounds[place]
    # Each atom marks its cell in every table, so that one product fills them all.
    marks = np.ones(cells.size), cells.ravel(), np.arange(len(cells) + 1) * len(offers)
    totals = np.asarray(csc_array(marks, shape=(bounds[-1], len(cells))) @ by_atom).T
    for place, offered in enumerate(offers):
        table = totals[:, bounds[place] : bounds[place + 1]].reshape(-1, *shapes[place])
        for part in offered:
            table = table.transpose(0, *range(2, table.ndim), 1)
            table = table[..., :-1] if part.members is None else table @ part.members.T
        yield table.reshape(len(totals), -1)

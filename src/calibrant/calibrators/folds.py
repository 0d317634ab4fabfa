"""The folds of all cross-fitting: in `fit`, in the checks of rules, and in stacking."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats, Ints, hash_rows
from calibrant.core.sorting import (
    distinct,
    lexical_order,
    run_lengths,
    run_totals,
    sort_with_order,
)
from calibrant.data.dataset import Dataset

N_FOLDS = 5
# A forecast that holds this many cases, and this share of all, is a tie whatever its outcomes.
_TIE_CASES, _TIE_SHARE = 50, 0.05
# The columns of `Dataset.extra` that only name rows. The others are amounts, such as costs.
_IDENTIFIERS = ("ids", "split", "cluster")

_Rows = TypeVar("_Rows", bound=Dataset)


class Fold(NamedTuple):
    """The rows to fit on and those to score. Neither is empty."""

    train: Flags
    test: Flags


@dataclass(frozen=True, eq=False)
class Folds(Generic[_Rows]):
    """`splits` of the rows `given[source]`, which have the counts `count`.

    A counted row is there once for each fold that has some of its cases. Forecasts of one number a
    row are in rising order.
    """

    given: _Rows
    source: Ints
    count: Floats | None
    splits: list[Fold]

    def take(self, places: Flags | Ints | slice = slice(None)) -> _Rows:
        rows = self.given.take(self.source[places])
        return rows if self.count is None else replace(rows, count=self.count[places])


def make_folds(rows: _Rows, n_folds: int = N_FOLDS, *, forward: bool = True) -> Folds[_Rows]:
    """Split rows in a way that depends neither on their order nor on whether copies are counted.

    A cluster stays whole. Without clusters, so do the copies of a row, and the cases of a tie are
    assigned at random. Rows that have a time are scored by earlier ones only, unless `forward` is
    False: that leaves the earliest unscored, which will not do where every row needs a prediction.
    """
    source, begins = _canonical_order(rows)
    count = None if rows.count is None else rows.count[source]
    cluster = None if rows.cluster is None else rows.cluster[source]
    if forward and rows.time is not None:
        splits = _forward_splits(_spans(rows.time[source], count, n_folds + 1), cluster)
    else:
        if cluster is None:
            source, count, fold = _case_folds(rows, source, count, begins, n_folds)
        else:
            fold = _cluster_folds(cluster, n_folds)
        splits = (Fold(fold != each, fold == each) for each in range(n_folds))
    return Folds(rows, source, count, [s for s in splits if s.train.any() and s.test.any()])


def _canonical_order(rows: Dataset) -> tuple[Ints, Flags]:
    """Order rows by their contents, and mark where each run of one forecast begins.

    Forecasts that agree as float32 are one, since copies can differ by rounding.
    """
    if rows.forecast.ndim == 1:
        values, order = sort_with_order(rows.forecast)
        with np.errstate(over="ignore", under="ignore"):
            values = values.astype(np.float32, copy=False)
    else:
        values, order = sort_with_order(hash_rows(rows.forecast))
    begins = np.append(True, values[1:] != values[:-1])
    shared = np.flatnonzero(_in_long_run(begins))
    source, values = order[shared], values[shared]
    design = (each[source] for each in (rows.count, rows.cluster) if each is not None)
    in_run = values[1:] == values[:-1]
    keys = [k for k in (*design, *_contents(rows, source)) if (in_run & (k[1:] != k[:-1])).any()]
    if keys:
        order[shared] = source[lexical_order([*keys, values])]
    return order, begins


def _in_long_run(begins: Flags) -> Flags:
    is_alone: Flags = begins & np.append(begins[1:], True)
    return ~is_alone


def _contents(rows: Dataset, source: Ints) -> Iterator[Array]:
    """Yield each column in which one case can differ from another, the forecast last."""
    if rows.sample_weight is not None:
        yield rows.sample_weight[source]
    yield from (
        rows.extra[name][source] for name in rows.extra if not name.startswith(_IDENTIFIERS)
    )
    yield from (group.codes[source] for group in rows.groups.values())
    yield rows.outcome[source]
    yield from np.atleast_2d(rows.forecast[source].T)


def _case_folds(
    rows: Dataset, source: Ints, count: Floats | None, begins: Flags, n_folds: int
) -> tuple[Ints, Floats | None, Array]:
    """Keep rows with one forecast and one outcome together, since they may be copies.

    The cases of a tie are assigned at random. Sharing them out evenly would give every fold the
    same outcomes, so that a fit would in effect be scored on its own rows.
    """
    rng = np.random.default_rng(0)
    fold = _shuffled_folds(int(np.count_nonzero(begins)), n_folds, rng).take(np.cumsum(begins) - 1)
    tied = _tied(rows, source, count, begins)
    if not len(tied):
        return source, count, fold

    # One draw for each set of equal cases, be they rows or a count.
    differs = np.zeros(len(tied) - 1, bool)
    for column in _contents(rows, source[tied]):
        differs |= column[1:] != column[:-1]
    firsts = np.flatnonzero(np.append(True, differs))
    cases = _cases_in(firsts, None if count is None else count[tied], len(tied))
    drawn = rng.multinomial(cases.astype(np.int64), [1 / n_folds] * n_folds)
    if count is None:
        fold[tied] = np.tile(np.arange(n_folds, dtype=np.uint8), len(drawn)).repeat(drawn.ravel())
        return source, None, fold
    counts = np.zeros((len(source), n_folds))
    counts[np.arange(len(source)), fold] = count
    counts[tied] = 0
    counts[tied[firsts]] = drawn
    places, fold = counts.nonzero()
    return source[places], counts[places, fold], fold


def _tied(rows: Dataset, source: Ints, count: Floats | None, begins: Flags) -> Ints:
    """Find the rows whose forecast has different outcomes, or too many cases to be copies."""
    places = np.flatnonzero(_in_long_run(begins)) if count is None else np.arange(len(source))
    starts, outcome = np.flatnonzero(begins[places]), rows.outcome[source[places]]
    is_mixed = np.minimum.reduceat(outcome, starts) != np.maximum.reduceat(outcome, starts)
    is_common = _cases_in(starts, count, len(places)) > max(_TIE_CASES, _TIE_SHARE * rows.n)
    is_tied: Flags = (is_mixed | is_common).repeat(run_lengths(starts, len(places)))
    return places[is_tied]


def _cases_in(starts: Ints, count: Floats | None, size: int) -> Array:
    return run_lengths(starts, size) if count is None else run_totals(count, starts)


def _cluster_folds(cluster: Ints, n_folds: int) -> Array:
    """Take clusters in the order of their first rows, so that their labels play no part."""
    labels, codes = distinct(cluster)
    first = np.full(len(labels), len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return _shuffled_folds(len(labels), n_folds, np.random.default_rng(0))[distinct(first)[1]][
        codes
    ]


def _shuffled_folds(size: int, n_folds: int, rng: np.random.Generator) -> Array:
    """Assign `size` things evenly, at random. One byte each keeps the shuffle in the cache."""
    fold = np.tile(np.arange(n_folds, dtype=np.uint8), size // n_folds + 1)[:size]
    rng.shuffle(fold)
    return fold


def _forward_splits(span: Ints, cluster: Ints | None) -> Iterator[Fold]:
    """Score each span of time by a fit on earlier rows, less those of the clusters being scored."""
    for each in np.unique(span[span > 0]):
        train, test = (span >= 0) & (span < each), span == each
        if cluster is None or not np.isin(cluster[test], cluster[train]).any():
            yield Fold(train, test)
            continue
        # Clusters that last throughout would leave nothing to fit on, so take half at a time.
        odd = _cluster_folds(cluster, 2) == 1
        for half in (test & odd, test & ~odd):
            yield Fold(train & ~np.isin(cluster, cluster[half]), half)


def _spans(time: Array, count: Floats | None, n_spans: int) -> Ints:
    """Cut time into spans of about equal cases. A moment is never cut; a missing one gets -1."""
    known = ~np.isnan(time)
    moment = np.unique(time[known], return_inverse=True)[1]
    sizes = np.bincount(moment, None if count is None else count[known])
    middles = (np.cumsum(sizes) - sizes / 2) / max(sizes.sum(), 1)
    span = np.full(len(time), -1)
    span[known] = (middles * n_spans).astype(np.intp)[moment]
    return span

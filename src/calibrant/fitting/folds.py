"""Which rows are fitted on and which are scored. The order of the rows plays no part."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from calibrant.calibrators.folds import FOLDS, Fold, each_fold, shuffled_cases, shuffled_folds
from calibrant.core.arrays import Array, Floats, Ints, hash_rows
from calibrant.core.sorting import distinct, lexical_order, sort_with_order
from calibrant.data.dataset import Dataset

# A forecast that holds this many cases, and this share of all, is a tie whatever its outcomes.
_TIE_CASES, _TIE_SHARE = 50, 0.05


def make_folds(rows: Dataset) -> tuple[Dataset, list[Fold]]:
    """Return the rows, with counted ones shared out if need be, and the folds over them."""
    if rows.time is not None:
        folds = _forward(rows.time, rows)
        return rows, [fold for fold in folds if fold.fitting.any() and fold.scored.any()]
    cluster = rows.cluster
    rows, fold = _deal_cases(rows) if cluster is None else (rows, _ranks(rows, cluster) % FOLDS)
    return rows, list(each_fold(fold))


def _ranks(rows: Dataset, cluster: Ints) -> Ints:
    """Number each row's cluster in an order that is as good as random."""
    codes = distinct(cluster)[1]
    contents = np.bincount(codes, hash_rows(rows.forecast)) % 2**32
    return np.argsort(sort_with_order(contents)[1])[codes]


def _deal_cases(rows: Dataset) -> tuple[Dataset, Ints]:
    """Keep rows with one forecast and one outcome together, since they may be copies.

    The cases of a tie are dealt at random. Dealing them evenly would give every fold the same
    outcomes, so that a fit would in effect be scored on its own rows.
    """
    design = rows.target
    hashes, group = distinct(hash_rows(rows.forecast))
    some_outcome = np.empty(len(hashes), rows.outcome.dtype)
    some_outcome[group] = rows.outcome
    mixed = np.zeros(len(hashes), bool)
    mixed[group[rows.outcome != some_outcome[group]]] = True
    common = np.bincount(group, design.cases) > max(_TIE_CASES, _TIE_SHARE * design.n)
    is_tied = (mixed | common)[group]
    tied = np.flatnonzero(is_tied)
    keys = design.sampling_weight, design.cases, design.forecast, rows.outcome, group
    tied = tied[lexical_order([key[tied] for key in keys if key is not None])]
    fold, rng = group % FOLDS, np.random.default_rng(0)
    if design.cases is None:
        fold[tied] = shuffled_folds(len(tied), FOLDS, rng)
        return rows, fold

    shares = np.zeros((len(fold), FOLDS))
    shares[~is_tied, fold[~is_tied]] = design.cases[~is_tied]
    shares[tied] = shuffled_cases(design.cases[tied], FOLDS, rng)
    source, fold = shares.nonzero()
    pieces = rows.take(source)
    return replace(pieces, count=shares[source, fold]), fold


def _forward(time: Array, rows: Dataset) -> Iterator[Fold]:
    """Score each span of time by a fit on earlier rows, less those of the clusters being scored."""
    span, cluster = _spans(time, rows.count), rows.cluster
    for each in np.unique(span[span > 0]):
        earlier, scored = (span >= 0) & (span < each), span == each
        if cluster is None or not np.isin(cluster[scored], cluster[earlier]).any():
            yield Fold(earlier, scored)
            continue
        # Clusters that last throughout would leave nothing to fit on, so take half at a time.
        odd = _ranks(rows, cluster) % 2 == 1
        for half in (scored & odd, scored & ~odd):
            yield Fold(earlier & ~np.isin(cluster, cluster[half]), half)


def _spans(time: Array, cases: Floats | None) -> Ints:
    """Cut time into spans of about equal cases. A moment is never cut; a missing one gets -1."""
    known = ~np.isnan(time)
    moment = np.unique(time[known], return_inverse=True)[1]
    sizes = np.bincount(moment, None if cases is None else cases[known])
    middles = (np.cumsum(sizes) - sizes / 2) / max(sizes.sum(), 1)
    span = np.full(len(time), -1)
    span[known] = (middles * (FOLDS + 1)).astype(np.intp)[moment]
    return span

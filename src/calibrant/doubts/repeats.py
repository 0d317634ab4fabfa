"""Rows that share an outcome: they agree in a key of one or two columns, or in their forecast.

Both tests count the groups in which both outcomes occur. With independent rows that is a sum of
Bernoulli trials, whose lower tail a Poisson law of the same mean bounds.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import pdtr

from calibrant.core.arrays import Array, Flags, Floats, Ints, hash_rows, inner
from calibrant.core.sorting import distinct
from calibrant.core.wording import joined
from calibrant.data.groups import Coded
from calibrant.data.sample import Sample
from calibrant.doubts.columns import Side
from calibrant.doubts.signs import Doubt, cluster_cure
from calibrant.stats.cells import CellTally

# Of the groups that chance would mix, this share may be: keys collide, and labels have errors.
_MIXED = 0.25
_FALSE_ALARM = 1e-5
_FEWEST_GROUPS = 20
_LEAST_EFFECT = 1.2

_SCREENED_ROWS = 1 << 13
_MOST_PAIRED, _MOST_CHECKED = 12, 4


class _Groups(NamedTuple):
    """Sums over groups of rows. `variance` is that of `residual` if the rows were independent."""

    size: Array
    events: Array
    chance_of_agreeing: Floats
    residual: Array
    variance: Array

    @property
    def agree(self) -> Flags:
        return np.asarray((self.size > 1) & ((self.events == 0) | (self.events == self.size)))

    @property
    def share_outcomes(self) -> bool:
        several = self.size > 1
        mixed = np.count_nonzero(several) - np.count_nonzero(self.agree)
        expected = float((1 - self.chance_of_agreeing[several]).sum())
        # A rare outcome leaves most groups without any, so its own rows must agree too.
        agree, outcomes = self.agree, (self.events, self.size - self.events)
        do_both = all(inner(agree, rows) > inner(several, rows) / 2 for rows in outcomes)
        return bool(do_both and mixed <= _MIXED * expected and pdtr(mixed, expected) < _FALSE_ALARM)

    def design_effect(self) -> tuple[float, float]:
        """Take each group that agrees as one cluster. Give Satterthwaite's degrees of freedom."""
        clustered = np.where(self.agree, self.residual**2, self.variance)
        apart = np.where(self.agree, 1, self.size)
        total = clustered.sum()
        # Squared residuals are noisy themselves, which for normal ones triples their squares.
        df = min(3 * total**2 / (clustered**2 / apart).sum(), apart.sum() - 1)
        return float(total / self.variance.sum()), float(df)


def _rates(events: Array, weight: Array) -> Floats:
    """Centre on the isotonic fit, so that a fault of calibration does not pass for dependence."""
    return np.asarray(isotonic_regression(events / weight, weights=weight).x.clip(0, 1))


def duplicated_rows(tally: CellTally, whole: int) -> Doubt | None:
    """Look for equal forecasts that agree in outcome, or that only come in multiples.

    The tally may have only some of the forecasts of `whole` cases.
    """
    if len(tally.forecast) > 0.98 * tally.n or len(tally.forecast) < _FEWEST_GROUPS:
        return None
    size, events = tally.cases, tally.events if tally.moments is None else tally.moments[0, 1]
    cure = (
        "Remove the copies or, if each belongs, name the column that tells cases apart with "
        "--cluster (cluster= in Python)."
    )
    if (copies := _common_factor(events, size)) > 1:
        reason = (
            f"Each forecast occurs with each outcome a multiple of {copies} times, as if every row "
            "had been copied by a join."
        )
        return Doubt("duplicated rows", reason, cure, (), copies, whole / copies - 1)
    # If the cells that agree hold few of the rarer outcome, they cannot be what matters.
    agree = (size > 1) & ((events == 0) | (events == size))
    if min(inner(agree, events), inner(agree, size - events)) < 2:
        return None
    chance, rate = _rates(events, size), _rates(tally.events, tally.weight)
    squares = (tally.misses, tally.events) if tally.moments is None else tally.moments[2]
    groups = _Groups(
        size,
        events,
        chance**size + (1 - chance) ** size,
        tally.events - tally.weight * rate,
        squares[0] * rate**2 + squares[1] * (1 - rate) ** 2,
    )
    if not groups.share_outcomes:
        return None
    effect, df = groups.design_effect()
    reason = (
        f"Rows with equal forecasts {_how_often(groups)} have the same outcome, about "
        f"{size[agree].mean():,.0f} at a time, as if they were copies."
    )
    doubt = Doubt("duplicated rows", reason, cure, (), effect, df * whole / tally.n)
    return doubt if effect >= _LEAST_EFFECT else None


def _common_factor(events: Floats, size: Floats) -> int:
    """Find what divides all counts, unless they are few or the cells were made to be alike."""
    if np.gcd.reduce(events[:: len(events) // 64 + 1].astype(np.int64)) == 1:
        return 1
    counts = np.concatenate([events, size - events]).astype(np.int64)
    factor = int(np.gcd.reduce(counts))
    is_varied = len(np.unique(size[:1000])) >= 10 and np.count_nonzero(counts) >= 60
    return factor if is_varied and 0 < events.sum() < size.sum() else 1


def _how_often(groups: _Groups) -> str:
    return "always" if (groups.agree == (groups.size > 1)).all() else "nearly always"


@dataclass(frozen=True, eq=False)
class _Rows:
    """Rows to try keys on. A count is taken as a weight, since its cases are independent."""

    sample: Sample

    @cached_property
    def cell(self) -> Ints:
        return distinct(self.sample.forecast)[1]

    @cached_property
    def chance(self) -> Floats:
        """Each row's chance of the event, as the rows were sampled."""
        events, size = np.bincount(self.cell, self.sample.outcome), np.bincount(self.cell)
        return _rates(events, size.astype(np.float64))[self.cell]

    @cached_property
    def residual(self) -> Floats:
        outcome, weight = self.sample.outcome, self.sample.weight
        if weight is None:
            return np.asarray(outcome - self.chance)
        rates = _rates(np.bincount(self.cell, weight * outcome), np.bincount(self.cell, weight))
        return np.asarray(weight * (outcome - rates[self.cell]))

    @cached_property
    def _logs(self) -> Floats:
        return np.asarray(np.log(np.maximum([self.chance, 1 - self.chance], 1e-300)))

    def groups(self, group: Ints) -> _Groups:
        terms = self.sample.outcome, *self._logs, self.residual, self.residual**2
        events, all_of, none_of, residual, variance = (np.bincount(group, term) for term in terms)
        agreeing = np.exp(all_of) + np.exp(none_of)
        return _Groups(np.bincount(group), events, agreeing, residual, variance)

    def may_agree(self, key: Ints) -> bool:
        """Pass over most keys with one sort: too many of their groups hold both outcomes."""
        packed: Array = key.astype(np.uint32 if key.max() < 2**31 else np.uint64)
        packed <<= 1
        packed |= self.sample.outcome
        packed.sort()
        step = packed[1:] ^ packed[:-1]
        mixed, joins = np.count_nonzero(step == 1), step < 2
        several = np.count_nonzero(joins[1:] > joins[:-1]) + joins[0]
        event_pairs = np.count_nonzero((step == 0) & (packed[1:] & 1))
        other_pairs = np.count_nonzero(joins) - mixed - event_pairs
        return bool(mixed <= _MIXED * several and mixed < min(event_pairs, other_pairs))

    def holds_result(self, columns: list[Coded], group: Ints, groups: _Groups) -> bool:
        """Tell a key that merely gives the outcome away, as a game's score does, from an event."""
        outcome = self.sample.outcome
        if groups.size.var() < (groups.size.mean() - 1) / 2:
            return False  # Only a schedule or a join makes groups so even.
        if len(columns) == 2:
            place = {value: code for code, value in enumerate(columns[0].values)}
            alike = np.array([place.get(value, -1) for value in columns[1].values])
            are_equal = alike[columns[1].codes] == columns[0].codes
            if (are_equal == outcome).all() or (are_equal != outcome).all():
                return True
        # Outcomes come in long runs along a result, and at random along ids.
        for order in (group, *[distinct(_key(columns[::-1]))[1]] * (len(columns) - 1)):
            size = np.bincount(order)
            happened, chance = (np.bincount(order, each) / size for each in (outcome, self.chance))
            if _changes(happened) < 0.4 * _changes(chance):
                return True
        # Forecasts of one event resemble each other by more than their outcome explains.
        rank = (
            self.cell
            - (np.bincount(outcome, self.cell) / np.bincount(outcome))[outcome.astype(np.intp)]
        )
        squares = np.bincount(group, rank**2)
        products = (np.bincount(group, rank) ** 2 - squares) / groups.size
        return bool(products.sum() <= 0.3 * inner(squares, 1 - 1 / groups.size))


def _changes(rate: Floats) -> float:
    """Count how often neighbours with these chances differ in outcome."""
    return inner(rate[1:], 1 - rate[:-1]) + inner(1 - rate[1:], rate[:-1])


def _key(columns: list[Coded]) -> Ints:
    """Number the combinations of values. A row with a missing value stands alone."""
    key, size = columns[0].codes, len(columns[0].values)
    for column in columns[1:]:
        key, size = key * len(column.values) + column.codes, size * len(column.values)
    for codes, values in (column for column in columns if column.has_missing):
        key = np.where(codes == len(values) - 1, size + np.arange(len(key)), key)
    return key


def _screened(sample: Sample) -> Ints | None:
    """Choose some rows of each outcome by their forecasts' hashes, which no order can change."""
    if len(sample.outcome) <= 3 * _SCREENED_ROWS:
        return None
    hashes = hash_rows(sample.forecast)
    # Tied forecasts share a hash, so the limit is set by the rows, not by the hashes' range.
    chosen = []
    for rows in (np.flatnonzero(sample.outcome), np.flatnonzero(~sample.outcome)):
        own, last = hashes[rows], min(_SCREENED_ROWS, len(rows) - 1)
        chosen.append(rows[own <= np.partition(own, last)[last]])
    return np.sort(np.concatenate(chosen))


def _suspects(
    rows: _Rows, columns: Mapping[str, Coded], judged: Collection[str]
) -> Iterator[tuple[str, ...]]:
    """Yield the keys whose groups share outcomes: single columns first, then pairs of the rest."""

    def is_suspect(*names: str) -> bool:
        if set(names) <= set(judged) or not rows.may_agree(
            key := _key([columns[n] for n in names])
        ):
            return False
        return rows.groups(distinct(key)[1]).share_outcomes

    paired = []
    for name, (codes, values) in columns.items():
        if len(values) < _FEWEST_GROUPS:
            # A copy of the outcome would make a key of every pair.
            paired += [name] * (len(values) > 1 and not rows.may_agree(_key([columns[name]])))
        elif is_suspect(name):
            yield (name,)
        elif len(values) < len(codes):
            paired.append(name)
    # Flags go last, since a wide table may have many.
    kept = sorted(paired, key=lambda name: len(columns[name].values) < 4)[:_MOST_PAIRED]
    for pair in combinations([name for name in paired if name in kept], 2):
        levels = math.prod(len(columns[name].values) for name in pair)
        if levels >= _FEWEST_GROUPS and is_suspect(*pair):
            yield pair


def repeated_events(
    sample: Sample, side: Side, judged: Collection[str], whole: int
) -> Doubt | None:
    """Find a key whose groups each have one outcome. The sample may be the first of `whole` cases.

    Groups that are `judged` each get a verdict, so they are no key by themselves.
    """
    if sample.outcome.all() or not sample.outcome.any():
        return None
    rows, chosen = _Rows(sample), _screened(sample)
    columns, best = side.coded(chosen), None
    suspects = _suspects(rows if chosen is None else _Rows(sample.take(chosen)), columns, judged)
    for names in islice(suspects, None if chosen is None else _MOST_CHECKED):
        read = columns if chosen is None else side.coded(None, names)
        if not read.keys() >= set(names):
            continue
        coded = [read[name] for name in names]
        group = distinct(_key(coded))[1]
        groups = rows.groups(group)
        events = np.count_nonzero(groups.agree)
        if events < _FEWEST_GROUPS or not groups.share_outcomes:
            continue
        effect, df = groups.design_effect()
        effect = 1 + (effect - 1) * _growth(group, groups.size, whole / sample.n)
        # Keys come in the order in which a user would know them, so a later one must be coarser.
        least = 1.5 * best.design_effect if best else _LEAST_EFFECT
        if effect >= least and not rows.holds_result(coded, group, groups):
            reason = (
                f"Rows with the same {joined(list(names))} {_how_often(groups)} have the same "
                f"outcome: {'the first ' * (whole > sample.n)}{len(group):,} rows hold only "
                f"{len(groups.size):,} events."
            )
            best = Doubt("repeated events", reason, cluster_cure(names), names, effect, df)
    return best


def _growth(group: Ints, size: Array, times: float) -> float:
    """Extrapolate each row's repeats to so many `times` the rows, from the two halves of these.

    Scattered repeats grow in step with the rows, and contiguous ones not at all.
    """
    if times <= 1:
        return 1.0
    early = np.bincount(group[: len(group) // 2], minlength=len(size))
    pairs, across = (size * (size - 1.0)).sum() / 2, float((early * (size - early)).sum())
    return float(times ** -math.log2(max(1 - across / pairs, 0.5)))

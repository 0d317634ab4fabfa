"""Rows that share an outcome: they agree in a key of one or two columns, or in their forecast.

Both tests count the groups in which both outcomes occur. With independent rows that is a sum of
Bernoulli trials, whose lower tail a Poisson law of the same mean bounds. Rows that share only some
of their luck are found by their design effect.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import chdtri, pdtr

from calibrant.core.arrays import Array, Flags, Floats, Ints, hash_rows, inner
from calibrant.core.sorting import distinct, run_starts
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
# In standard errors. The law is skewed, so this is far more than a normal one would need.
_CLEARLY_RELATED = 6
_LEAST_EFFECT, _COARSER = 1.2, 1.5

# Runs of cells with the variance of so many rare events have sums that are near enough to normal.
_RUN_EVENTS, _FEWEST_RUNS = 40, 500

_SCREENED_ROWS = 1 << 13
_MOST_PAIRED = 12
# A suspect key is checked on all rows, as long as they add up to no more than this.
_ROWS_CHECKED = 1 << 22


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


def duplicated_rows(tally: CellTally, whole: int, *, is_pooled: bool) -> Doubt | None:
    """Look for equal forecasts that agree in outcome, or that only come in multiples.

    The tally may have only some of the forecasts of `whole` cases, or pool them in narrow cells.
    """
    if len(tally.forecast) > 0.98 * tally.n or len(tally.forecast) < _FEWEST_GROUPS:
        return None
    size, events = tally.cases, tally.events if tally.moments is None else tally.moments[0, 1]
    if (copies := _common_factor(events, size)) > 1:
        seen = f"Each forecast occurs with each outcome a multiple of {copies} times"
        return _copies(seen, copies, whole / copies - 1)
    chance = _rates(events, size)
    rate = chance if tally.moments is None else _rates(tally.events, tally.weight)
    squares = (tally.misses, tally.events) if tally.moments is None else tally.moments[2]
    residual = tally.events - tally.weight * rate
    variance = squares[0] * rate**2 + squares[1] * (1 - rate) ** 2
    if is_pooled:
        return _overdispersed(residual, variance, size * chance * (1 - chance))
    groups = _Groups(size, events, chance**size + (1 - chance) ** size, residual, variance)
    if not groups.share_outcomes:
        return None
    effect, df = groups.design_effect()
    seen = (
        f"Rows with equal forecasts {_how_often(groups)} have the same outcome, about "
        f"{size[groups.agree].mean():,.0f} at a time"
    )
    return _copies(seen, effect, df * whole / tally.n) if effect >= _LEAST_EFFECT else None


def _copies(seen: str, effect: float, df: float) -> Doubt:
    cure = (
        "Remove the copies or, if each belongs, name the column that tells cases apart with "
        "--cluster (cluster= in Python)."
    )
    return Doubt("duplicated rows", f"{seen}, as if a join had copied rows.", cure, (), effect, df)


def _overdispersed(residual: Floats, variance: Floats, information: Floats) -> Doubt | None:
    """Copies fall in one cell, so neighbouring runs of cells differ by more than chance allows."""
    starts = run_starts(information.cumsum() // _RUN_EVENTS)
    if len(starts) < _FEWEST_RUNS:
        return None
    sums, variances = (np.add.reduceat(part, starts) for part in (residual, variance))
    squares = np.diff(sums / np.sqrt(np.maximum(variances, 1e-300))) ** 2 / 2
    # The median ignores the few cells in which a heap of ties is off.
    effect = float(np.median(squares) / chdtri(1, 0.5))
    seen = f"Outcomes vary among nearly equal forecasts {effect:.2g} times as much as by chance"
    return _copies(seen, effect, len(starts) / 3) if effect >= 1.6 else None


def _common_factor(events: Floats, size: Floats) -> int:
    """Find what divides all counts, unless they are few or the cells were made to be alike."""
    if np.gcd.reduce(events[:: len(events) // 64 + 1].astype(np.int64)) == 1:
        return 1
    counts = np.concatenate([events, size - events]).astype(np.int64)
    factor = int(np.gcd.reduce(counts))
    is_varied = (
        len(np.unique(size[:: len(size) // 1000 + 1])) >= 10 and np.count_nonzero(counts) >= 60
    )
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
    def _logs(self) -> list[Floats]:
        return [np.log(np.maximum(each, 1e-300)) for each in (self.chance, 1 - self.chance)]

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

    def holds_result(self, columns: list[Coded], group: Ints, size: Array) -> bool:
        """Tell a key that merely gives the outcome away, as a game's score does, from an event."""
        if len(columns) == 2:
            # A true label and a guess at it.
            place = {value: code for code, value in enumerate(columns[0].values)}
            alike = np.array([place.get(value, -1) for value in columns[1].values])
            fits = (alike[columns[1].codes] == columns[0].codes) == self.sample.outcome
            if fits.all() or not fits.any():
                return True
        # A key of events has two of these three marks. Even sizes come of a schedule or a join.
        is_even = bool(size.var() < (size.mean() - 1) / 2)
        orders = [group] if len(columns) == 1 else [group, distinct(_key(columns[::-1]))[1]]
        marks = is_even + all(map(self._is_shuffled, orders))
        return marks == 0 or (marks == 1 and not self._are_alike(group, size))

    def _is_shuffled(self, group: Ints) -> bool:
        """Outcomes come in long runs along a result, and at random along ids."""
        size, each = np.bincount(group), (self.sample.outcome, self.chance)
        happened, expected = (_changes(np.bincount(group, rate) / size) for rate in each)
        return happened >= 0.4 * expected

    def _are_alike(self, group: Ints, size: Array) -> bool:
        """Forecasts of one event resemble each other by more than their outcome explains."""
        outcome = self.sample.outcome.astype(np.intp)
        rank = self.cell - (np.bincount(outcome, self.cell) / np.bincount(outcome))[outcome]
        squares = np.bincount(group, rank**2)
        products = (np.bincount(group, rank) ** 2 - squares) / size
        return bool(products.sum() > 0.3 * inner(squares, 1 - 1 / size))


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
) -> Iterator[tuple[tuple[str, ...], float]]:
    """Yield the keys whose groups share outcomes, and how many pairs of rows each one joins.

    Single columns come first, and then pairs of the others.
    """

    def joins(*names: str) -> float:
        key = _key([columns[name] for name in names])
        if set(names) <= set(judged) or not rows.may_agree(key):
            return 0
        groups = rows.groups(distinct(key)[1])
        return _pairs(groups.size) * groups.share_outcomes

    paired = []
    for name, (codes, values) in columns.items():
        if len(values) < _FEWEST_GROUPS:
            # A copy of the outcome would make a key of every pair.
            paired += [name] * (len(values) > 1 and not rows.may_agree(_key([columns[name]])))
        elif pairs := joins(name):
            yield (name,), pairs
        elif len(values) < len(codes):
            paired.append(name)
    # Flags go last, since a wide table may have many.
    kept = sorted(paired, key=lambda name: len(columns[name].values) < 4)[:_MOST_PAIRED]
    for pair in combinations([name for name in paired if name in kept], 2):
        levels = math.prod(len(columns[name].values) for name in pair)
        if levels >= _FEWEST_GROUPS and (pairs := joins(*pair)):
            yield pair, pairs


def _pairs(size: Array) -> float:
    return inner(size, size - 1.0) / 2


def repeated_events(
    sample: Sample, side: Side, judged: Collection[str], whole: int
) -> Doubt | None:
    """Find a key whose groups each have one outcome. The sample may be the first of `whole` cases.

    Groups that are `judged` each get a verdict, so they are no key by themselves.
    """
    if sample.outcome.all() or not sample.outcome.any():
        return None
    rows, chosen = _Rows(sample), _screened(sample)
    columns, best, to_beat, checks = side.coded(chosen), None, 0.0, 0
    screened = rows if chosen is None else _Rows(sample.take(chosen))
    for names, pairs in _suspects(screened, columns, judged):
        # Keys come in the order in which a user would know them, so a later one must be coarser.
        if pairs <= to_beat:
            continue
        if (checks := checks + 1) * len(sample.outcome) > _ROWS_CHECKED and checks > 2:
            break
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
        least = _COARSER * best.design_effect if best else _LEAST_EFFECT
        if effect >= least and not rows.holds_result(coded, group, groups.size):
            to_beat = _COARSER * pairs
            reason = (
                f"Rows with the same {joined(list(names))} {_how_often(groups)} have the same "
                f"outcome: {'the first ' * (whole > sample.n)}{len(group):,} rows hold only "
                f"{len(groups.size):,} events."
            )
            best = Doubt("repeated events", reason, cluster_cure(names), names, effect, df)
    return best


def related_rows(
    sample: Sample, side: Side, judged: Mapping[str, Coded], whole: int
) -> Doubt | None:
    """Find an id whose rows tend to err alike, as one customer's do, though their outcomes differ.

    Only a name tells such a column from one that holds the result, or from groups that are off.
    """
    names = [name for name in side.ids if name not in judged]
    if not names or sample.outcome.all() or not sample.outcome.any():
        return None

    def effect_in(rows: Ints | None, names: list[str]) -> Iterator[tuple[float, float, str, Ints]]:
        some = _Rows(sample if rows is None else sample.take(rows))
        residual, levels = some.residual, len(np.unique(some.chance))
        # The faults of groups that are judged are findings, and no sign of dependence.
        for coded in judged.values():
            codes = coded.codes if rows is None else coded.codes[rows]
            residual -= (np.bincount(codes, residual) / np.bincount(codes).clip(1))[codes]
        for name, coded in side.coded(rows, names).items():
            group = distinct(_key([coded]))[1]
            if found := _correlated(residual, group, levels):
                yield *found, name, group

    chosen = _screened(sample)
    found = list(effect_in(chosen, names))
    if found and chosen is not None:
        found = list(effect_in(None, [max(found, key=lambda each: each[0])[2]]))
    if not found:
        return None
    effect, df, name, group = max(found, key=lambda each: each[0])
    size = np.bincount(group)
    effect = 1 + (effect - 1) * _growth(group, size, whole / sample.n)
    reason = (
        f"Rows with the same {name} tend to be off in the same direction, so they are worth about "
        f"{whole / effect:,.0f} independent cases."
    )
    doubt = Doubt("related rows", reason, cluster_cure([name]), (name,), effect, df)
    return doubt if effect >= _COARSER else None


def _correlated(residual: Floats, group: Ints, levels: int) -> tuple[float, float] | None:
    """Give the design effect and its degrees of freedom, if residuals surely go together."""
    sums, squares, fourths = (np.bincount(group, residual**power) for power in (1, 2, 4))
    if np.count_nonzero(np.bincount(group) > 1) < _FEWEST_GROUPS:
        return None
    # Under independence, the products of residuals within groups have mean 0 and this variance.
    excess, variance = (
        inner(sums, sums) - squares.sum(),
        2 * (inner(squares, squares) - fourths.sum()),
    )
    if excess <= _CLEARLY_RELATED * math.sqrt(max(variance, 0)) or variance <= 0:
        return None
    df = min(3 * inner(sums, sums) ** 2 / (sums**4).sum(), len(sums) - 1)
    # Each of the isotonic fit's levels may have taken up the luck of one group.
    seen = max(1 - levels / len(sums), 0.5)
    return float(1 + excess / squares.sum() / seen), float(df * seen)


def _growth(group: Ints, size: Array, times: float) -> float:
    """Extrapolate each row's repeats to so many `times` the rows, from the two halves of these.

    Scattered repeats grow in step with the rows, and contiguous ones not at all.
    """
    if times <= 1:
        return 1.0
    early = np.bincount(group[: len(group) // 2], minlength=len(size))
    across = inner(early, size - early) / _pairs(size)
    return float(times ** -math.log2(max(1 - across, 0.5)))

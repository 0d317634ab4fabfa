"""All that the monitor keeps of a period's rows: a histogram, and a few sums for each slice.

The sums are the scores for a change of level and of slope in a logistic regression on the
forecast's logit, and for a change of level in each tail, with the variances that the e-values of
`alarms` need. They add up over pieces of the rows. Missing labels give each score worst-case bounds
(Manski), and clusters multiply its variance by their design effect.

References
----------
Manski (1989). Anatomy of the selection problem. Journal of Human Resources 24.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats, Ints, sigmoid
from calibrant.core.sorting import distinct
from calibrant.data.sample import Sample
from calibrant.decisions.costs import Costs
from calibrant.stats.cells import CellTally
from calibrant.stats.hypothesis_tests import bounded_logit
from calibrant.stats.residuals import event_weight_ratio

# The columns of a summary. Their names and order are the file format: add to them, never change.
# Each score has the least and the most that it can be, whatever the missing labels are, and its
# variance. `squares` is the variance that a gap of 1 could add to it.
COLUMNS = (
    *("cases", "unlabelled", "predicted", "observed", "cost", "weight", "squares"),
    *("level_least", "level_most", "level_variance"),
    *("slope_least", "slope_most", "slope_variance"),
)
CASES, UNLABELLED, PREDICTED, OBSERVED, COST, WEIGHT, SQUARES = range(7)

# Ranges of forecasts whose tolerance is so tight that a mean over all rows would hide their gaps.
# After `COLUMNS`, each has six: weight, mean distance from 0 or 1, squares, least, most, variance.
TAILS = (0.0, 0.005), (0.005, 0.05), (0.95, 0.995), (0.995, 1.0)
WIDTH = len(COLUMNS) + 6 * len(TAILS)
_STARTS = np.arange(len(COLUMNS), WIDTH, 6)
TAIL_WEIGHT, TAIL_DISTANCE = _STARTS, _STARTS + 1

# Each of these holds a column for every score: the level, the slope, and then the tails.
LEVEL, SLOPE, FIRST_TAIL = range(3)
SCORE_WEIGHT, SCORE_SQUARES, LEAST, MOST, VARIANCE = (
    np.append(whole, _STARTS + offset)
    for whole, offset in (([5, 5], 0), ([6, 6], 2), ([7, 10], 3), ([8, 11], 4), ([9, 12], 5))
)

# The edges of a period's histogram of forecasts, which are part of the format too.
EDGES = sigmoid(np.concatenate([np.arange(-12, -4), np.arange(-4, 4, 1 / 3), np.arange(4, 13)]))

_TINY = 1e-300
# A forecast typed as an edge belongs to the outer range, in float32 too.
_ROUNDING = 1e-7


def mean_forecast(table: Floats) -> Floats:
    """Recover it for all rows: `predicted` omits unlabelled ones, which outcomes may select."""
    weight, least = table[..., WEIGHT], table[..., LEAST[LEVEL]]
    events = (weight - (table[..., MOST[LEVEL]] - least)) * table[..., OBSERVED]
    return np.asarray(((events - least) / weight.clip(_TINY)).clip(0, 1))


def tail_summary(rows: Floats, tail: int) -> Floats:
    """Recast a slice's summaries as if one tail were all of it, with weights for cases."""
    score, found = FIRST_TAIL + tail, np.zeros_like(rows)
    for columns in (SCORE_WEIGHT, SCORE_SQUARES, LEAST, MOST, VARIANCE):
        found[:, columns[LEVEL]] = rows[:, columns[score]]
    weight, least, most = found[:, [WEIGHT, LEAST[LEVEL], MOST[LEVEL]]].T
    distance = rows[:, TAIL_DISTANCE[tail]]
    predicted = distance if TAILS[tail][0] < 0.5 else 1 - distance
    # Rounding must not pass for a label.
    unlabelled = np.where(most - least < weight * (1 - 1e-6), most - least, weight)
    observed = (least + weight * predicted) / (weight - unlabelled).clip(_TINY)
    found[:, :COST] = np.column_stack([weight, unlabelled, predicted, observed.clip(0, 1)])
    return found


class WeightRatio(NamedTuple):
    """An event's sampling weight over a non-event's, by forecast: the corners of its graph."""

    forecasts: Floats
    values: Floats

    @classmethod
    def of(cls, tally: CellTally, highest: Floats) -> Self:
        """Each cell of the tally reaches from its forecast to its `highest`."""
        assert tally.moments is not None
        values = event_weight_ratio(tally, tally.moments)
        steps = np.flatnonzero(np.diff(values))
        forecasts = np.column_stack([highest[steps], tally.forecast[steps + 1]]).ravel()
        sides = np.column_stack([values[steps], values[steps + 1]]).ravel()
        return cls(np.append(-1.0, forecasts), np.append(values[0], sides))


@dataclass(frozen=True, eq=False)
class Batch:
    """Forecasts of one event. Where a label is not `known`, the outcome is ignored.

    `mean_weight` and `ratio` describe the sampling weights of the whole period.
    """

    rows: Sample
    known: Flags
    mean_weight: float = 1.0
    ratio: WeightRatio | None = None
    costs: Costs | None = None

    @cached_property
    def forecast(self) -> Floats:
        return self.rows.forecast.astype(np.float64, copy=False)

    @cached_property
    def logits(self) -> Floats:
        return bounded_logit(self.forecast)

    @cached_property
    def cases(self) -> Floats:
        return np.ones(len(self.known)) if self.rows.cases is None else self.rows.cases

    @cached_property
    def sampling_weight(self) -> Floats | float:
        given = self.rows.sampling_weight
        return 1.0 if given is None else given / self.mean_weight

    @cached_property
    def weight(self) -> Floats:
        return self.cases * self.sampling_weight

    @cached_property
    def information(self) -> Floats:
        return self.weight * (self.forecast * (1 - self.forecast) + 1e-12)

    @cached_property
    def unit(self) -> Floats | float:
        """The weight that sets a case's expected variance."""
        if self.ratio is None:
            return self.sampling_weight
        p, is_event = self.forecast, self.rows.outcome & self.known
        ratio = np.interp(p, *self.ratio)
        return self.sampling_weight / np.where(is_event, ratio, 1) * ((1 - p) * ratio + p)

    @cached_property
    def plain_terms(self) -> list[Array]:
        """Cases, unlabelled ones, three rates' numerators, weight, squares, labelled weight."""
        labelled = self.weight * self.known
        rates = (labelled * values for values in (self.forecast, self.rows.outcome, self._cost()))
        counts = self.cases, self.cases * ~self.known
        return [*counts, *rates, self.weight, self.weight * self.unit, labelled]

    @cached_property
    def level_terms(self) -> list[Array]:
        return self.score_terms(1.0)

    @cached_property
    def tails(self) -> tuple[Ints, Ints, list[Array]]:
        """The rows in a tail, which tail that is, and their terms: its columns, then influence."""
        distance = np.minimum(self.forecast, 1 - self.forecast)
        rows = np.flatnonzero(distance <= TAILS[1][1] + _ROUNDING)
        distance, is_high = distance[rows], self.forecast[rows] > 0.5
        tail = 2 * is_high + (is_high ^ (distance > TAILS[0][1] + _ROUNDING))
        weight, *rest = (term[rows] for term in (*self.plain_terms[5:7], *self.level_terms))
        return rows, tail, [weight, weight * distance, *rest]

    def score_terms(self, factor: Floats | float) -> list[Array]:
        """Give the least and most of a residual times `factor`, its variance, and its influence."""
        p, weight = self.forecast, self.weight
        least = most = residual = factor * (self.rows.outcome - p)
        if not (is_complete := self.known.all()):
            either = factor * (1 - p), factor * -p
            least, most = (
                np.where(self.known, residual, pick(*either)) for pick in (np.minimum, np.maximum)
            )
        # A third of the empirical variance and two thirds of the null one make the e-value valid
        # for any rare event or heavy weight (Delyon 2009).
        largest = residual**2 if is_complete else np.maximum(least**2, most**2)
        empirical = self.sampling_weight * largest
        variance = weight * (empirical + 2 * self.unit * factor**2 * p * (1 - p)) / 3
        if is_complete:
            total = weight * residual
            return [total, total, variance, total]
        return [weight * least, weight * most, variance, weight * residual * self.known]

    def _cost(self) -> Floats | float:
        """Return what each row cost when acting from the threshold."""
        if (costs := self.costs) is None:
            return 0.0
        acted = self.forecast >= costs.threshold
        table = np.array([[costs.tn, costs.fn], [costs.fp, costs.tp]])
        return np.asarray(table[1 * acted, 1 * self.rows.outcome])


class ClusterSquares:
    """For each kind of term and each slice, the sum of the squares of the clusters' totals."""

    def __init__(self, kinds: int, size: int) -> None:
        self.squares, self.size = np.zeros((kinds, size)), size
        self._pairs, self._totals = np.empty(0, np.intp), np.empty((kinds, 0))

    def add(self, cluster: Ints, codes: Ints | int, terms: list[Array]) -> None:
        pairs = np.append(self._pairs, cluster * self.size + codes)
        self._pairs, pair = distinct(pairs)
        both = zip(self._totals, terms, strict=True)
        self._totals = np.array([np.bincount(pair, np.append(old, new)) for old, new in both])

    def close(self) -> None:
        """Square and forget the clusters so far, which have no more rows to come."""
        if len(self._pairs):
            codes = self._pairs % self.size
            self.squares += [np.bincount(codes, total**2, self.size) for total in self._totals]
            self._pairs, self._totals = np.empty(0, np.intp), np.empty((len(self.squares), 0))


class TailSums:
    """The level's score in each tail of the slices that one column cuts."""

    def __init__(self, slices: int) -> None:
        self.size = slices * len(TAILS)
        self.clusters = ClusterSquares(1, self.size)
        self._sums, self._independent = np.zeros((6, self.size)), np.zeros(self.size)

    def add(self, batch: Batch, codes: Ints) -> None:
        rows, tail, (*terms, influence) = batch.tails
        codes = codes[rows] * len(TAILS) + tail
        self._sums += [np.bincount(codes, term, self.size) for term in terms]
        if batch.rows.cluster is not None and len(rows):
            self.clusters.add(batch.rows.cluster[rows], codes, [influence])
            self._independent += np.bincount(codes, influence**2 / batch.cases[rows], self.size)

    def result(self) -> Floats:
        effect = (self.clusters.squares[0] / self._independent.clip(_TINY)).clip(1)
        weight, distance, squares, least, most, variance = self._sums
        distance = distance / weight.clip(_TINY)
        columns = weight, distance, squares * effect, least, most, variance * effect
        return np.column_stack(columns).reshape(-1, WIDTH - len(COLUMNS))


class SliceSums:
    """The slices that one column cuts. All rows are surveyed first, and then all are added."""

    def __init__(self, size: int) -> None:
        self.size, self.clusters, self.tails = size, ClusterSquares(2, size), TailSums(size)
        self._information, self._centre, self._scatter = np.zeros((3, size))
        self._plain, self._scores = np.zeros((8, size)), np.zeros((2, 3, size))
        self._independent = np.zeros((2, size))

    def survey(self, batch: Batch, codes: Ints) -> None:
        """Merge the mean and the scatter of the logits (Chan, Golub, LeVeque 1979)."""
        logits, information = batch.logits, batch.information
        added, summed = self._totals(codes, [information, information * logits])
        centre = summed / added.clip(_TINY)
        (scatter,) = self._totals(codes, [information * (logits - centre[codes]) ** 2])
        step, share = centre - self._centre, added / (self._information + added).clip(_TINY)
        self._scatter += scatter + step**2 * share * self._information
        self._centre += step * share
        self._information += added

    def add(self, batch: Batch, codes: Ints) -> None:
        # The slope's factor is mostly +1 or -1, so that its gap is in the units of the tolerance.
        spread = np.sqrt(self._scatter / self._information.clip(_TINY)).clip(1e-3)
        factor = (2 * (batch.logits - self._centre[codes]) / spread[codes]).clip(-1, 1)
        scores = batch.level_terms, batch.score_terms(factor)
        self._plain += self._totals(codes, batch.plain_terms)
        self._scores += [self._totals(codes, terms[:3]) for terms in scores]
        self.tails.add(batch, codes)
        if batch.rows.cluster is not None:
            influences = [terms[3] for terms in scores]
            self.clusters.add(batch.rows.cluster, codes, influences)
            squares = [influence**2 / batch.cases for influence in influences]
            self._independent += self._totals(codes, squares)

    def result(self) -> Floats:
        """Return a summary for each slice."""
        design_effects = (self.clusters.squares / self._independent.clip(_TINY)).clip(1)
        cases, unlabelled, *rates, weight, squares, labelled = self._plain
        means = (rate / labelled.clip(_TINY) for rate in rates)
        scores = self._scores.copy()
        scores[:, 2] *= design_effects
        squares = squares * design_effects.max(axis=0)
        plain = cases, unlabelled, *means, weight, squares
        return np.column_stack([*plain, *scores[0], *scores[1], self.tails.result()])

    def _totals(self, codes: Ints, terms: list[Array]) -> Floats:
        if self.size == 1:
            return np.array([[term.sum()] for term in terms])
        return np.array([np.bincount(codes, term, self.size) for term in terms])


class HistogramSums:
    """A period's forecasts, in the bins of `EDGES`."""

    def __init__(self) -> None:
        self.cases, self.clusters = 0.0, ClusterSquares(1, 1)
        self._squares, self._sums = 0.0, np.zeros((2, len(EDGES) + 1))

    @property
    def mean_weight(self) -> float:
        return float(self._sums[0].sum()) / self.cases

    def add(self, batch: Batch) -> None:
        index = np.searchsorted(EDGES, batch.forecast, side="right")
        terms = batch.weight, batch.weight * batch.forecast
        self._sums += [np.bincount(index, term, len(EDGES) + 1) for term in terms]
        self.cases += float(batch.cases.sum())
        if batch.rows.cluster is None:
            self._squares += float((batch.weight * batch.sampling_weight).sum())
        else:
            self.clusters.add(batch.rows.cluster, 0, [batch.weight])

    def result(self) -> tuple[Floats, Floats]:
        """Return each bin's share of the effective sample size, and its mean forecast."""
        held, summed = self._sums
        squares = self._squares + self.clusters.squares.sum()
        return held * (held.sum() / squares), summed / held.clip(_TINY)

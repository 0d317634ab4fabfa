"""Fit the groups' corrections one set at a time, each to what the others leave unexplained."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from calibrant.calibrators.cutting import cuts_of
from calibrant.calibrators.shrinkage import Beliefs, Likelihood, shrink, weigh_priors
from calibrant.calibrators.straightening import straighter_curves
from calibrant.core.arrays import Floats, Ints, inner, sigmoid
from calibrant.kinds.binary import Binary
from calibrant.policy.groups import MAX_CROSSED, Correction, GroupFix
from calibrant.policy.steps import Chain

_MOST_INTERSECTIONS = 100
_MOST_CELLS = 5_000
_SWEEPS = 25
_SETTLED = 0.002
# No logit moves by much more than this at once: Newton's method overshoots on rare events.
_LONGEST_STEP = 1.0
# A correction that moves no logit by about this much is not worth saving.
_NEGLIGIBLE = 1e-3
# Groups bend the pooled curve by about the square of their distance, so near ones hardly do.
_BENDING_MOVE = 0.25
# The fall in summed log loss that one more parameter must bring.
_CLEAR_GAIN = 2.0


@dataclass(eq=False)
class _Term:
    """The `cells` that some cuts form, each row's `cell`, and the corrections so far.

    `trust` scales a cell's weights to the independent cases that they are worth.
    """

    cuts: tuple[int, ...]
    cells: Ints
    cell: Ints
    trust: Floats | float
    log_odds: float
    levels: Floats
    slopes: Floats


def fit_groups(rows: Binary, pooled: Chain) -> GroupFix:
    """Correct the logits of the `pooled` fit: for single columns, then for their intersections."""
    model = _Model(rows, pooled)
    for depth in range(1, MAX_CROSSED + 1):
        model.extend(list(model.candidates(depth)))
    fix = model.fix()
    if not fix.corrections or model.typical_move() < _BENDING_MOVE:
        return fix
    for curve in straighter_curves(rows, pooled):
        loss = model.loss()
        model.rebase(curve)
        if model.loss() > loss - _CLEAR_GAIN:
            break
        fix = replace(model.fix(), straightened=curve)
    return fix


class _Model:
    def __init__(self, rows: Binary, pooled: Chain) -> None:
        logits = pooled.fill(np.empty(len(rows.forecast)), rows.forecast)
        self.rows, self.logits = rows, logits.copy()
        self.weight = np.ones(len(logits)) if rows.weight is None else rows.weight
        self.cuts = [
            cut for name in rows.groups for cut in cuts_of(name, rows.groups[name], self.weight)
        ]
        self.groups = [cut.groups_of(rows.groups[cut.column]) for cut in self.cuts]
        self.terms: list[_Term] = []
        information = self._derivatives(logits)[1]
        # Slopes turn about the point that the data pin down, so that they leave the level alone.
        self.pivot = float(np.average(logits, weights=information))
        self.turn = logits - self.pivot
        self.spread = _typical(self.turn, information)

    def candidates(self, depth: int) -> Iterator[tuple[int, ...]]:
        """List the sets of cuts to try. With too many, cross only the cuts that matter most."""
        weight_of = np.zeros(len(self.cuts))
        for term in self.terms:
            weight_of[list(term.cuts)] += _typical(
                self._moves(term, term.levels, term.slopes), self.weight
            )
        ranked = np.argsort(-weight_of, kind="stable").tolist()
        while depth > 1 and math.comb(len(ranked), depth) > _MOST_INTERSECTIONS:
            ranked.pop()
        for cuts in combinations(sorted(ranked), depth):
            if len({self.cuts[cut].column for cut in cuts}) == depth:
                yield cuts

    def extend(self, candidates: Sequence[tuple[int, ...]]) -> None:
        """Add those that are more likely than not to matter, the strongest first."""
        tried = []
        for cuts in candidates:
            # Each column is named on suspicion, but only about one intersection will matter.
            log_odds = -math.log(len(candidates)) if len(cuts) > 1 else 0.0
            term = self._term(cuts, log_odds)
            if term and (support := self._support(term)) > 0:
                tried.append((support, term))
        for _, term in sorted(tried, key=lambda pair: -round(pair[0], 6)):
            # What was added before it may explain the same rows.
            if self._support(term) > 0:
                self.terms.append(term)
                self._settle([term])
        if tried:
            self._settle(self.terms)

    def rebase(self, curve: Chain) -> None:
        """Fit the same terms on top of another curve."""
        base = curve.fill(np.empty(len(self.logits)), self.rows.forecast)
        self.turn = base - self.pivot
        self.logits = base + sum(self._moves(term, term.levels, term.slopes) for term in self.terms)
        self._settle(self.terms)

    def typical_move(self) -> float:
        return _typical(self.logits - self.pivot - self.turn, self._derivatives(self.logits)[1])

    def loss(self) -> float:
        return inner(self.weight, np.logaddexp(0, self.logits) - self.rows.outcome * self.logits)

    def fix(self) -> GroupFix:
        found = [(term, self._size(term.levels, term.slopes) > _NEGLIGIBLE) for term in self.terms]
        found = [(term, kept) for term, kept in found if kept.any()]
        used = sorted({cut for term, _ in found for cut in term.cuts})
        corrections = tuple(
            Correction(
                tuple(map(used.index, term.cuts)),
                tuple(map(tuple, term.cells[kept].tolist())),
                term.levels[kept],
                term.slopes[kept],
            )
            for term, kept in found
        )
        cuts = tuple(self.cuts[cut] for cut in used)
        return GroupFix(tuple(self.rows.groups), self.pivot, cuts, corrections)

    def _term(self, cuts: tuple[int, ...], log_odds: float) -> _Term | None:
        shape = [self.cuts[cut].unseen for cut in cuts]
        key = np.ravel_multi_index([self.groups[cut] for cut in cuts], shape)
        if math.prod(shape) > len(key):
            keys, cell = np.unique(key, return_inverse=True)
        else:
            occurs = np.bincount(key) > 0
            keys, cell = np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[key]
        if len(keys) == 1 or (len(cuts) > 1 and len(keys) > _MOST_CELLS):
            return None
        trust: Floats | float = 1.0
        if (heft := self.rows.sample_weight) is not None:
            trust = np.bincount(cell, self.weight) / np.bincount(cell, self.weight * heft)
        cells = np.column_stack(np.unravel_index(keys, shape))
        return _Term(cuts, cells, cell, trust, log_odds, np.zeros(len(keys)), np.zeros(len(keys)))

    def _support(self, term: _Term) -> float:
        return self._beliefs(term).evidence + term.log_odds

    def _beliefs(self, term: _Term) -> Beliefs:
        """Judge a term by what the rows look like without it."""
        without = self.logits - self._moves(term, term.levels, term.slopes)
        residual, information = self._derivatives(without)
        # With the expected curvature alone, one rare event would pass for overwhelming evidence.
        # A third of the observed one makes the parabola right to the next order.
        curvature = (2 * information + residual**2 / self.weight) / 3
        return weigh_priors(self._likelihood(term, residual, curvature))

    def _settle(self, terms: Sequence[_Term]) -> None:
        for _ in range(_SWEEPS):
            if max([self._step(term) for term in terms]) < _SETTLED:
                return

    def _step(self, term: _Term) -> float:
        """Move a term toward its shrunken estimate, and say how far a typical logit went."""
        beliefs = self._beliefs(term)
        residual, information = self._derivatives(self.logits)
        # Put the term's own corrections back into what is left to explain.
        residual += information * self._moves(term, term.levels, term.slopes)
        levels, slopes = shrink(self._likelihood(term, residual, information), beliefs)
        matters = sigmoid(np.array(beliefs.evidence + term.log_odds))
        levels, slopes = matters * levels - term.levels, matters * slopes - term.slopes
        brake = np.maximum(self._size(levels, slopes) / _LONGEST_STEP, 1)
        levels, slopes = levels / brake, slopes / brake
        term.levels, term.slopes = term.levels + levels, term.slopes + slopes
        moves = self._moves(term, levels, slopes)
        self.logits += moves
        return _typical(moves, information)

    def _likelihood(self, term: _Term, residual: Floats, curvature: Floats) -> Likelihood:
        turning = curvature * self.turn
        parts = residual, residual * self.turn, curvature, turning, turning * self.turn
        return Likelihood._make(term.trust * np.bincount(term.cell, part) for part in parts)

    def _derivatives(self, logits: Floats) -> tuple[Floats, Floats]:
        p = sigmoid(logits.clip(-30, 30))
        return self.weight * (self.rows.outcome - p), self.weight * p * (1 - p)

    def _moves(self, term: _Term, levels: Floats, slopes: Floats) -> Floats:
        return levels[term.cell] + slopes[term.cell] * self.turn

    def _size(self, levels: Floats, slopes: Floats) -> Floats:
        return np.abs(levels) + np.abs(slopes) * self.spread


def _typical(values: Floats, weight: Floats) -> float:
    return math.sqrt(inner(weight, values**2) / weight.sum())

"""A level and a slope for each group, shrunk by empirical Bayes and fitted by backfitting."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from calibrant.calibrators.preprocessing import cells_of
from calibrant.core.arrays import Floats, Ints, inner, sigmoid
from calibrant.kinds.binary import Binary
from calibrant.policy.groups import MAX_CROSSED, Correction, Cut, GroupFix
from calibrant.policy.steps import Chain, Ramp

# How far groups may differ, as standard deviations that double: in logits, and in slope.
_LEVELS = (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_SLOPES = (0, 0.05, 0.1, 0.2, 0.4, 0.8)
# The share of groups that differ at all: every one, some, or a rare few.
_SHARES = np.array([1, 0.1, 0.01])
_SHARE_PRIORS = np.array([0.6, 0.3, 0.1])

_LEVEL_VARIANCE, _SLOPE_VARIANCE = (
    np.square(grid).reshape(-1, 1)[1:] for grid in np.meshgrid(_LEVELS, _SLOPES)
)

_MAX_INTERSECTIONS = 100
_MAX_CELLS = 5_000
_MAX_SWEEPS = 25
_TOLERANCE = 0.002
# No logit moves by much more than this at once: Newton's method overshoots on rare events.
_MAX_STEP = 1.0
# A correction that moves no logit by about this much is not worth saving.
_NEGLIGIBLE = 1e-3
# Groups distort the pooled curve by about the square of their distance, so near ones hardly do.
_MIN_SHIFT_TO_REBASE = 0.25
# The fall in summed log loss that one more parameter must bring.
_CLEAR_GAIN = 2.0

# The last stops short of the line, which is flat at its ends, so that the curve rises everywhere.
_SHARES_OF_LINE = (0.5, 0.99)


class Likelihood(NamedTuple):
    """Each group's log likelihood as a parabola: its gradient at 0, and minus its curvature."""

    level: Floats
    slope: Floats
    level_level: Floats
    level_slope: Floats
    slope_slope: Floats


class Posterior(NamedTuple):
    """The log Bayes factor of any differences against none, and each prior's chance by group."""

    evidence: float
    responsibilities: Floats


def posterior_of(likelihood: Likelihood) -> Posterior:
    """Weigh normal priors of every size, each for all groups or for only a few."""
    levels, slopes, determinant = _modes(likelihood)
    log_factor = (levels * likelihood.level + slopes * likelihood.slope - np.log(determinant)) / 2
    shares = _SHARES[:, None, None]
    differing = np.log(shares) + log_factor
    with np.errstate(divide="ignore"):
        either = np.logaddexp(differing, np.log1p(-shares))
    priors = either.sum(axis=2) + np.log(_SHARE_PRIORS / len(levels))[:, None]
    responsibilities = np.einsum("sp,spg->pg", softmax(priors), np.exp(differing - either))
    return Posterior(float(logsumexp(priors)), responsibilities)


def shrink(likelihood: Likelihood, posterior: Posterior) -> tuple[Floats, Floats]:
    """Average each group's level and slope over the priors."""
    levels, slopes, _ = _modes(likelihood)
    return (posterior.responsibilities * levels).sum(axis=0), (
        posterior.responsibilities * slopes
    ).sum(axis=0)


def _modes(likelihood: Likelihood) -> tuple[Floats, Floats, Floats]:
    """Solve for the likeliest level and slope, with a row a prior and a column a group."""
    a, b = _LEVEL_VARIANCE, _SLOPE_VARIANCE
    level_factor, slope_factor = 1 + a * likelihood.level_level, 1 + b * likelihood.slope_slope
    determinant = level_factor * slope_factor - a * b * likelihood.level_slope**2
    # Only rounding could take it lower.
    determinant = np.maximum(determinant, level_factor + slope_factor - 1)
    levels = (
        a
        * (slope_factor * likelihood.level - b * likelihood.level_slope * likelihood.slope)
        / determinant
    )
    slopes = (
        b
        * (level_factor * likelihood.slope - a * likelihood.level_slope * likelihood.level)
        / determinant
    )
    return levels, slopes, determinant


@dataclass(eq=False)
class _Term:
    """The `cells` that some cuts form, each row's `cell`, and the corrections so far.

    `ess_ratio` scales a cell's weights to the independent cases that they are worth.
    """

    cuts: tuple[int, ...]
    cells: Ints
    cell: Ints
    ess_ratio: Floats | float
    log_odds: float
    levels: Floats
    slopes: Floats


def fit_groups(rows: Binary, cuts: list[Cut], pooled: Chain) -> GroupFix:
    """Correct the logits of the `pooled` fit: for single columns, then for their intersections."""
    model = _Model(rows, cuts, pooled)
    for depth in range(1, MAX_CROSSED + 1):
        model.extend(list(model.candidates(depth)))
    fix = model.fix()
    if not fix.corrections or model.rms_shift() < _MIN_SHIFT_TO_REBASE:
        return fix
    for curve in _shrunk_toward_line(rows, pooled):
        loss = model.loss()
        model.rebase(curve)
        if model.loss() > loss - _CLEAR_GAIN:
            break
        fix = replace(model.fix(), straightened=curve)
    return fix


class _Model:
    def __init__(self, rows: Binary, cuts: list[Cut], pooled: Chain) -> None:
        logits = pooled.fill(np.empty(len(rows.forecast)), rows.forecast)
        self.rows, self.logits = rows, logits.copy()
        self.weight = np.ones(len(logits)) if rows.weight is None else rows.weight
        self.cuts = cuts
        self.groups = [cut.groups_of(rows.groups[cut.column]) for cut in self.cuts]
        self.terms: list[_Term] = []
        information = self._derivatives(logits)[1]
        # Slopes turn about the point that the data pin down, so that they leave the level alone.
        self.pivot = float(np.average(logits, weights=information))
        self.centred = logits - self.pivot
        self.spread = _rms(self.centred, information)

    def candidates(self, depth: int) -> Iterator[tuple[int, ...]]:
        """List the sets of cuts to try. With too many, cross only the cuts that matter most."""
        weight_of = np.zeros(len(self.cuts))
        for term in self.terms:
            weight_of[list(term.cuts)] += _rms(
                self._shifts(term, term.levels, term.slopes), self.weight
            )
        ranked = np.argsort(-weight_of, kind="stable").tolist()
        while depth > 1 and math.comb(len(ranked), depth) > _MAX_INTERSECTIONS:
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
            if term and (odds := self._posterior_log_odds(term)) > 0:
                tried.append((odds, term))
        for _, term in sorted(tried, key=lambda pair: -round(pair[0], 6)):
            # What was added before it may explain the same rows.
            if self._posterior_log_odds(term) > 0:
                self.terms.append(term)
                self._backfit([term])
        if tried:
            self._backfit(self.terms)

    def rebase(self, curve: Chain) -> None:
        """Fit the same terms on top of another curve."""
        base = curve.fill(np.empty(len(self.logits)), self.rows.forecast)
        self.centred = base - self.pivot
        self.logits = base + sum(
            self._shifts(term, term.levels, term.slopes) for term in self.terms
        )
        self._backfit(self.terms)

    def rms_shift(self) -> float:
        return _rms(self.logits - self.pivot - self.centred, self._derivatives(self.logits)[1])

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
        if len(keys) == 1 or (len(cuts) > 1 and len(keys) > _MAX_CELLS):
            return None
        ess_ratio: Floats | float = 1.0
        if (sample_weight := self.rows.sample_weight) is not None:
            # The weights are worth their sum over all rows, but a cell of heavy rows is worth less.
            squares = np.bincount(cell, self.weight * sample_weight)
            ess_ratio = np.bincount(cell, self.weight) / squares * squares.sum() / self.weight.sum()
        cells = np.column_stack(np.unravel_index(keys, shape))
        return _Term(
            cuts, cells, cell, ess_ratio, log_odds, np.zeros(len(keys)), np.zeros(len(keys))
        )

    def _posterior_log_odds(self, term: _Term) -> float:
        return self._posterior(term).evidence + term.log_odds

    def _posterior(self, term: _Term) -> Posterior:
        """Judge a term by what the rows look like without it."""
        without = self.logits - self._shifts(term, term.levels, term.slopes)
        residual, information = self._derivatives(without)
        # With the expected curvature alone, one rare event would pass for overwhelming evidence.
        # A third of the observed one makes the parabola right to the next order.
        curvature = (2 * information + residual**2 / self.weight) / 3
        return posterior_of(self._likelihood(term, residual, curvature))

    def _backfit(self, terms: Sequence[_Term]) -> None:
        for _ in range(_MAX_SWEEPS):
            if max([self._step(term) for term in terms]) < _TOLERANCE:
                return

    def _step(self, term: _Term) -> float:
        """Move a term toward its shrunken estimate, and say how far a typical logit went."""
        posterior = self._posterior(term)
        residual, information = self._derivatives(self.logits)
        # Put the term's own corrections back into what is left to explain.
        residual += information * self._shifts(term, term.levels, term.slopes)
        levels, slopes = shrink(self._likelihood(term, residual, information), posterior)
        inclusion = sigmoid(np.array(posterior.evidence + term.log_odds))
        levels, slopes = inclusion * levels - term.levels, inclusion * slopes - term.slopes
        damping = np.maximum(self._size(levels, slopes) / _MAX_STEP, 1)
        levels, slopes = levels / damping, slopes / damping
        term.levels, term.slopes = term.levels + levels, term.slopes + slopes
        shifts = self._shifts(term, levels, slopes)
        self.logits += shifts
        return _rms(shifts, information)

    def _likelihood(self, term: _Term, residual: Floats, curvature: Floats) -> Likelihood:
        cross = curvature * self.centred
        parts = residual, residual * self.centred, curvature, cross, cross * self.centred
        return Likelihood._make(term.ess_ratio * np.bincount(term.cell, part) for part in parts)

    def _derivatives(self, logits: Floats) -> tuple[Floats, Floats]:
        p = sigmoid(logits.clip(-30, 30))
        return self.weight * (self.rows.outcome - p), self.weight * p * (1 - p)

    def _shifts(self, term: _Term, levels: Floats, slopes: Floats) -> Floats:
        return levels[term.cell] + slopes[term.cell] * self.centred

    def _size(self, levels: Floats, slopes: Floats) -> Floats:
        return np.abs(levels) + np.abs(slopes) * self.spread


def _rms(values: Floats, weight: Floats) -> float:
    return math.sqrt(inner(weight, values**2) / weight.sum())


def _shrunk_toward_line(rows: Binary, pooled: Chain) -> Iterator[Chain]:
    """Move the `pooled` logits, step by step, toward the line that they lie closest to."""
    cells, ramp = cells_of(rows), pooled.steps[-1]
    assert isinstance(ramp, Ramp)
    x, logits = cells.bounded(cells.position), ramp(cells.position)
    information = cells.weight / np.cosh(logits / 2) ** 2
    middle, level = (np.average(each, weights=information) for each in (x, logits))
    slope = max(information @ ((x - middle) * (logits - level)), 0) / (
        information @ (x - middle) ** 2 or 1
    )
    line = level + slope * (cells.bounded(ramp.knots) - middle)
    for share in _SHARES_OF_LINE:
        yield cells.link.then(Ramp(ramp.knots, ramp.values + share * (line - ramp.values)))

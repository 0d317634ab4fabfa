"""A verdict for each group and period, corrected for how many were tested."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrant.audits.groupings import Grouping, SliceKind, span_label
from calibrant.audits.judgement import Judgement, judge, seriousness
from calibrant.core.arrays import Floats, Ints, inner
from calibrant.core.errors import InputError
from calibrant.core.groups import rows_by_code
from calibrant.core.sample import Sample
from calibrant.curves.curve import Axis
from calibrant.inference.error import verdict_bins
from calibrant.inference.regression import fit_slope
from calibrant.inference.residuals import Residuals, runs
from calibrant.inference.tails import standardise
from calibrant.inference.tests import bounded_logit
from calibrant.tally import tally_of

_MOST_RUN_EDGES = 200
_TELLING_ROWS = 30
# A run stands out only if its squared z-score passes the whole sample's by this much.
_RUN_LEAD = 4


@dataclass(frozen=True, eq=False)
class Slice(Judgement):
    """A judgement of the rows that match `where`, which maps a column to its value.

    A missing value is None. `first` and `last` give the slice's place among its column's slices;
    they differ for a run of adjacent periods or ranges.
    """

    where: dict[str, Any]
    kind: SliceKind
    first: int
    last: int

    @property
    def column(self) -> str:
        return ", ".join(self.where)

    @property
    def value(self) -> str:
        return ", ".join("(missing)" if v is None else str(v) for v in self.where.values())

    @property
    def label(self) -> str:
        bare = self.kind == "period" and None not in self.where.values()
        return self.value if bare else f"{self.column} = {self.value}"

    def holds(self, other: "Slice") -> bool:
        same_column = (self.column, self.kind) == (other.column, other.kind)
        return same_column and self.first <= other.first and other.last <= self.last


def count_families(groupings: list[Grouping]) -> int:
    """Count the families of claims: each column's slices form one, and its runs another."""
    return len(groupings) + sum(len(grouping.spans or ()) > 2 for grouping in groupings)


def judge_slices(
    sample: Sample, groupings: list[Grouping], tolerance: float, axis: Axis, families: int
) -> tuple[Slice, ...]:
    """Judge every slice and the run of them that is furthest off. The worst comes first.

    The `families` share the risk equally, so a column with two values loses little to one with
    hundreds.
    """
    slices = [
        found
        for grouping in groupings
        for found in _judge_column(sample, grouping, tolerance, families, axis)
    ]
    return tuple(sorted(slices, key=seriousness, reverse=True))


def _judge_column(
    sample: Sample, grouping: Grouping, tolerance: float, families: int, axis: Axis
) -> Iterator[Slice]:
    def judged(residuals: Residuals, value: Any, first: int, last: int, tested: int) -> Slice:
        gaps = verdict_bins(residuals)
        found = judge(residuals, gaps, fit_slope(residuals.tally), tolerance, families * tested)
        found = replace(found, curve=replace(found.curve, axis=axis))
        where = {grouping.name: value}
        return Slice(**vars(found), where=where, kind=grouping.kind, first=first, last=last)

    if len(grouping.values) == 2 and len(sample.outcome) >= _TELLING_ROWS:
        agree = (grouping.codes == 1) == sample.outcome
        if agree.all() or not agree.any():
            raise InputError(
                f"{grouping.name} gives the outcome away, so any forecast fails in its groups. "
                "Group by what is known when the forecast is made."
            )
    spans = grouping.spans or []
    scores = []
    for code, rows in enumerate(rows_by_code(grouping.codes, len(grouping.values))):
        residuals = Residuals(tally_of(sample.take(rows)))
        yield judged(residuals, grouping.values[code], code, code, len(grouping.values))
        if code < len(spans):
            scores.append(_additive_scores(residuals))
    if len(spans) > 2 and (clearest := _clearest_run(np.array(scores))):
        first, last, tested = clearest
        inside = sample.take((grouping.codes >= first) & (grouping.codes <= last))
        label = span_label(spans[first][0], spans[last][1])
        run = judged(Residuals(tally_of(inside)), label, first, last, tested)
        if run.gap_detected:
            yield run


def _additive_scores(residuals: Residuals) -> list[float]:
    """Return the sums from which any run's tests of level and slope can be put together."""
    logits = bounded_logit(residuals.tally.forecast)
    level, tilt = residuals.contrast(), residuals.contrast(logits)
    null = residuals.null * residuals.whole.dependence.effect[0]
    moments = [level.null, inner(null, logits), inner(null, logits**2)]
    return [level.total, tilt.total, *moments, level.jump * level.null, tilt.jump * tilt.null]


def _clearest_run(scores: Floats) -> tuple[int, int, int] | None:
    """Pick the run of two or more slices to judge, and count the runs that it was picked from.

    The pick need not be exact: the run is judged afresh, and pays for all of its rivals.
    """
    edges: Ints = np.unique(np.linspace(0, len(scores), _MOST_RUN_EDGES).round().astype(np.intp))
    first, stop = (edges[ends] for ends in runs(len(edges) - 1))
    running = np.concatenate([np.zeros_like(scores[:1]), scores.cumsum(axis=0)])
    level, tilt, null, moment, square, level_third, tilt_third = (running[stop] - running[first]).T
    null = null.clip(1e-300)
    centre = moment / null
    tilt_null = (square - centre * moment).clip(1e-9 * square + 1e-300)
    evidence = np.maximum(
        standardise(level, null, level_third / null),
        standardise(tilt - centre * level, tilt_null, tilt_third / square.clip(1e-300)),
    )
    whole = stop - first == len(scores)
    (rivals,) = np.nonzero(~whole & (stop - first > 1))
    best = rivals[evidence[rivals].argmax()]
    if evidence[best] ** 2 < evidence[whole][0] ** 2 + _RUN_LEAD:
        return None
    return int(first[best]), int(stop[best]) - 1, len(rivals)

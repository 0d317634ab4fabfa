"""Paired differences between models, with intervals, from rows in memory or streamed."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from calibrant.audits.evidence import Cases, tallied_cases
from calibrant.core.arrays import Flags, Floats, blockwise
from calibrant.core.errors import InputError
from calibrant.core.result import Approximation, Estimate, LeftOut
from calibrant.core.wording import fold
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.sample import Sample
from calibrant.doubts.detection import find_signs
from calibrant.doubts.signs import Signs
from calibrant.sources.source import Source, open_source
from calibrant.stats.cells import CellTally, tally_of
from calibrant.stats.criteria import Criteria
from calibrant.stats.influence import Swings, auc_influence, estimate_from_influence, estimate_mean
from calibrant.stats.scores import LOSSES, ONE_OUTCOME, Loss, Totals, area_under_curve
from calibrant.tally.grids import MOST_BUCKET_BITS, Grid, Level
from calibrant.tally.plan import Plan, settled
from calibrant.tally.pool import Pool, coarsened, counted, merge, pool_of
from calibrant.tally.sums import Pile, Sums

# A measure, and the one model or the two that it is about.
Key = tuple[str, ...]
_Examine = Callable[[Dataset | Sums], Signs]

# With clusters, an interval rests on their sums, which pooling leaves exact.
_GRIDS = {
    False: Grid(1 << 13, probabilities=False),
    True: Grid(1 << 6, 1 << MOST_BUCKET_BITS, probabilities=False),
}


class Term(NamedTuple):
    """Rows whose forecast holds their pull on an AUC, or the difference of two pulls or losses."""

    key: Key
    rows: Sample
    swings: Swings


@dataclass(frozen=True, eq=False)
class Recipe:
    """What must be known of all rows before any one's terms are: the tallies, and the losses."""

    tallies: dict[str, CellTally]
    finite: dict[str, set[str]]
    baseline: str | None
    brier: dict[str, float]

    @classmethod
    def of(cls, cases: dict[str, Cases], baseline: str | None) -> Self:
        scored = {name for name, each in cases.items() if each.totals.weight}
        finite = {
            "brier": scored,
            "log_loss": {name for name in scored if not cases[name].totals.missed},
        }
        tallies = {
            name: replace(each.tally, moments=None, clusters=None) for name, each in cases.items()
        }
        return cls(tallies, finite, baseline, {name: cases[name].totals.brier for name in scored})

    def terms(self, samples: dict[str, Sample]) -> Iterator[Term]:
        pulls: dict[str, Floats] = {}
        for name, tally in self.tallies.items():
            if not math.isnan(area := area_under_curve(tally)):
                pulls[name] = auc_influence(samples[name], tally, area)
                yield Term(("auc", name), samples[name]._replace(forecast=pulls[name]), Swings())
        for pair in combinations(self.tallies, 2):
            rows = samples[pair[0]]
            if pulls:
                lead = pulls[pair[0]] - pulls[pair[1]]
                yield Term(("auc", *pair), rows._replace(forecast=lead), Swings())
            ours, theirs = (samples[name].forecast.astype(np.float64, copy=False) for name in pair)
            for rule, loss in LOSSES.items():
                if self.finite[rule] >= set(pair):
                    seen, flipped = (
                        blockwise(partial(_lead, loss), ours, theirs, outcome)
                        for outcome in (rows.outcome, ~rows.outcome)
                    )
                    swings = Swings.of(seen, flipped, rows)
                    yield Term((rule, *pair), rows._replace(forecast=seen), swings)
        if self.baseline is not None and self.brier[self.baseline]:
            yield from self._skills(samples, self.baseline)

    def _skills(self, samples: dict[str, Sample], baseline: str) -> Iterator[Term]:
        """Linearise the ratio of each model's Brier score to the baseline's."""
        reference = samples[baseline].forecast.astype(np.float64, copy=False)
        for name, rows in samples.items():
            if name != baseline:
                ratio, own = self.brier[name] / self.brier[baseline], rows.forecast.astype(float)
                seen, flipped = (
                    (ratio * (reference - y) ** 2 - (own - y) ** 2) / self.brier[baseline]
                    for y in (rows.outcome, ~rows.outcome)
                )
                swings = Swings.of(seen, flipped, rows)
                yield Term(("skill", name), rows._replace(forecast=seen), swings)


@np.errstate(invalid="ignore")
def _lead(loss: Loss, ours: Floats, theirs: Floats, outcome: Flags) -> Floats:
    return loss(ours, outcome) - loss(theirs, outcome)


class Paired(NamedTuple):
    """Each model's cases. Models with probabilities come in order of their Brier score."""

    cases: dict[str, Cases]
    terms: Iterable[Term]
    outcome: str
    left_out: tuple[LeftOut, ...]
    approximation: Approximation | None
    signs: Signs


def paired(
    arguments: Arguments, data: Any, independent: bool, baseline: str | None = None, fewest: int = 1
) -> Paired:
    """Read the arguments' `models`, of which one may be the `baseline`."""
    models = arguments.models
    if isinstance(models, list | tuple) and models and np.ndim(models[0]):
        raise InputError('Name the models, as in {"old": first, "new": second}.')
    source = open_source(data, arguments)
    plan = Plan(arguments, as_stated=arguments.scale == "score", one_event="a comparison")
    examine = partial(find_signs, source=source, arguments=arguments, independent=independent)
    if source.streams(arguments, plan.probe):
        found = _streamed(plan, source, examine, baseline)
    else:
        found = _in_memory(source.read(arguments), examine, baseline)
    if len(found.cases) < fewest:
        raise InputError("A comparison needs at least two models. To judge one, audit it.")
    return found


def _each_model(rows: Dataset) -> dict[str, Dataset]:
    return {name: replace(rows, forecast=p, models={}) for name, p in rows.models.items()}


def _in_memory(rows: Dataset, examine: _Examine, baseline: str | None) -> Paired:
    samples = {name: own.as_probabilities().target for name, own in _each_model(rows).items()}
    cases = _best_first(
        {
            name: Cases(own, tally_of(own), Totals() if rows.scale == "score" else Totals.of(own))
            for name, own in samples.items()
        }
    )
    terms = Recipe.of(cases, named(baseline, cases)).terms(samples)
    best = replace(rows, forecast=rows.models[next(iter(cases))])
    return Paired(cases, terms, rows.names.outcome, rows.left_out, None, examine(best))


def named(baseline: str | None, models: Collection[str]) -> str | None:
    """Find the baseline among the models, whose names a file may spell in another case."""
    if baseline is None or baseline in models:
        return baseline
    if found := [name for name in models if fold(name) == fold(baseline)]:
        return found[0]
    raise InputError(f"The baseline must be one forecast, but {baseline!r} is not.")


def _best_first(cases: dict[str, Cases]) -> dict[str, Cases]:
    return dict(sorted(cases.items(), key=lambda item: item[1].totals.squared))


@dataclass(frozen=True, eq=False)
class _Piles:
    piles: dict[str, Pile]
    outcome: str

    @classmethod
    def of_batch(cls, plan: Plan, batch: Dataset, so_far: Self | None) -> Self:
        known, models = so_far.piles if so_far else {}, _each_model(batch).items()
        piles = {name: plan.of_batch(rows, known.get(name)) for name, rows in models}
        return cls(piles, batch.names.outcome)

    def __add__(self, other: "_Piles") -> "_Piles":
        piles = {name: pile + other.piles[name] for name, pile in self.piles.items()}
        return _Piles(piles, self.outcome)


@dataclass(frozen=True, eq=False)
class _Pooled:
    terms: dict[Key, tuple[Pool, Swings]]

    @classmethod
    def of_batch(
        cls, plan: Plan, recipe: Recipe, grid: Grid, batch: Dataset, so_far: Self | None
    ) -> Self:
        samples = {name: plan.prepared(rows)[1].target for name, rows in _each_model(batch).items()}
        if not len(batch):
            return cls({})
        known, terms = so_far.terms if so_far else {}, {}
        for key, rows, swings in recipe.terms(samples):
            level = known[key][0].level if key in known else Level()
            pool = pool_of(rows._replace(cluster=batch.cluster), None, 1, grid, level)
            # There may be a thousand terms, so none is kept exactly.
            terms[key] = coarsened(pool, grid), swings
        return cls(terms)

    def __add__(self, other: "_Pooled") -> "_Pooled":
        terms = self.terms | other.terms
        for key in self.terms.keys() & other.terms.keys():
            (pool, swings), (more, further) = self.terms[key], other.terms[key]
            terms[key] = merge([pool, more], _GRIDS[pool.cluster is not None]), swings.plus(further)
        return _Pooled(terms)


def _streamed(plan: Plan, source: Source, examine: _Examine, baseline: str | None) -> Paired:
    """Tally each model in one pass, and pool the terms in a second."""
    found = source.reduce(plan.arguments, partial(_Piles.of_batch, plan))
    sums = {name: settled(pile, source).total.require_sound() for name, pile in found.piles.items()}
    cases = _best_first({name: tallied_cases(each) for name, each in sums.items()})
    grid = _GRIDS[next(iter(sums.values())).form.cluster]
    pooling = partial(_Pooled.of_batch, plan, Recipe.of(cases, named(baseline, cases)), grid)
    pools = source.reduce(plan.arguments, pooling).terms
    terms = (Term(key, counted(pool, grid).sample, swings) for key, (pool, swings) in pools.items())
    best = sums[next(iter(cases))]
    approximation = best.approximation or Approximation(cells=None)
    return Paired(cases, terms, found.outcome, best.left_out, approximation, examine(best))


def estimates_of(
    found: Paired, criteria: Criteria, baseline: str | None = None
) -> dict[Key, Estimate]:
    """Bound each AUC, and each difference. For each measure, those of all pairs hold together."""
    area = {name: area_under_curve(cases.tally) for name, cases in found.cases.items()}
    pairs = list(combinations(area, 2))
    for_pairs, none = criteria.among(max(len(pairs), 1)), Estimate.undefined(ONE_OUTCOME)
    estimates: dict[Key, Estimate] = {("auc", *names): none for names in (*zip(area), *pairs)}
    for key, rows, swings in found.terms:
        match key:
            case ("auc", name):
                estimates[key] = _clipped(
                    estimate_from_influence(area[name], rows.forecast, rows, criteria), 0.0
                )
            case ("auc", first, second):
                lead = estimate_from_influence(
                    area[first] - area[second], rows.forecast, rows, for_pairs
                )
                estimates[key] = _clipped(lead, -1.0)
            case ("skill", name):
                assert baseline is not None
                skill = 1 - found.cases[name].totals.brier / found.cases[baseline].totals.brier
                error = estimate_mean(rows.forecast, rows, criteria.among(len(area) - 1), swings)
                margin = error.high - error.value
                estimates[key] = _clipped(
                    Estimate(skill, skill - margin, skill + margin), -math.inf
                )
            case _:
                estimates[key] = estimate_mean(rows.forecast, rows, for_pairs, swings)
    return estimates


def _clipped(found: Estimate, least: float) -> Estimate:
    return Estimate(found.value, max(found.low, least), min(found.high, 1.0))

"""Models on the same rows, whether those are in memory or streamed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from calibrant.audits.cases import Cases
from calibrant.audits.comparing.terms import Key, Recipe, Term
from calibrant.audits.tallied import cases_of
from calibrant.core.arrays import require_same_index
from calibrant.core.errors import InputError
from calibrant.core.result import Approximation, LeftOut
from calibrant.data.class_sample import event_of
from calibrant.data.forecasts import forecasts
from calibrant.data.frames import column_of, columns_of
from calibrant.data.sample import Sample, weightless
from calibrant.data.validate import all_rows
from calibrant.kinds.arguments import Arguments
from calibrant.sources.source import Source, names_in, opened
from calibrant.stats.cells import tally_of
from calibrant.stats.influence import Swings
from calibrant.stats.scores import Totals
from calibrant.tally.counted import counted
from calibrant.tally.grids import MOST_BUCKET_BITS, Grid, Level
from calibrant.tally.plan import Plan
from calibrant.tally.pool import Pool, coarsened, merge, pool_of
from calibrant.tally.sums import Pile

MAX_MODELS = 30

# With clusters, an interval rests on their sums, which pooling leaves exact.
_GRIDS = {
    False: Grid(1 << 13, probabilities=False),
    True: Grid(1 << 6, 1 << MOST_BUCKET_BITS, probabilities=False),
}


class Paired(NamedTuple):
    """Each model's cases. Models with probabilities come in order of their Brier score."""

    cases: dict[str, Cases]
    terms: Iterable[Term]
    left_out: tuple[LeftOut, ...]
    approximation: Approximation | None


def paired(arguments: Arguments, models: Any, data: Any, fewest: int = 1) -> Paired:
    """Read the `models` as forecasts, each in the place of `y_prob`."""
    if isinstance(models, list | tuple) and models and np.ndim(models[0]):
        raise InputError('Name the models, as in {"old": first, "new": second}.')
    data = opened(data, models, *arguments.columns)
    # A stream has no columns to look up yet, so each name stands for itself.
    names = {name: name for name in names_in(models)}
    columns = columns_of(names if isinstance(data, Source) else data, models, "model")
    if not 1 <= len(columns) <= MAX_MODELS:
        raise InputError(f"Pass from 1 to {MAX_MODELS} models; got {len(columns):,}.")
    if len(columns) < fewest:
        raise InputError("A comparison needs at least two models. To judge one, audit it.")
    if isinstance(data, Source):
        return _streamed(arguments, columns, data)
    samples, left_out = _samples(arguments, columns, data)
    cases = {
        name: Cases(
            rows, tally_of(rows), Totals() if arguments.scale == "score" else Totals.of(rows)
        )
        for name, rows in samples.items()
    }
    cases = _best_first(cases)
    return Paired(cases, Recipe.of(cases).terms(samples), left_out, None)


def _samples(
    arguments: Arguments, columns: dict[str, Any], data: Any
) -> tuple[dict[str, Sample], tuple[LeftOut, ...]]:
    clusters = columns_of(data, arguments.cluster, "cluster")
    given = {
        name: column_of(data, getattr(arguments, name))
        for name in ("y_true", "sample_weight", "count")
    }
    require_same_index(columns | clusters | given)
    checked = {name: forecasts(column, arguments.scale, name) for name, column in columns.items()}
    if len({len(forecast) for forecast in checked.values()}) > 1:
        raise InputError("The models differ in length. Pass forecasts of the same rows for each.")
    first = next(iter(checked.values()))
    shared = all_rows(
        y_prob=first, **given, cluster=clusters, positive=arguments.positive, scale="score"
    )
    rows = slice(None) if shared.weight is None else shared.weight > 0
    samples = {name: shared._replace(forecast=p).take(rows) for name, p in checked.items()}
    return samples, weightless(shared)


def _best_first(cases: dict[str, Cases]) -> dict[str, Cases]:
    return dict(sorted(cases.items(), key=lambda item: item[1].totals.squared))


@dataclass(frozen=True, eq=False)
class _Piles:
    piles: dict[str, Pile]

    @classmethod
    def of_batch(cls, plans: dict[str, Plan], batch: Any, so_far: Self | None) -> Self:
        known = so_far.piles if so_far else {}
        return cls({name: plan.of_batch(batch, known.get(name)) for name, plan in plans.items()})

    def __add__(self, other: "_Piles") -> "_Piles":
        return _Piles({name: pile + other.piles[name] for name, pile in self.piles.items()})


@dataclass(frozen=True, eq=False)
class _Pooled:
    terms: dict[Key, tuple[Pool, Swings]]

    @classmethod
    def of_batch(
        cls, plans: dict[str, Plan], recipe: Recipe, grid: Grid, batch: Any, so_far: Self | None
    ) -> Self:
        samples = {name: event_of(plan.read(batch).rows) for name, plan in plans.items()}
        # Rows with no cluster are told apart by their first model's forecasts.
        first = next(iter(samples.values()))
        if not len(first.outcome):
            return cls({})
        known, terms = so_far.terms if so_far else {}, {}
        for key, rows, swings in recipe.terms(samples):
            level = known[key][0].level if key in known else Level()
            pool = pool_of(rows._replace(cluster=first.cluster), None, 1, grid, level)
            # There may be a thousand terms, so none is kept exactly.
            terms[key] = coarsened(pool, grid), swings
        return cls(terms)

    def __add__(self, other: "_Pooled") -> "_Pooled":
        terms = self.terms | other.terms
        for key in self.terms.keys() & other.terms.keys():
            (pool, swings), (more, further) = self.terms[key], other.terms[key]
            terms[key] = merge([pool, more], _GRIDS[pool.cluster is not None]), swings.plus(further)
        return _Pooled(terms)


def _streamed(arguments: Arguments, models: Mapping[str, str], source: Source) -> Paired:
    """Tally each model in one pass, and pool the terms in a second."""
    is_raw, is_clustered = arguments.scale == "score", arguments.cluster is not None
    plans = {
        name: Plan(replace(arguments, y_prob=column), as_stated=is_raw, one_event="a comparison")
        for name, column in models.items()
    }
    names = names_in(models, *arguments.columns)
    piles = source.reduce(names, partial(_Piles.of_batch, plans)).piles
    sums = {name: pile.total.require_sound() for name, pile in piles.items()}
    cases = _best_first({name: cases_of(each) for name, each in sums.items()})

    grid = _GRIDS[is_clustered]
    pools = source.reduce(names, partial(_Pooled.of_batch, plans, Recipe.of(cases), grid)).terms
    terms = (Term(key, counted(pool, grid).sample, swings) for key, (pool, swings) in pools.items())
    best = sums[next(iter(cases))]
    approximation = best.approximation or Approximation(cells=None)
    return Paired(cases, terms, best.left_out, approximation)

"""Models on the same rows, and the values for each row that their intervals rest on."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from calibrant.audits.cases import Cases
from calibrant.audits.tallied import cases_of
from calibrant.core.approximation import Approximation
from calibrant.core.arrays import Floats, require_same_index
from calibrant.core.class_sample import event_of
from calibrant.core.errors import InputError
from calibrant.core.frames import column_of, columns_of
from calibrant.core.left_out import LeftOut, weightless
from calibrant.core.sample import Sample
from calibrant.core.validate import all_rows, forecasts
from calibrant.inference.means import Swings, auc_influence
from calibrant.metrics.decomposition import LOSSES
from calibrant.metrics.scores import area_under_curve
from calibrant.metrics.totals import Totals
from calibrant.streams.counted import counted
from calibrant.streams.grids import EXACT, MOST_BUCKET_BITS, Grid
from calibrant.streams.plan import Plan
from calibrant.streams.pool import Pool, merge, pool_of
from calibrant.streams.sources import Source, names_in, opened
from calibrant.streams.sums import Pile
from calibrant.tally import Tally, tally_of

MAX_MODELS = 30

# A measure, and the one model or the two that it is about.
Key = tuple[str, ...]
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


class Paired(NamedTuple):
    """Each model's cases. Models with probabilities come in order of their Brier score."""

    cases: dict[str, Cases]
    terms: Iterable[Term]
    left_out: tuple[LeftOut, ...]
    approximation: Approximation | None


def paired(plan: Plan, models: Any, data: Any, fewest: int = 1) -> Paired:
    """Read the `models` as the forecasts of a plan."""
    if isinstance(models, list | tuple) and models and np.ndim(models[0]):
        raise InputError('Name the models, as in {"old": first, "new": second}.')
    data = opened(data, models, *plan.columns)
    # A stream has no columns to look up yet, so each name stands for itself.
    names = {name: name for name in names_in(models)}
    columns = columns_of(names if isinstance(data, Source) else data, models, "model")
    if not 1 <= len(columns) <= MAX_MODELS:
        raise InputError(f"Pass from 1 to {MAX_MODELS} models; got {len(columns):,}.")
    if len(columns) < fewest:
        raise InputError("A comparison needs at least two models. To judge one, audit it.")
    if isinstance(data, Source):
        return _streamed(plan, columns, data)
    samples, left_out = _samples(plan, columns, data)
    cases = {
        name: Cases(rows, tally_of(rows), Totals() if plan.scale == "score" else Totals.of(rows))
        for name, rows in samples.items()
    }
    cases = _best_first(cases)
    return Paired(cases, _Recipe.of(cases).terms(samples), left_out, None)


def _samples(
    plan: Plan, columns: dict[str, Any], data: Any
) -> tuple[dict[str, Sample], tuple[LeftOut, ...]]:
    clusters = columns_of(data, plan.cluster, "cluster")
    given = {
        name: column_of(data, getattr(plan, name)) for name in ("y_true", "sample_weight", "count")
    }
    require_same_index(columns | clusters | given)
    checked = {name: forecasts(column, plan.scale, name) for name, column in columns.items()}
    if len({len(forecast) for forecast in checked.values()}) > 1:
        raise InputError("The models differ in length. Pass forecasts of the same rows for each.")
    first = next(iter(checked.values()))
    shared = all_rows(
        y_prob=first, **given, cluster=clusters, positive=plan.positive, scale="score"
    )
    rows = slice(None) if shared.weight is None else shared.weight > 0
    samples = {name: shared._replace(forecast=p).take(rows) for name, p in checked.items()}
    return samples, weightless(shared)


def _best_first(cases: dict[str, Cases]) -> dict[str, Cases]:
    return dict(sorted(cases.items(), key=lambda item: item[1].totals.squared))


@dataclass(frozen=True, eq=False)
class _Recipe:
    """What must be known of all rows before any one's terms are: the tallies, and finite losses."""

    tallies: dict[str, Tally]
    finite: dict[str, set[str]]

    @classmethod
    def of(cls, cases: dict[str, Cases]) -> Self:
        scored = {name for name, each in cases.items() if each.totals.weight}
        finite = {
            "brier": scored,
            "log_loss": {name for name in scored if not cases[name].totals.missed},
        }
        tallies = {
            name: replace(each.tally, moments=None, clusters=None) for name, each in cases.items()
        }
        return cls(tallies, finite)

    def terms(self, samples: dict[str, Sample]) -> Iterator[Term]:
        pulls: dict[str, Floats] = {}
        for name, tally in self.tallies.items():
            if not math.isnan(area := area_under_curve(tally)):
                pulls[name] = auc_influence(samples[name], tally, area)
                yield Term(("auc", name), samples[name]._replace(forecast=pulls[name]), Swings())
        for pair in combinations(self.tallies, 2):
            rows = samples[pair[0]]
            if pulls:
                yield Term(
                    ("auc", *pair),
                    rows._replace(forecast=pulls[pair[0]] - pulls[pair[1]]),
                    Swings(),
                )
            ours, theirs = (samples[name].forecast.astype(np.float64, copy=False) for name in pair)
            for rule, loss in LOSSES.items():
                if self.finite[rule] >= set(pair):
                    with np.errstate(invalid="ignore"):
                        seen, flipped = (
                            loss(ours, y) - loss(theirs, y) for y in (rows.outcome, ~rows.outcome)
                        )
                    yield Term(
                        (rule, *pair), rows._replace(forecast=seen), Swings.of(seen, flipped, rows)
                    )


@dataclass(frozen=True, eq=False)
class _Piles:
    piles: dict[str, Pile]

    def __add__(self, other: "_Piles") -> "_Piles":
        return _Piles({name: pile + other.piles[name] for name, pile in self.piles.items()})


@dataclass(frozen=True, eq=False)
class _Pooled:
    terms: dict[Key, tuple[Pool, Swings]]

    def __add__(self, other: "_Pooled") -> "_Pooled":
        terms = self.terms | other.terms
        for key in self.terms.keys() & other.terms.keys():
            (pool, swings), (more, further) = self.terms[key], other.terms[key]
            terms[key] = merge([pool, more], _GRIDS[pool.cluster is not None]), swings.plus(further)
        return _Pooled(terms)


def _streamed(plan: Plan, models: Mapping[str, str], source: Source) -> Paired:
    """Tally each model in one pass, and pool the terms in a second."""
    plan = replace(plan, as_stated=plan.scale == "score", one_event="a comparison")
    plans = {name: replace(plan, y_prob=column) for name, column in models.items()}
    names = names_in(models, *plan.columns)

    def tallied(batch: Any, so_far: _Piles | None) -> _Piles:
        return _Piles(
            {
                name: own.of_batch(batch, so_far.piles[name] if so_far else None)
                for name, own in plans.items()
            }
        )

    sums = {
        name: pile.total.require_sound()
        for name, pile in source.reduce(names, tallied).piles.items()
    }
    cases = _best_first({name: cases_of(each) for name, each in sums.items()})
    recipe, grid = _Recipe.of(cases), _GRIDS[plan.cluster is not None]

    def pooled(batch: Any, so_far: _Pooled | None) -> _Pooled:
        samples = {name: event_of(own.read(batch)[1]) for name, own in plans.items()}
        first, terms = next(iter(samples.values())), {}
        for key, rows, swings in recipe.terms(samples) if len(first.outcome) else ():
            known = so_far and so_far.terms.get(key)
            least = (
                known[0].level
                if known
                else grid.level_for(
                    rows.forecast, np.zeros(1, np.intp), first.cluster, rows.n, EXACT
                )
            )
            # Rows with no cluster are told apart by their first model's forecasts.
            terms[key] = (
                pool_of(rows._replace(cluster=first.cluster), None, grid, least),
                swings,
            )
        return _Pooled(terms)

    pools = source.reduce(names, pooled).terms
    terms = (Term(key, counted(pool, grid).sample, swings) for key, (pool, swings) in pools.items())
    best = sums[next(iter(cases))]
    buckets = None if plan.cluster is None else 1 << MOST_BUCKET_BITS
    return Paired(
        cases, terms, best.left_out, Approximation(len(best.layers["whole"].fine), buckets)
    )

"""How well scores order the cases, whatever their scale."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from calibrant.core.arrays import Column, Floats, require_same_index
from calibrant.core.errors import InputError
from calibrant.core.frames import column_of, columns_of
from calibrant.core.left_out import LeftOut, weightless
from calibrant.core.result import Estimate, Result
from calibrant.core.sample import Sample
from calibrant.core.validate import Scale, all_rows, forecasts
from calibrant.inference.means import auc_influence, estimate_from_influence
from calibrant.inference.tails import ALPHA
from calibrant.metrics.scores import ONE_OUTCOME, area_under_curve
from calibrant.tally import Tally, tally_of

MAX_MODELS = 30


@dataclass(frozen=True)
class Lead(Result):
    """One model's AUC less another's. The intervals of all pairs hold together."""

    first: str
    second: str
    auc: Estimate


@dataclass(frozen=True)
class Ranking(Result):
    """Each model's AUC, and the paired differences."""

    n: int
    auc: dict[str, Estimate]
    leads: tuple[Lead, ...]
    left_out: tuple[LeftOut, ...] = ()


def ranking(
    y_true: Column,
    models: Any,
    *,
    data: Any = None,
    cluster: Any = None,
    sample_weight: Column = None,
    count: Column = None,
    positive: object = None,
) -> Ranking:
    """Return the AUC of one or more raw scores, with intervals. Calibration plays no part.

    >>> ranking([0, 0, 1, 1], {"svm": [-2.0, 0.5, 0.1, 3.0]}).auc["svm"].value
    0.75
    """
    samples, left_out = paired_samples(
        y_true, models, data, cluster, sample_weight, count, positive, "score"
    )
    return rank(samples, {name: tally_of(sample) for name, sample in samples.items()}, left_out)


def paired_samples(
    y_true: Column,
    models: Any,
    data: Any,
    cluster: Any,
    sample_weight: Column,
    count: Column,
    positive: object,
    scale: Scale,
) -> tuple[dict[str, Sample], tuple[LeftOut, ...]]:
    """Validate several models' forecasts of the same rows."""
    if isinstance(models, list | tuple) and models and np.ndim(models[0]):
        raise InputError('Name the models, as in {"old": first, "new": second}.')
    columns, clusters = columns_of(data, models, "model"), columns_of(data, cluster, "cluster")
    if not 1 <= len(columns) <= MAX_MODELS:
        raise InputError(f"Pass from 1 to {MAX_MODELS} models; got {len(columns):,}.")
    given = {"y_true": y_true, "sample_weight": sample_weight, "count": count}
    given = {name: column_of(data, column) for name, column in given.items()}
    require_same_index(columns | clusters | given)
    checked = {name: forecasts(column, scale, name) for name, column in columns.items()}
    if len({len(forecast) for forecast in checked.values()}) > 1:
        raise InputError("The models differ in length. Pass forecasts of the same rows for each.")
    first = next(iter(checked.values()))
    shared = all_rows(y_prob=first, **given, cluster=clusters, positive=positive, scale="score")
    rows = slice(None) if shared.weight is None else shared.weight > 0
    samples = {name: shared._replace(forecast=p).take(rows) for name, p in checked.items()}
    return samples, weightless(shared)


def rank(
    samples: dict[str, Sample], tallies: dict[str, Tally], left_out: tuple[LeftOut, ...]
) -> Ranking:
    rows = next(iter(samples.values()))
    pairs = list(combinations(samples, 2))
    area = {name: area_under_curve(tally) for name, tally in tallies.items()}
    if any(map(math.isnan, area.values())):
        none = Estimate.undefined(ONE_OUTCOME)
        leads = tuple(Lead(*pair, none) for pair in pairs)
        return Ranking(rows.n, dict.fromkeys(area, none), leads, left_out)
    pull: dict[str, Floats] = {
        name: auc_influence(samples[name], tallies[name], area[name]) for name in samples
    }
    auc = {}
    for name in samples:
        found = estimate_from_influence(area[name], pull[name], rows)
        auc[name] = Estimate(found.value, max(found.low, 0.0), min(found.high, 1.0))
    alpha = ALPHA / max(len(pairs), 1)
    leads = tuple(
        Lead(a, b, estimate_from_influence(area[a] - area[b], pull[a] - pull[b], rows, alpha))
        for a, b in pairs
    )
    return Ranking(rows.n, auc, leads, left_out)

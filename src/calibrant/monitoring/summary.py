"""All that the monitor keeps of a period's rows: a few numbers for each slice."""

from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats, Ints
from calibrant.core.logistic import sigmoid
from calibrant.core.sample import Sample
from calibrant.decisions.costs import Costs
from calibrant.inference.tests import bounded_logit
from calibrant.inference.weighting import event_weight_ratio
from calibrant.tally import tally_of

# The columns of a summary. Their names and order are the file format: add to them, never change.
# Each test has the least and the most that its sum of residuals can be, whatever the missing labels
# are, and that sum's variance. `squares` is the variance that a gap of 1 could add to it.
COLUMNS = (
    *("cases", "unlabelled", "predicted", "observed", "cost", "weight", "squares"),
    *("level_least", "level_most", "level_variance"),
    *("slope_least", "slope_most", "slope_variance"),
)
CASES, UNLABELLED, PREDICTED, OBSERVED, COST, WEIGHT, SQUARES = range(7)
# Each holds the column for the level, then that for the slope.
LEAST, MOST, VARIANCE = [7, 10], [8, 11], [9, 12]

# The edges of a period's histogram of forecasts, which are part of the format too.
EDGES = sigmoid(np.concatenate([np.arange(-12, -4), np.arange(-4, 4, 1 / 3), np.arange(4, 13)]))


class Batch(NamedTuple):
    """One period's forecasts of one event. Where a label is not `known`, the outcome is ignored.

    Sampling weights have a mean of 1. `unit` is the weight that sets a case's expected variance.
    """

    forecast: Floats
    outcome: Flags
    known: Flags
    cases: Floats
    sampling_weight: Floats
    unit: Floats
    cluster: Ints | None

    @classmethod
    def of(cls, sample: Sample, known: Flags) -> "Batch":
        p = sample.forecast.astype(np.float64, copy=False)
        ones = np.ones(len(p))
        cases = ones if sample.cases is None else sample.cases
        if sample.sampling_weight is None:
            return cls(p, sample.outcome, known, cases, ones, ones, sample.cluster)
        weight = unit = sample.sampling_weight / np.average(sample.sampling_weight, weights=cases)
        if known.any():
            tally = tally_of(sample.take(known)._replace(cluster=None))
            assert tally.moments is not None
            ratio = np.interp(p, tally.forecast, event_weight_ratio(tally, tally.moments))
            unit = weight / np.where(sample.outcome & known, ratio, 1) * ((1 - p) * ratio + p)
        return cls(p, sample.outcome, known, cases, weight, unit, sample.cluster)


def summarise(batch: Batch, codes: Ints, size: int, costs: Costs | None) -> Floats:
    """Return one row of `COLUMNS` for each code."""
    p, weight = batch.forecast, batch.cases * batch.sampling_weight
    labelled = weight * batch.known

    def total(values: Array) -> Array:
        return np.bincount(codes, values, size)

    def mean(values: Array, by: Array) -> Array:
        return np.asarray(total(values * by) / total(by).clip(1e-300))

    # The slope's factor is mostly +1 or -1, so that its gap is in the units of the tolerance.
    logits, information = bounded_logit(p), weight * (p * (1 - p) + 1e-12)
    offset = logits - mean(logits, information)[codes]
    spread = np.sqrt(mean(offset**2, information)).clip(1e-3)
    tests, effects = [], []
    for factor in (np.ones(len(p)), (2 * offset / spread[codes]).clip(-1, 1)):
        residual = factor * (batch.outcome - p)
        either = factor * (1 - p), factor * -p
        least, most = (
            np.where(batch.known, residual, pick(*either)) for pick in (np.minimum, np.maximum)
        )
        effects.append(_design_effect(batch, residual * batch.known, codes, size))
        # A third of the variance seen and two thirds of that expected make the evidence valid for
        # any rare event or heavy weight (Delyon 2009).
        seen = batch.sampling_weight * np.maximum(least**2, most**2)
        variance = total(weight * (seen + 2 * batch.unit * factor**2 * p * (1 - p))) / 3
        tests += [total(weight * least), total(weight * most), variance * effects[-1]]

    cost = np.zeros(len(p)) if costs is None else _realised(costs, batch)
    counts = total(batch.cases), total(batch.cases * ~batch.known)
    rates = (mean(values, labelled) for values in (p, batch.outcome, cost))
    squares = total(weight * batch.unit) * np.maximum(*effects)
    return np.column_stack([*counts, *rates, total(weight), squares, *tests])


def _realised(costs: Costs, batch: Batch) -> Floats:
    """Return what each row cost when acting from the threshold."""
    acted = batch.forecast >= costs.threshold
    table = np.array([[costs.tn, costs.fn], [costs.fp, costs.tp]])
    return np.asarray(table[1 * acted, 1 * batch.outcome])


def _design_effect(batch: Batch, residual: Floats, codes: Ints, size: int) -> Floats:
    """Return how many times clusters raise each slice's variance."""
    if batch.cluster is None:
        return np.ones(size)
    pull = batch.sampling_weight * residual
    pairs, pair = np.unique(batch.cluster * size + codes, return_inverse=True)
    clustered = np.bincount(pairs % size, np.bincount(pair, batch.cases * pull) ** 2, size)
    independent = np.bincount(codes, batch.cases * pull**2, size)
    return np.asarray((clustered / independent.clip(1e-300)).clip(1))


def histogram(batch: Batch) -> tuple[Floats, Floats]:
    """Return each bin's number of independent cases, and its mean forecast."""
    weight = batch.cases * batch.sampling_weight
    index = np.searchsorted(EDGES, batch.forecast, side="right")
    held, summed = (
        np.bincount(index, w, len(EDGES) + 1) for w in (weight, weight * batch.forecast)
    )
    squares: Array = weight * batch.sampling_weight
    if batch.cluster is not None:
        squares = np.bincount(batch.cluster, weight) ** 2
    return held * (weight.sum() / squares.sum()), summed / held.clip(1e-300)

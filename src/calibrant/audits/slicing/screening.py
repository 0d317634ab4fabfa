"""Quick scores for any union of rows, from sums that add.

Screening only picks what is worth judging. The pick is then judged afresh and pays for all of its
rivals, so an error here costs power and never validity.
"""

from collections.abc import Iterable

import numpy as np

from calibrant.core.arrays import BLOCK, Floats, Ints, blocks_of
from calibrant.data.sample import Sample
from calibrant.stats.hypothesis_tests import bounded_logit
from calibrant.stats.residuals import runs
from calibrant.stats.tails import standardise

# The sums, along the first axis: residuals and their variances, each with powers of the logit.
LEVEL, TILT, NULL, MOMENT, SQUARE, THIRD, ROWS = range(7)

_MOST_RUN_EDGES = 200
# A run stands out only if its squared z-score passes the whole sample's by this much.
_RUN_LEAD = 4


def sum_rows(sample: Sample, codes: Ints, size: int) -> Floats:
    """Sum the rows that share each of `size` codes."""
    unit = 1.0
    if sample.sampling_weight is not None:
        # Weights may depend on the outcome, so the residuals say what a typical one is.
        miss = np.abs(sample.forecast.astype(np.float64) - sample.outcome) * sample.weight
        unit = float(np.average(sample.sampling_weight, weights=miss if miss.any() else None))
    sums = np.zeros((ROWS + 1, size))
    for rows in blocks_of(len(codes), max(BLOCK, 4 * size)):
        sums += sum_by(_row_terms(sample.take(rows), unit), codes[rows], size)
    return sums


def _row_terms(sample: Sample, unit: float) -> list[Floats]:
    p, weight = sample.forecast.astype(np.float64, copy=False), sample.weight
    logits = bounded_logit(p)
    residual, variance = p - sample.outcome, (p * (1 - p)).clip(1e-30)
    jump = np.abs(1 - 2 * p)
    if weight is not None:
        residual, variance, jump = residual * weight, variance * weight * unit, jump * unit
    moment = variance * logits
    ones = np.ones(len(p)) if sample.cases is None else sample.cases
    return [residual, residual * logits, variance, moment, moment * logits, variance * jump, ones]


def sum_by(terms: Iterable[Floats], codes: Ints, size: int) -> Floats:
    return np.array([np.bincount(codes, term, size) for term in terms])


def evidence(sums: Floats) -> Floats:
    """Return the larger squared z-score of the tests of level and of slope."""
    null = sums[NULL].clip(1e-100)
    centre, jump = sums[MOMENT] / null, sums[THIRD] / null
    spread = (sums[SQUARE] - centre * sums[MOMENT]).clip(1e-6 * null)
    level = standardise(sums[LEVEL], null, jump)
    tilt = standardise(sums[TILT] - centre * sums[LEVEL], spread, 2 * jump * np.sqrt(spread / null))
    return np.asarray(np.maximum(level, tilt) ** 2)


def beyond_the_whole(sums: Floats, whole: Floats) -> Floats:
    """Take out of each set's residuals the fault of level and slope that the whole has."""
    information = whole[[[NULL, MOMENT], [MOMENT, SQUARE]]]
    shift, turn = np.linalg.lstsq(information, whole[[LEVEL, TILT]], rcond=1e-9)[0]
    own = sums.copy()
    own[LEVEL] -= shift * sums[NULL] + turn * sums[MOMENT]
    own[TILT] -= shift * sums[MOMENT] + turn * sums[SQUARE]
    # A set helps to fit the whole, and so hides its own share of the fault.
    own[[LEVEL, TILT]] /= np.sqrt((1 - sums[NULL] / max(whole[NULL], 1e-100)).clip(0.05))
    return own


def clearest_run(sums: Floats) -> tuple[int, int, int] | None:
    """Pick the run of two or more slices to judge, and count the runs that it was picked from."""
    size = sums.shape[1]
    edges: Ints = np.unique(np.linspace(0, size, _MOST_RUN_EDGES).round().astype(np.intp))
    first, stop = (edges[ends] for ends in runs(len(edges) - 1))
    running = np.pad(sums.cumsum(axis=1), ((0, 0), (1, 0)))
    scores = evidence(running[:, stop] - running[:, first])
    whole = stop - first == size
    (rivals,) = np.nonzero(~whole & (stop - first > 1))
    best = rivals[scores[rivals].argmax()]
    if scores[best] < scores[whole][0] + _RUN_LEAD:
        return None
    return int(first[best]), int(stop[best]) - 1, len(rivals)

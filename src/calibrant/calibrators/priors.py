"""The curves that the default calibrator thinks possible, before it sees any outcome."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from calibrant.calibrators.cells import Cells
from calibrant.core.arrays import Floats

# Standard deviations, in logits, of a slight and of a gross fault.
_LEVELS = (0.25, 1.5)
_SLOPES = (0.2, 0.8)
# Departures from a line, as their size and their reach in normal scores of the rank.
_WIGGLES = ((0.0, 1.0), (0.3, 1.0), (1.0, 1.0))
_FINE_WIGGLE = (0.5, 0.3)
_BEND = 0.3
_ANY_LEVEL = 3.0
_ANY_SLOPE = 1.5

# Belief that the model is right, is off by a line, is off by a curve, or has only its order right.
_RIGHT, _LINE, _CURVE, _ORDER_ONLY = 0.35, 0.3, 0.25, 0.1


class Family(NamedTuple):
    """The logits `centre + coefficients @ features`, with standard normal coefficients."""

    belief: float
    centre: Floats
    features: list[Floats]


def families(cells: Cells, at: Floats, has_logits: bool) -> Iterator[Family]:
    """List the families at positions `at`, which begin with the cells' own."""
    x, one, rank = cells.bounded(at), np.ones(len(at)), cells.normal_score(at)
    bases = {reach: _smooth_basis(rank, reach) for _, reach in (*_WIGGLES, _FINE_WIGGLE)}

    def wiggle(size: float, reach: float) -> list[Floats]:
        return list(size * bases[reach]) if size else []

    def centred(feature: Floats, weight: Floats) -> Floats:
        return feature - float(np.average(feature[: len(weight)], weights=weight))

    for order in (rank, np.arcsinh(x)):
        line = [_ANY_LEVEL * one, _ANY_SLOPE * centred(order, cells.weight)]
        for shape in _WIGGLES:
            yield Family(_ORDER_ONLY / 7, order, line + wiggle(*shape))
    yield Family(_ORDER_ONLY / 7, rank, line + wiggle(*_FINE_WIGGLE))
    if not has_logits:
        yield Family(_ORDER_ONLY, x, [_ANY_LEVEL * one, _ANY_SLOPE * x])
        return

    yield Family(_RIGHT, x, [0 * one])
    # A slope turns about the point that the data pin down, so that it leaves the level alone.
    known = cells.weight / np.cosh(x[: len(cells.weight)] / 2) ** 2
    turn = centred(x, known)
    for level in _LEVELS:
        yield Family(_LINE / 8, x, [level * one])
    for slope in _SLOPES:
        yield Family(_LINE / 8, x, [slope * x])
        for level in _LEVELS:
            yield Family(_LINE / 8, x, [level * one, slope * turn])
    # Beta calibration's third term, which gives each end its own slope.
    bend = np.logaddexp(x / 2, -x / 2) * 2 - 2
    for level, slope in zip(_LEVELS, _SLOPES, strict=True):
        line = [level * one, slope * turn, _BEND * slope * bend]
        for shape in _WIGGLES:
            yield Family(_CURVE / 7, x, line + wiggle(*shape))
    yield Family(_CURVE / 7, x, line + wiggle(*_FINE_WIGGLE))


def _smooth_basis(rank: Floats, reach: float) -> Floats:
    """Span a Gaussian process (Matern 3/2) by its values at evenly spaced points."""
    points = np.linspace(-3.5, 3.5, 15 if reach >= 1 else 36)

    def kernel(other: Floats) -> Floats:
        distance = math.sqrt(3) / reach * np.abs(points[:, None] - other)
        return np.asarray((1 + distance) * np.exp(-distance))

    return np.asarray(np.linalg.solve(np.linalg.cholesky(kernel(points)), kernel(rank)))

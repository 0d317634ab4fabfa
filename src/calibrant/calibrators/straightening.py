"""Straighter versions of the default curve, for groups that are each closer to a line than it."""

from collections.abc import Iterator

import numpy as np

from calibrant.calibrators.cells import cells_of
from calibrant.kinds.binary import Binary
from calibrant.policy.steps import Chain, Ramp

# The last stops short of the line, which is flat at its ends, so that the curve rises everywhere.
_SHARES_OF_LINE = (0.5, 0.99)


def straighter_curves(rows: Binary, pooled: Chain) -> Iterator[Chain]:
    """Move the `pooled` logits, step by step, toward the line that they lie closest to."""
    cells, ramp = cells_of(rows), pooled.steps[-1]
    assert isinstance(ramp, Ramp)
    x, logits = cells.bounded(cells.position), ramp(cells.position)
    known = cells.weight / np.cosh(logits / 2) ** 2
    middle, level = (np.average(each, weights=known) for each in (x, logits))
    slope = max(known @ ((x - middle) * (logits - level)), 0) / (known @ (x - middle) ** 2 or 1)
    line = level + slope * (cells.bounded(ramp.knots) - middle)
    for share in _SHARES_OF_LINE:
        yield cells.reader.then(Ramp(ramp.knots, ramp.values + share * (line - ramp.values)))

"""The reliability diagram: one point a bin."""

import numpy as np

from calibrant.curves.curve import Band, Curve
from calibrant.inference.residuals import Gaps
from calibrant.inference.tails import ALPHA
from calibrant.tally import CellTally


def binned_curve(tally: CellTally, gaps: Gaps, *, simultaneous: bool) -> Curve:
    """Give each bin's event rate an exact interval, corrected for all bins if `simultaneous`."""
    low, high = gaps.rate_bounds(ALPHA / 2 / (len(gaps.starts) if simultaneous else 1))
    cases = gaps.weight.copy()
    if tally.moments is not None:
        cases = np.add.reduceat(tally.moments[0], gaps.starts, axis=1).sum(axis=0)
    return Curve(
        "binned",
        x=(gaps.predicted / gaps.weight).clip(0, 1),
        y=(gaps.observed / gaps.weight).clip(0, 1),
        low=low,
        high=high,
        band=Band("confidence", "simultaneous" if simultaneous else "pointwise"),
        n=tally.n,
        cases=cases,
        smallest=tally.forecast[gaps.starts],
        largest=tally.forecast[np.concatenate([gaps.starts[1:], [0]]) - 1],
    )

"""Gaps that an error in the data would explain as well as a fault of the model.

The rows cannot tell the two apart, so the grade stands. But a fix would make such an error
permanent, so the next step asks first. Each caution is worded to follow "First check".
"""

import math
from collections.abc import Iterator

import numpy as np

from calibrant.core.arrays import logit
from calibrant.core.errors import counted
from calibrant.core.wording import percent
from calibrant.data.dataset import Dataset
from calibrant.data.groups import Coded
from calibrant.sources.rows import NO_OUTCOME
from calibrant.stats.cells import CellTally
from calibrant.tally.sums import Sums

# No events, where so many were expected, look like labels that were lost.
_MANY_EXPECTED = 20
# Events this many times as likely as forecast look like a sample that was drawn by outcome.
_THINNED = 2.5
_MANY_UNLABELLED, _HEAP = 0.2, 0.01


def cautions(rows: Dataset | Sums, tally: CellTally) -> Iterator[str]:
    """`tally` has the probabilities of one event, for all of the rows or for a sample of them."""
    if isinstance(rows, Dataset):
        yield from _without_events(rows)
    unlabelled = sum(part.rows for part in rows.left_out if part.reason == NO_OUTCOME)
    if unlabelled > _MANY_UNLABELLED * (unlabelled + rows.n):
        yield (
            f"why {counted(unlabelled, 'row')} have no outcome: if that depends on what happened, "
            "the others show a false gap"
        )
    levels = logit(np.array([tally.base_rate, tally.mean_forecast]).clip(1e-9, 1 - 1e-9))
    if tally.moments is None and levels[1] < 0 and levels[0] - levels[1] > math.log(_THINNED):
        yield (
            "that non-events were not thinned out of these rows, which would explain so many "
            "events and calls for --weight (sample_weight= in Python)"
        )
    yield from _heap(tally)


def _without_events(rows: Dataset) -> Iterator[str]:
    target = rows.target
    events = np.flatnonzero(target.outcome)
    whole = Coded(np.zeros(len(rows), np.intp), [None])
    for name, (codes, values) in {"": whole, **rows.groups}.items():
        happened = np.bincount(codes[events], minlength=len(values))
        size = np.bincount(codes, minlength=len(values)) if name else len(rows)
        if not (is_alike := (happened == 0) | (happened == size)).any():
            continue
        surprise = np.abs(target.outcome - target.forecast) * (
            1 if rows.count is None else rows.count
        )
        lost = np.bincount(codes, surprise, len(values)) * is_alike
        if lost[worst := int(lost.argmax())] >= _MANY_EXPECTED:
            where = f" where {name} = {values[worst]}" * bool(name)
            yield (
                f"that outcomes were recorded{where}: all are the same, though "
                f"{lost[worst]:,.0f} were expected to differ"
            )


def _heap(tally: CellTally) -> Iterator[str]:
    """Look for one value, among forecasts that otherwise differ, that is far from its rate."""
    cell = int(tally.cases.argmax())
    size, p = float(tally.cases[cell]), float(tally.forecast[cell])
    is_alone = size >= max(_HEAP * tally.n, 30) and len(tally.forecast) > (tally.n - size) / 2 > 50
    # A heap at either end, but for a 0 that stands for nothing, is a model's own limit.
    if is_alone and (p == 0 or 0 < cell < len(tally.forecast) - 1):
        rate = float(tally.events[cell] / tally.weight[cell])
        if abs(rate - p) > max(4 * math.sqrt(rate * (1 - rate) / size), 0.05):
            yield (
                f"that forecasts of exactly {percent(p)} are real, and no stand-in for a missing "
                "one, which --where would leave out"
            )

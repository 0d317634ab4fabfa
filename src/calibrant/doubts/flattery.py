"""Signs that the forecasts knew the outcomes: a leak, or rows that the model was trained on."""

import math

import numpy as np

from calibrant.data.sample import Sample
from calibrant.data.splits import held_out_labels
from calibrant.doubts.columns import Side
from calibrant.doubts.signs import Doubt, as_sql
from calibrant.sources.wording import shell_word
from calibrant.stats.cells import CellTally

# With fewer cases of either outcome, a good model may part them by luck.
_FEWEST_SEPARATED = 200
_FEWEST_MARKED, _CLEARLY = 30, 4

LEAK_CAUTION = "that the model saw neither these rows nor anything that gives their outcomes away"


def leaked_outcomes(tally: CellTally) -> Doubt | None:
    """Look for forecasts that put every event above every other case."""
    events = tally.events if tally.moments is None else tally.moments[0, 1]
    others = tally.cases - events
    if min(events.sum(), others.sum()) < _FEWEST_SEPARATED or others[(events > 0).argmax() :].any():
        return None
    reason = "Every event has a higher forecast than every other case, which models seldom manage."
    return Doubt("leaked outcomes", reason, f"Check {LEAK_CAUTION}.", (), 1.0, math.inf)


def fitting_rows(sample: Sample, side: Side) -> Doubt | None:
    """Look for a column that marks training rows, on which the forecasts do surely better."""
    for name in side.splits:
        coded = side.coded(None, [name]).get(name)
        marks = coded and held_out_labels(coded.values[: len(coded.values) - coded.has_missing])
        if not (coded and marks):
            continue
        is_held_out = np.array([*marks, True])[coded.codes]
        loss = (sample.forecast.astype(np.float64) - sample.outcome) ** 2
        fitted, fresh = loss[~is_held_out], loss[is_held_out]
        if min(len(fitted), len(fresh)) < _FEWEST_MARKED:
            continue
        error = math.sqrt(fitted.var() / len(fitted) + fresh.var() / len(fresh))
        if fresh.mean() - fitted.mean() > _CLEARLY * error:
            label = str(coded.values[marks.index(True)]).replace("'", "''")
            reason = (
                f"{name} marks rows that were used for fitting, and the forecasts do better there: "
                f"a Brier score of {fitted.mean():.3g}, against {fresh.mean():.3g} on the others."
            )
            keep = shell_word(f"{as_sql(name)} = '{label}'")
            cure = f"Run it again with --where {keep} (in Python, filter the rows)."
            return Doubt("fitting rows", reason, cure, (name,), 1.0, math.inf)
    return None

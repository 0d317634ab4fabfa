"""Where a fix for each group departs from the fix for all."""

from dataclasses import replace

import numpy as np

from calibrant.data.dataset import Dataset
from calibrant.fitting.result import GroupChange
from calibrant.policy.fitted import Fitted

_LISTED = 10


def group_changes(fitted: Fitted, rows: Dataset) -> tuple[GroupChange, ...]:
    """List the corrected groups whose forecasts move most, by size of move and of group."""
    if not (fix := fitted.groups):
        return ()
    weight = np.ones(len(rows.outcome)) if rows.weight is None else rows.weight
    pooled = replace(fitted, groups=None).transform(rows.forecast)
    move = fitted.transform(rows.forecast, rows.groups) - pooled
    ranked = []
    for correction, cell in zip(fix.corrections, fix.cells_of(rows.groups), strict=True):
        total, net, gross, cases = (
            np.bincount(cell + 1, values, len(correction.cells) + 1)[1:]
            for values in (weight, weight * move, weight * np.abs(move), rows.count)
        )
        importance = gross**2 / total
        for i in np.argsort(-importance)[:_LISTED]:
            groups = zip(correction.cuts, correction.cells[i], strict=True)
            where = " and ".join(fix.cuts[cut].describe(group) for cut, group in groups)
            moves = (float(each[i] / total[i]) for each in (gross, net))
            ranked.append((importance[i], GroupChange(where, int(cases[i]), *moves)))
    return tuple(change for _, change in sorted(ranked, key=lambda pair: -pair[0])[:_LISTED])

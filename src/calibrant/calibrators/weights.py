"""What weighted or clustered rows are worth to a fit."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from calibrant.data.dataset import Dataset
from calibrant.stats.cells import tally_of
from calibrant.stats.residuals import Residuals

_Rows = TypeVar("_Rows", bound=Dataset)


def discounted(rows: _Rows) -> _Rows:
    """Scale the rows' `weight` to sum to their effective sample size.

    That is what decides how far data may overrule a prior. `sample_weight` is left relative to the
    typical row's, since a group of heavy rows is worth less than its weight says.
    """
    if rows.sample_weight is None and rows.cluster is None:
        return rows
    # What the rows are worth must not depend on how wrong the forecasts are, or on their scale.
    tally = tally_of(rows.target)
    starts = tally.starts(20, "mass")
    rates = np.add.reduceat(tally.events, starts) / np.add.reduceat(tally.weight, starts)
    rates = rates.clip(1e-6, 1 - 1e-6)
    tally = replace(tally, forecast=rates.repeat(np.diff(starts, append=len(tally.forecast))))
    gaps = Residuals(tally).binned(starts)
    information = gaps.weight * rates * (1 - rates)
    worth = information.sum() / (information @ (gaps.unit * gaps.design_effect))
    count = np.full(len(rows), worth) if rows.count is None else rows.count * worth
    if rows.sample_weight is None:
        return replace(rows, count=count)
    typical = np.average(rows.sample_weight, weights=rows.weight)
    return replace(rows, count=count * typical, sample_weight=rows.sample_weight / typical)

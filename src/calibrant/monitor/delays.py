"""Predicted against observed, by how long the label took to come."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.result import Result
from calibrant.data.sample import Sample

# A label dated by its day alone seems to come up to a day before its forecast.
_EDGES = (-1 + 1e-9, 1, 3, 7, 14, 30, 60, 90, 180, 365)

CAVEAT = (
    "This only describes, and never raises an alarm. How soon a label comes often depends on the "
    "outcome, so even right forecasts can show gaps here."
)


@dataclass(frozen=True)
class Delay(Result):
    """The labelled cases whose label took about this long. It is never grounds for an alarm."""

    delay: str
    n: int
    predicted: float
    observed: float


def delay_sums(waits: Floats, rows: Sample) -> Floats:
    """Sum what `delays_of` needs, in a form that adds up across periods."""
    place, ones = np.digitize(waits, _EDGES), np.ones(len(waits))
    cases, weight = (ones if given is None else given for given in (rows.cases, rows.weight))
    terms = cases, weight, weight * rows.forecast, weight * rows.outcome
    return np.array([np.bincount(place, term, len(_EDGES) + 1) for term in terms])


def delays_of(sums: Floats, in_days: bool) -> tuple[Delay, ...]:
    day, days = (" day", " days") if in_days else ("", "")
    between = [f"{low} to under {high}{days}" for low, high in pairwise(_EDGES[1:])]
    names = ["before the forecast", f"under 1{day}", *between, f"{_EDGES[-1]}{days} or more"]
    return tuple(
        Delay(name, int(cases), predicted / weight, observed / weight)
        for name, (cases, weight, predicted, observed) in zip(names, sums.T.tolist(), strict=True)
        if weight
    )

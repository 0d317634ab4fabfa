"""What an audit still promises when forecasts are pooled and clusters hashed."""

from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import calibrant as cal
from calibrant.audits.evidence import tallied_cases
from calibrant.data.dataset import Arguments
from calibrant.sources.source import MemorySource
from calibrant.stats import partition
from calibrant.stats.criteria import Criteria
from calibrant.stats.judgement import judge_tally
from calibrant.stats.regression import fit_slope
from calibrant.tally import grids, pool
from calibrant.tally.plan import Plan
from promises.audit import distorted
from promises.designs import ONE_IN_100, Design
from promises.promise import Promise

DESIGNS = {
    "uneven weights": Design(10_000, uneven_weights=True),
    "non-events thinned 20 times": Design(60_000, kept_non_events=0.05, **ONE_IN_100),
    "each event 10 times": Design(3_000, repeats=10),
    "12 clusters": Design(10_000, shocked_clusters=12),
    "3,000 clusters sharing 70% of their luck": Design(
        30_000, shocked_clusters=3_000, shared_luck=0.7
    ),
}
_SLICED = {
    "20 groups, each event 10 times": Design(2_000, repeats=10),
    "20 groups, 300 clusters": Design(20_000, shocked_clusters=300, shared_luck=0.5),
}


@contextmanager
def cramped():
    """Give a small sample no more room than each of a few thousand slices would get."""
    room = {"MOST_ENTRIES": 1 << 16, "_CELLS_FOR_ANY_SIZE": 256, "_CELLS_TIMES_CASES": 0}
    with (
        patch.object(pool, "EXACT_ENTRIES", 100),
        patch.object(partition, "EXACT_ENTRIES", 0),
        patch.multiple(grids, **room),
    ):
        yield


def judged(draw):
    with cramped():
        sums = Plan(Arguments(draw.y, draw.p, **draw.options)).total(MemorySource())
        assert sums.approximation
        tally = tallied_cases(sums).tally
        return judge_tally(tally, fit_slope(tally), Criteria(0.02))


def misses_a_real_error(design, rng):
    draw = distorted(design, rng).draw(rng)
    error = judged(draw).error
    return not error.low <= draw.true_error <= error.high


def finds_a_gap(design, rng):
    found = judged(design.draw(rng))
    return found.gap_detected or found.error.low > 0


def slope_misses(design, rng):
    slope = judged(design.draw(rng)).slope
    return slope.low > 1 or slope.high < 1


def false_slice(design, rng):
    draw = design.draw(rng)
    groups = rng.integers(0, 20, design.n).repeat(design.repeats).astype(str)
    with cramped():
        audit = cal.audit(cal.Tally.of(draw.y, draw.p, by=groups, **draw.options))
    return any(found.gap_detected for found in audit.slices)


_CLAIMS = {
    "Pooled: error interval misses a real error": (misses_a_real_error, 0.06),
    "Pooled: gap detected in a sound model": (finds_a_gap, 0.05),
    "Pooled: slope interval misses": (slope_misses, 0.06),
}
PROMISES = [
    *(
        Promise(claim, name, partial(trial, design), allowed, 500)
        for claim, (trial, allowed) in _CLAIMS.items()
        for name, design in DESIGNS.items()
    ),
    *(
        Promise("Pooled: any false slice", name, partial(false_slice, design), 0.05, 200)
        for name, design in _SLICED.items()
    ),
]

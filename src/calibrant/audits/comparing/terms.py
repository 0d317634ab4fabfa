"""The values, one a row, on which the intervals of a comparison rest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from calibrant.audits.cases import Cases
from calibrant.core.arrays import Flags, Floats, blockwise
from calibrant.data.sample import Sample
from calibrant.stats.cells import CellTally
from calibrant.stats.influence import Swings, auc_influence
from calibrant.stats.scores import LOSSES, Loss, area_under_curve

# A measure, and the one model or the two that it is about.
Key = tuple[str, ...]


class Term(NamedTuple):
    """Rows whose forecast holds their pull on an AUC, or the difference of two pulls or losses."""

    key: Key
    rows: Sample
    swings: Swings


@dataclass(frozen=True, eq=False)
class Recipe:
    """What must be known of all rows before any one's terms are: the tallies, and finite losses."""

    tallies: dict[str, CellTally]
    finite: dict[str, set[str]]

    @classmethod
    def of(cls, cases: dict[str, Cases]) -> Self:
        scored = {name for name, each in cases.items() if each.totals.weight}
        finite = {
            "brier": scored,
            "log_loss": {name for name in scored if not cases[name].totals.missed},
        }
        tallies = {
            name: replace(each.tally, moments=None, clusters=None) for name, each in cases.items()
        }
        return cls(tallies, finite)

    def terms(self, samples: dict[str, Sample]) -> Iterator[Term]:
        pulls: dict[str, Floats] = {}
        for name, tally in self.tallies.items():
            if not math.isnan(area := area_under_curve(tally)):
                pulls[name] = auc_influence(samples[name], tally, area)
                yield Term(("auc", name), samples[name]._replace(forecast=pulls[name]), Swings())
        for pair in combinations(self.tallies, 2):
            rows = samples[pair[0]]
            if pulls:
                lead = pulls[pair[0]] - pulls[pair[1]]
                yield Term(("auc", *pair), rows._replace(forecast=lead), Swings())
            ours, theirs = (samples[name].forecast.astype(np.float64, copy=False) for name in pair)
            for rule, loss in LOSSES.items():
                if self.finite[rule] >= set(pair):
                    seen, flipped = (
                        blockwise(partial(_lead, loss), ours, theirs, outcome)
                        for outcome in (rows.outcome, ~rows.outcome)
                    )
                    swings = Swings.of(seen, flipped, rows)
                    yield Term((rule, *pair), rows._replace(forecast=seen), swings)


@np.errstate(invalid="ignore")
def _lead(loss: Loss, ours: Floats, theirs: Floats, outcome: Flags) -> Floats:
    return loss(ours, outcome) - loss(theirs, outcome)

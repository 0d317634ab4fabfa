"""Answering only where a stated accuracy can be certified.

This is learn-then-test (Angelopoulos, Bates, Candès, Jordan, Lei 2021) with exact binomial bounds.
Cut-offs are tried from the strictest down. Each has its own part of the 5% chance of error and, if
certified, hands all that it holds to the next (the fallback procedure of Wiens 2003).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.result import Undefined
from calibrant.data.forecasts import Scale
from calibrant.data.sample import Sample
from calibrant.decisions.checks import Check
from calibrant.decisions.ranked import Top, TopCurve, curve_of, cuts_of, tops_at
from calibrant.policy.rules import Abstention
from calibrant.stats.cells import tally_of
from calibrant.stats.tails import ALPHA

# Most of the chance of error goes to a few starts, spaced by ratio: nobody knows beforehand how
# many cases the first certificate will take. The rest lets any cut-off begin anew.
_STARTS, _FOR_STARTS = 6, 0.8
_NO_CUT_OFF = "No cut-off could be certified."


@dataclass(frozen=True, eq=False, kw_only=True)
class AbstentionCheck(Check):
    """The share of cases `answered`, and their `accuracy` on these rows.

    With 95% confidence, accuracy on new cases like these is at least `min_accuracy`. That takes
    `fewest_cases` at the very least, all of them right.
    """

    rule: Abstention
    min_accuracy: float
    answered: float
    accuracy: float
    accuracy_of_all: float
    fewest_cases: int
    curve: TopCurve


def check_abstention(
    sample: Sample, target: float, scale: Scale, top_label: bool
) -> AbstentionCheck:
    tally = tally_of(sample)
    cuts = cuts_of(tally)
    tops = tops_at(tally, cuts)
    curve = curve_of(cuts, tops)
    fewest = math.ceil(math.log(ALPHA) / math.log(target))
    best = max(_certified(tops, target, fewest), default=None)
    threshold: float
    accuracy: float
    if best is None:
        threshold, answered, accuracy = (
            Undefined(_NO_CUT_OFF, math.inf),
            0.0,
            Undefined(_NO_CUT_OFF),
        )
        pays = False if (curve.high < target).all() else None
    else:
        threshold, answered, accuracy = (float(of[best]) for of in (cuts, curve.share, curve.rate))
        pays = True
    return AbstentionCheck(
        rule=Abstention(None if best is None else threshold, scale, top_label),
        threshold=threshold,
        n=sample.n,
        pays=pays,
        min_accuracy=target,
        answered=answered,
        accuracy=accuracy,
        accuracy_of_all=float(curve.rate[-1]),
        fewest_cases=fewest,
        curve=curve,
    )


def _certified(tops: list[Top], target: float, fewest: int) -> Iterator[int]:
    held = 0.0
    for place, own in enumerate(_allowances(np.array([top.cases for top in tops]), fewest)):
        held += own
        if held and tops[place].rate(held).low >= target:
            yield place
        else:
            held = 0.0


def _allowances(cases: Floats, fewest: int) -> Floats:
    """Share out the chance of error, by the number of cases alone and never by their outcomes."""
    able = cases >= fewest
    if not able.any():
        return np.zeros(len(cases))
    sizes = np.geomspace(min(2 * fewest, cases[-1]), cases[-1], _STARTS + 1)[:-1]
    starts = np.bincount(np.searchsorted(cases, sizes.round()), minlength=len(cases)) / _STARTS
    return np.asarray(ALPHA * (_FOR_STARTS * starts + (1 - _FOR_STARTS) * able / able.sum()))

"""The threshold control: every text that it can show is written here, and the page only picks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.wording import number, percent
from calibrant.decisions.abstention import AbstentionCheck
from calibrant.decisions.advice import score
from calibrant.decisions.capacity import CapacityCheck
from calibrant.decisions.checks import Check
from calibrant.decisions.threshold import ThresholdCheck

_Readout = tuple[str, Floats, Callable[[float], str]]


class Control(NamedTuple):
    title: str
    remark: str
    terms: list[str]
    stops: list[list[str]]
    start: int


def control_of(check: Check) -> Control | None:
    if isinstance(check, ThresholdCheck):
        sweep = check.sweep
        return _control(
            "One threshold for all, on these rows. The cheapest may not be so on others.",
            sweep.start,
            ("Act from", sweep.thresholds, percent),
            ("Mean cost a case", sweep.cost, number),
            ("Cases acted on", sweep.acted, percent),
            ("Events caught", sweep.caught, percent),
        )
    if isinstance(check, AbstentionCheck):
        remark = "The promise covers only the rule's own." if check.pays else "None is certified."
        taken, terms = check.answered, ("Answer from", "Cases answered", "Right among them")
    elif isinstance(check, CapacityCheck):
        remark = "Here all the cases that are tied at a threshold count."
        taken, terms = check.capacity, ("Act from", "Cases acted on", "Event rate among them")
    else:
        return None
    curve = check.curve
    columns = curve.thresholds[::-1], curve.share[::-1], curve.rate[::-1]
    start = int(np.abs(columns[1] - taken).argmin())
    return _control(remark, start, *zip(terms, columns, (score, percent, percent), strict=True))


def _control(remark: str, start: int, *readouts: _Readout) -> Control:
    texts = [map(write, values.tolist()) for _, values, write in readouts]
    stops = list(map(list, zip(*texts, strict=True)))
    return Control("Try another threshold", remark, [term for term, *_ in readouts], stops, start)

"""Whether audited rows are those that a policy's calibrator was fitted on."""

from dataclasses import dataclass

from calibrant.core.result import Result
from calibrant.data.dataset import Dataset
from calibrant.policy.fitted import Fitted
from calibrant.policy.sketch import Overlap
from calibrant.tally.sums import Sums


@dataclass(frozen=True)
class PolicyCheck(Result):
    """The calibrator that was applied, and whether its fitting rows are among those audited."""

    method: str
    fitting_rows: int
    overlap: Overlap


def check_policy(fitted: Fitted, rows: Dataset) -> PolicyCheck:
    sketch = fitted.sketch
    overlap = sketch.overlap(rows.forecast, rows.outcome) if sketch else Overlap.UNKNOWN
    return PolicyCheck(fitted.method, fitted.n, overlap)


def check_tallied_policy(fitted: Fitted, sums: Sums) -> PolicyCheck:
    return PolicyCheck(fitted.method, fitted.n, sums.overlap(fitted.sketch))

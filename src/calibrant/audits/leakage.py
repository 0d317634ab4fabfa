"""Whether audited rows are those that a policy's calibrator was fitted on."""

from dataclasses import dataclass

from calibrant.audits.stated import Stated
from calibrant.core.result import Result
from calibrant.maps import Fitted
from calibrant.maps.sketch import Overlap


@dataclass(frozen=True)
class PolicyCheck(Result):
    """The calibrator that was applied, and whether its fitting rows are among those audited."""

    method: str
    fitting_rows: int
    overlap: Overlap


def check_policy(fitted: Fitted, rows: Stated) -> PolicyCheck:
    sketch = fitted.sketch
    overlap = sketch.overlap(rows.forecast, rows.outcome) if sketch else Overlap.UNKNOWN
    return PolicyCheck(fitted.method, fitted.n, overlap)

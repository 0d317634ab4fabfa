"""The verdict, an interval held against a tolerance as in a test of equivalence, and the grade.

References
----------
Schuirmann (1987). A comparison of the two one-sided tests procedure and the power approach for
    assessing the equivalence of average bioavailability. Journal of Pharmacokinetics and
    Biopharmaceutics 15.
"""

from enum import StrEnum


class Verdict(StrEnum):
    """Whether the true gap is surely within the tolerance, surely beyond it, or could be either.

    Each member is a string, and equal to its name in lower case.

    Attributes
    ----------
    CALIBRATED
        The interval for the gap lies wholly under the tolerance.
    MISCALIBRATED
        It lies wholly over the tolerance, or some range of forecasts is surely far off.
    INCONCLUSIVE
        The rows cannot tell. This is no evidence that the forecasts are calibrated.

    See Also
    --------
    audit : Gives a verdict, and its grounds.

    Examples
    --------
    >>> from calibrant import audit, simulate
    >>> rows = simulate(2_000, confidence=1.7)
    >>> verdict = audit(rows.outcome, rows.forecast).verdict
    >>> verdict is Verdict.MISCALIBRATED, verdict == "miscalibrated"
    (True, True)
    """

    CALIBRATED = "calibrated"
    MISCALIBRATED = "miscalibrated"
    INCONCLUSIVE = "inconclusive"

    @classmethod
    def of(cls, low: float, high: float, tolerance: float) -> "Verdict":
        if low > tolerance:
            return cls.MISCALIBRATED
        return cls.CALIBRATED if high < tolerance else cls.INCONCLUSIVE

    @classmethod
    def worst(cls, *verdicts: "Verdict") -> "Verdict":
        return min(verdicts, key=[cls.MISCALIBRATED, cls.INCONCLUSIVE, cls.CALIBRATED].index)


class Grade(StrEnum):
    """What the rows show, from the best to the worst.

    It parts an inconclusive `Verdict` by whether a gap was found. Each member is a string, and
    equal to its name in lower case.

    Attributes
    ----------
    CALIBRATED
        The gap is surely within the tolerance.
    NO_FAULT_FOUND
        No gap was found, but the rows rule out only those that are larger than the tolerance.
    IN_DOUBT
        The rows look unfit for the claim that they would support.
    GAP_FOUND
        There is surely a gap. Whether it is beyond the tolerance is unsettled.
    MISCALIBRATED
        The gap is surely beyond the tolerance.

    See Also
    --------
    audit : Gives a grade, and its grounds.

    Examples
    --------
    >>> from calibrant import audit, simulate
    >>> rows = simulate(500)
    >>> result = audit(rows.outcome, rows.forecast)
    >>> result.grade == "no_fault_found", result.verdict == "inconclusive"
    (True, True)
    """

    CALIBRATED = "calibrated"
    NO_FAULT_FOUND = "no_fault_found"
    IN_DOUBT = "in_doubt"
    GAP_FOUND = "gap_found"
    MISCALIBRATED = "miscalibrated"

    @classmethod
    def of(cls, verdict: Verdict, gap_detected: bool) -> "Grade":
        if verdict is not Verdict.INCONCLUSIVE:
            return cls(verdict.value)
        return cls.GAP_FOUND if gap_detected else cls.NO_FAULT_FOUND

    @classmethod
    def worst(cls, *grades: "Grade") -> "Grade":
        return max(grades, key=lambda grade: grade.severity)

    @property
    def severity(self) -> int:
        return _SEVERITIES[self]

    @property
    def words(self) -> str:
        return self.replace("_", " ")


_SEVERITIES = {grade: place for place, grade in enumerate(Grade)}

"""What fitting a calibrator gives. Views import this, so it must not load scikit-learn."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Literal, Self, cast

from calibrant.audits.evidence import Scores
from calibrant.core.result import Approximation, Estimate, LeftOut, Reportable, Result, caveats
from calibrant.data.dataset import ScoringRule
from calibrant.data.labels import Label
from calibrant.decisions.decide import Decision
from calibrant.doubts.signs import Cliff, Doubt
from calibrant.policy.policy import Policy
from calibrant.policy.sketch import Overlap
from calibrant.stats.calibration_error import CalibrationError
from calibrant.stats.curves import Curve
from calibrant.stats.verdict import Grade, Verdict


class Conclusion(StrEnum):
    """A raw score has no probabilities to improve on, so it is only ever `CONVERTED`."""

    HELPS = "helps"
    NOT_NEEDED = "not needed"
    UNPROVEN = "unproven"
    HARMS = "harms"
    CONVERTED = "converted"


@dataclass(frozen=True)
class Candidate(Result):
    """A method's losses on rows that it was not fitted on, and its gains over leaving it alone."""

    method: str
    log_loss: float
    brier: float
    log_loss_gain: Estimate
    brier_gain: Estimate


@dataclass(frozen=True, eq=False)
class Stage(Result):
    """The forecasts before or after the fix. With classes, `error` and `curve` are the top label's.

    After the fix, only separate test rows earn a `grade` and a `verdict`. Cross-fitted forecasts
    lean against their own outcomes, which can hide a gap or invent one.
    """

    grade: Grade | None
    verdict: Verdict | None
    gap_detected: bool
    tolerance: float
    rows_needed: int | None
    is_unvouched: bool
    error: CalibrationError
    scores: Scores
    accuracy: float
    curve: Curve

    @property
    def is_off(self) -> bool:
        """Whether an audit would call for a fix."""
        return self.grade in (Grade.GAP_FOUND, Grade.MISCALIBRATED)

    def unjudged(self) -> Self:
        return replace(self, grade=None, verdict=None)


@dataclass(frozen=True, eq=False)
class Trial(Result):
    """The candidates on `n` cases, each scored by one of `folds` fits that did not use it.

    `gain` is the saved method's, in the score that `rule` names: the log loss unless that is
    infinite. A raw score has no `before`, and its gains are undefined. `group_gain` is what
    corrections for groups gain in log loss over one fix for all. With a time, `latest_gain` is the
    gain on the last span alone, and the fix `lags` if it leaves the level there far off.
    """

    kind: Literal["folds", "time", "test"]
    n: int
    folds: int
    confidence: float
    rule: ScoringRule
    gain: Estimate
    candidates: tuple[Candidate, ...]
    before: Stage | None
    after: Stage
    group_gain: Estimate | None
    latest_gain: Estimate | None = None
    lags: bool = False


@dataclass(frozen=True)
class Changes(Result):
    """What the saved fix does to the cases that it was fitted on.

    `mean_move` is the mean change of the event's probability, or of the top label's.
    `predicted_classes` counts the cases whose likeliest class changes.
    """

    mean_move: float
    predicted_classes: int


@dataclass(frozen=True)
class GroupChange(Result):
    """How far the `n` fitting cases `where` lie from the fix for all: in size, and with sign."""

    where: str
    n: int
    mean_move: float
    net_move: float


@dataclass(frozen=True, eq=False)
class Measured(Result):
    """All that a fit measures, before it is put into words.

    `test_overlap` says whether the test rows share rows or clusters with the fitting rows.
    `skipped` lists the candidates that were too slow to try. `groups` lists those that the `by`
    columns correct most, and `decision` holds the policy's rule with its evidence.
    """

    n: int
    method: str
    classes: tuple[Label, ...]
    cross_fitted: Trial
    test: Trial | None
    test_overlap: Overlap | None
    changes: Changes | None
    skipped: tuple[str, ...]
    by: tuple[str, ...]
    groups: tuple[GroupChange, ...]
    decision: Decision | None
    doubts: tuple[Doubt, ...]
    cliff: Cliff | None
    caution: str | None

    @property
    def trial(self) -> Trial:
        """The trial that the conclusion rests on: the test, unless it overlaps the fitting rows."""
        if self.test is None or self.test_overlap is Overlap.FOUND:
            return self.cross_fitted
        return self.test

    @property
    def grade(self) -> Grade | None:
        before, gain = self.trial.before, self.trial.group_gain
        if before is None or before.grade is None:
            return None
        # Corrections for groups can gain only where those have gaps.
        return Grade.worst(before.grade, *[Grade.GAP_FOUND] * bool(gain and gain.low > 0))

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        return self.trial.candidates

    @property
    def gain(self) -> Estimate:
        return self.trial.gain


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Measured, Reportable):
    """What `fit` returns: a policy fitted on all rows, and what its method gains on unseen ones.

    Attributes
    ----------
    policy : Policy
        The calibrator and any rule, to save, apply or export. If the fix `is_withheld`, it leaves
        the probabilities as they are.
    is_withheld : bool
        Whether the fix was left out of the policy, because it harms or its outcomes are in doubt.
    grade : Grade or None
        What an audit would make of the forecasts before the fix. None for raw scores.
    doubts : tuple of Doubt
        Signs of undeclared dependence or of filled-in outcomes, which every claim allows for.
    cliff : Cliff or None
        The range of the forecasts, if they stop abruptly.
    caution : str or None
        An error in the data that would also explain a gap, to check before the fix is used.
    conclusion : {"helps", "not needed", "unproven", "harms", "converted"}
        Whether to use the policy. A raw score is only ever converted.
    gain : Estimate
        The fall in the loss that `trial.rule` names, with its interval.
    candidates : tuple of Candidate
        The losses and gains of each method that was tried.
    trial : Trial
        What those three rest on: `test`, unless there is none or it overlaps, else `cross_fitted`.
    n : int
        The number of cases that the policy was fitted on.
    method : str
        The name of the policy's calibrator.
    classes : tuple of labels
        The class of each column, or nothing for one event.
    cross_fitted : Trial
        Scores and curves `before` and `after` the fix, on the folds of the fitting rows.
    test : Trial or None
        The same on the test rows.
    test_overlap : {"found", "none", "unknown"} or None
        Whether the test rows share rows or clusters with the fitting rows.
    changes : Changes or None
        How far the policy moves the fitting rows' forecasts. None for raw scores.
    skipped : tuple of str
        The candidates that were too slow to try.
    by : tuple of str
        The names of the columns that the policy reads groups from.
    groups : tuple of GroupChange
        Up to ten groups whose corrections move forecasts most.
    decision : Decision or None
        The policy's rule, with its evidence.
    headline : str
        The conclusion, in a sentence.
    summary : str
        The main figures, in words.
    findings : tuple of str
        What else was found.
    next_step : str
        What to do now.
    subject : str
        Which forecasts were held against which outcomes.
    left_out : tuple of LeftOut
        The rows that did not count, by reason.
    approximation : Approximation or None
        How the rows were pooled, if a stream or a tally made figures inexact.
    notes : tuple of str
        How the input was read, where that may surprise.

    Examples
    --------
    >>> from calibrant import fit, simulate
    >>> model = simulate(5_000, confidence=2)
    >>> found = fit(model.outcome, model.forecast, method="platt")
    >>> print(found.conclusion, found.policy.transform([0.1, 0.9]).round(1))
    helps [0.3 0.8]
    """

    policy: Policy
    is_withheld: bool
    conclusion: Conclusion
    headline: str
    summary: str
    findings: tuple[str, ...]
    next_step: str
    subject: str
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]
    approximation: Approximation | None

    def to_dict(self) -> dict[str, Any]:
        """Return every figure as strict JSON. The policy has a file of its own."""
        plain = Result.to_dict(replace(self, policy=cast(Policy, None)))
        del plain["policy"]
        decisive = plain["test" if self.trial is self.test else "cross_fitted"]
        plain["grade"] = self.grade and self.grade.value
        return plain | {name: decisive[name] for name in ("rule", "gain", "candidates")}

    def __repr__(self) -> str:
        opening = f"{self.headline} ({self.n:,} cases)"
        return "\n".join(
            [opening, self.summary, *self.findings, f"Next: {self.next_step}", *caveats(self)]
        )

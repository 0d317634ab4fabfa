"""The audit of many classes: the top label in full, and then each class against the rest."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from calibrant.audits import multiclass_narrative, narrative
from calibrant.audits.binary import Audit
from calibrant.audits.evidence import (
    Cases,
    Evidence,
    Glance,
    Scores,
    Settings,
    beats_base_rate,
    brier_skill,
    gather,
    tallied_cases,
)
from calibrant.audits.slicing.slices import Slice, Sliced, count_families
from calibrant.core.arrays import Floats, Ints, row_blocks
from calibrant.core.result import Estimate, Result
from calibrant.data.labels import Label
from calibrant.data.sample import Sample
from calibrant.kinds.multiclass import Multiclass
from calibrant.stats.calibration_error import (
    CalibrationError,
    PooledGaps,
    bound_classwise,
)
from calibrant.stats.cells import CellTally, merged, tally_of
from calibrant.stats.classwise import ClassDesign, pooled_unit
from calibrant.stats.criteria import Criteria
from calibrant.stats.curves import Curve, fine_starts, natural_axis
from calibrant.stats.decomposition import ClassSplit, cut
from calibrant.stats.deviance import Deviance
from calibrant.stats.judgement import (
    TOP_LABEL_FAULTS,
    Fault,
    Judgement,
    Part,
    judge,
    round_up,
    seriousness,
    verdict_on,
)
from calibrant.stats.partition import adaptive_starts
from calibrant.stats.regression import fit_slope
from calibrant.stats.residuals import Residuals
from calibrant.stats.scores import Totals, area_under_curve, mean_area
from calibrant.stats.verdict import Grade, Verdict
from calibrant.tally.sums import Sums

# The top label spends nine tenths of the risk of a wrong "miscalibrated". Each side of the classes'
# pooled interval has the last tenth.
_POOLED_SHARE = 0.2
# Forecasts are judged in about this many cells over all classes, and never fewer a class.
_ALL_CELLS = 250_000
_FEWEST_CELLS = 256

_Judged = TypeVar("_Judged", bound=Judgement)


class ClassLosses(NamedTuple):
    """Rows whose forecast is their Brier score over all classes, and the class that was `true`."""

    rows: Sample
    true: Ints
    totals: Totals


class ClassCases(NamedTuple):
    """Forecasts of many classes: the `top` label, and `each` class against the rest."""

    labels: list[Label]
    top: Cases
    each: Iterable[Sample]
    losses: ClassLosses
    constant: bool

    @classmethod
    def of(cls, rows: Multiclass) -> Self:
        squared, values, top = rows.losses("brier"), rows.forecast, rows.target
        totals = Totals.of_losses(squared, rows.losses("log_loss"), top)
        return cls(
            list(rows.classes),
            Cases.of(top),
            rows.class_targets(),
            ClassLosses(top._replace(forecast=squared), rows.outcome, totals),
            all((values[block] == values[0]).all() for block in row_blocks(values)),
        )


def class_cases_of(sums: Sums) -> ClassCases:
    labels, classes, losses = list(sums.form.classes), sums.rows("classes"), sums.rows("losses")
    return ClassCases(
        labels,
        tallied_cases(sums),
        (classes.of_parts(np.array([column])) for column in range(len(labels))),
        ClassLosses(
            losses.sample,
            sums.layers["losses"].column("class").astype(int)[losses.part],
            sums.totals,
        ),
        constant=len(sums.layers["classes"].fine) == len(labels),
    )


def score_classes(cases: ClassCases, top: Scores, areas: list[float], criteria: Criteria) -> Scores:
    """Score all classes together. Sharpness and smooth ECE stay those of the `top` label."""
    rows, true, totals = cases.losses
    rates = np.bincount(true, rows.weight)
    rates = rates / rates.sum()
    uncertainty = float(rates @ (1 - rates))
    skill = brier_skill(
        rows,
        rows.forecast,
        2 * (1 - rates[true]) - uncertainty,
        totals.brier,
        uncertainty,
        criteria,
    )
    return replace(
        top,
        brier=totals.brier,
        log_loss=totals.log_loss,
        auc=mean_area(areas),
        skill=skill,
        beats_base_rate=beats_base_rate(skill, uncertainty / 2, cases.constant),
        certain_misses=totals.missed,
        log_loss_without_them=totals.log_loss_without_misses,
    )


@dataclass(frozen=True, eq=False)
class ClassJudgement(Part):
    """A judgement of one class's probability, over all cases. `events` are the class's own."""

    events: int
    auc: float


@dataclass(frozen=True)
class Classwise(Result):
    """All classes together: their pooled `gap` is held against the mean of their tolerances.

    `error` is the plain mean of their errors, and `pvalue` tests for any gap.
    """

    grade: Grade
    verdict: Verdict
    gap: Estimate
    tolerance: float
    error: CalibrationError
    pvalue: float
    rows_needed: int | None


class ClassPanel:
    """Judges the classes one at a time, so that only one class's rows are held at once."""

    def __init__(self, cases: ClassCases, criteria: Criteria, families: int) -> None:
        """The classes are one of the `families` that share the risk of a false gap."""
        self._cases, self._criteria, self._families = cases, criteria.for_classes, families
        self._binned, self._levels = (PooledGaps(cases.top.rows) for _ in range(2))
        self._judged: list[ClassJudgement] = []
        self._deviances: list[Deviance] = []
        self._units: list[float] = []

    def add(self, label: Label, rows: Sample, exact: CellTally) -> None:
        criteria, size = self._criteria, len(self._cases.labels)
        cells = fine_starts(exact, max(_ALL_CELLS // size, _FEWEST_CELLS))
        tally = merged(exact, cells)
        residuals = Residuals(tally)
        starts = adaptive_starts(residuals)
        gaps = residuals.binned(starts)
        edges = exact.forecast[cells[starts[1:]]]
        self._binned.add(gaps, rows, edges)
        self._levels.add(residuals.whole, rows, edges[:0])
        scale = criteria.tolerance_for(tally.base_rate, tally.n).scale
        self._deviances.append(Deviance.of(gaps, scale))
        self._units.append(tally.total / gaps.effective_sample_size.sum())

        slope = fit_slope(tally, criteria.alpha)
        found = judge(residuals, gaps, slope, criteria, family=self._families * size)
        found = replace(found, curve=replace(found.curve, axis=natural_axis(tally)))
        events = tally.events if tally.moments is None else tally.moments[0, 1]
        self._judged.append(
            ClassJudgement(
                **vars(found),
                kind="class",
                label=label,
                events=int(events.sum()),
                auc=area_under_curve(exact),
            )
        )

    def worst_first(self) -> tuple[ClassJudgement, ...]:
        return tuple(sorted(self._judged, key=seriousness, reverse=True))

    @cached_property
    def _pooled(self) -> Deviance:
        *sums, df = np.array(self._deviances).T
        return Deviance._make([*sums, df.min()]).widened(self._criteria).pooled(self._binned.shared)

    @cached_property
    def pooled(self) -> Classwise:
        criteria, n = self._criteria, self._cases.top.tally.n
        alpha = _POOLED_SHARE * criteria.alpha
        unit = pooled_unit(np.array([found.observed for found in self._judged]), n)
        gap = self._pooled.root(alpha, unit)
        tolerance = math.fsum(found.tolerance for found in self._judged) / len(self._judged)
        pvalue = min(2 * self._families * float(self._pooled.pvalue), 1.0)
        is_detected = pvalue < criteria.alpha
        verdict, rows_needed = verdict_on(gap, tolerance, is_detected), None
        grade = Grade.of(verdict, is_detected)
        if criteria.outcomes_in_doubt:
            grade, verdict = Grade.IN_DOUBT, Verdict.INCONCLUSIVE
        elif verdict is Verdict.INCONCLUSIVE and tolerance:
            growth = self._pooled.growth_needed(
                tolerance / unit, alpha / 2, is_sound=not is_detected
            )
            rows_needed = round_up(n * growth)
        error = bound_classwise(self._binned, self._levels, n, alpha)
        return Classwise(grade, verdict, gap, tolerance, error, pvalue, rows_needed)

    @cached_property
    def _design(self) -> ClassDesign:
        top = Residuals(self._cases.top.tally).whole
        units = np.array(self._units) / top.unit.item()
        return ClassDesign(self._cases.labels, units, self._binned.shared, self._pooled.df)

    def with_classes(
        self, found: Slice, sums: Floats | None, top: Residuals, criteria: Criteria, family: int
    ) -> Slice:
        """Extend the judgement of a slice's `top` label to all its classes."""
        found = _reworded(found)
        if found.grade is Grade.IN_DOUBT:
            return found
        if sums is None:
            # A tally of format 1 kept only the top label, which cannot clear a slice.
            return _joined(found, Verdict.INCONCLUSIVE, is_detected=False)
        classes = self._design.judge(
            sums, top.whole.unit.item() * criteria.design_effect, found.n, criteria, family
        )
        is_detected = classes.pvalue < criteria.alpha
        found = _joined(replace(found, classes=classes), classes.verdict, is_detected)
        whole = self.pooled
        is_worse = classes.gap.low * whole.tolerance > whole.gap.high * classes.tolerance
        is_new = whole.grade.severity < Grade.GAP_FOUND.severity
        return replace(found, differs=is_detected and (is_new or is_worse))


def _joined(top: _Judged, by_class: Verdict, is_detected: bool) -> _Judged:
    """Take the worse of the top label's verdict and the classes'."""
    verdict = Verdict.worst(top.verdict, by_class)
    classes = Grade.of(by_class, is_detected)
    # A gap of the top label that is within the tolerance is no reason for a worse verdict.
    faults = top.faults if top.stands_out or verdict is Verdict.CALIBRATED else ()
    if classes.severity > max(top.grade.severity, Grade.IN_DOUBT.severity):
        faults += (Fault.BY_CLASS,)
    needed = top.rows_needed if verdict is Verdict.INCONCLUSIVE else None
    grade = Grade.of(verdict, bool(faults))
    return replace(top, grade=grade, verdict=verdict, faults=faults, rows_needed=needed)


@dataclass(frozen=True, eq=False)
class ClassEvidence(Evidence):
    """The `verdict` is the worse of `top_label_verdict` and that of `classwise`.

    Scores and decompositions cover all classes. The gap, error, curves and tests are the top
    label's. `classes` lists the worst first.
    """

    top_label_verdict: Verdict
    classwise: Classwise
    classes: tuple[ClassJudgement, ...]

    @property
    def parts(self) -> tuple[Part, ...]:
        return *self.classes, *self.slices

    @property
    def top_label(self) -> "ClassEvidence":
        """The same evidence, under the top label's verdict alone."""
        faults = tuple(fault for fault in self.faults if fault is not Fault.BY_CLASS)
        return replace(self, verdict=self.top_label_verdict, faults=faults)


def gather_classes(
    cases: ClassCases, settings: Settings, slicings: Sequence[Sliced] = ()
) -> ClassEvidence:
    criteria, n_bins, binning = settings
    panel = ClassPanel(cases, criteria, 2 * (count_families(slicings) + 1))
    brier, log_loss = ClassSplit("brier"), ClassSplit("log_loss")
    murphy = ClassSplit("brier", n_bins, binning)
    for label, rows in zip(cases.labels, cases.each, strict=True):
        tally = tally_of(rows)
        panel.add(label, rows, tally)
        blocks = cut(tally)
        brier.add(blocks)
        log_loss.add(blocks)
        murphy.add(cut(tally, n_bins, binning))

    top = whole = _about_top_label(gather(cases.top, settings, slicings, panel.with_classes))
    classes, classwise = panel.worst_first(), panel.pooled
    scores = score_classes(cases, top.scores, [found.auc for found in classes], criteria)
    if top.grade is not Grade.IN_DOUBT or classwise.grade.severity > top.grade.severity:
        whole = _joined(top, classwise.verdict, classwise.pvalue < criteria.alpha)
        needed = max(top.rows_needed or 0, classwise.rows_needed or 0)
        is_open = needed and whole.verdict is Verdict.INCONCLUSIVE
        whole = replace(whole, rows_needed=needed if is_open else None)
    whole = replace(
        whole,
        scores=scores,
        decomposition=brier.of(scores.brier, top.n),
        log_loss_decomposition=log_loss.of(scores.log_loss, top.n),
        binned_decomposition=murphy.of(scores.brier, top.n),
    )
    return ClassEvidence(
        **vars(whole), top_label_verdict=top.verdict, classwise=classwise, classes=classes
    )


def _about_top_label(top: Evidence) -> Evidence:
    """Reword the faults and mark the curves, so that every view speaks of confidence."""
    binnings = tuple(replace(binned, curve=_marked(binned.curve)) for binned in top.binnings)
    return replace(
        _reworded(top),
        binnings=binnings,
        binned=binnings[top.binnings.index(top.binned)],
        curves={kind: _marked(curve) for kind, curve in top.curves.items()},
    )


def _reworded(found: _Judged) -> _Judged:
    faults = tuple(TOP_LABEL_FAULTS[fault] for fault in found.faults if fault in TOP_LABEL_FAULTS)
    if found.faults and not faults:
        faults = (Fault.UNEVEN,)
    return replace(found, faults=faults, curve=_marked(found.curve))


def _marked(curve: Curve) -> Curve:
    return replace(curve, top_label=True)


@dataclass(frozen=True, eq=False, repr=False)
class ClassAudit(Audit, ClassEvidence):
    """What `audit` returns for more than two classes.

    It has every attribute of an `Audit`. Its Brier score, log loss, AUC and decompositions cover
    all classes, while `gap`, `error`, the curves and the tests are the top label's. Each slice is
    judged on its top label and on all classes. One class can fail while the `verdict` passes; the
    `grade` then says so.

    Attributes
    ----------
    verdict : Verdict
        The worse of `top_label_verdict` and ``classwise.verdict``.
    top_label_verdict : Verdict
        The verdict on the probability of each row's likeliest class.
    classwise : Classwise
        The classes' pooled `gap`, held against the mean of their tolerances.
    classes : tuple of ClassJudgement
        A verdict for each class against the rest, the worst first. Each has its `label`.

    See Also
    --------
    Audit : The other attributes.

    Examples
    --------
    >>> from calibrant import audit, simulate_classes
    >>> model = simulate_classes(2_000, 3)
    >>> sorted(found.label for found in audit(model.outcome, model.forecast).classes)
    [0, 1, 2]
    """


def audit_classes(
    rows: Multiclass | Sums, settings: Settings, slicings: Sequence[Sliced], **checks: Any
) -> ClassAudit:
    cases = class_cases_of(rows) if isinstance(rows, Sums) else ClassCases.of(rows)
    evidence = replace(gather_classes(cases, settings, slicings), **checks).graded()
    return ClassAudit(
        **vars(evidence),
        headline=narrative.headline(evidence),
        summary=multiclass_narrative.summary(evidence),
        findings=multiclass_narrative.findings(evidence),
        next_step=narrative.next_step(evidence),
        questions=multiclass_narrative.questions(evidence),
        subject=rows.subject,
        left_out=rows.left_out,
        notes=rows.notes,
    )


def glance_at_classes(rows: Multiclass, criteria: Criteria) -> Glance:
    found = gather_classes(ClassCases.of(rows), Settings(criteria)).graded()
    return Glance(found, found.scores)

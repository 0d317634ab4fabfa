"""The audit of many classes: the top label in full, and then each class against the rest."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from calibrant.audits import multiclass_narrative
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
from calibrant.audits.slicing.slices import Sliced, count_families
from calibrant.core.arrays import Ints, row_blocks
from calibrant.core.result import Result
from calibrant.data.labels import Label
from calibrant.data.sample import Sample
from calibrant.kinds.multiclass import Multiclass
from calibrant.stats.calibration_error import (
    CalibrationError,
    PooledGaps,
    bound_classwise,
    growth_needed,
)
from calibrant.stats.cells import CellTally, merged, tally_of
from calibrant.stats.curves import Curve, fine_starts, natural_axis
from calibrant.stats.decomposition import ClassSplit, cut
from calibrant.stats.judgement import (
    TOP_LABEL_FAULTS,
    Fault,
    Judgement,
    judge,
    round_up,
    seriousness,
)
from calibrant.stats.partition import adaptive_starts, populous_starts
from calibrant.stats.regression import fit_slope
from calibrant.stats.residuals import Residuals
from calibrant.stats.scores import Totals, area_under_curve, mean_area
from calibrant.stats.verdict import USUAL_TOLERANCE, Verdict, default_tolerance
from calibrant.tally.sums import Sums

# The top label spends 4.5% on a wrong "miscalibrated", which leaves 0.5% for each side here.
_POOLED_ALPHA = 0.01
# A class's bins merge until they expect this many of both outcomes.
_LEAST_EXPECTED = 5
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


def score_classes(cases: ClassCases, top: Scores, areas: list[float]) -> Scores:
    """Score all classes together. Sharpness and smooth ECE stay those of the `top` label."""
    rows, true, totals = cases.losses
    rates = np.bincount(true, rows.weight)
    rates = rates / rates.sum()
    uncertainty = float(rates @ (1 - rates))
    skill = brier_skill(
        rows, rows.forecast, 2 * (1 - rates[true]) - uncertainty, totals.brier, uncertainty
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
class ClassJudgement(Judgement):
    """A judgement of one class's probability, over all cases. `events` are the class's own."""

    label: Label
    events: int
    tolerance: float
    auc: float


@dataclass(frozen=True)
class Classwise(Result):
    """The mean of the classes' errors, held against the mean of their tolerances."""

    verdict: Verdict
    error: CalibrationError
    tolerance: float
    rows_needed: int | None


class ClassPanel:
    """Judges the classes one at a time, so that only one class's rows are held at once."""

    def __init__(self, cases: ClassCases, tolerance: float | None, families: int) -> None:
        """Share the risk of a false finding with the other `families` of slices."""
        self._size = len(cases.labels)
        self._n = cases.top.tally.n
        self._rivals = families * self._size
        self._strictness = (tolerance or USUAL_TOLERANCE) / USUAL_TOLERANCE
        self._binned, self._levels = PooledGaps(cases.top.rows), PooledGaps(cases.top.rows)
        self._judged: list[ClassJudgement] = []

    def add(self, label: Label, rows: Sample, exact: CellTally) -> None:
        cells = fine_starts(exact, max(_ALL_CELLS // self._size, _FEWEST_CELLS))
        tally = merged(exact, cells)
        residuals = Residuals(tally)
        starts = _class_starts(residuals)
        gaps = residuals.binned(starts)
        edges = exact.forecast[cells[starts[1:]]]
        self._binned.add(gaps, rows, edges)
        self._levels.add(residuals.whole, rows, edges[:0])

        tolerance = self._strictness * default_tolerance(tally.base_rate, tally.n)
        found = judge(residuals, gaps, fit_slope(tally), tolerance, self._rivals)
        found = replace(found, curve=replace(found.curve, axis=natural_axis(tally)))
        events = tally.events if tally.moments is None else tally.moments[0, 1]
        self._judged.append(
            ClassJudgement(
                **vars(found),
                label=label,
                events=int(events.sum()),
                tolerance=tolerance,
                auc=area_under_curve(exact),
            )
        )

    def worst_first(self) -> tuple[ClassJudgement, ...]:
        return tuple(sorted(self._judged, key=seriousness, reverse=True))

    def pooled(self) -> Classwise:
        error = bound_classwise(self._binned, self._levels, self._n, _POOLED_ALPHA)
        tolerance = math.fsum(found.tolerance for found in self._judged) / self._size
        verdict = Verdict.of(error.low, error.high, tolerance)
        rows_needed = None
        if verdict is Verdict.INCONCLUSIVE:
            growth = growth_needed(self._binned.gaps, tolerance, _POOLED_ALPHA)
            rows_needed = round_up(self._n * growth)
        return Classwise(verdict, error, tolerance, rows_needed)


def _class_starts(residuals: Residuals) -> Ints:
    """Merge the bins in which a class is too rare to add anything but noise.

    Forecasts near 0 and near 1 expect no surprises, yet must stay apart: their gaps would cancel.
    """
    gaps = residuals.binned(adaptive_starts(residuals))
    likely = gaps.starts[gaps.predicted > gaps.weight / 2]
    return np.union1d(populous_starts(gaps, _LEAST_EXPECTED), likely[:1])


@dataclass(frozen=True, eq=False)
class ClassEvidence(Evidence):
    """The `verdict` is the worse of `top_label_verdict` and that of `classwise`.

    Scores and decompositions cover all classes. The error, curves, tests and slices are the top
    label's. `classes` lists the worst first.
    """

    top_label_verdict: Verdict
    classwise: Classwise
    classes: tuple[ClassJudgement, ...]

    @property
    def top_label(self) -> "ClassEvidence":
        """The same evidence, under the top label's verdict alone."""
        return replace(self, verdict=self.top_label_verdict)


def gather_classes(
    cases: ClassCases, settings: Settings, slicings: Sequence[Sliced] = ()
) -> ClassEvidence:
    tolerance, n_bins, binning = settings
    top = gather(cases.top, settings, slicings, other_families=1)
    panel = ClassPanel(cases, tolerance, count_families(slicings) + 1)
    brier, log_loss = ClassSplit("brier"), ClassSplit("log_loss")
    murphy = ClassSplit("brier", n_bins, binning)
    for label, rows in zip(cases.labels, cases.each, strict=True):
        tally = tally_of(rows)
        panel.add(label, rows, tally)
        blocks = cut(tally)
        brier.add(blocks)
        log_loss.add(blocks)
        murphy.add(cut(tally, n_bins, binning))

    classes, classwise = panel.worst_first(), panel.pooled()
    scores = score_classes(cases, top.scores, [found.auc for found in classes])
    verdict = Verdict.worst(top.verdict, classwise.verdict)
    needed = max(top.rows_needed or 0, classwise.rows_needed or 0)
    whole = replace(
        _about_top_label(top),
        verdict=verdict,
        rows_needed=needed if verdict is Verdict.INCONCLUSIVE else None,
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
        slices=tuple(map(_reworded, top.slices)),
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
    all classes, while `error`, the curves, the tests and `slices` are the top label's. One class
    can fail while the `verdict` passes; the headline then says so.

    Attributes
    ----------
    verdict : Verdict
        The worse of `top_label_verdict` and ``classwise.verdict``.
    top_label_verdict : Verdict
        The verdict on the probability of each row's likeliest class.
    classwise : Classwise
        The mean of the classes' errors, held against the mean of their tolerances.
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
    evidence = replace(gather_classes(cases, settings, slicings), **checks)
    return ClassAudit(
        **vars(evidence),
        headline=multiclass_narrative.headline(evidence),
        summary=multiclass_narrative.summary(evidence),
        findings=multiclass_narrative.findings(evidence),
        next_step=multiclass_narrative.next_step(evidence),
        questions=multiclass_narrative.questions(evidence),
        subject=rows.subject,
        left_out=rows.left_out,
        notes=rows.notes,
    )


def glance_at_classes(rows: Multiclass, tolerance: float | None) -> Glance:
    found = gather_classes(ClassCases.of(rows), Settings(tolerance))
    by_class = found.classwise.error.low > 0 or any(each.stands_out for each in found.classes)
    return Glance(found, found.gap_detected or by_class, found.tolerance, found.scores)

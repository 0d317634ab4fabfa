"""What an audit of many classes measures: the top label in full, and then each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from calibrant.audits.cases import ClassCases, Sliced
from calibrant.audits.classes import ClassJudgement, ClassPanel, Classwise
from calibrant.audits.evidence import Evidence, Settings, gather
from calibrant.audits.judgement import TOP_LABEL_FAULTS, Fault, Judgement
from calibrant.audits.scores import score_classes
from calibrant.audits.slicing.slices import count_families
from calibrant.stats.cells import tally_of
from calibrant.stats.curves import Curve
from calibrant.stats.decomposition import ClassSplit, cut
from calibrant.stats.verdict import Verdict

_Judged = TypeVar("_Judged", bound=Judgement)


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

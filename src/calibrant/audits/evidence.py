"""Everything that an audit measures, before any of it is put into words."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from calibrant.audits.binnings import Binned, sweep_bins
from calibrant.audits.cases import Cases, Sliced
from calibrant.audits.judgement import Judgement, judge
from calibrant.audits.leakage import PolicyCheck
from calibrant.audits.scores import Scores, score
from calibrant.audits.slicing.groupings import SliceKind
from calibrant.audits.slicing.slices import Slice, count_families, judge_slices
from calibrant.audits.split import Split
from calibrant.core.result import Approximation
from calibrant.decisions.checks import Check
from calibrant.stats.bins import Binning
from calibrant.stats.calibration_error import verdict_bins
from calibrant.stats.curves import Curve, curve_of, natural_axis
from calibrant.stats.decomposition import Decomposition, split_score, split_totals
from calibrant.stats.hypothesis_tests import CalibrationTest, hosmer_lemeshow, kuiper, spiegelhalter
from calibrant.stats.regression import CalibrationLine, fit_line
from calibrant.stats.residuals import Residuals
from calibrant.stats.verdict import default_tolerance


@dataclass(frozen=True, eq=False)
class Evidence(Judgement):
    """The judgement of the whole sample, and all that stands behind it.

    `effective_n` is how many independent, equally weighted cases the rows are worth. `binned` is
    the entry of `binnings` with the bins asked for, which Murphy's decomposition uses too.
    """

    tolerance: float
    effective_n: float
    scores: Scores
    line: CalibrationLine
    tests: dict[str, CalibrationTest]
    decomposition: Decomposition
    log_loss_decomposition: Decomposition
    binned_decomposition: Decomposition
    binned: Binned
    binnings: tuple[Binned, ...]
    curves: dict[str, Curve]
    slices: tuple[Slice, ...]
    _: KW_ONLY
    decision: Check | None = None
    split: Split | None = None
    policy: PolicyCheck | None = None
    approximation: Approximation | None = None

    def slices_of(self, kind: SliceKind) -> list[Slice]:
        return [found for found in self.slices if found.kind == kind]


class Settings(NamedTuple):
    """The tolerance, unless it is the default, and the bins of the reported ECE."""

    tolerance: float | None = None
    n_bins: int = 15
    binning: Binning = "width"


class Glance(NamedTuple):
    """What an audit would conclude, without its words, curves and slices."""

    judgement: Judgement
    gap_detected: bool
    tolerance: float
    scores: Scores


def gather(
    cases: Cases, settings: Settings, slicings: Sequence[Sliced] = (), other_families: int = 0
) -> Evidence:
    """Slices share the risk of a false finding with so many `other_families` of claims."""
    tally, totals = cases.tally, cases.totals
    tolerance, n_bins, binning = settings
    families = count_families(slicings) + other_families
    residuals = Residuals(tally)
    gaps = verdict_bins(residuals)
    tolerance = tolerance or default_tolerance(tally.base_rate, tally.n)
    line = fit_line(residuals)
    axis = natural_axis(tally)
    whole = judge(residuals, gaps, line.slope, tolerance, axis=axis)
    brier_split, log_loss_split = split_totals(tally, totals)
    tests = kuiper(residuals, gaps), spiegelhalter(residuals), hosmer_lemeshow(residuals)
    binnings = sweep_bins(residuals, n_bins, tolerance)
    return Evidence(
        **vars(whole),
        tolerance=tolerance,
        effective_n=float(gaps.effective_sample_size.sum()),
        scores=score(cases),
        line=line,
        tests={test.method: test for test in tests},
        decomposition=brier_split,
        log_loss_decomposition=log_loss_split,
        binned_decomposition=split_score(tally, totals.brier, "brier", n_bins, binning),
        binned=next(b for b in binnings if (b.n_bins, b.binning) == (n_bins, binning)),
        binnings=binnings,
        curves={
            "isotonic": curve_of("isotonic", residuals, gaps, axis),
            "smooth": curve_of("smooth", residuals, gaps, axis),
            "cumulative": curve_of("cumulative", residuals, gaps, axis),
        },
        slices=judge_slices(slicings, tolerance, axis, families),
    )

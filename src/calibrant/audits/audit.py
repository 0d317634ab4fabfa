"""The way into an audit: check the arguments, choose the rows, and judge one event or many."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from calibrant.audits.binary import Audit, audit_event, glance_at_event
from calibrant.audits.evidence import MAX_REPORT_BINS, Glance, Settings
from calibrant.audits.leakage import check_policy, check_tallied_policy, split_rows
from calibrant.audits.multiclass import audit_classes, glance_at_classes
from calibrant.audits.slicing.groupings import checked_ranges, group_by, group_by_time
from calibrant.audits.slicing.slices import Sliced, slicings_of
from calibrant.core.arrays import Column
from calibrant.core.errors import InputError, require_choice
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.forecasts import Scale
from calibrant.data.frames import Columns
from calibrant.data.groups import case_notes
from calibrant.data.labels import Labels
from calibrant.data.times import Unit, require_time
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.objective import (
    check_rule,
    plan_cells,
    read_objective,
)
from calibrant.doubts.detection import find_signs
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.fitted import Fitted
from calibrant.policy.policy import FittedCalibrator, Policy
from calibrant.sources.source import Data, open_source
from calibrant.stats.bins import Binning, require_bins
from calibrant.stats.criteria import Criteria
from calibrant.tally.plan import Plan
from calibrant.tally.sums import Sums
from calibrant.tally.tally import Tally, read_or_sum


class Auditor(NamedTuple):
    audit: Callable[..., Audit]
    glance: Callable[..., Glance]


AUDITORS = {
    Binary.kind: Auditor(audit_event, glance_at_event),
    Multiclass.kind: Auditor(audit_classes, glance_at_classes),
}


def audit(
    y_true: Columns | Tally,
    y_prob: Columns | None = None,
    *,
    data: Data = None,
    by: Columns | None = None,
    ranges: Sequence[str] | None = None,
    time: Column | None = None,
    every: Unit | float | None = None,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    split: Column | None = None,
    evaluate: object = None,
    tolerance: float | None = None,
    confidence: float = 0.95,
    independent: bool = False,
    costs: Costs | ClassCosts | Column | None = None,
    capacity: float | None = None,
    min_accuracy: float | None = None,
    odds: float | Column | None = None,
    kelly: float | None = None,
    ids: Column | None = None,
    positive: object = None,
    classes: Labels = None,
    policy: Policy | FittedCalibrator | None = None,
    scale: Scale | None = None,
    n_bins: int = 15,
    binning: Binning = "width",
) -> Audit:
    """Judge whether probabilities mean what they say.

    The verdict is a test of equivalence: an interval for the gap is held against a tolerance that
    tightens toward 0 and 1::

        tolerance(p) = k * sqrt(p * (1 - p))        k = 0.05, or less for a rare outcome

    It is "calibrated" if the interval lies wholly below, "miscalibrated" if it lies wholly above or
    some range of forecasts is surely far off, and else "inconclusive". Groups, periods and classes
    are judged too, corrected for how many there are, and `grade` is the worst of them all.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes), or Tally
        What happened: a label for each row, or one-hot rows. A `Tally` takes the place of all the
        arguments that describe rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
        The forecast of the event, or a column for each class. Two columns are one event.
    data : data frame or dict of columns, default=None
        A pandas, polars, Arrow or Spark frame. With it, any column may be given by name, and the
        columns of classes by a list of names. A long lazy frame is streamed.
    by : array-like, data frame, dict of columns or names in `data`, default=None
        Columns whose groups each get a verdict.
    ranges : sequence of str, default=None
        Those of the `by` columns that are measurements, to be cut into ranges. All others are then
        codes, each a group of its own. By default that is guessed, and `notes` says how.
    time : array-like of shape (n_samples,), default=None
        Dates or numbers whose periods each get a verdict.
    every : str or float, default=None
        The length of a period: "hour", "day", "week", "month", "quarter", "year", "decade" or, for
        numbers, a number. By default it is chosen from `time`.
    cluster : array-like, data frame or dict of columns, default=None
        Rows that agree in these columns may depend on each other, as one customer's do.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    split : array-like of shape (n_samples,), default=None
        Tells fitting rows from evaluation rows. Only the latter are audited, if there are any.
    evaluate : label, default=None
        The value of `split` that marks evaluation rows, unless it is a usual one such as "test".
    tolerance : float, default=None
        The largest mean gap that does not matter, such as 0.05 for 5 points; 0 tests for any gap.
        By default it is 2.5 points at 50%, and tightens toward 0 and 1.
    confidence : float, default=0.95
        The confidence level of every interval and claim, from 0.8 to 0.999.
    independent : bool, default=False
        Declare that the rows are independent and their outcomes all observed. By default they are
        checked for repeated events, duplicates, shared shocks and filled-in outcomes, and a claim
        that would not survive those is withheld.
    costs : Costs, ClassCosts or array-like, default=None
        What outcomes cost. This and the next five describe a rule, as in `decide`, which questions
        9 and 10 then check.
    capacity : float, default=None
        The share of the cases to act on, the highest first.
    min_accuracy : float, default=None
        The accuracy that the answered cases must reach.
    odds : float or array-like of shape (n_samples,), default=None
        Decimal odds at which to bet on the event.
    kelly : float, default=None
        The fraction of Kelly's stake to bet. By default, all of it.
    ids : array-like of shape (n_samples,), default=None
        What to hash, to split the ties at the edge of `capacity`.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.
    policy : Policy or fitted calibrator, default=None
        Its calibrated probabilities are audited, and question 1 fails if it was fitted on these
        rows.
    scale : {"probability", "logit"}, default=None
        What `y_prob` holds. By default, the policy's own scale, or else probabilities.
    n_bins : int, default=15
        The number of bins for the reported ECE, at most 200. The verdict does not depend on them.
    binning : {"width", "mass"}, default="width"
        Bins of equal width, or of equal weight. Tied forecasts always share a bin.

    Returns
    -------
    audit : Audit
        The grade, its evidence and its words. With more than two columns, a `ClassAudit`.

    See Also
    --------
    fit : Correct the probabilities.
    compare : Judge several models on the same rows.
    report : Write the audit as a web page.

    References
    ----------
    Schuirmann (1987). A comparison of the two one-sided tests procedure and the power approach for
        assessing the equivalence of average bioavailability. Journal of Pharmacokinetics and
        Biopharmaceutics 15.

    Examples
    --------
    >>> from calibrant import simulate
    >>> model = simulate(5_000, confidence=1.7)
    >>> audit(model.outcome, model.forecast).headline
    'These probabilities cannot be trusted: they are too confident.'
    """
    fitted = None if policy is None else _calibrator_of(policy, scale)
    stated_scale = fitted.scale if fitted else "probability" if scale is None else scale
    if fitted is None:
        require_choice("scale", stated_scale, ("probability", "logit"))
    require_bins(n_bins, binning, MAX_REPORT_BINS)
    criteria = Criteria.checked(tolerance, confidence)
    require_time(time, every)
    if evaluate is not None and split is None:
        raise InputError("evaluate names a label of the split column, so it needs that column too.")
    arguments = Arguments(
        y_true,
        y_prob,
        by=by,
        time=time,
        cluster=cluster,
        sample_weight=sample_weight,
        count=count,
        positive=positive,
        classes=classes,
        scale=stated_scale,
        split=split,
    )
    objective = read_objective(costs, capacity, min_accuracy, odds, kelly, ids)
    arguments = objective.reading(arguments) if objective else arguments
    arguments = fitted.reading(arguments) if fitted else arguments
    plan = plan_cells(
        Plan(arguments, every=every, fitted=fitted, sketch=fitted is not None), objective
    )
    source = open_source(data, arguments)
    rows, checks = read_or_sum(plan, source), dict[str, object]()
    if not isinstance(rows, Sums):
        rows, checks = _held_out(rows, fitted, evaluate)
    signs = find_signs(rows, source, arguments, independent)
    criteria = signs.allowed_for(criteria)
    decision = objective and check_rule(objective, rows, plan, source, criteria, signs.cliff)
    if isinstance(rows, Sums):
        slicings = list(slicings_of(rows, checked_ranges(ranges, rows.form.by)))
        checks = {"policy": fitted and check_tallied_policy(fitted, rows)}
        checks["approximation"] = rows.approximation
    else:
        slicings = [_sliced(rows, checked_ranges(ranges, rows.groups), every)]
    cuts = [cut for sliced in slicings for cut in sliced.groupings]
    notes = [cut.note for cut in cuts if cut.note]
    notes += [note for cut in cuts for note in case_notes(cut.name, cut.values)]
    rows = replace(rows, notes=(*rows.notes, *notes))
    checks |= {"decision": decision, **signs._asdict()}
    return AUDITORS[rows.kind].audit(rows, Settings(criteria, n_bins, binning), slicings, **checks)


def _held_out(
    stated: Dataset, fitted: Fitted | None, evaluate: object
) -> tuple[Dataset, dict[str, object]]:
    """Give the rows to audit as probabilities, and check their split and their policy."""
    roles = None
    if "split" in stated.extra:
        roles, audited = split_rows(stated, evaluate)
        stated = stated.without(~audited, "not marked for evaluation")
    rows = fitted.calibrate(stated) if fitted else stated.as_probabilities()
    return rows, {"split": roles, "policy": check_policy(fitted, stated) if fitted else None}


def _sliced(rows: Dataset, ranges: list[str] | None, every: Unit | float | None) -> Sliced:
    groups = rows.groups.items()
    cuts = [cut for name, coded in groups for cut in group_by(name, coded, rows.count, ranges)]
    if rows.time is not None:
        cuts.append(group_by_time(rows.names.time, rows.time, every, rows.count))
    return Sliced.of(rows, cuts)


def _calibrator_of(policy: Policy | FittedCalibrator, scale: Scale | None) -> Fitted:
    policy = policy if isinstance(policy, Policy) else Policy(policy)
    if policy.calibrator is None:
        raise InputError(
            "This policy has only a rule, so there is no calibrator to audit. Drop it."
        )
    fitted: Fitted = policy.fitted_for(len(policy.columns))
    if scale not in (None, fitted.scale):
        raise InputError(
            f"The policy was fitted on the {fitted.scale} scale, but scale is {scale!r}. "
            "Give the kind of forecast that it was fitted on."
        )
    return fitted

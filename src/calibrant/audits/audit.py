"""The way into an audit: check the arguments, choose the rows, and judge one event or many."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from calibrant.audits.binary import Audit, audit_event, glance_at_event
from calibrant.audits.evidence import MAX_REPORT_BINS, Glance, Settings
from calibrant.audits.leakage import check_policy, check_tallied_policy, split_rows
from calibrant.audits.multiclass import audit_classes, glance_at_classes
from calibrant.audits.slicing.groupings import checked_ranges, group_by, group_by_time
from calibrant.audits.slicing.slices import Sliced, slicings_of
from calibrant.core.arrays import Column
from calibrant.core.errors import InputError, checked_tolerance, require_choice
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.forecasts import Scale
from calibrant.data.frames import Columns
from calibrant.data.groups import case_notes
from calibrant.data.labels import Labels
from calibrant.data.times import Unit, require_time
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.objective import (
    Objective,
    check_objective,
    check_on_tally,
    plan_cells,
    read_objective,
)
from calibrant.kinds.binary import Binary
from calibrant.kinds.multiclass import Multiclass
from calibrant.policy.fitted import Fitted
from calibrant.policy.policy import Policy
from calibrant.sources.source import Data, Source, open_source
from calibrant.stats.bins import Binning, require_bins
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
    costs: Costs | ClassCosts | Column | None = None,
    capacity: float | None = None,
    min_accuracy: float | None = None,
    odds: float | Column | None = None,
    kelly: float | None = None,
    ids: Column | None = None,
    positive: object = None,
    classes: Labels = None,
    policy: Any = None,
    scale: Scale | None = None,
    n_bins: int = 15,
    binning: Binning = "width",
) -> Audit:
    """Judge whether probabilities mean what they say.

    Parameters
    ----------
    y_true, y_prob
        What happened, and the forecast of the event (or two columns, the event's second). More
        columns are classes; the outcomes are then labels, column numbers or one-hot rows. A `Tally`
        takes the place of both.
    data
        A pandas, polars, Arrow or Spark frame. With it, any column may be given by name, and
        the columns of classes by a list of names. A long lazy frame is streamed.
    by
        Columns whose groups each get a verdict: a frame, a dict, one column, or names in `data`.
    ranges
        Those of the `by` columns that are measurements, to be cut into ranges. All others are then
        codes, each a group of its own. By default that is guessed, and `notes` says how.
    time, every
        Dates or numbers whose periods each get a verdict, and the length of a period.
    cluster
        Columns that mark rows which may depend on each other, such as one customer's.
    sample_weight, count
        Sampling weights, and the number of cases that each row stands for.
    split, evaluate
        A column that tells fitting rows from evaluation rows, and the label of the latter where
        it is not a usual one such as "test". Only the evaluation rows are audited.
    tolerance
        The largest mean gap that does not matter. By default 0.02, or a fifth of the rarer
        outcome's rate if that is less.
    costs, capacity, min_accuracy, odds, kelly, ids
        What a decision rule is for, as in `decide`. Questions 9 and 10 check that rule.
    positive
        The label of the event, where the labels do not make that clear.
    classes
        The label of each column of `y_prob`, where neither its name nor its number gives it.
    policy
        A `Policy` or a fitted calibrator. Its calibrated probabilities are audited, and question 1
        fails if these are the rows that it was fitted on.
    scale
        Whether `y_prob` holds probabilities, the default, or logits. A policy knows its own.
    n_bins, binning
        The bins for the reported ECE. The verdict does not depend on them.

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
    tolerance = checked_tolerance(tolerance)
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
    source, settings = open_source(data, arguments), Settings(tolerance, n_bins, binning)
    rows = read_or_sum(plan, source)
    if isinstance(rows, Sums):
        slicings = list(slicings_of(rows, checked_ranges(ranges, rows.form.by)))
        checks = _tallied_checks(rows, plan, source, objective, tolerance)
    else:
        rows, checks = _checked(rows, fitted, evaluate, objective, tolerance)
        slicings = [_sliced(rows, checked_ranges(ranges, rows.groups), every)]
    cuts = [cut for sliced in slicings for cut in sliced.groupings if cut.kind == "group"]
    notes = [cut.note for cut in cuts if cut.note]
    notes += [note for cut in cuts for note in case_notes(cut.name, cut.values)]
    rows = replace(rows, notes=(*rows.notes, *notes))
    return AUDITORS[rows.kind].audit(rows, settings, slicings, **checks)


def _checked(
    stated: Dataset,
    fitted: Fitted | None,
    evaluate: object,
    objective: Objective | None,
    tolerance: float | None,
) -> tuple[Dataset, dict[str, object]]:
    """Give the rows to audit as probabilities, and check their split, their policy and the rule."""
    roles = None
    if "split" in stated.extra:
        roles, audited = split_rows(stated, evaluate)
        stated = stated.without(~audited, "not marked for evaluation")
    rows = fitted.calibrate(stated) if fitted else stated.as_probabilities()
    return rows, {
        "split": roles,
        "policy": check_policy(fitted, stated) if fitted else None,
        "decision": check_objective(objective, rows, "probability", tolerance)
        if objective
        else None,
    }


def _tallied_checks(
    sums: Sums, plan: Plan, source: Source, objective: Objective | None, tolerance: float | None
) -> dict[str, object]:
    return {
        "policy": check_tallied_policy(plan.fitted, sums) if plan.fitted else None,
        "decision": check_on_tally(objective, sums, plan, source, tolerance) if objective else None,
        "approximation": sums.approximation,
    }


def _sliced(rows: Dataset, ranges: list[str] | None, every: Unit | float | None) -> Sliced:
    groups = rows.groups.items()
    cuts = [cut for name, coded in groups for cut in group_by(name, coded, rows.count, ranges)]
    if rows.time is not None:
        cuts.append(group_by_time(rows.names.time, rows.time, every, rows.count))
    return Sliced.of(rows.target, cuts)


def _calibrator_of(policy: Any, scale: Scale | None) -> Fitted:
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

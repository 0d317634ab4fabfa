"""The way into an audit: check the arguments, choose the rows, and judge one event or many."""

from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.audits.binary import Audit, binary_audit
from calibrant.audits.binnings import MAX_REPORT_BINS
from calibrant.audits.class_evidence import gather_classes
from calibrant.audits.evidence import gather
from calibrant.audits.groupings import group_by
from calibrant.audits.leakage import check_policy
from calibrant.audits.multiclass import class_audit
from calibrant.audits.periods import Unit, as_times, group_by_time
from calibrant.audits.slices import count_families
from calibrant.audits.split import split_rows
from calibrant.audits.stated import (
    named_classes,
    names_of,
    require_same_classes,
    stated_rows,
    subject_of,
)
from calibrant.core.arrays import Column, as_vector, require_same_index
from calibrant.core.bins import Binning, require_bins
from calibrant.core.class_sample import (
    ClassSample,
    ClassScale,
    Labels,
    class_rows,
    event_of,
    has_classes,
    reduced,
)
from calibrant.core.errors import InputError
from calibrant.core.frames import column_names, column_of, columns_of, matrix_of, name_of
from calibrant.core.left_out import LeftOut, weightless
from calibrant.core.sample import Sample
from calibrant.core.validate import Scale, all_rows, require_choice, require_fraction
from calibrant.decisions.choosing import check_goal
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.goal import read_goal
from calibrant.maps import Fitted
from calibrant.policy import Policy


def audit(
    y_true: Column,
    y_prob: Column,
    *,
    data: Any = None,
    by: Any = None,
    time: Column = None,
    every: Unit | float | None = None,
    cluster: Any = None,
    sample_weight: Column = None,
    count: Column = None,
    split: Column = None,
    evaluate: object = None,
    tolerance: float | None = None,
    costs: Costs | ClassCosts | Column = None,
    capacity: float | None = None,
    min_accuracy: float | None = None,
    odds: float | Column = None,
    kelly: float | None = None,
    ids: Column = None,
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
        columns are classes; the outcomes are then labels, column numbers or one-hot rows.
    data
        A pandas, polars or Arrow frame. With it, any column may be given by name, and
        the columns of classes by a list of names.
    by
        Columns whose groups each get a verdict: a frame, a dict, one column, or names in `data`.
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
    if fitted is None:
        require_choice("scale", "probability" if scale is None else scale, ("probability", "logit"))
    require_bins(n_bins, binning, MAX_REPORT_BINS)
    tolerance = None if tolerance is None else require_fraction("tolerance", tolerance)
    goal = read_goal(data, costs, capacity, min_accuracy, odds, kelly, ids)
    if every is not None and time is None:
        raise InputError("every sets the length of a period, so it needs a time column too.")
    if evaluate is not None and split is None:
        raise InputError("evaluate names a label of the split column, so it needs that column too.")

    named = {"y_true": y_true, "y_prob": y_prob}
    given = {name: matrix_of(data, column, name) for name, column in named.items()}
    subject = subject_of(*names_of(y_true, y_prob, given), calibrated=fitted is not None)
    time_name, split_name = name_of(time, "time"), name_of(split, "split")
    given |= {"sample_weight": column_of(data, sample_weight), "count": column_of(data, count)}
    time, split = column_of(data, time), column_of(data, split)
    groups, clusters = columns_of(data, by, "by"), columns_of(data, cluster, "cluster")
    further = {"time": time, "split": split} | (goal.columns if goal else {})
    require_same_index(groups | clusters | given | further)

    whole: Sample | ClassSample
    if fitted is None:
        whole = _as_given(given, clusters, classes, positive, scale == "logit")
    else:
        if classes is None and not column_names(given["y_prob"]):
            classes = named_classes(fitted)
        stated = stated_rows(given, clusters, classes, positive, fitted.scale)
        require_same_classes(fitted, stated)
        unlisted = [name for name in fitted.by if name not in groups and data is not None]
        known = groups | {name: column_of(data, name) for name in unlisted}
        whole = stated.given(fitted.transform(stated.forecast, known))
    sample = event_of(whole)
    size = len(sample.outcome)
    left_out = weightless(sample)
    rows = np.arange(size) if sample.weight is None else np.flatnonzero(sample.weight)
    roles = None
    if split is not None:
        labels = as_vector(split, split_name, size)[rows]
        roles, audited = split_rows(split_name, labels, evaluate, sample.take(rows))
        if not audited.all():
            left_out += (LeftOut(int((~audited).sum()), "not marked for evaluation"),)
        rows = rows[audited]

    kept = slice(None) if len(rows) == size else rows
    groupings = [
        cut for name in groups for cut in group_by(name, as_vector(groups[name], name, size)[kept])
    ]
    if time is not None:
        groupings.append(group_by_time(time_name, as_times(time, time_name, size)[kept], every))
    whole = whole.take(kept)
    check = None if fitted is None else check_policy(fitted, stated.take(kept))
    decision = None
    if goal is not None:
        decision = check_goal(goal.on_rows(kept, size), whole, "probability", tolerance)
    if isinstance(whole, ClassSample):
        of_classes = gather_classes(whole, groupings, roles, tolerance, n_bins, binning, decision)
        return class_audit(replace(of_classes, policy=check), subject, left_out)
    families = count_families(groupings)
    evidence = gather(whole, groupings, roles, tolerance, decision, n_bins, binning, families)
    return binary_audit(replace(evidence, policy=check), subject, left_out)


def _as_given(
    given: dict[str, Column], cluster: Any, classes: Labels, positive: object, logits: bool
) -> Sample | ClassSample:
    scale: ClassScale = "logit" if logits else "probability"
    if has_classes(given["y_true"], given["y_prob"], classes):
        return reduced(class_rows(**given, cluster=cluster, classes=classes, scale=scale), positive)
    return all_rows(**given, cluster=cluster, positive=positive, scale=scale)


def _calibrator_of(policy: Any, scale: Scale | None) -> Fitted:
    fitted = (policy if isinstance(policy, Policy) else Policy(policy)).calibrator
    if fitted is None:
        raise InputError(
            "This policy has only a rule, so there is no calibrator to audit. Drop it."
        )
    if fitted is None:
        raise InputError(
            "This policy holds only a rule, so it has no probabilities to audit. Leave it out."
        )
    if scale not in (None, fitted.scale):
        raise InputError(
            f"The policy was fitted on the {fitted.scale} scale, but scale is {scale!r}. "
            "Give the kind of forecast that it was fitted on."
        )
    return fitted

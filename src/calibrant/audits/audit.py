"""The way into an audit: check the arguments, choose the rows, and judge one event or many."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from calibrant.audits.binary import Audit, binary_audit
from calibrant.audits.binnings import MAX_REPORT_BINS
from calibrant.audits.cases import Cases, ClassCases, Sliced
from calibrant.audits.class_evidence import gather_classes
from calibrant.audits.evidence import gather
from calibrant.audits.leakage import check_policy, check_tallied_policy
from calibrant.audits.multiclass import class_audit
from calibrant.audits.slicing.groupings import Grouping, group_by, group_by_time
from calibrant.audits.split import split_rows
from calibrant.audits.tallied import cases_of, class_cases_of, slicings_of
from calibrant.core.arrays import Column, Ints, as_vector, require_same_index
from calibrant.core.errors import InputError, checked_tolerance, require_choice
from calibrant.core.result import LeftOut
from calibrant.data.class_sample import ClassSample, event_of
from calibrant.data.forecasts import Scale
from calibrant.data.frames import column_of, name_of
from calibrant.data.groups import encode_groups
from calibrant.data.labels import Labels
from calibrant.data.sample import weightless
from calibrant.data.times import Unit, as_times, require_time
from calibrant.decisions.choosing import check_goal
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.goal import Aims, Goal
from calibrant.decisions.streamed import check_tallied_goal, fixed_goal, for_goal
from calibrant.kinds.arguments import Arguments, Given
from calibrant.policy.fitted import Fitted
from calibrant.policy.policy import Policy
from calibrant.sources.source import UnstreamableError, opened
from calibrant.stats.bins import Binning, require_bins
from calibrant.tally.plan import Plan
from calibrant.tally.tally import is_tallied, sums_for


def audit(
    y_true: Column,
    y_prob: Column = None,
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
        columns are classes; the outcomes are then labels, column numbers or one-hot rows. A `Tally`
        takes the place of both.
    data
        A pandas, polars, Arrow or Spark frame. With it, any column may be given by name, and
        the columns of classes by a list of names. A long lazy frame is streamed.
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
        every=every,
        cluster=cluster,
        sample_weight=sample_weight,
        count=count,
        positive=positive,
        classes=classes,
        scale=stated_scale,
        fitted=fitted,
    )
    aims = Aims(costs, capacity, min_accuracy, odds, kelly, ids)
    data = opened(data, *arguments.columns, *aims.columns, split)
    settings = _Settings(tolerance, n_bins, binning)
    if not is_tallied(arguments, data):
        return _of_rows(arguments, data, aims.goal(data), split, evaluate, settings)
    if split is not None:
        raise UnstreamableError(
            "Telling fitting rows from evaluation rows needs all rows at once. "
            "Drop the split, and keep only the evaluation rows with a filter."
        )
    return _of_sums(arguments, data, fixed_goal(aims), settings)


class _Settings(NamedTuple):
    tolerance: float | None
    n_bins: int
    binning: Binning


def _of_rows(
    arguments: Arguments,
    data: Any,
    goal: Goal | None,
    split: Column,
    evaluate: object,
    settings: _Settings,
) -> Audit:
    given = arguments.given(data)
    split_name, split = name_of(split, "split"), column_of(data, split)
    require_same_index(given.everything | {"split": split} | (goal.columns if goal else {}))
    whole, stated = arguments.judged(given, data)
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
    groupings = _groupings(arguments, given, size, kept)
    whole, fitted = whole.take(kept), arguments.fitted
    goal = goal.on_rows(kept, size) if goal else None
    return _audit(
        ClassCases.of(whole) if isinstance(whole, ClassSample) else Cases.of(whole),
        [Sliced.of(event_of(whole), groupings)],
        settings,
        given.subject,
        left_out,
        split=roles,
        policy=check_policy(fitted, stated.take(kept)) if fitted and stated else None,
        decision=check_goal(goal, whole, "probability", settings.tolerance) if goal else None,
    )


def _groupings(arguments: Arguments, given: Given, size: int, kept: Ints | slice) -> list[Grouping]:
    groupings = [
        cut
        for name, column in given.groups.items()
        for cut in group_by(name, encode_groups(column, name, size).take(kept))
    ]
    if given.time is not None:
        name = name_of(arguments.time, "time")
        times = as_times(given.time, name, size)[kept]
        groupings.append(group_by_time(name, times, arguments.every))
    return groupings


def _of_sums(arguments: Arguments, data: Any, goal: Goal | None, settings: _Settings) -> Audit:
    fitted = arguments.fitted
    plan = for_goal(Plan(arguments, sketch=fitted is not None), goal)
    sums = sums_for(plan, data)
    return _audit(
        class_cases_of(sums) if sums.form.classes else cases_of(sums),
        list(slicings_of(sums)),
        settings,
        sums.subject,
        sums.left_out,
        policy=check_tallied_policy(fitted, sums) if fitted else None,
        decision=check_tallied_goal(goal, sums, plan, data, settings.tolerance) if goal else None,
        approximation=sums.approximation,
    )


def _audit(
    cases: Cases | ClassCases,
    slicings: list[Sliced],
    settings: _Settings,
    subject: str,
    left_out: tuple[LeftOut, ...],
    **checks: Any,
) -> Audit:
    tolerance, n_bins, binning = settings
    if isinstance(cases, ClassCases):
        of_classes = gather_classes(cases, tolerance, slicings, n_bins, binning)
        return class_audit(replace(of_classes, **checks), subject, left_out)
    evidence = gather(cases, tolerance, slicings, n_bins, binning)
    return binary_audit(replace(evidence, **checks), subject, left_out)


def _calibrator_of(policy: Any, scale: Scale | None) -> Fitted:
    fitted = (policy if isinstance(policy, Policy) else Policy(policy)).calibrator
    if fitted is None:
        raise InputError(
            "This policy has only a rule, so there is no calibrator to audit. Drop it."
        )
    if scale not in (None, fitted.scale):
        raise InputError(
            f"The policy was fitted on the {fitted.scale} scale, but scale is {scale!r}. "
            "Give the kind of forecast that it was fitted on."
        )
    return fitted

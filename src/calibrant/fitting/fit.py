"""The way into a fit: check the arguments, try the candidates, and keep the chosen one."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from calibrant.audits.deciding import Decision, decision_of
from calibrant.calibrators.cutting import require_groups
from calibrant.core.arrays import Column
from calibrant.core.class_sample import Labels
from calibrant.core.errors import InputError, counted
from calibrant.core.validate import Scale, require_choice, require_fraction
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.goal import Aims
from calibrant.fitting import narrative
from calibrant.fitting.folds import make_folds
from calibrant.fitting.groups import group_changes
from calibrant.fitting.inputs import forecast_names, of_test_rows, overlap_of, read_inputs
from calibrant.fitting.methods import candidates_for, fit_method, is_large, method_for, weighed
from calibrant.fitting.names import Method
from calibrant.fitting.result import Fit, Measured
from calibrant.fitting.rule import decide_with_fix
from calibrant.fitting.trials import Round, changes_by, cross_fit, run_trial, with_totals
from calibrant.maps.sketch import Overlap
from calibrant.maps.stated import require_same_classes
from calibrant.policy import Policy
from calibrant.streams.plan import Plan
from calibrant.streams.rules import check_tallied_goal
from calibrant.streams.sources import opened


def fit(
    y_true: Column,
    y_prob: Column = None,
    *,
    data: Any = None,
    method: Method = "auto",
    by: Any = None,
    costs: Costs | ClassCosts | Column = None,
    capacity: float | None = None,
    min_accuracy: float | None = None,
    odds: float | Column = None,
    kelly: float | None = None,
    ids: Column = None,
    time: Column = None,
    cluster: Any = None,
    sample_weight: Column = None,
    count: Column = None,
    test: Any = None,
    tolerance: float | None = None,
    positive: object = None,
    classes: Labels = None,
    scale: Scale = "probability",
) -> Fit:
    """Fit a calibrator, and measure what it gains on rows that it has not seen.

    The arguments not listed here are those of `audit`, and a `Tally` may stand for the rows.

    Parameters
    ----------
    method
        The calibrator to keep. Other candidates are scored beside it, but never replace it.
    by
        Columns whose groups get corrections of their own, as in `GroupCalibrator`.
    costs, capacity, min_accuracy, odds, kelly, ids
        What the policy's rule is for, as in `decide`. Without them it has no rule.
    time
        Dates or numbers. Each row is then scored by a fit on earlier rows only.
    cluster
        Columns that mark rows which may depend on each other. No fit is scored on its own clusters.
    test
        Other rows to prove the fix on: a frame with the columns named in `data`, or a pair
        `(y_true, y_prob)`, with their groups third if there is a `by`.
    scale
        Whether `y_prob` holds probabilities, logits or, as "score", any real numbers.

    Examples
    --------
    >>> from calibrant import simulate
    >>> model = simulate(5_000, confidence=2)
    >>> found = fit(model.outcome, model.forecast)
    >>> found.headline, found.gain.low > 0
    ('The fix helps.', True)
    """
    require_choice("method", method, get_args(Method))
    require_choice("scale", scale, get_args(Scale))
    tolerance = None if tolerance is None else require_fraction("tolerance", tolerance)
    if method == "none" and scale == "score":
        raise InputError("A raw score is not a probability, so it cannot be left alone.")
    plan = Plan(
        y_true, y_prob, by, time, None, cluster, sample_weight, count, positive, classes, scale
    )
    plan = replace(plan, as_stated=True, sketch=True, one_event="a fit", few_buckets=True)
    aims = Aims(costs, capacity, min_accuracy, odds, kelly, ids)
    data = opened(data, *plan.columns, *aims.columns)
    goal, read, other = read_inputs(plan, data, aims, test)
    rows, times, sums = read.rows, read.times, read.sums
    method, fitting = method_for(method, has_groups=bool(rows.by)), weighed(rows)
    if rows.by:
        require_groups(fitting)

    pieces, folds = make_folds(rows, times)
    if not folds:
        raise InputError(_too_few(time is not None, cluster is not None))
    methods, skipped = candidates_for(rows, method)
    fix, notes = fit_method(method, fitting)
    if sums is not None:
        fix = replace(fix, n=sums.sketch.rows if sums.sketch else sums.n, sketch=sums.sketch)
    needed = [name for name in methods if name != method and (other or name == "none")]
    others = {name: fit_method(name, fitting)[0] for name in needed}
    fitted = {name: others.get(name, fix) for name in methods if name in (method, *others)}

    tested = overlap = None
    if other is not None:
        require_same_classes(fix, other.rows)
        overlap = overlap_of(read, other)
        tested, _ = run_trial("test", other.rows, [Round(fitted, other.rows)], method, tolerance)
        tested = with_totals(tested, other.sums)
        if overlap is Overlap.FOUND:
            tested = replace(tested, after=replace(tested.after, verdict=None))
    scored, rounds = cross_fit(pieces, folds[-1:] if is_large(rows) else folds, methods)
    crossed, calibrated = run_trial(
        "folds" if time is None else "time", scored, rounds, method, tolerance
    )
    if sums is not None and goal is not None and goal.by_order:
        decision: Decision | None = decision_of(
            check_tallied_goal(goal, sums, plan, data, tolerance), "", ()
        )
    else:
        decision = decide_with_fix(goal, rows, scored, calibrated, tolerance) if goal else None
    measured = Measured(
        n=rows.design.n,
        method=method,
        classes=rows.classes,
        cross_fitted=with_totals(crossed, sums),
        test=tested,
        test_overlap=overlap,
        changes=changes_by(fix, fitted["none"], rows) if "none" in fitted else None,
        skipped=tuple(skipped),
        by=fix.by,
        groups=group_changes(fix, rows),
        decision=decision and replace(decision, subject=read.subject),
    )
    if times is not None and (undated := int(np.isnan(times).sum())):
        notes.append(
            f"With no time, {counted(undated, 'row')} served only to fit the saved policy."
        )
    return Fit(
        **vars(measured),
        policy=Policy(
            fix,
            decision.rule if decision else None,
            columns=forecast_names(plan, data),
            id_column=ids if isinstance(ids, str) else None,
        ),
        conclusion=narrative.conclude(measured.trial),
        headline=narrative.headline(measured),
        summary=narrative.summary(measured),
        findings=(*narrative.findings(measured), *notes),
        next_step=narrative.next_step(measured),
        subject=read.subject,
        left_out=read.left_out + (() if other is None else of_test_rows(other.left_out)),
        approximation=next(
            (
                each.sums.approximation
                for each in (read, other)
                if each and each.sums and each.sums.approximation
            ),
            None,
        ),
    )


def _too_few(timed: bool, clustered: bool) -> str:
    units = "times" if timed else "clusters" if clustered else "rows"
    both = ", and two clusters" * (timed and clustered)
    return (
        "A fit is scored on rows that it did not use, which takes at least two different "
        f"{units}{both}. Give more rows."
    )

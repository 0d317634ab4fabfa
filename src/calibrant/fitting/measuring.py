"""Fit the chosen method on all rows, and measure it and its rivals on rows they have not seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.calibrators.cutting import require_groups
from calibrant.core.errors import InputError, counted
from calibrant.decisions.decide import decision_of
from calibrant.decisions.streamed import check_tallied_goal
from calibrant.fitting.folds import make_folds
from calibrant.fitting.groups import group_changes
from calibrant.fitting.inputs import Inputs, Read, overlap_of, plan_for
from calibrant.fitting.methods import candidates_for, fit_method, is_large, method_for, weighed
from calibrant.fitting.names import Method
from calibrant.fitting.result import Measured, Trial
from calibrant.fitting.rule import decide_with_fix
from calibrant.fitting.trials import Round, changes_by, cross_fit, run_trial, with_totals
from calibrant.kinds.arguments import Arguments
from calibrant.kinds.stated import require_same_classes
from calibrant.policy.fitted import Fitted
from calibrant.policy.sketch import Overlap


def measure(
    inputs: Inputs, arguments: Arguments, data: Any, method: Method, tolerance: float | None
) -> tuple[Fitted, Measured, list[str]]:
    """Return the fix, its figures, and notes on how it was fitted."""
    read, test = inputs.fitting, inputs.test
    rows, sums, is_timed = read.rows, read.sums, arguments.time is not None
    method, fitting = method_for(method, has_groups=bool(rows.by)), weighed(rows)
    if rows.by:
        require_groups(fitting)
    pieces, folds = make_folds(rows, read.times)
    if not folds:
        raise InputError(_too_few(is_timed, arguments.cluster is not None))

    methods, skipped = candidates_for(rows, method)
    fix, notes = fit_method(method, fitting)
    if sums is not None:
        fix = replace(fix, n=sums.sketch.rows if sums.sketch else sums.n, sketch=sums.sketch)
    if read.times is not None and (undated := int(np.isnan(read.times).sum())):
        notes.append(
            f"With no time, {counted(undated, 'row')} served only to fit the saved policy."
        )
    # A rival needs a fit on all rows only to be tested. "none" also shows what the fix changes.
    fitted = {
        name: fix if name == method else fit_method(name, fitting)[0]
        for name in methods
        if test or name in (method, "none")
    }

    tested, overlap = _on_test(fitted, method, read, test, tolerance) if test else (None, None)
    scored, rounds = cross_fit(pieces, folds[-1:] if is_large(rows) else folds, methods)
    crossed, calibrated = run_trial(
        "time" if is_timed else "folds", scored, rounds, method, tolerance
    )
    decision = None
    if goal := inputs.goal:
        if sums is not None and goal.by_order:
            check = check_tallied_goal(goal, sums, plan_for(arguments), data, tolerance)
            decision = decision_of(check, read.subject, ())
        else:
            decision = decide_with_fix(goal, rows, scored, calibrated, tolerance)
            decision = replace(decision, subject=read.subject)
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
        decision=decision,
    )
    return fix, measured, notes


def _on_test(
    fitted: dict[Method, Fitted], chosen: Method, read: Read, test: Read, tolerance: float | None
) -> tuple[Trial, Overlap]:
    require_same_classes(fitted[chosen], test.rows)
    overlap = overlap_of(read, test)
    trial, _ = run_trial("test", test.rows, [Round(fitted, test.rows)], chosen, tolerance)
    if overlap is Overlap.FOUND:
        trial = replace(trial, after=replace(trial.after, verdict=None))
    return with_totals(trial, test.sums), overlap


def _too_few(timed: bool, clustered: bool) -> str:
    units = "times" if timed else "clusters" if clustered else "rows"
    both = ", and two clusters" * (timed and clustered)
    return (
        "A fit is scored on rows that it did not use, which takes at least two different "
        f"{units}{both}. Give more rows."
    )

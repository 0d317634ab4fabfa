"""Fit the chosen method on all rows, and measure it and its rivals on rows they have not seen."""

from dataclasses import replace

import numpy as np

from calibrant.calibrators.cutting import require_groups
from calibrant.calibrators.weights import discounted
from calibrant.core.errors import InputError, counted
from calibrant.data.classes import require_width
from calibrant.data.dataset import Dataset
from calibrant.fitting.folds import make_folds
from calibrant.fitting.groups import group_changes
from calibrant.fitting.inputs import Input, overlap_of
from calibrant.fitting.methods import candidates_for, fit_method, is_large, method_for
from calibrant.fitting.names import Method
from calibrant.fitting.result import Measured, Trial
from calibrant.fitting.trials import Round, changes_by, cross_fit, run_trial, with_totals
from calibrant.policy.fitted import Fitted
from calibrant.policy.sketch import Overlap


def measure(
    fitting: Input, test: Input | None, method: Method, tolerance: float | None
) -> tuple[Fitted, Measured, Dataset, list[str]]:
    """Return the fix, its figures, the cross-fitted rows, and notes on how it was fitted."""
    (rows, sums), is_timed = fitting, fitting.rows.time is not None
    method, weighed = method_for(method, has_groups=bool(rows.groups)), discounted(rows)
    if rows.groups:
        require_groups(weighed)
    pieces, folds = make_folds(rows)
    if not folds:
        raise InputError(_too_few(is_timed, rows.cluster is not None))
    methods, skipped = candidates_for(rows, method)
    fix, notes = fit_method(method, weighed)
    if sums is not None:
        fix = replace(fix, n=sums.sketch.rows if sums.sketch else sums.n, sketch=sums.sketch)
    if rows.time is not None and (undated := int(np.isnan(rows.time).sum())):
        notes.append(
            f"With no time, {counted(undated, 'row')} served only to fit the saved policy."
        )
    # A rival needs a fit on all rows only to be tested. "none" also shows what the fix changes.
    fitted = {
        name: fix if name == method else fit_method(name, weighed)[0]
        for name in methods
        if test or name in (method, "none")
    }

    tested, overlap = _on_test(fitted, method, fitting, test, tolerance) if test else (None, None)
    scored, rounds = cross_fit(pieces, folds[-1:] if is_large(rows) else folds, methods)
    crossed, calibrated = run_trial(
        "time" if is_timed else "folds", scored, rounds, method, tolerance
    )
    measured = Measured(
        n=rows.n,
        method=method,
        classes=rows.classes,
        cross_fitted=with_totals(crossed, sums),
        test=tested,
        test_overlap=overlap,
        changes=changes_by(fix, fitted["none"], rows) if "none" in fitted else None,
        skipped=tuple(skipped),
        by=fix.by,
        groups=group_changes(fix, rows),
        decision=None,
    )
    return fix, measured, scored.with_probabilities(calibrated), notes


def _on_test(
    fitted: dict[Method, Fitted],
    chosen: Method,
    fitting: Input,
    test: Input,
    tolerance: float | None,
) -> tuple[Trial, Overlap]:
    require_width(len(fitting.rows.classes) or 2, len(test.rows.classes) or 2)
    overlap = overlap_of(fitting, test)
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

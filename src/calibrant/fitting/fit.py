"""`fit`: fit a method on all rows, measure it on held-out ones, and put the result into words."""

from dataclasses import replace
from typing import get_args

import numpy as np

from calibrant.calibrators.folds import make_folds
from calibrant.calibrators.group import require_groups
from calibrant.calibrators.preprocessing import effectively_weighted
from calibrant.core.arrays import Array, Column, Floats, row_blocks
from calibrant.core.errors import InputError, counted, require_choice
from calibrant.core.result import LeftOut
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.forecasts import Scale
from calibrant.data.frames import Columns
from calibrant.data.groups import group_notes
from calibrant.data.labels import Labels
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.decide import decision_of
from calibrant.decisions.objective import check_rule, read_objective
from calibrant.doubts.detection import find_signs
from calibrant.doubts.signs import Signs
from calibrant.fitting import narrative
from calibrant.fitting.cross_validation import (
    FittedFold,
    candidates_for,
    cross_fit,
    evaluate,
    fit_method,
    method_for,
    with_totals,
)
from calibrant.fitting.inputs import Input, TestRows, overlap_of, plan_for, read_inputs
from calibrant.fitting.names import Method
from calibrant.fitting.result import Changes, Fit, GroupChange, Measured, Trial
from calibrant.policy.fitted import Fitted
from calibrant.policy.policy import Policy
from calibrant.policy.sketch import Overlap
from calibrant.sources.source import Data, open_source
from calibrant.stats.criteria import Criteria
from calibrant.tally.tally import Tally

_LISTED = 10


def fit(
    y_true: Columns | Tally,
    y_prob: Columns | None = None,
    *,
    data: Data = None,
    method: Method = "auto",
    by: Columns | None = None,
    costs: Costs | ClassCosts | Column | None = None,
    capacity: float | None = None,
    min_accuracy: float | None = None,
    odds: float | Column | None = None,
    kelly: float | None = None,
    ids: Column | None = None,
    time: Column | None = None,
    cluster: Columns | None = None,
    sample_weight: Column | None = None,
    count: Column | None = None,
    test: TestRows = None,
    tolerance: float | None = None,
    confidence: float = 0.95,
    independent: bool = False,
    positive: object = None,
    classes: Labels = None,
    scale: Scale = "probability",
) -> Fit:
    """Fit a calibrator, and measure what it gains on rows that it has not seen.

    The calibrator is fitted on all rows. Its gain is measured on `test` or else by cross-fitting
    in five folds, with a paired interval::

        gain = log loss of the forecasts as they are - log loss after the fix

    Where a log loss is infinite, the Brier score takes its place.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes), or Tally
        What happened: a label for each row, or one-hot rows. A `Tally` takes the place of all the
        arguments that describe rows.
    y_prob : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
        The forecast of the event, or a column for each class. Two columns are one event.
    data : data frame or dict of columns, default=None
        With it, any column may be given by name. A long lazy frame is streamed.
    method : str, default="auto"
        The calibrator to keep: "auto", "none", "platt", "temperature", "beta", "spline",
        "isotonic", "centred-isotonic", "venn-abers", "histogram", "bbq", "vector", "matrix" or
        "group". Other candidates are scored beside it, but never replace it.
    by : array-like, data frame, dict of columns or names in `data`, default=None
        Columns whose groups get corrections of their own, as in `GroupCalibrator`. The method must
        then be "auto" or "group".
    costs : Costs, ClassCosts or array-like, default=None
        What outcomes cost. This and the next five give the policy a rule, as in `decide`.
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
    time : array-like of shape (n_samples,), default=None
        Dates or numbers. Rows are then scored by fits on earlier ones, and the earliest not at all.
    cluster : array-like, data frame or dict of columns, default=None
        Rows that agree in these columns may depend on each other. No fold parts them.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights. Their scale does not matter, and a weight of 0 leaves the row out.
    count : array-like of shape (n_samples,), default=None
        The number of identical cases that each row stands for.
    test : data frame, dict of columns, tuple or Tally, default=None
        Other rows to prove the fix on: a frame with the columns named in `data`, or a pair
        `(y_true, y_prob)`, with their groups third if there is a `by`.
    tolerance : float, default=None
        The largest mean gap that does not matter, as in `audit`.
    confidence : float, default=0.95
        The confidence level of every interval and claim, from 0.8 to 0.999.
    independent : bool, default=False
        Declare that the rows are independent and their outcomes all observed, as in `audit`.
    positive : label, default=None
        The label of the event, where labels such as 0/1 or yes/no do not say. Not for many classes.
    classes : sequence of labels, default=None
        The class of each column of `y_prob`. By default their names say, or else the sorted labels.
    scale : {"probability", "logit", "score"}, default="probability"
        What `y_prob` holds. A score is any real number, and has no loss to gain on.

    Returns
    -------
    fit : Fit
        The policy to save, its gain, and the conclusion.

    See Also
    --------
    AutoCalibrator : The default method alone, as a scikit-learn estimator.
    audit : Check the policy on new rows.

    References
    ----------
    Stone (1974). Cross-validatory choice and assessment of statistical predictions. Journal of the
        Royal Statistical Society B 36.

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
    criteria = Criteria.checked(tolerance, confidence)
    if method == "none" and scale == "score":
        raise InputError("A raw score is not a probability, so it cannot be left alone.")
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
        scale=scale,
    )
    objective = read_objective(costs, capacity, min_accuracy, odds, kelly, ids)
    plan = plan_for(arguments, objective)
    source = open_source(data, plan.arguments)
    fitting, tested = read_inputs(plan, source, test)
    if objective:
        fitting.rows.require(objective.task)
    rows, given = fitting.rows, fitting.sums or fitting.rows
    signs = find_signs(given, source, plan.arguments, independent)
    criteria = signs.allowed_for(criteria)
    fix, measured, calibrated, notes = measure(fitting, tested, method, criteria, signs)
    is_withheld = narrative.is_withheld(measured)
    if is_withheld:
        unchanged, _ = fit_method("none", rows)
        fix, calibrated = replace(unchanged, n=fix.n, sketch=fix.sketch), unchanged.calibrate(rows)
    if objective:
        # A rule that only orders cases reads raw forecasts. The others read cross-fitted ones.
        read = given if objective.by_order else calibrated
        check = check_rule(objective, read, plan, source, criteria, signs.cliff)
        measured = replace(measured, decision=decision_of(check, given))
    left_out = tested.rows.left_out if tested else ()
    pooled = (each.sums.approximation for each in (fitting, tested) if each and each.sums)
    return Fit(
        **vars(measured),
        policy=Policy(
            fix,
            measured.decision.rule if measured.decision else None,
            columns=rows.names.columns,
            id_column=ids if isinstance(ids, str) else None,
        ),
        is_withheld=is_withheld,
        conclusion=narrative.conclude(measured.trial),
        headline=narrative.headline(measured),
        summary=narrative.summary(measured),
        findings=(*narrative.findings(measured), *notes),
        next_step=narrative.next_step(measured),
        subject=given.subject,
        left_out=(*rows.left_out, *(LeftOut(p.rows, f"of the test {p.reason}") for p in left_out)),
        notes=(*rows.notes, *group_notes(rows.groups)),
        approximation=next(filter(None, pooled), None),
    )


def measure(
    fitting: Input,
    test: Input | None,
    method: Method,
    criteria: Criteria,
    signs: Signs,
) -> tuple[Fitted, Measured, Dataset, list[str]]:
    """Return the fix, its figures, the cross-fitted rows, and notes on how it was fitted."""
    (rows, sums), is_timed = fitting, fitting.rows.time is not None
    method, weighted = method_for(method, has_groups=bool(rows.groups)), effectively_weighted(rows)
    if rows.groups:
        require_groups(rows)
    folds = make_folds(rows)
    if not folds.splits:
        raise InputError(_too_few(is_timed, rows.cluster is not None))
    methods, skipped = candidates_for(rows, method)
    fix, notes = fit_method(method, weighted)
    if sums is not None:
        fix = replace(fix, n=sums.sketch.rows if sums.sketch else sums.n, sketch=sums.sketch)
    if rows.time is not None and (undated := int(np.isnan(rows.time).sum())):
        notes.append(
            f"With no time, {counted(undated, 'row')} served only to fit the saved policy."
        )
    # A rival needs a fit on all rows only to be tested. "none" also shows what the fix changes.
    fitted = {
        name: fix if name == method else fit_method(name, weighted)[0]
        for name in methods
        if test or name in (method, "none")
    }

    tested, overlap = _on_test(fitted, method, fitting, test, criteria) if test else (None, None)
    scored, fitted_folds = cross_fit(folds, methods)
    cross_fitted, calibrated = evaluate(
        "time" if is_timed else "folds", scored, fitted_folds, method, criteria
    )
    measured = Measured(
        n=rows.n,
        method=method,
        classes=rows.classes,
        cross_fitted=with_totals(cross_fitted, sums),
        test=tested,
        test_overlap=overlap,
        changes=changes_by(fix, fitted["none"], rows) if "none" in fitted else None,
        skipped=tuple(skipped),
        by=fix.by,
        groups=group_changes(fix, rows),
        decision=None,
        **signs._asdict(),
    )
    return fix, measured, scored.with_probabilities(calibrated), notes


def _on_test(
    fitted: dict[Method, Fitted],
    chosen: Method,
    fitting: Input,
    test: Input,
    criteria: Criteria,
) -> tuple[Trial, Overlap]:
    trial, _ = evaluate("test", test.rows, [FittedFold(fitted, test.rows)], chosen, criteria)
    overlap = overlap_of(fitting, test)
    if overlap is Overlap.FOUND:
        trial = replace(trial, after=trial.after.unjudged())
    return with_totals(trial, test.sums), overlap


def _too_few(timed: bool, clustered: bool) -> str:
    units = "times" if timed else "clusters" if clustered else "rows"
    both = ", and two clusters" * (timed and clustered)
    return (
        "A fit is scored on rows that it did not use, which takes at least two different "
        f"{units}{both}. Give more rows."
    )


def group_changes(fitted: Fitted, rows: Dataset) -> tuple[GroupChange, ...]:
    """List the corrected groups whose forecasts move most, by size of move and of group."""
    if not (fix := fitted.groups):
        return ()
    weight = np.ones(len(rows.outcome)) if rows.weight is None else rows.weight
    pooled = replace(fitted, groups=None).transform(rows.forecast)
    move = fitted.transform(rows.forecast, rows.groups) - pooled
    ranked = []
    for correction, cell in zip(fix.corrections, fix.cells_of(rows.groups), strict=True):
        total, net, gross, cases = (
            np.bincount(cell + 1, values, len(correction.cells) + 1)[1:]
            for values in (weight, weight * move, weight * np.abs(move), rows.count)
        )
        importance = gross**2 / total
        for i in np.argsort(-importance)[:_LISTED]:
            groups = zip(correction.cuts, correction.cells[i], strict=True)
            where = " and ".join(fix.cuts[cut].describe(group) for cut, group in groups)
            moves = (float(each[i] / total[i]) for each in (gross, net))
            ranked.append((importance[i], GroupChange(where, int(cases[i]), *moves)))
    return tuple(change for _, change in sorted(ranked, key=lambda pair: -pair[0])[:_LISTED])


def changes_by(fix: Fitted, baseline: Fitted, rows: Dataset) -> Changes:
    (old, was), (new, now) = (_top(each, rows) for each in (baseline, fix))
    move = np.average(np.abs(new - old), weights=rows.weight)
    return Changes(float(move), rows.target.take(was != now).n)


def _top(calibrator: Fitted, rows: Dataset) -> tuple[Floats, Array]:
    """Return the chance of the event or of the top label, and the predicted class."""
    blocks = map(rows.take, row_blocks(rows.forecast.reshape(len(rows), -1)))
    found = [(part.target.forecast, part.predicted) for part in map(calibrator.calibrate, blocks)]
    probability, predicted = map(np.concatenate, zip(*found, strict=True))
    return probability, predicted

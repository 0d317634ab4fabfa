"""The way into a fit: check the arguments, measure the fix, and put the result into words."""

from typing import Any, get_args

from calibrant.core.arrays import Column
from calibrant.core.errors import InputError, checked_tolerance, require_choice
from calibrant.data.forecasts import Scale
from calibrant.data.labels import Labels
from calibrant.decisions.costs import ClassCosts, Costs
from calibrant.decisions.goal import Aims
from calibrant.fitting import narrative
from calibrant.fitting.inputs import forecast_names, read_inputs
from calibrant.fitting.measuring import measure
from calibrant.fitting.names import Method
from calibrant.fitting.result import Fit
from calibrant.kinds.arguments import Arguments
from calibrant.policy.policy import Policy
from calibrant.sources.source import opened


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
    tolerance = checked_tolerance(tolerance)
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
    aims = Aims(costs, capacity, min_accuracy, odds, kelly, ids)
    data = opened(data, *arguments.columns, *aims.columns)
    inputs = read_inputs(arguments, data, aims, test)
    fix, measured, notes = measure(inputs, arguments, data, method, tolerance)
    return Fit(
        **vars(measured),
        policy=Policy(
            fix,
            measured.decision.rule if measured.decision else None,
            columns=forecast_names(y_prob, data),
            id_column=ids if isinstance(ids, str) else None,
        ),
        conclusion=narrative.conclude(measured.trial),
        headline=narrative.headline(measured),
        summary=narrative.summary(measured),
        findings=(*narrative.findings(measured), *notes),
        next_step=narrative.next_step(measured),
        subject=inputs.fitting.subject,
        left_out=inputs.left_out,
        approximation=inputs.approximation,
    )

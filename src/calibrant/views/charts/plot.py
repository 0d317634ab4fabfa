"""A chart of any result.

Each chart is a function from a result to a plain Vega-Lite dict, listed in its module's `CHARTS`.
The report embeds those dicts as they are; only `plot` pays for importing Altair.
"""

import json
import re
from dataclasses import fields, replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, get_args

from calibrant.audits.binary import Audit
from calibrant.core.errors import InputError, require_choice
from calibrant.core.result import Result
from calibrant.decisions.decide import Decision
from calibrant.stats.curves import Axis, Curve
from calibrant.views.charts.audit import given
from calibrant.views.charts.decision import OPTIONS
from calibrant.views.charts.layers import Charts, Spec
from calibrant.views.charts.theme import CONFIG
from calibrant.views.registry import VIEWS, nearest

if TYPE_CHECKING:
    import altair as alt


def plot(
    result: Result, kind: str | None = None, *, axis: Axis | None = None
) -> "alt.LayerChart | alt.ConcatChart":
    """Draw a result as an Altair chart.

    The chart shows in a notebook, and saves as PNG, SVG or PDF with no browser or network.

    Parameters
    ----------
    result : Result
        Any result, such as `audit`, `compare`, `fit` or `decide` returns, or a part of one, such
        as a slice, a curve or a decomposition.
    kind : str, optional
        Which of the result's charts to draw; a wrong name lists them. By default its main one,
        which for an audit is the reliability diagram.
    axis : {"probability", "logit"}, optional
        The scale of both axes of a reliability diagram. By default, logits where most forecasts
        lie near 0 or 1. On any scale but the default, the histogram of forecasts is left out.

    Returns
    -------
    chart : altair.LayerChart or altair.ConcatChart
        A `ConcatChart` where there is a panel for each slice, class, model or stage.

    Raises
    ------
    InputError
        If `result` has no such chart, if it lacks what the chart needs (groups, say), or if
        `axis` is given for anything but a reliability diagram.

    See Also
    --------
    report : Write the main charts, with their tables and words, as one page.

    Examples
    --------
    >>> import calibrant as cal
    >>> model = cal.simulate(1_000, confidence=2)
    >>> audit = cal.audit(model.outcome, model.forecast)
    >>> cal.plot(audit).to_dict()["title"]["text"]
    ['What happened at each level of forecast']
    >>> chart = cal.plot(audit, "isotonic", axis="logit")
    >>> chart.save("isotonic.svg")  # doctest: +SKIP
    """
    import altair as alt

    spec = chart_of(result, kind)
    if axis is not None:
        require_choice("axis", axis, get_args(Axis))
        specs = {choice: chart_of(_on_axis(result, choice), kind) for choice in get_args(Axis)}
        if specs["probability"] == specs["logit"]:
            raise InputError("axis applies only to charts of reliability curves. Leave it out.")
        spec = specs[axis]
    # Altair's own HTML does not escape text, so an invisible joiner keeps a name from being a tag.
    inert = re.sub("<(?=[/!])", "<\u2060", json.dumps(spec | {"config": CONFIG, "padding": 16}))
    chart = alt.ConcatChart if "concat" in spec else alt.LayerChart
    return chart.from_dict(json.loads(inert), validate=False)


def _on_axis(held: Any, axis: Axis) -> Any:
    """Copy a result with all of its curves on one kind of axis."""
    if isinstance(held, Curve):
        # The histogram's bars are even only on the axis that they were counted for.
        return held if held.axis == axis else replace(held, axis=axis, histogram=None)
    if isinstance(held, Result):
        parts = {field.name: _on_axis(getattr(held, field.name), axis) for field in fields(held)}
        return replace(held, **parts)
    if isinstance(held, dict):
        return {name: _on_axis(part, axis) for name, part in held.items()}
    return tuple(_on_axis(part, axis) for part in held) if isinstance(held, tuple) else held


@cache
def all_charts() -> Charts:
    modules = (import_module(f"{__package__}.{view.charts}") for view in VIEWS.values())
    return {held: charts for module in modules for held, charts in module.CHARTS.items()}


def chart_of(result: object, kind: str | None = None) -> Spec:
    """Return one of a result's charts, as Vega-Lite without the theme."""
    # A decision has the charts of its rule, and an audit lends those of its own.
    if isinstance(result, Decision):
        result = result.check
    elif isinstance(result, Audit) and isinstance(kind, str) and kind in OPTIONS:
        result = given(result.decision, OPTIONS[kind])
    charts = nearest(all_charts(), result)
    if charts is None:
        raise InputError(
            f"plot draws a result, such as audit(y, p) returns; got {type(result).__name__}. "
            f"It takes any of {', '.join(held.__name__ for held in VIEWS)}, or a part of one."
        )
    kind = next(iter(charts)) if kind is None else kind
    require_choice(f"For this {type(result).__name__}, kind", kind, charts)
    return charts[kind](result)

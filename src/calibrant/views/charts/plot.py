"""A chart of any result.

Each chart is a function from a result to a plain Vega-Lite dict, listed in `kinds`. The report
embeds those dicts as they are; only `plot` pays for importing Altair.
"""

import json
import re
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, get_args

from calibrant.core.errors import InputError
from calibrant.core.result import Result
from calibrant.data.validate import require_choice
from calibrant.stats.curves import Axis, Curve
from calibrant.views.charts.kinds import chart_of
from calibrant.views.charts.theme import CONFIG

if TYPE_CHECKING:
    import altair as alt


def plot(
    result: Result, kind: str | None = None, *, axis: Axis | None = None
) -> "alt.LayerChart | alt.ConcatChart":
    """Draw a result as an Altair chart, which shows in a notebook and saves as PNG, SVG or PDF.

    `kind` picks among the result's charts; a wrong one lists them. `axis` puts a reliability curve
    on "probability" or "logit" axes, in place of those that suit its forecasts.

    >>> from calibrant import audit, simulate
    >>> model = simulate(1_000)
    >>> chart = plot(audit(model.outcome, model.forecast), "isotonic")
    """
    import altair as alt

    spec = chart_of(result, kind)
    if axis is not None:
        require_choice("axis", axis, get_args(Axis))
        specs = {choice: chart_of(on_axis(result, choice), kind) for choice in get_args(Axis)}
        if specs["probability"] == specs["logit"]:
            raise InputError("axis applies only to charts of reliability curves. Leave it out.")
        spec = specs[axis]
    # Altair's own HTML does not escape text, so an invisible joiner keeps a name from being a tag.
    inert = re.sub("<(?=[/!])", "<\u2060", json.dumps(spec | {"config": CONFIG, "padding": 16}))
    chart = alt.ConcatChart if "concat" in spec else alt.LayerChart
    return chart.from_dict(json.loads(inert), validate=False)


def on_axis(held: Any, axis: Axis) -> Any:
    """Copy a result with all of its curves on one kind of axis."""
    if isinstance(held, Curve):
        # The histogram's bars are even only on the axis that they were counted for.
        return held if held.axis == axis else replace(held, axis=axis, histogram=None)
    if isinstance(held, Result):
        parts = {field.name: on_axis(getattr(held, field.name), axis) for field in fields(held)}
        return replace(held, **parts)
    if isinstance(held, dict):
        return {name: on_axis(part, axis) for name, part in held.items()}
    return tuple(on_axis(part, axis) for part in held) if isinstance(held, tuple) else held

"""What templates may call. Every value is escaped, and none is computed there."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from calibrant import __version__
from calibrant.audits.words import phrases
from calibrant.core.errors import counted
from calibrant.core.wording import allowance, number, percent, points
from calibrant.fitting.narrative import method_name, scored_on
from calibrant.views.charts import reliability, slices, theme, words
from calibrant.views.charts.blocks import Spec
from calibrant.views.charts.kinds import chart_of
from calibrant.views.reports.controls import control_of


@dataclass(frozen=True)
class Figure:
    """A chart with its titles lifted out as text, which wraps and needs no JavaScript."""

    title: str
    caption: str
    spec: Spec
    panels: list["Figure"]


def figure_of(chart: Spec) -> Figure:
    title, caption = (" ".join(chart["title"][part]) for part in ("text", "subtitle"))
    spec = {name: part for name, part in chart.items() if name != "title"}
    panels = [panel | {"usermeta": chart.get("usermeta")} for panel in chart.get("concat", [])]
    return Figure(title, caption, spec, [figure_of(panel) for panel in panels])


def fill(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(__package__, name) for name in ("templates", "assets")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    filters = (
        counted,
        method_name,
        number,
        percent,
        points,
        allowance,
        phrases.faults,
        slices.slice_name,
    )
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters |= {"thousands": "{:,.0f}".format, "share": "{:z.1%}".format}
    environment.globals |= {
        "audit_bins_chart": reliability.audit_bins_chart,
        "chart_of": chart_of,
        "control_of": control_of,
        "figure_of": figure_of,
        "points": points,
        "scored_on": scored_on,
        "share": environment.filters["share"],
        "worst_slices": slices.worst_slices,
        "theme": theme,
        "verdict_counts": phrases.verdict_counts,
        "version": __version__,
        "words": words,
    }
    return environment

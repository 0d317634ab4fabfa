"""A result as one HTML file that works offline. Templates escape every value and compute none."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from calibrant import __version__
from calibrant.audits.binary import Audit
from calibrant.audits.comparing.comparison import Comparison
from calibrant.audits.comparing.ranking import Ranking
from calibrant.audits.multiclass import ClassAudit
from calibrant.audits.words import phrases
from calibrant.core.arrays import Floats
from calibrant.core.errors import InputError, counted
from calibrant.core.files import write_whole
from calibrant.core.result import Result
from calibrant.core.wording import allowance, number, percent, points
from calibrant.decisions.abstention import AbstentionCheck
from calibrant.decisions.advice import score
from calibrant.decisions.capacity import CapacityCheck
from calibrant.decisions.checks import Check
from calibrant.decisions.decide import Decision
from calibrant.decisions.threshold import ThresholdCheck
from calibrant.fitting.narrative import method_name, scored_on
from calibrant.fitting.result import Fit
from calibrant.monitor.status import MonitorStatus
from calibrant.views import wording
from calibrant.views.charts import audit, reliability, theme
from calibrant.views.charts.layers import Spec
from calibrant.views.charts.plot import chart_of
from calibrant.views.reports.scripts import page_script

# Each template extends `base`: the whole page, or a frame for notebooks that shows fewer blocks.
PAGES: dict[type, str] = {
    Audit: "audit.html",
    ClassAudit: "classes.html",
    Comparison: "comparison.html",
    Decision: "decision.html",
    Fit: "fit.html",
    MonitorStatus: "monitor.html",
    Ranking: "ranking.html",
}

_Readout = tuple[str, Floats, Callable[[float], str]]


def report(result: Result, path: str | os.PathLike[str]) -> Path:
    """Write an audit, a comparison, a fit or a ranking as one HTML file, and return its path."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"A report is a web page, so end {path} with .html. For pictures, use plot."
        )
    return write_whole(path, render(result).encode(errors="replace"))


def render(result: Result) -> str:
    """Return the whole page."""
    return fill(_page_of(result), result=result, base="page.html", script=page_script())


def notebook_view(result: Result) -> str:
    """Return the words of the first screen, with styles that touch nothing else and no script."""
    return fill(_page_of(result), result=result, base="notebook.html")


def _page_of(result: object) -> str:
    for base in type(result).__mro__:
        if base in PAGES:
            return PAGES[base]
    raise InputError(
        f"A report needs one of {', '.join(page.__name__ for page in PAGES)}; "
        f"got {type(result).__name__}. To draw any other result, use plot."
    )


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
        audit.slice_name,
    )
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters |= {"thousands": "{:,.0f}".format, "share": "{:z.1%}".format}
    environment.globals |= {
        "audit_binned_diagram": reliability.audit_binned_diagram,
        "chart_of": chart_of,
        "slider_of": slider_of,
        "figure_of": figure_of,
        "points": points,
        "scored_on": scored_on,
        "share": environment.filters["share"],
        "worst_slices": audit.worst_slices,
        "theme": theme,
        "verdict_counts": phrases.verdict_counts,
        "version": __version__,
        "wording": wording,
    }
    return environment


class Slider(NamedTuple):
    title: str
    remark: str
    terms: list[str]
    stops: list[list[str]]
    start: int


def slider_of(check: Check) -> Slider | None:
    if isinstance(check, ThresholdCheck):
        sweep = check.sweep
        return _slider(
            "One threshold for all, on these rows. The cheapest may not be so on others.",
            sweep.start,
            ("Act from", sweep.thresholds, percent),
            ("Mean cost a case", sweep.cost, number),
            ("Cases acted on", sweep.acted, percent),
            ("Events caught", sweep.caught, percent),
        )
    if isinstance(check, AbstentionCheck):
        remark = "The promise covers only the rule's own." if check.pays else "None is certified."
        taken, terms = check.answered, ("Answer from", "Cases answered", "Right among them")
    elif isinstance(check, CapacityCheck):
        remark = "Here all the cases that are tied at a threshold count."
        taken, terms = check.capacity, ("Act from", "Cases acted on", "Event rate among them")
    else:
        return None
    curve = check.curve
    columns = curve.thresholds[::-1], curve.share[::-1], curve.rate[::-1]
    start = int(np.abs(columns[1] - taken).argmin())
    return _slider(remark, start, *zip(terms, columns, (score, percent, percent), strict=True))


def _slider(remark: str, start: int, *readouts: _Readout) -> Slider:
    texts = [map(write, values.tolist()) for _, values, write in readouts]
    stops = list(map(list, zip(*texts, strict=True)))
    return Slider("Try another threshold", remark, [term for term, *_ in readouts], stops, start)

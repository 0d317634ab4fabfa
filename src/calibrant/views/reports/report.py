"""A result as one HTML file that works offline. Templates escape every value and compute none."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from calibrant import __version__
from calibrant.audits import narrative
from calibrant.core.arrays import Floats
from calibrant.core.errors import InputError, counted
from calibrant.core.files import write_whole
from calibrant.core.result import Result, caveats
from calibrant.core.wording import from_to, number, percent, points, share
from calibrant.decisions.advice import score
from calibrant.decisions.checks import Check
from calibrant.decisions.expected_cost import ThresholdCheck
from calibrant.decisions.selection import AbstentionCheck, CapacityCheck
from calibrant.views import tables, wording
from calibrant.views.charts import theme
from calibrant.views.charts.layers import Spec, untitled
from calibrant.views.charts.plot import chart_of
from calibrant.views.charts.reliability import audit_binned_diagram
from calibrant.views.registry import view_of
from calibrant.views.reports.scripts import page_script

_Readout = tuple[str, Floats, Callable[[float], str]]


def report(result: Result, path: str | os.PathLike[str]) -> Path:
    """Write a result as one HTML file that works offline.

    The page opens with the conclusion and the next step, and goes on to the evidence. Its words
    and tables need no JavaScript; its charts do.

    Parameters
    ----------
    result : Audit, Comparison, Ranking, Fit, Decision or MonitorStatus
        What `audit`, `compare`, `ranking`, `fit`, `decide` or `Monitor.update` returned.
    path : str or path-like
        The file to write, which must end in ``.html`` or ``.htm``. An existing file is replaced.

    Returns
    -------
    path : pathlib.Path
        The file written.

    Raises
    ------
    InputError
        If `result` has no page, or if `path` has another ending or cannot be written.

    See Also
    --------
    plot : Draw one chart of any result.

    Examples
    --------
    >>> import tempfile
    >>> import calibrant as cal
    >>> audit = cal.audit([0, 1, 1, 0], [0.2, 0.7, 0.9, 0.4])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = cal.report(audit, f"{folder}/report.html")
    ...     audit.headline in page.read_text(encoding="utf-8")
    True
    """
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"A report is a web page, so end {path} with .html. For pictures, use plot."
        )
    return write_whole(path, render(result).encode(errors="replace"))


def render(result: Result) -> str:
    """Return the whole page."""
    return _fill(result, base="page.html", script=page_script())


def notebook_view(result: Result) -> str:
    """Return the words of the first screen, with styles that touch nothing else and no script."""
    return _fill(result, base="notebook.html")


def _fill(result: Result, **values: object) -> str:
    """Fill a result's template. Each extends `base`: the page, or a frame with fewer blocks."""
    view = view_of(result)
    return environment().get_template(view.template).render(values, result=result, own=view.own)


@dataclass(frozen=True)
class Figure:
    """A chart with its titles lifted out as text, which wraps and needs no JavaScript."""

    title: str
    caption: str
    spec: Spec
    panels: list["Figure"]


def figure_of(chart: Spec) -> Figure:
    title, caption = (" ".join(chart["title"][part]) for part in ("text", "subtitle"))
    panels = [panel | {"usermeta": chart.get("usermeta")} for panel in chart.get("concat", [])]
    return Figure(title, caption, untitled(chart), [figure_of(panel) for panel in panels])


@cache
def environment(*packages: str) -> Environment:
    """Return what templates may call and include, with the assets of any other `packages`."""
    assets = (PackageLoader(package, "assets") for package in (*packages, __package__))
    jinja = Environment(
        loader=ChoiceLoader([PackageLoader(__package__), *assets]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    filters = counted, points, share, wording.thousands, narrative.grade_counts
    functions = audit_binned_diagram, caveats, chart_of, figure_of, from_to, points, slider_of
    jinja.filters |= {function.__name__: function for function in filters}
    jinja.globals |= {function.__name__: function for function in functions}
    jinja.globals |= {"tables": tables, "theme": theme, "version": __version__, "wording": wording}
    return jinja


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

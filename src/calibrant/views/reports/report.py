"""A result as one HTML file that works offline."""

import os
from pathlib import Path

from calibrant.audits.binary import Audit
from calibrant.audits.comparing.comparison import Comparison
from calibrant.audits.comparing.ranking import Ranking
from calibrant.audits.multiclass import ClassAudit
from calibrant.core.errors import InputError
from calibrant.core.files import write_whole
from calibrant.core.result import Result
from calibrant.decisions.decide import Decision
from calibrant.fitting.result import Fit
from calibrant.monitor.status import MonitorStatus
from calibrant.views.reports.scripts import page_script
from calibrant.views.reports.templating import fill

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

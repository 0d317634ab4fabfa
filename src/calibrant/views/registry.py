"""How each type of result is shown. A subclass is shown as its nearest registered base."""

from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from calibrant.audits.binary import Audit
from calibrant.audits.compare import Comparison, Ranking
from calibrant.audits.multiclass import ClassAudit
from calibrant.core.errors import InputError
from calibrant.decisions.decide import Decision
from calibrant.fitting.result import Fit
from calibrant.monitor.status import MonitorStatus
from calibrant.views import multiclass, summaries

_Entry = TypeVar("_Entry")


class View(NamedTuple):
    """The three faces of a result.

    `charts` names the module in `views.charts` whose `CHARTS` draw the result and its parts. It
    is a name because the terminal must not pay for importing them. `own` is a module of further
    tables, which the template gets under that name.
    """

    template: str
    charts: str
    summary: Callable[[Any], Iterable[summaries.Block]]
    own: ModuleType | None = None


VIEWS: dict[type, View] = {
    Audit: View("audit.html", "audit", summaries.audit),
    Comparison: View("comparison.html", "comparison", summaries.comparison),
    Ranking: View("ranking.html", "comparison", summaries.ranking),
    Fit: View("fit.html", "fit", summaries.fit),
    Decision: View("decision.html", "decision", summaries.advice),
    MonitorStatus: View("monitor.html", "monitor", summaries.monitor),
    ClassAudit: View("multiclass.html", "multiclass", multiclass.summary, own=multiclass),
}


def nearest(entries: Mapping[type, _Entry], result: object) -> _Entry | None:
    return next((entries[base] for base in type(result).__mro__ if base in entries), None)


def view_of(result: object) -> View:
    if view := nearest(VIEWS, result):
        return view
    raise InputError(
        f"A report needs one of {', '.join(sorted(held.__name__ for held in VIEWS))}; "
        f"got {type(result).__name__}. To draw any other result, use plot."
    )

"""Results as the terminal shows them."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from calibrant.audits.binary import Audit
from calibrant.audits.comparing.comparison import Comparison
from calibrant.audits.comparing.ranking import Ranking
from calibrant.audits.judgement import Judgement
from calibrant.audits.multiclass import ClassAudit
from calibrant.core.errors import counted
from calibrant.core.result import Estimate, caveats
from calibrant.core.wording import number, percent, points
from calibrant.decisions.decide import Decision
from calibrant.fitting.narrative import RULES, method_name
from calibrant.fitting.result import Fit
from calibrant.monitor.status import CAVEAT, MonitorStatus
from calibrant.views.text import printable

_WIDTH = 100
_MOST_SLICES = 8
_STYLES = {
    "calibrated": "green",
    "pass": "green",
    "miscalibrated": "red",
    "fail": "red",
    "inconclusive": "yellow",
    "unknown": "dim",
}


def show(result: Audit | Comparison | Ranking | Fit | Decision | MonitorStatus) -> None:
    console = Console(highlight=False)
    console.width = min(console.width, _WIDTH) if sys.stdout.isatty() else _WIDTH
    match result:
        case Audit():
            parts = _audit(result)
        case Comparison():
            parts = _comparison(result)
        case Ranking():
            parts = _ranking(result)
        case Decision():
            parts = _advice(result)
        case Fit():
            parts = _fit(result)
        case MonitorStatus():
            parts = _monitor(result)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
        for caveat in caveats(result):
            console.print(_text(caveat))
    shown = "\n".join(line.rstrip() for line in captured.get().rstrip().split("\n"))
    # A label that the terminal's encoding lacks must not cost the whole result.
    print(shown.encode(console.encoding, "backslashreplace").decode(console.encoding), flush=True)


def _audit(audit: Audit) -> Iterator[RenderableType]:
    verdict = _text(audit.verdict.upper(), f"bold {_STYLES[audit.verdict]}")
    yield verdict + _text(f"  {audit.subject}, {counted(audit.n, 'case')}")
    yield _text(audit.headline, "bold")
    yield _text(audit.summary)
    yield ""
    yield from _findings([found.text for found in audit.findings], audit.next_step)
    yield _table([], ([f"{q.number:>2} {q.title}", q.status, q.answer] for q in audit.questions))
    yield ""
    if isinstance(audit, ClassAudit):
        classes = [(str(c.label), c.events, c.tolerance, c) for c in audit.classes]
        yield from _worst_first("Classes", classes)
    if audit.slices:
        slices = [(found.label, found.n, audit.tolerance, found) for found in audit.slices]
        yield from _worst_first("Slices", slices)


def _worst_first(
    title: str, parts: Sequence[tuple[str, int, float, Judgement]]
) -> Iterator[RenderableType]:
    """List judgements, each after its name, its number of cases and its tolerance."""
    shown = parts[:_MOST_SLICES]
    title = f"{title}, worst first ({len(shown)} of {len(parts):,})"
    yield _table(
        [title, "Verdict", "Cases", "Predicted", "Happened", "Gap, points"],
        (
            [
                name,
                found.verdict,
                f"{cases:,}",
                percent(found.predicted),
                percent(found.observed),
                _interval(found.error, partial(points, beside=tolerance)),
            ]
            for name, cases, tolerance, found in shown
        ),
    )
    yield ""


def _comparison(comparison: Comparison) -> Iterator[RenderableType]:
    yield _text(f"{comparison.subject}, {counted(comparison.n, 'case')}")
    yield _text(comparison.headline, "bold")
    yield ""
    yield from _findings(comparison.findings)
    scores = "Brier", "Reliability", "Resolution", "Log loss", "AUC"
    yield _table(
        ["Model", "Verdict", "Gap, points", *scores],
        (
            [
                model.name,
                model.verdict,
                _interval(model.error, partial(points, beside=comparison.tolerance)),
                number(model.scores.brier),
                number(model.decomposition.reliability, 2),
                number(model.decomposition.resolution, 2),
                number(model.scores.log_loss),
                number(model.scores.auc),
            ]
            for model in comparison.models
        ),
    )
    yield _text(
        "Reliability is what miscalibration costs: lower is better. Resolution: higher.", "dim"
    )
    yield ""
    yield _table(
        [f"{comparison.models[0].name} less", "Brier", "Log loss", "AUC"],
        (
            [pair.second, *map(_interval, (pair.brier, pair.log_loss, pair.auc))]
            for pair in comparison.differences[: len(comparison.models) - 1]
        ),
    )
    yield ""


def _ranking(ranking: Ranking) -> Iterator[RenderableType]:
    yield _text("A score is not a probability, so only its order was judged.", "bold")
    yield _text("If only that order is used, it needs no calibration.")
    yield ""
    rows = [[name, _interval(auc, number)] for name, auc in ranking.auc.items()]
    rows += [[f"{lead.first} less {lead.second}", _interval(lead.auc)] for lead in ranking.leads]
    yield _table([counted(ranking.n, "case"), "AUC (95% interval)"], rows)
    yield ""


def _advice(result: Decision | Fit) -> Iterator[RenderableType]:
    yield _text(f"{result.subject}, {counted(result.n, 'case')}")
    yield _text(result.headline, "bold")
    yield _text(result.summary)
    yield ""
    yield from _findings(result.findings, result.next_step)


def _findings(findings: Sequence[str], next_step: str = "") -> Iterator[RenderableType]:
    if findings:
        yield _table([], ([f"{place}.", text] for place, text in enumerate(findings, 1)))
    if next_step:
        yield _text("Next: ", "bold") + _text(next_step)
    yield ""


def _fit(fit: Fit) -> Iterator[RenderableType]:
    trial = fit.trial
    yield from _advice(fit)
    gains = [f"Gain in {RULES[trial.rule]} (95% interval)"] if trial.before else []
    rows = []
    for found in trial.candidates:
        name = method_name(found.method) + " (saved)" * (found.method == fit.method)
        rows.append([name, number(found.log_loss, 4), number(found.brier, 4)])
        if gains and found.method != "none":
            rows[-1].append(_interval(getattr(found, f"{trial.rule}_gain")))
    yield _table(["Candidate", "Log loss", "Brier", *gains], rows)
    yield _text("For information: the best row may owe its lead to luck.", "dim")
    yield ""


def _monitor(status: MonitorStatus) -> Iterator[RenderableType]:
    word = "no alarm" if status.is_settled else "inconclusive"
    word, colour = ("alarm", "red") if status.alarm else (word, _STYLES.get(word, "green"))
    watched = f"  {status.subject}, {counted(status.n, 'labelled case')} in this watch"
    yield _text(word.upper(), f"bold {colour}") + _text(watched)
    yield _text(status.headline, "bold")
    yield ""
    yield from _findings(status.findings, status.next_step)
    if status.delays:
        rows = (
            [d.delay, f"{d.n:,}", percent(d.predicted), percent(d.observed)] for d in status.delays
        )
        yield _table(["Label delay", "Cases", "Predicted", "Happened"], rows)
        yield _text(CAVEAT, "dim")
        yield ""


def _interval(estimate: Estimate, write: Callable[[float], str] = lambda x: number(x, 2)) -> str:
    if math.isnan(estimate.value):
        return "undefined"
    return f"{write(estimate.value)} ({write(estimate.low)} to {write(estimate.high)})"


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    cells = list(rows)
    table = Table(box=None, show_header=bool(headers), pad_edge=False, header_style="bold")
    for header in headers or [""] * len(cells[0]):
        table.add_column(_text(header), overflow="fold")
    for label, *rest in cells:
        table.add_row(_text(label), *(_text(cell, _STYLES.get(cell, "")) for cell in rest))
    return table

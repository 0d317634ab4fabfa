"""What the terminal shows of each result: its words, and the main columns of its main tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from calibrant.audits.binary import Audit
from calibrant.audits.compare import Comparison, Ranking
from calibrant.core.errors import counted
from calibrant.core.wording import share
from calibrant.decisions.decide import Decision
from calibrant.fitting.result import Fit
from calibrant.monitor.status import CAVEAT, MonitorStatus
from calibrant.views import tables
from calibrant.views.tables import Cell, Judged, Table
from calibrant.views.wording import leading_grade

MOST_PARTS = 8


class Line(NamedTuple):
    """A paragraph that opens in bold, and in the colour of a `status` if it has one."""

    bold: str
    rest: str = ""
    status: str = ""


# A blank line follows each table that has headings.
Block: TypeAlias = str | Line | Table


def audit(result: Audit, parts: Iterable[Table] = ()) -> Iterator[Block]:
    """Sum up an audit. A kind of forecast may list its own `parts` before the slices."""
    yield _graded(result)
    yield Line(result.headline)
    yield result.summary
    yield from _findings([found.text for found in result.findings], result.next_step)
    answers = [
        (f"{q.number:>2} {q.title}", Cell(q.status, status=q.status), q.answer)
        for q in result.questions
    ]
    yield Table("", (), answers)
    yield ""
    yield from parts
    if worst := result.slices[:MOST_PARTS]:
        judged = [Judged(found.label, found, found.n) for found in worst]
        yield worst_first("Slices", judged, len(result.slices))


def worst_first(plural: str, judged: Sequence[Judged], total: int) -> Table:
    heading = f"{plural}, worst first ({len(judged)} of {total:,})"
    return tables.verdicts("", heading, judged).drop("Slope", tables.GAP)


def comparison(result: Comparison) -> Iterator[Block]:
    yield _subject(result)
    yield Line(result.headline)
    yield from _findings(result.findings)
    scores = tables.model_scores(result)
    # Skill takes the room of the split, and of the note on it.
    yield replace(scores.drop("Reliability", "Resolution"), note="") if result.baseline else scores
    best, *others = (model.name for model in result.models)
    yield tables.differences(result).relabel(f"{best} less", others)


def ranking(result: Ranking) -> Iterator[Block]:
    yield Line("A score is not a probability, so only its order was judged.")
    yield "If only that order is used, it needs no calibration."
    yield ""
    leads = tables.leads(result).relabel("", (f"{x.first} less {x.second}" for x in result.leads))
    columns = counted(result.n, "case"), f"AUC ({share(result.confidence)} interval)"
    yield Table("", columns, [*tables.aucs(result).rows, *leads.rows])


def advice(result: Decision | Fit) -> Iterator[Block]:
    yield _graded(result)
    yield Line(result.headline)
    if result.summary:
        yield result.summary
    yield from _findings(result.findings, result.next_step)


def fit(result: Fit) -> Iterator[Block]:
    yield from advice(result)
    table = tables.candidates(result, result.trial)
    if result.trial.before:
        gain = tables.gain_column(result.trial.rule)
        table = table.select("Log loss", "Brier", gain)
        heading = f"{gain} ({share(result.trial.confidence)} interval)"
        table = replace(table, columns=[*table.columns[:-1], heading])
    yield table


def monitor(status: MonitorStatus) -> Iterator[Block]:
    state = tables.alarm_state(status)
    watched = f"  {status.subject}, {counted(status.n, 'labelled case')} in this watch"
    yield Line(state.text.upper(), watched, state.status)
    yield Line(status.headline)
    yield from _findings(status.findings, status.next_step)
    if status.delays:
        # On a page, the chart above the table says this.
        yield replace(tables.delays(status), note=CAVEAT)


def _graded(result: Audit | Decision | Fit) -> Line:
    if (grade := leading_grade(result)) is None:
        return Line("", _subject(result))
    when = " before the fix" * isinstance(result, Fit)
    return Line(grade.words.upper(), f"{when}  {_subject(result)}", grade)


def _subject(result: Audit | Comparison | Decision | Fit) -> str:
    return f"{result.subject}, {counted(result.n, 'case')}"


def _findings(findings: Sequence[str], next_step: str = "") -> Iterator[Block]:
    yield ""
    if findings:
        yield Table("", (), [(f"{place}.", text) for place, text in enumerate(findings, 1)])
    if next_step:
        yield Line("Next: ", next_step)
    yield ""

"""Print a result's summary. Users' text goes to rich as `Text`, so it is never markup."""

import sys
from collections.abc import Iterator

import rich.table
from rich.console import Console, RenderableType
from rich.text import Text

from calibrant.core.result import Result, caveats
from calibrant.views.registry import view_of
from calibrant.views.summaries import Block, Line
from calibrant.views.tables import Cell, Table
from calibrant.views.text import printable

_WIDTH = 100
_STYLES = {
    "calibrated": "green",
    "pass": "green",
    "miscalibrated": "red",
    "fail": "red",
    "inconclusive": "yellow",
    "no_fault_found": "cyan",
    "in_doubt": "yellow",
    "gap_found": "dark_orange",
    "unknown": "dim",
    "": "",
}


def show(result: Result) -> None:
    console = Console(highlight=False)
    console.width = min(console.width, _WIDTH) if sys.stdout.isatty() else _WIDTH
    with console.capture() as captured:
        for block in [*view_of(result).summary(result), *caveats(result)]:
            for part in _render(block):
                console.print(part)
    shown = "\n".join(line.rstrip() for line in captured.get().rstrip().split("\n"))
    # A label that the terminal's encoding lacks must not cost the whole result.
    print(shown.encode(console.encoding, "backslashreplace").decode(console.encoding), flush=True)


def _render(block: Block) -> Iterator[RenderableType]:
    match block:
        case str():
            yield _text(block)
        case Line():
            yield _text(block.bold, f"bold {_STYLES[block.status]}") + _text(block.rest)
        case Table():
            yield _table(block)
            if block.note:
                yield _text(block.note, "dim")
            if block.columns:
                yield ""


def _table(table: Table) -> rich.table.Table:
    grid = rich.table.Table(
        box=None, show_header=bool(table.columns), pad_edge=False, header_style="bold"
    )
    for heading in table.columns or [""] * len(table.rows[0]):
        grid.add_column(_text(heading), overflow="fold")
    for row in table.cells:
        grid.add_row(*map(_cell, row))
    return grid


def _cell(cell: Cell) -> Text:
    return _text(f"{cell.text} ({cell.note})" if cell.note else cell.text, _STYLES[cell.status])


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))

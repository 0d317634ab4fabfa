"""Score batches of a frame just as `calibrant apply` scores batches of a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from calibrant.policy.policy import Policy
from calibrant.scoring.scoring import Scoring, decision_type
from calibrant.sources.files.part import Part, fold
from calibrant.sources.spark import as_matrix
from calibrant.sources.table import Table


@dataclass(frozen=True)
class Scorer:
    """What was asked for. It holds no state, so threads and executors may share it."""

    policy: Policy
    forecasts: tuple[str, ...]
    name: str

    def start(self, tied_before: int = 0) -> Scoring:
        return Scoring(self.policy, self.forecasts, self.name, in_python=True, tied=tied_before)

    @property
    def added(self) -> dict[str, pl.DataType]:
        """The new columns and their types."""
        types: list[pl.DataType] = [pl.Float64()] * len(self.policy.result_names())
        types += [decision_type(self.policy.rule)] * bool(self.policy.rule)
        return dict(zip(self.start().names, types, strict=True))

    def inputs(self, names: Sequence[str]) -> list[str]:
        """Choose the columns that may be read, so that no others need be converted."""
        texts = {fold(text) for _, text in self.start().reads}
        formulas = " ".join(texts - set(map(fold, names)))
        return [
            name
            for name in dict.fromkeys(names)
            if name
            if fold(name) in texts or re.search(rf"(?<!\w){re.escape(fold(name))}(?!\w)", formulas)
        ]

    def check(self, names: Sequence[str], inputs: pl.DataFrame | None = None) -> None:
        """Refuse what the columns alone show to be wrong, before any row is read."""
        known = {column.name: column for column in (() if inputs is None else inputs.clear())}
        columns = (known.get(name, pl.Series(dtype=pl.Null)) for name in names)
        frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        part = Part("data", list(names), frame.lazy(), range(0))
        table = Table([part], {}, pl.Series(dtype=pl.UInt32), is_batch=True)
        self.start().check(table, has_types=inputs is not None)

    def score(self, scoring: Scoring, rows: pl.DataFrame, first: int | None = None) -> pl.DataFrame:
        """Give the new columns of some rows. `first` is their place in the frame, if known."""
        if not len(rows) or any(_is_empty_list(column) for column in rows):
            return pl.DataFrame(schema=self.added).clear(len(rows))
        return scoring.score(table_of(rows, first))


def table_of(rows: pl.DataFrame, first: int | None = None) -> Table:
    frame = pl.DataFrame([as_matrix(column) for column in rows]).lazy()
    lines = range(first or 0, (first or 0) + len(rows))
    part = Part("data", rows.columns, frame, lines, "batch row" if first is None else "row")
    return Table([part], {}, pl.int_range(len(rows), dtype=pl.UInt32, eager=True), is_batch=True)


def _is_empty_list(column: pl.Series) -> bool:
    """With every row missing, a column of lists does not show how many classes it has."""
    return isinstance(column.dtype, pl.List) and not column.count()

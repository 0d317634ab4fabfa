"""Several files as one table, whose rows remember where they came from."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate, groupby
from typing import Self

import polars as pl

from calibrant.core.errors import InputError, counted, listing
from calibrant.core.wording import fold
from calibrant.sources.files.arrays import read_array
from calibrant.sources.files.batches import Origin, read_whole
from calibrant.sources.files.limits import check_years
from calibrant.sources.files.part import Part
from calibrant.sources.files.paths import expand, reading
from calibrant.sources.files.periods import from_periods
from calibrant.sources.wording import EXAMPLES, choices, rows_error, shown, where_option

_ROWS_AHEAD = 1 << 19


class AmbiguousError(InputError):
    """Values that can be read in two ways, where no row settles which."""


@dataclass(frozen=True)
class Table:
    """Files end to end, with .npy arrays beside them.

    `kept` holds the positions of the rows still in use, and `where` the condition that chose
    them, so that a suggested --where can build on it. A batch holds only some of the rows, and
    lies `among_files` if they come from several.
    """

    parts: Sequence[Part]
    arrays: dict[str, pl.Series]
    kept: pl.Series
    date_format: str | None = None
    where: str | None = None
    is_batch: bool = False
    among_files: bool = False
    _loaded: dict[str, pl.Series] = field(default_factory=dict, repr=False)

    @classmethod
    def of_batch(cls, parts: Sequence[Part], date_format: str | None) -> Self:
        """Make a table of some of the rows of files."""
        origin = parts[0].origin
        among_files = origin is not None and len(origin.files.paths) > 1
        every_row = _row_numbers(sum(len(part.lines) for part in parts))
        return cls(parts, {}, every_row, date_format, is_batch=True, among_files=among_files)

    def __len__(self) -> int:
        return len(self.kept)

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns, as the first file that has each spells it."""
        names: dict[str, None] = {}
        for part in self.parts:
            known = {fold(name) for name in names}
            names |= {name: None for name in part.names if name and fold(name) not in known}
        return [*names, *self.arrays]

    def find(self, typed: str) -> str | None:
        """Give the name of the column that a text means, if there is one."""
        if typed in self.names:
            return typed
        found = [name for name in self.names if fold(name) == fold(typed)]
        # With several, the name as typed lets the file that has them report the doubt.
        return typed if len(found) > 1 else next(iter(found), None)

    def find_later(self, typed: str) -> str | None:
        """Find a column that these rows lack, but that a later batch of their file has."""
        files = (part.origin.file for part in self.parts if part.origin and self.is_batch)
        return next((n for file in files for n in file.late_names if fold(n) == fold(typed)), None)

    def values(self, name: str) -> pl.Series:
        """Read a column's values in the rows still in use."""
        self.load([name])
        # Unnamed, because polars takes a name such as ^a$ for a pattern.
        whole = self._loaded[name].alias("")
        return whole if len(whole) == len(self) else whole.gather(self.kept)

    def load(self, names: Sequence[str]) -> None:
        """Read columns in one pass over each file, which is quicker than one at a time."""
        names = [name for name in dict.fromkeys(names) if name not in self._loaded]
        self._loaded.update({name: self.arrays[name] for name in names if name in self.arrays})
        names = [name for name in names if name not in self.arrays]
        read = [_columns_of(part, names) for part in self.parts] if names else []
        for name, pieces in zip(names, zip(*read, strict=True), strict=True):
            if any(piece.dtype != pieces[0].dtype for piece in pieces):
                # Text is the one type that holds every other without loss.
                with reading(f"column {shown(name)}"):
                    pieces = tuple(piece.cast(pl.String) for piece in pieces)
            self._loaded[name] = pl.concat(pieces)

    def load_named(self, texts: Sequence[str]) -> None:
        """Load the columns that some of these texts name. The others may be expressions."""
        self.load([name for text in texts if (name := self.find(text))])

    def first_texts(self) -> list[pl.Series]:
        """Give the first values of every text column of a table of one file."""
        part = self.parts[0] if self.parts else None
        if part and part.origin and self.is_batch:
            return part.origin.file.first_texts
        return part.first_texts() if part else []

    def filter(self, keep: pl.Series) -> Self:
        """Keep the rows marked."""
        return replace(self, kept=self.kept.filter(keep))

    def head(self, rows: int) -> Self:
        """Keep the first rows in use, so that reading a column stops after them."""
        kept, parts = self.kept.head(rows), []
        left: int = kept[-1] + 1
        for part in self.parts:
            if left > 0:
                parts.append(replace(part, frame=part.frame.head(left), lines=part.lines[:left]))
            left -= len(part.lines)
        return replace(self, parts=parts, kept=kept, _loaded={})

    def place(self, row: int) -> str:
        """Say where a row is, as the user sees it in their file."""
        position: int = self.kept[row]
        for part in self.parts:
            if position < len(part.lines):
                source = f" of {part.source}" if len(self.parts) > 1 or self.among_files else ""
                return f"{part.unit} {part.lines[position]}{source}"
            position -= len(part.lines)
        return f"index {position}"

    def where_option(self, condition: str) -> str:
        """Write the --where to type for one more condition."""
        return where_option(self.where, condition)


@lru_cache(1)
def _row_numbers(rows: int) -> pl.Series:
    """Most batches are equally long, so they share these."""
    return pl.int_range(rows, dtype=pl.UInt32, eager=True)


def _columns_of(part: Part, names: list[str]) -> list[pl.Series]:
    columns: list[pl.Expr] = []
    for name in names:
        position = part.position(name)
        if position is not None:
            column = pl.nth(position)
        elif part.origin and fold(name) in map(fold, part.origin.file.late_names):
            column = pl.repeat(None, len(part.lines), dtype=pl.String)
        else:
            raise InputError(
                f"{part.source} has no column {shown(name)}, which every file needs. "
                + choices("columns", part.names, name)
            )
        columns.append(column.alias(str(len(columns))))
    with reading(part.source):
        return [from_periods(values) for values in part.frame.select(columns).collect()]


@dataclass(frozen=True)
class Column:
    """The values that an option chose, with what an error about them must say.

    `name` is the column's name or the expression as typed; `sql` can stand in a longer one.
    `again` chooses the same column of another batch, under the same --where.
    """

    option: str
    name: str
    sql: str
    values: pl.Series
    table: Table
    again: Callable[[Table], "Column"] | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        check_years(self, self.values)

    def __str__(self) -> str:
        return f"{self.option} {shown(self.name)}"

    def filter(self, keep: pl.Series) -> Self:
        """Keep the rows marked."""
        return replace(self, values=self.values.filter(keep), table=self.table.filter(keep))

    @property
    def is_computed(self) -> bool:
        """Say whether this is an expression's result, and not a column as it was written."""
        return not (
            re.fullmatch(r'[\w.]+|"[^"]*"|`[^`]*`', self.name) or self.table.find(self.name)
        )

    def by_file(self) -> list[Self]:
        """Split the rows by their file, since each has its own way to write dates and numbers."""
        table = self.table
        files = [list(parts) for _, parts in groupby(table.parts, lambda part: part.source)]
        if self.again is None or len(files) < 2 or len(self.values) != len(table):
            return [self]
        starts = list(accumulate((sum(len(p.lines) for p in own) for own in files), initial=0))
        cuts = table.kept.search_sorted(pl.Series(starts, dtype=table.kept.dtype)).to_list()
        columns = []
        for parts, start, first, end in zip(files, starts, cuts, cuts[1:], strict=False):
            if first < end:
                kept = table.kept[first:end] - start
                own = replace(
                    table, parts=parts, arrays={}, kept=kept, among_files=True, _loaded={}
                )
                columns.append(replace(self, values=self.values[first:end], table=own))
        return columns or [self]

    @property
    def can_look_ahead(self) -> bool:
        """Say whether these are some rows of files whose others can be read."""
        return self.table.is_batch and self.again is not None and bool(self.table.parts[0].origin)

    def look_ahead(
        self,
        question: str,
        count: Callable[["Column"], Counter[str]],
        enough: Callable[[Counter[str]], bool],
        *,
        in_file: bool,
    ) -> Counter[str]:
        """Add up what `count` finds in this column, from its first batch until that is `enough`.

        This is how a batch comes to be read as the whole would be. It covers all files, or only
        this batch's if `in_file`. Each `question` is answered once.
        """
        table, origin = self.table, self.table.parts[0].origin
        assert origin is not None
        assert self.again is not None
        files = origin.files
        key = question, fold(self.name), table.where, origin.file.path if in_file else None
        with files.lock:
            if key not in files.findings:
                total = Counter[str]()
                origins = [origin] if in_file else map(files.open, files.paths)
                for column in map(self.again, _tables_of(origins, table.date_format)):
                    if len(column.values) and enough(total := total + count(column)):
                        break
                files.findings[key] = total
            return files.findings[key]

    def error(
        self, bad: pl.Series, problem: str, cure: str, kind: type[InputError] = InputError
    ) -> InputError:
        """Describe the rows marked. `problem` is worded to follow "is"."""
        rows = bad.arg_true()
        examples = [f"{self._show(row)} ({self.table.place(row)})" for row in rows[:EXAMPLES]]
        return kind(
            rows_error(self, problem, len(rows), examples, cure, at_least=self.table.is_batch)
        )

    def _show(self, row: int) -> str:
        value = self.values[row]
        if isinstance(value, pl.Series):
            return f"[{listing([f'{number:g}' for number in value])}]"
        if value is None:
            return "empty"
        return f"{value:g}" if self.values.dtype == pl.Float32 else shown(value)


def _tables_of(origins: Iterable[Origin], date_format: str | None) -> Iterator[Table]:
    for origin in origins:
        for batch in origin.batches(_ROWS_AHEAD):
            yield Table.of_batch([batch.part], date_format)


def open_table(
    files: Sequence[str],
    *,
    arrays: Sequence[str] = (),
    sheet: str | None = None,
    date_format: str | None = None,
) -> Table:
    """Open files, and the .npy arrays that hold further columns."""
    parts = read_whole(expand(files), sheet)
    columns = {path: read_array(path) for path in arrays}
    heights = {path: len(values) for path, values in columns.items()}
    if parts:
        heights[listing([part.source for part in parts])] = sum(len(p.lines) for p in parts)
    if not heights:
        raise InputError(
            "Name a file to read, or - for standard input, "
            "or give arrays: --prob probs.npy --outcome labels.npy"
        )
    height, *others = set(heights.values())
    if others:
        counts = [f"{counted(rows, 'row')} in {source}" for source, rows in heights.items()]
        raise InputError(f"The lengths differ: {listing(counts)}. Each needs one row a case.")
    return Table(parts, columns, pl.int_range(height, dtype=pl.UInt32, eager=True), date_format)


def emptied(column: Column) -> Column:
    """Keep what an error says of a column, and let its rows go."""
    table = replace(column.table, kept=column.table.kept.clear(), _loaded={})
    return replace(column, values=column.values.clear(), table=table)

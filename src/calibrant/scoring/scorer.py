"""Run a policy over files or frames, a batch at a time."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from calibrant.core.arrays import Array, Flags, Floats
from calibrant.core.errors import InputError, counted, listing
from calibrant.data.forecasts import ROUNDING, sums_off
from calibrant.data.frames import NamedColumns
from calibrant.data.groups import Coded, encode, encode_exactly
from calibrant.policy import rules
from calibrant.policy.export.extras import DECISION
from calibrant.policy.groups import GroupFix, take_rows
from calibrant.policy.policy import RESULT, Policy
from calibrant.policy.rules import Capacity
from calibrant.sources.columns.defaults import choose_probability
from calibrant.sources.columns.expressions import select, split_list
from calibrant.sources.columns.forecasts import SCALE_OPTIONS, Forecasts, rows_with, to_forecasts
from calibrant.sources.columns.groups import to_groups
from calibrant.sources.columns.values import blank, to_numbers, to_text, without_missing
from calibrant.sources.files.arrays import names_array, read_array
from calibrant.sources.files.batches import BATCH_CELLS, Batch, read_batches
from calibrant.sources.files.part import Part
from calibrant.sources.table import Column, Table
from calibrant.sources.wording import choices, shell_word, shown

_GROUP = "The policy's group"


@dataclass
class BatchScorer:
    """One run. `forecasts` holds column options as typed, and `name` starts the new columns'.

    `in_python` words messages for `calibrant.apply`. `tied` counts a capacity's ties so far.
    """

    policy: Policy
    forecasts: Sequence[str]
    name: str
    in_python: bool = False
    tied: int = 0
    rows: int = 0
    _missing: int = 0
    _clipped: int = 0
    _undecided: int = 0
    _unseen: Counter[str] = field(default_factory=Counter)
    _notices: dict[str, None] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The columns to add."""
        decision = DECISION if self.name == RESULT else f"{self.name}_{DECISION}"
        return self.policy.result_names(self.name) + [decision] * bool(self.policy.rule)

    @property
    def reads(self) -> list[tuple[str, str]]:
        """Each column or expression that is read, after what messages call it."""
        policy = self.policy
        reads = [(self._forecast_option, text) for text in self.forecasts]
        reads += [(_GROUP, name) for name in policy.by]
        reads += [(f"The rule's {name}", text) for name, text in policy.amounts.items()]
        if isinstance(policy.rule, Capacity) and policy.id_column:
            reads.append((self._id_option, policy.id_column))
        return reads

    @property
    def _forecast_option(self) -> str:
        return "The forecast" if self.in_python else SCALE_OPTIONS[self.policy.scale]

    @property
    def _id_option(self) -> str:
        return "The policy's id_column" if self.in_python else "--id"

    @property
    def arrays(self) -> list[str]:
        """The .npy files among the forecasts."""
        return [text for text in split_list(self.forecasts) if names_array(text)]

    @property
    def notices(self) -> list[str]:
        """What the user should know about the rows read so far."""
        notices = list(self._notices)
        if self._clipped:
            notices.append(f"Clipped {counted(self._clipped, 'value')} just outside 0 to 1.")
        if self._missing:
            notices.append(f"No forecast, and so no result, in {counted(self._missing, 'row')}.")
        if self._undecided:
            amounts = listing(list(self.policy.amounts.values()))
            notices.append(
                f"No {amounts}, and so no decision, in {counted(self._undecided, 'row')}."
            )
        return notices + [
            f"In {counted(rows, 'row')}, {name} has a value that the fit never saw, and so no "
            "correction of its own."
            for name, rows in (+self._unseen).items()
        ]

    def run(self, paths: Sequence[str], sheet: str | None) -> Iterator[tuple[Batch, pl.DataFrame]]:
        """Yield each batch of rows with its new columns."""
        arrays = {path: read_array(path) for path in self.arrays}
        batches = (batch.loaded() for batch in read_batches(paths, sheet, "Scoring"))
        for batch in batches if paths else self._bare_rows(arrays):
            height = len(batch.part.lines)
            beside = {path: values.slice(self.rows, height) for path, values in arrays.items()}
            _check_lengths(arrays, enough=all(len(piece) == height for piece in beside.values()))
            every_row = pl.int_range(height, dtype=pl.UInt32, eager=True)
            table = Table([batch.part], beside, every_row, is_batch=True)
            self._notices |= dict.fromkeys(batch.part.notices)
            try:
                results = self.score(table)
            except InputError as error:
                where = f"In {batch.part.source}: " if len(paths) > 1 else ""
                raise InputError(f"{where}{error}") from error
            self.rows += height
            yield batch, results
        _check_lengths(arrays, enough=all(len(values) == self.rows for values in arrays.values()))
        if self._missing == self.rows:
            self._notices[f"Is {listing(self.forecasts)} the right column? It is empty."] = None

    def _bare_rows(self, arrays: dict[str, pl.Series]) -> Iterator[Batch]:
        """Stand in for a file where there are only arrays. NumPy counts rows from 0."""
        if not arrays:
            raise InputError("Name a file to read, or - for standard input.")
        source, values = next(iter(arrays.items()))
        size = max(BATCH_CELLS // len(self.names), 1)
        for first in range(0, len(values), size):
            lines = range(len(values))[first : first + size]
            yield Batch(Part(source, [], pl.LazyFrame(), lines, "index"), [])

    def check(self, table: Table, *, has_types: bool) -> None:
        """Look for the columns in a table with no rows. Without types, SQL cannot be tried."""
        self._require_new_names(table)
        self._texts(table)
        for option, text in self.reads:
            if has_types or re.fullmatch(r"[\w.]+", text):
                select(table, option, text)

    def ties(self, table: Table) -> Flags:
        """Mark the rows that lie exactly at a capacity's threshold."""
        rule = self.policy.in_order.rule
        assert isinstance(rule, Capacity)
        columns = self._columns(table)
        matrix = self._ordered(columns, np.column_stack(list(map(to_forecasts, columns))))
        tied = np.asarray(~np.isnan(matrix).any(axis=1))
        if tied.any():
            tied[tied] = rule.tied(matrix[tied])
        return tied

    def _require_new_names(self, table: Table) -> None:
        if taken := [name for name in self.names if table.find(name)]:
            example = 'name="recalibrated".' if self.in_python else "--name recalibrated"
            raise InputError(
                f"There is already a column {shown(taken[0])}, and it will not be overwritten. "
                f"Name the new one, as in {example}"
            )

    def score(self, table: Table) -> pl.DataFrame:
        """Give the new columns of one batch."""
        self._require_new_names(table)
        columns = self._columns(table)
        values = [to_forecasts(column).reshape(len(table), -1) for column in columns]
        matrix = np.hstack(values)
        self.policy.check_width(matrix.shape[1])
        present = ~rows_with(np.isnan(matrix)).to_numpy()
        self._missing += int((~present).sum())
        if self.policy.scale == "probability":
            for column, forecast in zip(columns, values, strict=True):
                self._check_probabilities(column, forecast)
        if matrix.shape[1] > 1:
            self._check_classes(columns[0], matrix, present)
        matrix, by = self._ordered(columns, matrix), self._groups(table)
        results = self._calibrate(matrix, by, present) if self.policy.calibrator else []
        if self.policy.rule:
            results.append(self._decide(table, matrix, by, present))
        return pl.DataFrame(dict(zip(self.names, results, strict=True)))

    def _ordered(self, columns: list[Column], matrix: Forecasts) -> Forecasts:
        names = [column.name for column in columns]
        return self.policy.ordered(NamedColumns(matrix, names) if len(names) > 1 else matrix)

    def _groups(self, table: Table) -> dict[str, Coded]:
        if not (fix := self.policy.calibrator and self.policy.calibrator.groups):
            return {}
        by = {name: read_groups(select(table, _GROUP, name), fix, name) for name in fix.columns}
        self._unseen.update(fix.count_unseen(by))
        for note in fix.case_notes(by):
            if self.in_python and note not in self._notices:
                warnings.warn(note, stacklevel=2)
            self._notices[note] = None
        return by

    def _calibrate(
        self, matrix: Forecasts, by: dict[str, Coded], present: Flags
    ) -> list[pl.Series]:
        width = len(self.policy.result_names())
        results = np.full((len(matrix), width), np.nan)
        calibrated = self.policy.in_order.transform(matrix[present], by=take_rows(by, present))
        # Of two columns, the second is the event's.
        results[present] = calibrated[:, -width:]
        return [pl.Series(column, nan_to_null=True) for column in results.T]

    def _decide(
        self, table: Table, matrix: Forecasts, by: dict[str, Coded], present: Flags
    ) -> pl.Series:
        policy, known = self.policy.in_order, present.copy()
        inputs: dict[str, Any] = {}
        for name, text in policy.amounts.items():
            inputs[name] = read_amounts(select(table, f"The rule's {name}", text), name)
            known &= ~np.isnan(inputs[name])
        self._undecided += int((present & ~known).sum())
        if not known.any():
            return pl.repeat(None, len(table), dtype=decision_type(policy.rule), eager=True)
        forecast, inputs = matrix[known], {name: x[known] for name, x in inputs.items()}
        if isinstance(policy.rule, Capacity):
            if policy.id_column:
                ids = select(table, self._id_option, policy.id_column)
                inputs["ids"] = read_ids(ids).filter(known)
            inputs["tied_before"] = self.tied
            self.tied += int(policy.rule.tied(forecast).sum())
        decided = policy.decide(forecast, by=take_rows(by, known), **inputs)
        return spread(decided, known, decision_type(policy.rule))

    def _columns(self, table: Table) -> list[Column]:
        return [select(table, self._forecast_option, text) for text in self._texts(table)]

    def _texts(self, table: Table) -> Sequence[str]:
        option = "columns=" if self.in_python else self._forecast_option
        if not self.forecasts and option == "--prob" and not self.policy.has_classes:
            self.forecasts, notices = choose_probability(table)
            self._notices |= dict.fromkeys(notices)
        texts = self.forecasts if self.in_python else split_list(self.forecasts, table)
        if not texts:
            raise InputError(
                f"The policy does not say which column holds the forecast. Name it with {option}. "
                + choices("columns", table.names)
            )
        return texts

    def _check_probabilities(self, column: Column, values: Forecasts) -> None:
        if (outside := rows_with((values < -ROUNDING) | (values > 1 + ROUNDING))).any():
            divided = f"{column.sql} / 100"
            typed = f"columns={divided!r}" if self.in_python else f"--prob {shell_word(divided)}"
            cure = f"The policy takes probabilities. If these are percentages: {typed}"
            raise column.error(outside, "outside 0 to 1", cure)
        self._clipped += int(np.count_nonzero((values < 0) | (values > 1)))

    def _check_classes(self, first: Column, matrix: Forecasts, present: Flags) -> None:
        """Find the rows that `transform` would refuse, to name them by their place in the file."""
        if self.policy.scale == "probability":
            bad, rule = sums_off(matrix.clip(0, 1)), "must sum to 1"
        else:
            bad, rule = ~np.isfinite(matrix.max(axis=1)), "must have a finite largest value"
        if (bad := bad & present).any():
            row = int(bad.argmax())
            raise InputError(
                f"The forecasts of all classes {rule}, but {first.table.place(row)} has "
                f"{listing([f'{value:g}' for value in matrix[row]])}. Correct or empty that row."
            )


def _check_lengths(arrays: dict[str, pl.Series], *, enough: bool) -> None:
    if not enough:
        counts = [f"{path} has {counted(len(values), 'row')}" for path, values in arrays.items()]
        raise InputError(
            f"The lengths differ: {listing(counts)}. Each file and array needs one row a case."
        )


def read_groups(column: Column, fix: GroupFix, name: str) -> Coded:
    """Read a column as the fit knew it, since a batch alone may look like another kind."""
    if fix.is_numeric(name):
        values = to_groups(column)
        return encode_exactly(
            without_missing(values) if values.dtype == pl.String else values, name
        )
    known = [label for cut in fix.cuts if cut.column == name for label in cut.labels]
    is_missing = to_text(column).is_null()
    written = column.values.cast(pl.String).str.strip_chars()
    return encode(blank(written, is_missing & ~written.is_in(known)), name)


def read_amounts(column: Column, name: str) -> Floats:
    """Read a cost or the odds for each row. Missing is NaN."""
    amounts = to_numbers(column).cast(pl.Float64)
    if (bad := amounts.is_infinite()).any():
        raise column.error(bad, "infinite", "Correct or empty those cells.")
    if name == "odds" and (bad := amounts <= 1).any():
        raise column.error(bad, "1 or less", "Give decimal odds, such as 2.5 for 3 to 2.")
    return amounts.to_numpy()


def read_ids(column: Column) -> pl.Series:
    """Read ids so that a missing one cannot round the others into floats."""
    ids = to_groups(column)
    return ids.cast(pl.String) if ids.dtype.is_integer() else ids


def decision_type(rule: rules.Rule | None) -> pl.DataType:
    """Give the one type that every batch's decisions must have. Mixed actions become text."""
    match rule:
        case rules.Review():
            return pl.String()
        case rules.CostMatrix():
            mixed = len(set(map(type, rule.actions))) > 1
            return pl.String() if mixed else pl.Series(rule.actions).dtype
        case rules.Stake():
            return pl.Float64()
    return pl.Boolean()


def spread(decisions: Array, rows: Flags, dtype: pl.DataType) -> pl.Series:
    """Put decisions in the `rows` marked, with null in the others."""
    values = pl.Series(decisions.astype(str) if dtype == pl.String else decisions, dtype=dtype)
    return values.gather(blank(pl.Series(np.cumsum(rows) - 1), pl.Series(~rows)))

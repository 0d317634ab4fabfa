"""Times, read a batch at a time, with day and month in one order throughout."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.columns.expressions import select
from calibrant.sources.columns.values import to_times
from calibrant.sources.table import AmbiguousError, Column, Table

_YEAR_FIRST = r"^\d{4}"
_DAY_IN_DOUBT = r"^\s*(?:[A-Za-z]+,?\s+)?(\d\d?[-/.,\s]+\d\d?[-/.,\s]+\d\d(?:\d\d)?)(?:[T,\s]|$)"


class TimeReader:
    """A batch of only 01/02/2026 is read beside the days of other batches, such as 13/02/2026.

    `tables` reads the files afresh, to look ahead when the days so far do not settle the order.
    """

    def __init__(self, option: str, text: str, tables: Callable[[], Iterator[Table]]) -> None:
        self.option, self.text, self._tables = option, text, tables
        self._days = pl.Series(dtype=pl.String)

    def read(self, table: Table) -> pl.Series:
        column = select(table, self.option, self.text)
        if not table.is_batch or table.date_format or not self._note_days(column):
            return to_times(column)
        with suppress(AmbiguousError):
            return self._beside_others(column)
        for later in self._tables():
            if self._note_days(select(later, self.option, self.text)):
                with suppress(AmbiguousError):
                    return self._beside_others(column)
        return to_times(column)

    def _note_days(self, column: Column) -> bool:
        """Keep the days that could be read in several ways, and say whether there are any."""
        values = column.values
        if values.dtype != pl.String or values.str.contains(_YEAR_FIRST).all():
            return False
        days = values.str.extract(_DAY_IN_DOUBT).drop_nulls().unique()
        self._days = pl.concat([self._days, days]).unique()
        return len(days) > 0

    def _beside_others(self, column: Column) -> pl.Series:
        kept = column.table.kept
        table = replace(column.table, kept=kept.clone().extend_constant(kept[0], len(self._days)))
        both = replace(column, values=pl.concat([column.values, self._days]), table=table)
        try:
            return to_times(both).head(len(kept))
        except AmbiguousError:
            raise
        except InputError:
            # An error that the batch has by itself names the right rows.
            with suppress(AmbiguousError):
                to_times(column)
            raise InputError(
                f"{column} has dates that no one order of day, month and year fits. Correct them, "
                'or give their format, as in --date-format "%d.%m.%Y %H:%M"'
            ) from None

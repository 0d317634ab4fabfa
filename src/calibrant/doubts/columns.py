"""Side columns that may name an event or a period, read at a bounded cost and never in error."""

import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np

from calibrant.core.arrays import Array, Ints, as_vector
from calibrant.core.errors import is_panic
from calibrant.data.dataset import Dataset
from calibrant.data.groups import Coded, encode
from calibrant.data.splits import held_out_labels
from calibrant.data.times import as_times
from calibrant.sources.source import SideColumns

_Found = TypeVar("_Found")

_MOST_GLANCED, _GLANCE_ROWS = 64, 32
_FEWEST_READ, _MOST_READ, _CELLS_READ = 8, 24, 1 << 22
# Dates in text are read one spelling at a time.
_MOST_SPELLINGS = 1 << 13

_NUMBERS = "int", "uint", "float", "double", "bool"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PERIOD_WORDS = {"date", "day", "week", "month", "quarter", "year", "season", "period"}
_PERIOD_WORDS |= {"cohort", "vintage", "timestamp"}
_KEY_WORDS = {"id", "key", "uuid", "name", "customer", "user", "account", "patient", "subject"}
_KEY_WORDS |= {"event", "game", "match", "team", "loan", "question", "item", "session", "case"}
_KEY_WORDS |= {"prompt", "document", "doc", "household", "student", "client", "member"}


class Side:
    """Columns in the order in which a user would recognise them, lined up with `rows`."""

    def __init__(self, columns: SideColumns, rows: Dataset, unwanted: Collection[str]) -> None:
        self._place, self._judged = rows.place, rows.groups
        self._height = len(rows) if rows.place is None else int(rows.place.max()) + 1
        names = [name for name in columns.names if name not in unwanted]
        # Keys that have no telling name are mostly at either end of a wide table.
        inward = {name: min(place, 3 * (len(names) - place)) for place, name in enumerate(names)}
        likely = sorted(names, key=lambda name: (_rank(name), inward[name]))[:_MOST_GLANCED]
        most = min(max(_CELLS_READ // self._height, _FEWEST_READ), _MOST_READ)
        if len(likely) > most:
            starts = _quietly(lambda: columns.read(likely, _GLANCE_ROWS)) or ()
            likely = [name for name, start in zip(likely, starts, strict=False) if _may_name(start)]
        names = sorted(likely[:most], key=lambda name: (_rank(name), names.index(name)))
        read = _quietly(lambda: columns.read(names, self._height)) if names else None
        self._columns = dict(zip(names, read or (), strict=False))
        self._values: dict[str, list[Any]] = {}

    def coded(self, rows: Ints | None, names: Collection[str] | None = None) -> dict[str, Coded]:
        """Code some rows of the columns that hold labels, such as ids, and not measurements."""
        places = self._places(rows)
        found = {
            name: self._judged[name].take(slice(None) if rows is None else rows)
            if name in self._judged
            else _quietly(_labels, self._columns[name], places)
            for name in names or self._columns
        }
        self._values |= {name: coded.values for name, coded in found.items() if coded}
        return {name: coded for name, coded in found.items() if coded}

    @property
    def ids(self) -> list[str]:
        """The coded columns whose names say that they identify something, such as a customer."""
        return [name for name in self._values if _KEY_WORDS & set(_words(name)[-1:])]

    @property
    def splits(self) -> list[str]:
        """The coded columns that hold the usual labels of training, validation and test rows."""
        few = {name: values for name, values in self._values.items() if 1 < len(values) <= 4}
        return [name for name, values in few.items() if held_out_labels(list(filter(None, values)))]

    def times(self, judged: Collection[str]) -> tuple[str, Array] | None:
        """Read the first of the coded columns that is named or typed as a period."""
        for name, values in self._values.items():
            column = self._columns[name]
            is_dated = _type_of(column).startswith(("date", "timestamp"))
            is_named = _PERIOD_WORDS & set(_words(name)[-1:]) and len(values) <= _MOST_SPELLINGS
            if (is_dated or is_named) and name not in judged:
                times = _quietly(_times, column, self._places(None))
                # A date that only some rows have, such as that of a default, holds the result.
                if times is not None and np.isfinite(times).all():
                    return name, times
        return None

    def _places(self, rows: Ints | None) -> Ints | slice:
        if self._place is None:
            return slice(self._height) if rows is None else rows
        return self._place if rows is None else self._place[rows]


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _rank(name: str) -> int:
    words = set(_words(name))
    return 0 if "id" in words else 1 if words & (_KEY_WORDS | _PERIOD_WORDS) else 2


def _quietly(read: Callable[..., _Found], *given: Any) -> _Found | None:
    """Nobody asked for these columns, so whatever is wrong with one must not stop an audit."""
    try:
        with np.errstate(all="ignore"):
            return read(*given)
    except BaseException as error:
        if isinstance(error, Exception) or is_panic(error):
            return None
        raise


def _type_of(column: Any) -> str:
    return str(getattr(column, "dtype", getattr(column, "type", ""))).lower()


def _taken(column: Any, places: Ints | slice) -> Any:
    """Take some rows: of numbers or dates as an array, and of text as it is held."""
    if isinstance(column, list | tuple | range):
        some = column[places] if isinstance(places, slice) else [column[i] for i in places.tolist()]
        return as_vector(some, "")
    if isinstance(places, slice):
        column = getattr(column, "iloc", column)[places]
    if _type_of(column).startswith(_NUMBERS):
        return as_vector(column, "")[places]
    if isinstance(places, slice):
        return column
    return column.gather(places) if hasattr(column, "gather") else column.take(places)


def _is_measured(values: Any) -> bool:
    """Recognise floats with fractions, which are forecasts or features."""
    is_float = isinstance(values, np.ndarray) and values.dtype.kind == "f"
    return is_float and bool((values > np.floor(values)).any())


def _may_name(column: Any) -> bool:
    return _quietly(lambda: _is_measured(_taken(column, slice(_GLANCE_ROWS)))) is False


def _labels(column: Any, places: Ints | slice) -> Coded | None:
    if _is_measured(values := _taken(column, places)):
        return None
    rows = places.stop if isinstance(places, slice) else len(places)
    if _type_of(values).startswith(("float", "date")):
        values = as_vector(values, "", rows)
        # As integers they need no spelling, which takes longer than all the rest.
        if values.dtype.kind in "fM" and np.isfinite(values).all():
            values = values.astype(np.int64)
    return encode(values, "", rows)


def _times(column: Any, places: Ints | slice) -> Array | None:
    values = _taken(column, places)
    rows = places.stop if isinstance(places, slice) else len(places)
    if (times := _quietly(as_times, values, "", rows)) is not None:
        return times
    # Labels such as 2019Q1 sort as their periods do.
    coded = encode(values, "", rows)
    return None if coded.has_missing else coded.codes.astype(np.intp)

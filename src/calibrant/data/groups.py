"""Columns of labels as small integer codes, and the rule for which labels are one group.

Two values are one group if `key_of` gives both the same key. Besides, a number joins the one text
that pads it with zeros, since that is what is left of 01 once a reader has taken it for a number.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from calibrant.core.arrays import Array, Column, Flags, Ints, as_vector, coded_text, is_missing
from calibrant.core.errors import InputError, listing
from calibrant.core.sorting import distinct
from calibrant.data.missing import NEVER_A_NAME

# Texts that stand for another label, or for a missing one.
SYNONYMS: dict[str, str | None] = (
    dict.fromkeys(("", "nan", "NaN"))
    | dict.fromkeys(("true", "True", "TRUE"), "1")
    | dict.fromkeys(("false", "False", "FALSE"), "0")
)
# The plain texts that are not their own key.
RESPELT_TEXTS = (*SYNONYMS, *sorted(NEVER_A_NAME - SYNONYMS.keys()))
# A float holds fifteen digits exactly. With a leading zero, as in 007, it is a name.
WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
NO_BREAK_SPACE = "\xa0"

# Unicode's spaces, then what is as good as a space at the ends of a label.
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_BLANKS = _SPACES + "\t\n\r\v\f\x85\u2028\u2029\u200b\u2060\ufeff"
_PLAIN_SPACES = str.maketrans(dict.fromkeys(_SPACES, " "))
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?)(\.\d+)?(Z|[+-]\d\d(?::?\d\d)?)?", re.ASCII
)


class Coded(NamedTuple):
    """`values[codes[i]]` is row i's label. Values are sorted; None, for missing, comes last."""

    codes: Ints
    values: list[Any]

    @property
    def has_missing(self) -> bool:
        return bool(self.values) and self.values[-1] is None

    def take(self, rows: Ints | Flags | slice) -> "Coded":
        """Keep some rows, and only the labels that they have."""
        used, codes = distinct(self.codes[rows])
        return Coded(codes, [self.values[code] for code in used.tolist()])


def encode(column: object, name: str, length: int | None = None) -> Coded:
    """Code the labels in sorted order, so that the order of rows cannot matter."""
    if text := coded_text(column):
        return Coded(as_vector(text[0], name, length), text[1]).take(slice(None))
    array = as_vector(column, name, length)
    if array.dtype.kind == "O":
        return _encode_objects(array.tolist(), name)
    if array.dtype.kind in "iub" or (array.dtype.kind == "f" and not np.isnan(array).any()):
        values, codes = distinct(array)
    else:
        values, codes = np.unique(array, return_inverse=True)
    return Coded(codes, _plain_values(values))


def _plain_values(found: Array) -> list[Any]:
    if found.dtype.kind in "iub":
        return list(found.tolist())
    if found.dtype == np.float32:
        # As it was typed, so that its 0.1 is the 0.1 of any other source.
        found = found.astype(str).astype(np.float64)
    if found.dtype.kind == "M":
        return [None if t == "NaT" else t for t in np.datetime_as_string(found, "auto").tolist()]
    return [None if value != value else whole_as_int(value) for value in found.tolist()]


def whole_as_int(label: Any) -> Any:
    """One missing value turns a column of integers into floats; show them as they were."""
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _encode_objects(labels: list[Any], name: str) -> Coded:
    try:
        code_of = dict.fromkeys(labels, 0)
    except TypeError as error:
        raise InputError(f"{name} must hold plain labels ({error}).") from error
    present = [label for label in code_of if type(label) is str or not is_missing(label)]
    try:
        present.sort()
    except TypeError:
        present.sort(key=repr)
    values = [label if type(label) is str else _plain_value(label) for label in present]
    if len(present) < len(code_of):
        code_of = dict.fromkeys(code_of, len(present))
        values.append(None)
    code_of.update(zip(present, range(len(present)), strict=True))
    return Coded(np.fromiter(map(code_of.__getitem__, labels), np.intp, len(labels)), values)


def _plain_value(label: object) -> Any:
    if isinstance(label, np.generic):
        return _plain_values(np.array([label]))[0]
    return whole_as_int(label)


def label_of(value: object) -> str | None:
    """Spell a value as a policy saves it. None is a missing one.

    >>> [label_of(value) for value in (1, 1.0, "1", " 1.00", True, "007", "v1.0", "")]
    ['1', '1', '1', '1', '1', '007', 'v1.0', None]
    """
    text = "" if value is None else str(value).strip(" ")
    if text.endswith("0"):
        whole, point, zeros = text.partition(".")
        if point and not zeros.strip("0") and WHOLE.fullmatch(whole):
            return whole
    return SYNONYMS.get(text, text)


def key_of(value: object) -> str | None:
    r"""Reduce a value's label to one form of Unicode, of spaces, of ISO dates and of missing.

    >>> key_of("New\xa0York\t"), key_of("e\u0301") == key_of("\xe9"), key_of("2026-01-31T00:00")
    ('New York', True, '2026-01-31')
    """
    if value is None:
        return None
    text = str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_PLAIN_SPACES))
    text = text.strip(_BLANKS)
    if ":" in text and (moment := _MOMENT.fullmatch(text)):
        return _in_utc(moment)
    return None if text in NEVER_A_NAME else label_of(text)


def _in_utc(moment: re.Match[str]) -> str:
    # The fraction stays text, because a datetime would drop nanoseconds.
    seconds, fraction, zone = moment.groups("")
    try:
        time = datetime.fromisoformat(seconds + (zone or "Z")).astimezone(UTC)
    except (ValueError, OverflowError):
        return moment.string
    text = f"{time.replace(tzinfo=None)}{fraction.rstrip('0').rstrip('.')}"
    return text.removesuffix(" 00:00:00")


def unpadded(key: str) -> str:
    """Drop the zeros that a number loses when it is read as one.

    >>> [unpadded(key) for key in ("007", "00", "1.50", "01.0", "0A")]
    ['7', '0', '1.5', '1', '0A']
    """
    if not _NUMBER.fullmatch(key):
        return key
    key = key.rstrip("0").rstrip(".") if "." in key else key
    return re.sub(r"^0+(?=[0-9])", "", key)


def padded_keys(keys: Collection[str | None]) -> dict[str, str]:
    """Map each number that is not among the keys to the key that pads it, if just one does.

    >>> padded_keys({"01", "02", "2", "03", "003"})
    {'1': '01'}
    """
    padding = defaultdict(list)
    for key in filter(None, keys):
        if (number := unpadded(key)) not in keys:
            padding[number].append(key)
    return {number: key for number, (key, *others) in padding.items() if not others}


def group_keys(values: Sequence[object]) -> list[str | None]:
    """Give the values of one column keys that are equal within each group.

    >>> group_keys([1, "01", 7, "7", "007"])
    ['01', '01', '7', '7', '007']
    """
    keys = list(map(key_of, values))
    numbers = [place for place, value in enumerate(values) if type(value) in (int, float)]
    if numbers:
        padded = padded_keys({k for k, v in zip(keys, values, strict=True) if isinstance(v, str)})
        for place in numbers:
            keys[place] = padded.get(keys[place] or "", keys[place])
    return keys


def encode_groups(column: Column, name: str, length: int | None = None) -> Coded:
    """Code a column with one value for each group. One that is coded already passes through.

    >>> encode_groups([7, "7", "north ", "north", ""], "shop")
    Coded(codes=array([0, 0, 1, 1, 2]), values=['7', 'north', None])
    """
    if isinstance(column, Coded):
        return column
    coded = encode_exactly(column, name, length)
    if set(map(type, coded.values)) <= {bool, int, float, type(None)}:
        return coded
    values = [value if type(value) is str else _number_or_text(value) for value in coded.values]
    keys = group_keys(values)
    if keys == coded.values:
        return coded
    name_of = _names(keys, values)
    named = encode(np.fromiter(map(name_of.get, keys), object, len(keys)), name)
    return Coded(named.codes[coded.codes], named.values)


def encode_exactly(column: Column, name: str, length: int | None = None) -> Coded:
    """Code as `encode` does, but keep long ids apart where a missing one makes floats of them."""
    coded = encode(column, name, length)
    ends = coded.values[:1] + coded.values[-2:-1] if coded.has_missing else []
    if any(type(end) is int and abs(end) >= 2**53 for end in ends):
        import narwhals as nw

        series = nw.from_native(column, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return _encode_objects(series.to_list(), name)
    return coded


def _number_or_text(value: object) -> object:
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == int(value) else float(value)
    return key_of(value) if isinstance(value, date) else value


def _names(keys: list[str | None], values: list[Any]) -> dict[str | None, Any]:
    """Choose the value that stands for each group: the plainest of those that were written."""
    written = defaultdict(list)
    for key, value in zip(keys, values, strict=True):
        if key is not None:
            written[key].append(value.strip(_BLANKS) if type(value) is str else value)
    kinds = set(map(type, values))
    if kinds & {int, float} and all(_NUMBER.fullmatch(k) and unpadded(k) == k for k in written):
        return {key: float(key) if "." in key else int(key) for key in written}

    def plainness(value: object, key: str) -> tuple[bool, bool, bool, str]:
        # Text comes before a number, which could later be taken for a padded text.
        return type(value) is not bool, type(value) is not str, value != key, str(value)

    return {
        key: min(alike, key=partial(plainness, key=key)) if len(alike) > 1 else alike[0]
        for key, alike in written.items()
    }


def group_notes(groups: Mapping[str, Coded]) -> list[str]:
    """Point out names that differ only in case, which may be one group or two."""
    return [note for name, coded in groups.items() for note in case_notes(name, coded.values)]


def case_notes(name: str, values: Iterable[object]) -> list[str]:
    """Give the note of `group_notes` for one column's values, if they need one."""
    pairs = [" and ".join(map(repr, keys)) for keys in by_casefold(values).values() if keys[1:]]
    return [
        f"{name} has names that differ only in case, and each is a group of its own: "
        f"{listing(pairs)}. If they mean the same, spell them alike."
    ] * bool(pairs)


def by_casefold(values: Iterable[object]) -> dict[str, list[str]]:
    """Gather the keys of texts that differ only in case."""
    alike = defaultdict(list)
    for key in sorted({key_of(value) or "" for value in values if isinstance(value, str)}):
        alike[key.casefold()].append(key)
    return dict(alike)


def encode_clusters(columns: Mapping[str, Column], length: int) -> Ints:
    """Give rows that agree in every column one code. A row with a missing value stands alone."""
    combined = np.zeros(length, np.intp)
    alone = np.zeros(length, bool)
    for position, (name, column) in enumerate(columns.items()):
        coded = encode_groups(column, name, length)
        combined = (
            distinct(combined * len(coded.values) + coded.codes)[1] if position else coded.codes
        )
        if coded.has_missing:
            alone |= coded.codes == len(coded.values) - 1
    combined[alone] = combined.max() + 1 + np.arange(alone.sum())
    return combined


def rows_by_code(codes: Ints, size: int) -> list[Ints]:
    """Split the row numbers by code, in one pass."""
    order = np.argsort(codes.astype(np.min_scalar_type(size)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=size))[:-1])

"""Find the column that an option means: one with that name or, failing that, SQL."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from operator import or_
from typing import NamedTuple

import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.columns.values import (
    blank,
    survey_of,
    to_dates,
    to_dates_or_null,
    to_integers,
    to_numbers,
    to_numbers_or_null,
    to_text,
    unread,
    without_missing,
)
from calibrant.sources.files.limits import MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_LENGTH
from calibrant.sources.files.paths import POLARS_ERRORS
from calibrant.sources.source import UnstreamableError
from calibrant.sources.table import Column, Table
from calibrant.sources.wording import choices, first_line, shown, sql_name

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`"""
_QUOTED_OR_DOTTED = re.compile(rf"{_QUOTED}|(?<![\w.])[^\W\d]\w*(?:\.\w*)+")
_DATE = r"'\d{4}-\d\d?-\d\d?(?:[ T][\d:.]+)?'"
_EQUALITY = re.compile(
    r"(?i)(?<![<>=!])(?:==?|(?P<differs>!=|<>))(?![=>])|\b(?P<not>not\s+)?(?P<list>in)\s*(?=\()"
)
_BARE_EQUALITY = re.compile(r"\w+\s*(==?|!=|<>)\s*\w+")
_BOUNDARY = re.compile(r"(?i)[][(),]|\b(?:and|or|xor|not|is|as|case|when|then|else|end)\b")
_PERIOD = r"(?i)(^|[^a-z])([qwm]\d|\dq)"
_LOOKS = {"number": r"^\W{0,2}\d", "truth": "(?i)^(true|false)$", "date": r"\d"}
_TRUTHS = {"true": True, "false": False}
_NUMBER_FUNCTIONS = "abs|ceil|exp|floor|ln|log|log10|log1p|log2|pow|power|round|sqrt"
_TEXT_FUNCTIONS = (
    "concat|ends_with|left|length|lower|ltrim|regexp_like|replace|right|rtrim|split_part"
    "|starts_with|strptime|substr|substring|trim|upper"
)


def split_list(texts: Iterable[str], table: Table | None = None) -> list[str]:
    """Split at the commas outside parentheses and quotes, unless a text is a column's name.

    >>> split_list(["region, left(zip, 2)", "device"])
    ['region', 'left(zip, 2)', 'device']
    """
    items = []
    for text in texts:
        cuts = [i for i, depth in enumerate(_depths(text)) if depth == 0 and text[i] == ","]
        if table is not None and table.find(text):
            cuts = []
        items += [text[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]
    return [item.strip() for item in items if item.strip()]


def _depths(text: str) -> Iterable[int]:
    """Count the brackets that are open at each character. Quotes count as one pair."""
    bare = re.sub(_QUOTED, lambda quoted: "(" + " " * (len(quoted[0]) - 2) + ")", text)
    return accumulate((char in "([") - (char in ")]") for char in bare)


def select(table: Table, option: str, text: str) -> Column:
    """Give the column that `text`, typed after `option`, names or computes."""
    if name := table.find(text):
        return _named(table, option, name)
    text = text.strip()
    if _is_too_long(text):
        raise InputError(
            f"{option} is past the limit of {MAX_EXPRESSION_LENGTH:,} characters and "
            f"{MAX_EXPRESSION_DEPTH} nested brackets. Compute the column in your file."
        )
    if re.fullmatch(r"[\w.]+", text) and (name := table.find_later(text)):
        return _named(table, option, name)
    if quoted := re.fullmatch(r'"([^"]*)"|`([^`]*)`', text):
        column = _find(table, option, quoted[1] or quoted[2] or "", text)
        return replace(column, name=text)
    again = partial(_select_again, select, option, text, table.where)
    return Column(option, text, f"({text})", _evaluate(table, option, text), table, again=again)


def _select_again(
    choose: Callable[[Table, str, str], Column],
    option: str,
    text: str,
    where: str | None,
    table: Table,
) -> Column:
    if where is not None:
        keep = to_operand(select(table, "--where", where)).cast(pl.Boolean)
        table = replace(table.filter(keep), where=where)
    return choose(table, option, text)


def needs_all_rows(table: Table, text: str) -> bool:
    """Say whether a row's value depends on other rows, as in p / max(p). No row is read.

    What is not sound SQL does not, and is left for `select` to explain.
    """
    if table.find(text) or _is_too_long(text):
        return False
    sql = _as_sql(text)
    try:
        formula = _parse(sql)
        words = formula.meta.root_names()
        # Null stands in for any type, except in functions of text.
        schema = {word: pl.String if _used_as_text(word, sql) else pl.Null for word in words}
        return not formula.meta.is_row_separable(schema=schema)
    except POLARS_ERRORS:
        return False


def _is_too_long(text: str) -> bool:
    return len(text) > MAX_EXPRESSION_LENGTH or max(_depths(text), default=0) > MAX_EXPRESSION_DEPTH


def _as_sql(text: str) -> str:
    return _QUOTED_OR_DOTTED.sub(lambda word: _quote_dotted(word[0]), text)


def _named(table: Table, option: str, name: str) -> Column:
    again = (
        None if name in table.arrays else partial(_select_again, _named, option, name, table.where)
    )
    return Column(option, name, sql_name(name), table.values(name), table, again=again)


def _evaluate(table: Table, option: str, text: str) -> pl.Series:
    sql = _as_sql(text)
    try:
        used = _parse(sql).meta.root_names()
    except POLARS_ERRORS as error:
        raise InputError(
            f"{option} {shown(text)} is neither a column nor an SQL expression that can be read. "
            f"{choices('columns', table.names, text)} In SQL, text goes in single quotes, and a "
            "name with spaces in double quotes."
        ) from error
    table.load_named(used)
    columns = {word: _find(table, option, word, text) for word in used}
    # Plain numbers are equal or not whatever other rows hold, so this needs no look ahead.
    are_numbers = bool(_BARE_EQUALITY.fullmatch(sql)) and all(map(_plain_type, columns.values()))
    inputs = {word: _operand(column, word, sql, are_numbers) for word, column in columns.items()}
    dates = [word for word, values in inputs.items() if values.dtype == pl.Datetime]
    for word in dates:
        if _compared_with_number(word, sql):
            raise InputError(
                f"{option} {shown(text)} compares the dates in {shown(word)} with a number. Put a "
                f"date in single quotes, as in {sql_name(word)} >= '2024-01-31'."
            )
    if dates:
        # polars does not compare a date with text that spells one.
        sql = re.sub(rf"(?i)(?:\b(?:date|timestamp)\s*)?({_DATE})|{_QUOTED}", _as_timestamp, sql)
    if table.is_batch and needs_all_rows(table, text):
        raise UnstreamableError(
            f"{option} {shown(text)} depends on other rows, but rows are read a batch at "
            "a time. Put a number in place of the part that sums them up."
        )
    try:
        frame = pl.DataFrame(inputs or {"row": table.kept})
        if pl.String in frame.dtypes:
            sql, frame = _with_mixed_equalities(sql, frame, columns)
        return _compute(sql, frame)
    except POLARS_ERRORS as error:
        hints = "".join(_text_hint(table, word, values) for word, values in inputs.items())
        raise InputError(
            f"Cannot compute {option} {shown(text)}: {first_line(error)}.{hints}"
        ) from error


def _compute(sql: str, frame: pl.DataFrame) -> pl.Series:
    values = frame.with_columns(_parse(sql).alias(" result"))[" result"]
    # A literal such as 0.5 is a decimal, which NumPy lacks.
    has_decimals = isinstance(values.dtype, pl.Decimal) and values.dtype.scale
    return values.cast(pl.Float64) if has_decimals else values


def _with_mixed_equalities(
    sql: str, frame: pl.DataFrame, columns: dict[str, Column]
) -> tuple[str, pl.DataFrame]:
    """Work out each =, != and IN that meets a column of text, and put a new column in its place.

    One "unknown" makes a column of numbers text, which polars would not compare with a number,
    and in which 1.0 would not be 1.
    """

    def side(text: str) -> Column:
        values, word = _compute(text, frame), text.strip('"`')
        if word in columns:
            return replace(columns[word], values=values)
        some = next(iter(columns.values()))
        again = partial(_select_again, select, some.option, text, some.table.where)
        return Column(some.option, text, f"({text})", values, some.table, again=again)

    def is_mixed(sides: tuple[str, str]) -> bool:
        """Say whether text meets another type, or both sides are columns of text."""
        try:
            types = {_compute(text, frame.clear()).dtype.base_type() for text in sides}
        except POLARS_ERRORS:
            return False  # The whole expression will show what is wrong, if anything is.
        if types == {pl.String}:
            return all(text.strip('"`') in columns for text in sides)
        return pl.String in types and any(
            dtype.is_numeric() or dtype in (pl.Boolean, pl.Datetime) for dtype in types
        )

    start = 0
    while found := _next_equality(sql, start):
        start = found.after_operator
        if any(is_mixed((found.left, right)) for right in found.rights):
            left = side(found.left)
            is_equal = reduce(or_, (_equal(left, side(right)) for right in found.rights))
            name = f" equality {frame.width}"
            frame = frame.with_columns((~is_equal if found.is_negated else is_equal).alias(name))
            sql, start = f'{sql[: found.start]} "{name}" {sql[found.end :]}', found.start
    return sql, frame


class _Equality(NamedTuple):
    """Where a comparison lies in some SQL, and its sides. IN has several on the right."""

    start: int
    after_operator: int
    end: int
    left: str
    rights: list[str]
    is_negated: bool


def _next_equality(sql: str, after: int) -> _Equality | None:
    """Find the next =, != or IN. Its sides reach as far as a bracket, a comma or a keyword."""
    masked, depths = re.sub(_QUOTED, lambda quoted: "_" * len(quoted[0]), sql), list(_depths(sql))
    for operator in _EQUALITY.finditer(masked, after):
        first, last = operator.span()
        marks = [
            mark
            for mark in _BOUNDARY.finditer(masked)
            if depths[mark.start()] + (mark[0] in ")]") == depths[first]
        ]
        before = next((mark for mark in reversed(marks) if mark.end() <= first), None)
        beyond = next((mark for mark in marks if mark.start() >= last), None)
        if (before and before[0].lower() == "end") or (beyond and beyond[0].lower() == "case"):
            continue  # A side holds a whole CASE.
        start, end = before.end() if before else 0, beyond.start() if beyond else len(sql)
        left, right = sql[start:first].strip(), sql[last:end].strip()
        rights = split_list([right[1:-1]]) if operator["list"] else [right]
        return _Equality(
            start, last, end, left, rights, bool(operator["not"] or operator["differs"])
        )
    return None


def _equal(left: Column, right: Column) -> pl.Series:
    """Compare two values as numbers, dates or truths where both are such. Others just differ."""
    if pl.String not in (left.values.dtype, right.values.dtype):
        return left.values == right.values
    if left.values.dtype != pl.String:
        left, right = right, left
    if right.values.dtype in (pl.String, pl.Null):
        is_same = left.values == right.values
        if left.is_computed or right.is_computed:
            return is_same
        numbers = [side.values.cast(pl.Float64, strict=False) for side in (left, right)]
        return is_same | _equal_numbers(left, right, *numbers).fill_null(False)
    other, present = right.values, without_missing(left.values)
    if other.dtype == pl.Boolean:
        truths = present.str.to_lowercase().replace_strict(_TRUTHS, default=None)
        kind, is_equal = "truth", truths == other
    elif other.dtype == pl.Datetime:
        kind, is_equal = "date", to_dates_or_null(left) == other
    else:
        other = to_numbers(right)
        own = to_numbers_or_null(left).cast(other.dtype)
        kind, is_equal = "number", _equal_numbers(left, right, own, other)
    if not (left.is_computed or _holds_some(left, kind)):
        # Names alone never equal these, so the comparison is a slip.
        raise pl.exceptions.ComputeError(f"cannot compare text with a {kind}")
    return blank(is_equal.fill_null(False), present.is_null() | other.is_null())


def _equal_numbers(left: Column, right: Column, first: pl.Series, second: pl.Series) -> pl.Series:
    """Compare two columns by their floats, but long whole numbers exactly, lest ids merge."""
    is_equal = first == second
    if not (is_equal & (first.abs() >= 2**53)).any():
        return is_equal
    whole = [side.values.cast(pl.String).cast(pl.Int128, strict=False) for side in (left, right)]
    return (whole[0] == whole[1]).fill_null(is_equal)


def _holds_some(column: Column, kind: str) -> bool:
    def count(present: pl.Series) -> Counter[str]:
        return +Counter({kind: int(present.str.contains(_LOOKS[kind]).sum())})

    if count(column.values):
        return True
    survey = survey_of(column, in_file=False)
    return bool(survey and survey(f"any {kind}", count, bool))


def _parse(sql: str) -> pl.Expr:
    # Without the parentheses, "prob outcome" would pass as prob under another name.
    return pl.sql_expr(f"({sql})")


def _quote_dotted(word: str) -> str:
    """Keep rlz.C1 in one piece; SQL would look for C1 in rlz."""
    return word if word[0] in "'\"`" else sql_name(word)


def _as_timestamp(literal: re.Match[str]) -> str:
    if not literal[1]:
        return literal[0]
    day, _, clock = literal[1].strip("'").replace("T", " ").partition(" ")
    return f"CAST('{day} {clock}{'00:00:00'[len(clock) :]}' AS TIMESTAMP)"


def _find(table: Table, option: str, word: str, text: str) -> Column:
    if name := table.find(word) or table.find_later(word):
        return _named(table, option, name)
    # "my-prob" is more likely a misspelt name than a subtraction.
    typed = text if re.fullmatch(r"[\w.-]+", text) else word
    is_value = re.search(rf'[=(,>]\s*"?{re.escape(word)}"?(?!\w)', text)
    raise InputError(
        f"{option}: there is no column {shown(typed)}. {choices('columns', table.names, typed)}"
        + (" If it is a value, put it in single quotes." if is_value else "")
    )


def _operand(column: Column, word: str, sql: str, is_number: bool) -> pl.Series:
    """Give a column the type that its use in the expression calls for."""
    if _used_as_text(word, sql):
        return to_text(column)
    if _used_as_date(word, sql):
        return to_dates(column)
    return to_operand(column, is_number=is_number or _used_as_number(word, sql))


def to_operand(column: Column, *, is_number: bool = False) -> pl.Series:
    """Give a column the type that all its values have: a file of text declares none.

    Where it `is_number` by its use, a batch need not look ahead: text anywhere is an error.
    """
    dtype = column.values.dtype
    if dtype.is_nested() or dtype.is_integer() or dtype == pl.Boolean:
        return column.values
    if dtype.is_numeric():
        return to_numbers(column)
    if dtype.is_temporal():
        return to_dates(column)
    types = _types(column)
    is_settled = "text" in types or (is_number and types and types.keys() <= {"whole", "number"})
    if column.can_look_ahead and not is_settled:
        types = column.look_ahead("type", _types, lambda seen: "text" in seen, in_file=False)
    if types.keys() <= {"whole"}:
        return to_integers(without_missing(to_text(column)))
    if types.keys() == {"truth"}:
        return without_missing(to_text(column)).str.to_lowercase() == "true"
    if types.keys() <= {"whole", "number"}:
        return to_numbers(column)
    return to_dates(column) if types.keys() == {"date"} else to_text(column)


def _plain_type(column: Column) -> str | None:
    """Recognise numbers that need no respelling: the usual case, and much the faster."""
    values = column.values
    if values.dtype != pl.String or not values.count():
        return None
    if values.cast(pl.Int64, strict=False).count() == values.count():
        return "whole"
    are_floats = values.cast(pl.Float64, strict=False).count() == values.count()
    return "number" if are_floats and values.str.contains(".", literal=True).any() else None


def _types(column: Column) -> Counter[str]:
    """Name the type that all of a column's values have, if it has any values."""
    if plain := _plain_type(column):
        return Counter([plain])
    present = without_missing(to_text(column))
    if not present.count():
        return Counter()
    if present.str.contains(r"^-?\d+$").all():
        return Counter(["whole" if to_integers(present).dtype.is_integer() else "text"])
    if present.str.contains(_LOOKS["truth"]).all():
        return Counter(["truth"])
    # Quarters and weeks sort rightly as text, and are matched with text.
    if present.str.contains(r"\d|(?i)inf").all() and not present.str.contains(_PERIOD).any():
        for name, convert in (("number", to_numbers_or_null), ("date", to_dates_or_null)):
            if not unread(present, convert(column)).any():
                return Counter([name])
    return Counter(["text"])


def _mention(word: str) -> str:
    return rf"""(?<![\w'])["`]?{re.escape(word)}["`]?(?![\w'])"""


def _used_as_text(word: str, sql: str) -> bool:
    """Say whether the column goes into a text function, or is matched with quoted text."""
    name = _mention(word)
    uses = (
        rf"\b({_TEXT_FUNCTIONS})\s*\(\s*{name}",
        rf"{name}\s*(::|as\s)\s*(text|string|(var)?char)",
        rf"{name}\s*((not\s+)?i?like\b|\|\||~)|\|\|\s*{name}",
        rf"{name}\s*(==?|!=|<>|(not\s+)?in\s*\()\s*(?!{_DATE})'",
    )
    return re.search("|".join(uses), sql, re.IGNORECASE) is not None


def _used_as_date(word: str, sql: str) -> bool:
    """Say whether the column must be dates: as text, it would sort wrongly without an error."""
    name = _mention(word)
    uses = (
        rf"{name}\s*([<>]=?|between)\s*{_DATE}",
        rf"\b(year|quarter|month|week|day|hour|strftime)\s*\(\s*{name}\s*[,)]",
        rf"\b(extract\s*\(\s*\w+\s+from|date_part\s*\(\s*'\w+'\s*,)\s*{name}\s*\)",
    )
    return re.search("|".join(uses), sql, re.IGNORECASE) is not None


def _used_as_number(word: str, sql: str) -> bool:
    """Say whether the column is in arithmetic, or is compared with a number."""
    name = _mention(word)
    arithmetic = rf"{name}\s*[-+*/%]|[-+*/%]\s*{name}|\b({_NUMBER_FUNCTIONS})\s*\(\s*{name}"
    return bool(re.search(arithmetic, sql, re.IGNORECASE)) or _compared_with_number(word, sql)


def _compared_with_number(word: str, sql: str) -> bool:
    """Say whether a date lacks its quotes: polars would take 2024-01-31 for a subtraction."""
    name, relation = _mention(word), r"\s*(?:[<>=!]+|(?:not\s+)?(?:between|in))\s*\(?\s*"
    upper_end = rf"{name}\s+between\s+'[^']*'\s+and\s+\d"
    return re.search(rf"(?i){name}{relation}\d|\d{relation}{name}|{upper_end}", sql) is not None


def _text_hint(table: Table, word: str, values: pl.Series) -> str:
    """Point at the value that keeps a column from being numbers, or at how to write a date."""
    if values.dtype == pl.Datetime:
        return f" {shown(word)} holds dates; write one as '2024-01-31'."
    if values.dtype == pl.String:
        for row in without_missing(values).str.contains(r"[^-+\d.,%eE]").arg_true()[:1]:
            return f" {shown(word)} holds text, such as {shown(values[row])} ({table.place(row)})."
    return ""


def select_all(table: Table, option: str, texts: list[str]) -> list[Column]:
    table.load_named(texts)
    columns: dict[str, Column] = {}
    for text in texts:
        column = select(table, option, text)
        if column.name in columns:
            raise InputError(f"{column} is named twice. Name each column once.")
        columns[column.name] = column
    return list(columns.values())

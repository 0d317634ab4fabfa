"""Find the column that an option means: one with that name or, failing that, SQL."""

import re
import warnings
from collections.abc import Iterable
from itertools import accumulate

import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.columns.values import (
    to_dates,
    to_integers,
    to_numbers,
    to_text,
    without_missing,
)
from calibrant.sources.files.limits import MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_LENGTH
from calibrant.sources.files.paths import POLARS_ERRORS
from calibrant.sources.source import UnstreamableError
from calibrant.sources.table import AmbiguousError, Column, Table
from calibrant.sources.wording import choices, first_line, shown, sql_name

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`"""
_QUOTED_OR_DOTTED = re.compile(rf"{_QUOTED}|(?<![\w.])[^\W\d]\w*(?:\.\w*)+")
_DATE = r"'\d{4}-\d\d?-\d\d?(?:[ T][\d:.]+)?'"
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
    return Column(option, text, f"({text})", _evaluate(table, option, text), table)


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
        with warnings.catch_warnings(action="ignore"):
            return not formula.meta.is_row_separable(schema=schema)
    except POLARS_ERRORS:
        return False


def _is_too_long(text: str) -> bool:
    return len(text) > MAX_EXPRESSION_LENGTH or max(_depths(text), default=0) > MAX_EXPRESSION_DEPTH


def _as_sql(text: str) -> str:
    return _QUOTED_OR_DOTTED.sub(lambda word: _quote_dotted(word[0]), text)


def _named(table: Table, option: str, name: str) -> Column:
    return Column(option, name, sql_name(name), table.values(name), table)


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
    inputs = {word: _operand(_find(table, option, word, text), word, sql) for word in used}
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
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pl.DataFrame(inputs or {"row": table.kept})
            formula = _parse(sql)
            if table.is_batch and not formula.meta.is_row_separable(schema=frame.schema):
                raise UnstreamableError(
                    f"{option} {shown(text)} depends on other rows, but rows are read a batch at "
                    "a time. Put a number in place of the part that sums them up."
                )
            return frame.with_columns(formula.alias("result"))["result"]
    except POLARS_ERRORS as error:
        hints = "".join(_text_hint(table, word, values) for word, values in inputs.items())
        raise InputError(
            f"Cannot compute {option} {shown(text)}: {first_line(error)}.{hints}"
        ) from error


def _parse(sql: str) -> pl.Expr:
    # Without the parentheses, "prob outcome" would pass as prob under another name.
    with warnings.catch_warnings(action="ignore"):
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
    if name := table.find(word):
        return _named(table, option, name)
    # "my-prob" is more likely a misspelt name than a subtraction.
    typed = text if re.fullmatch(r"[\w.-]+", text) else word
    is_value = re.search(rf'[=(,>]\s*"?{re.escape(word)}"?(?!\w)', text)
    raise InputError(
        f"{option}: there is no column {shown(typed)}. {choices('columns', table.names, typed)}"
        + (" If it is a value, put it in single quotes." if is_value else "")
    )


def _operand(column: Column, word: str, sql: str) -> pl.Series:
    """Give a column the type that its use in the expression calls for."""
    if _used_as_text(word, sql):
        return to_text(column)
    return to_dates(column) if _compared_with_date(word, sql) else to_operand(column)


def to_operand(column: Column) -> pl.Series:
    """Give a column the type that all its values have: a file of text declares none."""
    dtype = column.values.dtype
    if dtype.is_nested() or dtype.is_integer() or dtype == pl.Boolean:
        return column.values
    if dtype.is_numeric():
        return to_numbers(column)
    if dtype.is_temporal():
        return to_dates(column)
    text = to_text(column)
    present = without_missing(text)
    if present.str.contains(r"^-?\d+$").all():
        return to_integers(present)
    if present.str.contains("(?i)^(true|false)$").all():
        return present.str.to_lowercase() == "true"
    if present.str.contains(r"\d|(?i)inf").all():
        for convert in (to_numbers, to_dates):
            try:
                return convert(column)
            except AmbiguousError:
                raise
            except InputError:
                continue
    return text


def _mention(word: str) -> str:
    return rf"""(?<![\w'])["`]?{re.escape(word)}["`]?(?![\w'])"""


def _used_as_text(word: str, sql: str) -> bool:
    """Say whether the column goes into a text function, or is matched with quoted text."""
    name = _mention(word)
    uses = (
        rf"\b({_TEXT_FUNCTIONS})\s*\(\s*{name}",
        rf"{name}\s*((not\s+)?i?like\b|\|\||~)|\|\|\s*{name}",
        rf"{name}\s*(==?|!=|<>|(not\s+)?in\s*\()\s*(?!{_DATE})'",
    )
    return re.search("|".join(uses), sql, re.IGNORECASE) is not None


def _compared_with_date(word: str, sql: str) -> bool:
    """Say whether the column must be dates: as text, it would sort wrongly without an error."""
    return re.search(rf"(?i){_mention(word)}\s*([<>]=?|between)\s*{_DATE}", sql) is not None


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

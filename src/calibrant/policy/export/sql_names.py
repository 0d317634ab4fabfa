"""The user's columns and tables in SQL, where a name must stay a name."""

import re

import sqlglot
from sqlglot import exp

from calibrant.core.errors import InputError
from calibrant.policy.export.sql_terms import Sql

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg)
_CALCULATIONS = (*_ARITHMETIC, exp.Func, exp.Predicate, exp.Not, exp.DPipe)
_NOT_FOR_ONE_ROW = (exp.Anonymous, exp.AggFunc, exp.Query, exp.Window, exp.Placeholder)


def named(name: str) -> Sql:
    """Give the column with exactly this name."""
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"A column's name must be text, and not empty; got {name!r}.")
    return exp.column(name, quoted=True)


def typed(text: str) -> Sql:
    """Read a column option with no file at hand: a name, unless it is plainly a calculation.

    >>> [typed(text).sql() for text in ("p-hat", "my score", "p (raw)", "pct / 100", '"a / b"')]
    ['"p-hat"', '"my score"', '"p (raw)"', '"pct" / 100', '"a / b"']
    """
    if re.fullmatch(r"[\w.-]+", text):
        return named(text)
    try:
        # DuckDB divides as `apply` does: 85 / 100 is not 0.
        parsed = sqlglot.parse_one(f"({text})", read="duckdb").unnest()
    except (sqlglot.errors.SqlglotError, RecursionError):
        return named(text)
    if isinstance(parsed, exp.Column) and parsed.this.quoted:
        return named(parsed.name)
    is_calculation = isinstance(parsed, _CALCULATIONS) and parsed.find(exp.Column)
    if not is_calculation or parsed.find(*_NOT_FOR_ONE_ROW):
        return named(text)
    return parsed.transform(_quoted)


def _quoted(node: Sql) -> Sql:
    if isinstance(node, exp.Column):
        return named(".".join(part.name for part in node.parts))
    return node


def table_named(name: str) -> exp.Table:
    """Give the table called `name`, `schema.name` or `database.schema.name`."""
    parts = name.split(".")
    if len(parts) > 3 or not all(parts):
        raise InputError(f"Name the table as name, schema.name or db.schema.name; got {name!r}.")
    table, schema, database = [*reversed(parts), None, None][:3]
    return exp.table_(str(table), schema, database, quoted=True)

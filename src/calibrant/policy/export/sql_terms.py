"""Pieces of SQL that mean the same, and raise no error, in every dialect.

They share their operands instead of copying them, so building is quick however long the text.
A name that the user gave stays a name, and `Layers` names the terms that are used many times.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce

import sqlglot
from sqlglot import exp

from calibrant.core.arrays import Floats
from calibrant.core.errors import InputError
from calibrant.data.forecasts import ROUNDING

Sql = exp.Expr
Term = Sql | float

# Long lists become shallow trees: SQLite limits both nesting and a function's arguments.
_FAN_OUT = 16

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg)
_CALCULATIONS = (*_ARITHMETIC, exp.Func, exp.Predicate, exp.Not, exp.DPipe)
_NOT_FOR_ONE_ROW = (exp.Anonymous, exp.AggFunc, exp.Query, exp.Window, exp.Placeholder)

_PREFIX = "_cal"


class Infinity(exp.Expression):
    """Stands in for the one value that SQLite spells unlike the others."""

    arg_types = {}  # noqa: RUF012 (as sqlglot declares it)


def sql(term: Term) -> Sql:
    """Write a number with an exponent, without which it would be an integer or a decimal."""
    if isinstance(term, Sql):
        return term
    if math.isinf(term):
        return Infinity() if term > 0 else exp.Neg(this=Infinity())
    return _literal(repr(float(term)))


def _literal(digits: str) -> Sql:
    return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)


def double(term: Term) -> Sql:
    return exp.Cast(this=sql(term), to=exp.DataType(this=exp.DataType.Type.DOUBLE))


def _operand(term: Term) -> Sql:
    return exp.Paren(this=term) if isinstance(term, exp.Binary) else sql(term)


def _operator(kind: type[exp.Binary]) -> Callable[[Term, Term], Sql]:
    return lambda left, right: kind(this=sql(left), expression=sql(right))


above, below, at_least, at_most = map(_operator, (exp.GT, exp.LT, exp.GTE, exp.LTE))


def plus(left: Term, right: Term) -> Sql:
    if not isinstance(right, Sql) and right <= 0:
        return minus(left, -right)
    return exp.Add(this=sql(left), expression=_operand(right) if _is_sum(right) else sql(right))


def minus(left: Term, right: Term) -> Sql:
    if not isinstance(right, Sql) and right <= 0:
        return plus(left, -right) if right else sql(left)
    return exp.Sub(this=sql(left), expression=_operand(right) if _is_sum(right) else sql(right))


def _is_sum(term: Term) -> bool:
    return isinstance(term, exp.Add | exp.Sub)


def times(left: Term, right: Term) -> Sql:
    if not isinstance(left, Sql) and left == 1:
        return sql(right)
    return exp.Mul(this=_operand(left), expression=_operand(right))


def over(left: Term, right: Term) -> Sql:
    return exp.Div(this=_operand(left), expression=_operand(right), typed=True)


def when(condition: Sql, then: Term, otherwise: Term | None = None) -> Sql:
    default = None if otherwise is None else sql(otherwise)
    return exp.Case(ifs=[exp.If(this=condition, true=sql(then))], default=default)


def case(value: Sql, choices: Sequence[tuple[Sql, Term]], otherwise: Term) -> Sql:
    """Give the choice whose key equals `value`."""
    ifs = [exp.If(this=key, true=sql(then)) for key, then in choices]
    return exp.Case(this=value, ifs=ifs, default=sql(otherwise)) if ifs else sql(otherwise)


def text(value: str) -> Sql:
    if "\0" in value:
        raise InputError(f"SQL cannot hold the label {value!r}, which has a null character.")
    return exp.Literal.string(value)


def as_text(term: Sql) -> Sql:
    """Spell a value of any type, and NULL as no text at all."""
    spelt = exp.Cast(this=term, to=exp.DataType(this=exp.DataType.Type.TEXT))
    return exp.Coalesce(this=spelt, expressions=[text("")])


def exact(number: float) -> Sql:
    """Write all 17 digits, because SQLite can misread the shortest spelling by one bit."""
    return _literal(f"{number:.17g}")


def is_number(value: Sql) -> Sql:
    """Fail for NULL and NaN, which some engines rank above infinity and others compare as false."""
    return at_most(value, math.inf)


def between(value: Sql, low: float, high: float) -> Sql:
    return exp.Between(this=value, low=sql(low), high=sql(high))


def share_of(part: Sql, whole: Sql) -> Sql:
    """Divide by a sum of probabilities, unless it misses 1 only in the last digits."""
    is_one = between(whole, 1 - ROUNDING, 1 + ROUNDING)
    return when(is_one, part, over(part, greatest(whole, 0.5)))


def greatest(*terms: Term) -> Sql:
    return _in_groups(list(map(sql, terms)), lambda group: _extreme(exp.Greatest, group))


def clamp(value: Sql, low: float, high: float) -> Sql:
    return _extreme(exp.Least, [greatest(value, low), sql(high)])


def _extreme(kind: type[exp.Func], terms: Sequence[Sql]) -> Sql:
    # Dialects differ on NULL here. It cannot matter, since the rows that hold one give NULL anyway.
    return kind(this=terms[0], expressions=list(terms[1:]), ignore_nulls=True)


def total(terms: Sequence[Sql]) -> Sql:
    return _in_groups(terms, lambda group: reduce(plus, group))


def all_of(conditions: Sequence[Sql]) -> Sql:
    return _in_groups(conditions, lambda group: exp.and_(*group, copy=False))


def _in_groups(terms: Sequence[Sql], join: Callable[[Sequence[Sql]], Sql]) -> Sql:
    while len(terms) > 1:
        groups = [terms[first : first + _FAN_OUT] for first in range(0, len(terms), _FAN_OUT)]
        terms = [join(group) if len(group) > 1 else group[0] for group in groups]
    return terms[0]


def pick(value: Sql, cuts: Floats, choices: Sequence[Term]) -> Sql:
    """Give `choices[i]` from `cuts[i - 1]` up to, but not including, `cuts[i]`."""
    # PostgreSQL takes bare numbers for decimals.
    return double(_search(value, cuts, choices))


def _search(value: Sql, cuts: Floats, choices: Sequence[Term]) -> Sql:
    if len(choices) == 1:
        return sql(choices[0])
    size = math.ceil(len(choices) / _FAN_OUT)
    starts = range(0, len(choices), size)
    *groups, last = (_search(value, cuts[i : i + size - 1], choices[i : i + size]) for i in starts)
    ends = [exact(cuts[start - 1]) for start in starts[1:]]
    ifs = [exp.If(this=below(value, end), true=g) for end, g in zip(ends, groups, strict=True)]
    return exp.Case(ifs=ifs, default=last)


def size_of(terms: Sequence[Sql]) -> int:
    """Count the nodes that writing these out would take, visiting each shared one once."""
    sizes: dict[int, int] = {}
    pending = list(terms)
    while pending:
        children = list(pending[-1].iter_expressions())
        if unknown := [child for child in children if id(child) not in sizes]:
            pending += unknown
        else:
            sizes[id(pending.pop())] = 1 + sum(sizes[id(child)] for child in children)
    return sum(sizes[id(term)] for term in terms)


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


class Layers:
    """Working columns, each computed in the first common table expression that has all it needs."""

    def __init__(self) -> None:
        self.terms: dict[str, Sql] = {}
        self._names: dict[int, str] = {}

    def share(self, term: Sql) -> Sql:
        """Give a working column that holds `term`."""
        if isinstance(term, exp.Column) and term.name in self.terms:
            return term
        name = self._names.setdefault(id(term), f"{_PREFIX}{len(self.terms)}")
        self.terms[name] = term
        return exp.column(name)

    def query(self, table: exp.Table, results: list[Sql]) -> exp.Select:
        """Select `results`, which may use only working columns."""
        born: dict[str, int] = {}
        last_use: dict[str, int] = {}
        for name, term in self.terms.items():
            used = _columns(term) & born.keys()
            born[name] = 1 + max((born[other] for other in used), default=0)
            last_use |= {other: max(last_use.get(other, 0), born[name]) for other in used}
        end = max(born.values()) + 1
        last_use |= {name: end for result in results for name in _columns(result)}

        layers: dict[int, list[Sql]] = defaultdict(list)
        for name, term in self.terms.items():
            layers[born[name]].append(exp.Alias(this=term, alias=exp.to_identifier(name)))
            for layer in range(born[name] + 1, last_use.get(name, 0)):
                layers[layer].append(exp.column(name))
        query = exp.Select(expressions=results)
        for layer in range(1, end):
            name = f"{_PREFIX}_step{layer}"
            selected = exp.Select(expressions=layers[layer]).from_(table, copy=False)
            query = query.with_(name, as_=selected, copy=False)
            table = exp.table_(name)
        return query.from_(table, copy=False)


def _columns(term: Sql) -> set[str]:
    return {column.name for column in term.find_all(exp.Column)}

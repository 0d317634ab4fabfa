"""Pieces of SQL that mean the same, and raise no error, in every dialect.

They share their operands instead of copying them, so building is quick however long the text.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from sqlglot import exp

from calibrant.core.arrays import Floats
from calibrant.core.errors import InputError
from calibrant.data.forecasts import ROUNDING

Sql = exp.Expr
Term = Sql | float

# Long lists become shallow trees: SQLite limits both nesting and a function's arguments.
_FAN_OUT = 16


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

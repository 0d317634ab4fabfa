"""A policy as SQL. One syntax tree is built, and sqlglot writes it in each dialect."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
from sqlglot import exp

from calibrant.core.errors import InputError, counted, listing, require_choice
from calibrant.core.wording import percent
from calibrant.data.labels import Label
from calibrant.policy import rules, steps
from calibrant.policy.export import sql_terms as q
from calibrant.policy.export.backends import (
    DOUBLE_ROUNDING,
    PROBABILITIES,
    Traced,
    least_reaching,
    row_sums,
    splits_ties,
)
from calibrant.policy.export.extras import DECISION, Dialect
from calibrant.policy.export.sql_groups import correct
from calibrant.policy.export.sql_steps import CLIP, Share, translate
from calibrant.policy.export.sql_terms import Layers, Sql, named, table_named, typed
from calibrant.policy.fitted import Fitted
from calibrant.policy.rules import Rule
from calibrant.policy.steps import Sigmoid

MAX_CLASSES = 100
MAX_PARAMETERS = 25_000
MAX_NODES = 300_000

_OTHER_WAYS = "Export it to ONNX, score with calibrant apply, or fit a smaller method."


class Row(NamedTuple):
    """The forecasts as `stated`, the `event`'s alone, and what they are `calibrated` to."""

    valid: Sql
    stated: list[Sql]
    event: Sql
    calibrated: list[Sql]


def _to_decision(
    rule: rules.Rule, row: Row, id_column: str | None, dialect: Dialect, share: Share
) -> Sql:
    """Give NULL wherever `decide` would refuse the row."""
    columns = getattr(rule, "columns", {})
    given = {name: share(q.double(typed(column))) for name, column in columns.items()}
    valid = [row.valid, *(q.below(exp.Abs(this=x), math.inf) for x in given.values())]

    def amount(name: str) -> Sql:
        return given[name] if name in given else q.double(getattr(rule, name))

    match rule:
        case rules.Threshold():
            decision = _reaches(row.calibrated[0], rule.threshold)
        case rules.Review():
            p, (leave, review, act) = share(row.calibrated[0]), map(q.text, rules.ACTIONS)
            lesser = q.when(_reaches(p, rule.review_from), review, leave)
            decision = q.when(_reaches(p, rule.threshold), act, lesser)
        case rules.RowCosts():
            harm = share(q.minus(amount("fp"), amount("tn")))
            stake = q.plus(harm, q.minus(amount("fn"), amount("tp")))
            least = q.minus(harm, q.times(DOUBLE_ROUNDING, exp.Abs(this=harm)))
            decision = q.at_least(q.times(row.calibrated[0], stake), least)
        case rules.Stake():
            odds = amount("odds")
            valid.append(q.above(odds, 1))
            kelly = q.over(q.minus(q.times(row.calibrated[0], odds), 1), q.minus(odds, 1))
            decision = q.times(rule.fraction, q.greatest(kelly, 0))
        case rules.CostMatrix():
            decision = _cheapest(rule, [share(p) for p in row.calibrated], share)
        case rules.Abstention():
            decision = _answers(rule, row, share)
        case rules.Capacity():
            decision = _within(rule, share(row.event), id_column, dialect, share)
    return q.when(q.all_of(valid), decision)


def _reaches(probability: Sql, threshold: float) -> Sql:
    return q.at_least(probability, q.exact(least_reaching(threshold)))


def _through(step: steps.Step, row: list[Sql], share: Share) -> list[Sql]:
    return [x.value for x in translate(step, [*map(Traced.start, row)], share)]


def _cheapest(rule: rules.CostMatrix, chances: list[Sql], share: Share) -> Sql:
    if len(chances) == 1:
        chances = [q.minus(1, chances[0]), chances[0]]
    expected = steps.Affine(-rule.costs.T, np.zeros(len(rule.actions)))
    gains = [share(gain) for gain in _through(expected, chances, share)]
    # A column has one type, so actions of several types become text.
    as_text = len(set(map(type, rule.actions))) > 1 or isinstance(rule.actions[0], str)
    actions = [q.text(str(action)) if as_text else exp.convert(action) for action in rule.actions]
    return q.case(q.greatest(*gains), list(zip(gains, actions, strict=True))[:-1], actions[-1])


def _answers(rule: rules.Abstention, row: Row, share: Share) -> Sql:
    if rule.threshold is None:
        return exp.false()
    confidence = row.event
    if rule.top_label and rule.scale == "logit":
        confidence = q.greatest(*_through(steps.Softmax(), row.stated, share))
    elif rule.top_label:
        confidence = q.share_of(share(q.greatest(*row.stated)), share(q.total(row.stated)))
    return q.at_least(confidence, q.exact(rule.threshold))


def _within(
    rule: rules.Capacity, score: Sql, id_column: str | None, dialect: Dialect, share: Share
) -> Sql:
    threshold = q.exact(rule.threshold)
    if not splits_ties(rule):
        return (q.at_least if rule.share else q.above)(score, threshold)
    tie = f"This rule takes {percent(rule.share)} of the rows tied at {rule.threshold:g}"
    if dialect == "sqlite":
        raise InputError(
            f"{tie}, by a hash of their ids, and SQLite has no MD5 to compute it. Use another "
            "dialect, or calibrant apply."
        )
    if id_column is None:
        raise InputError(
            f"{tie}, and rows in SQL have no order to choose them by. Name a column of ids with "
            "--id (in Python, the policy's id_column)."
        )
    digest = exp.MD5(this=share(q.as_text(typed(id_column))))
    start = exp.Substring(this=digest, start=exp.convert(1), length=exp.convert(rules.HASH_DIGITS))
    is_tied = exp.EQ(this=score, expression=threshold)
    return q.when(is_tied, q.below(start, q.text(rule.hash_below)), q.above(score, threshold))


@dataclass(frozen=True, eq=False)
class SqlWriter:
    """Writes what a policy makes of the forecasts in `columns`."""

    fitted: Fitted
    columns: Sequence[Sql]
    dialect: Dialect
    id_column: str | None

    def __post_init__(self) -> None:
        _check(self.fitted, self.dialect)

    def probability(self, label: Label | None) -> str:
        """Write the calibrated probability of the event, or of the class `label`."""
        row = self._row(_unshared)
        return self._expression(q.when(row.valid, row.calibrated[_position(self.fitted, label)]))

    def decision(self, rule: Rule) -> str:
        row = self._row(_unshared)
        return self._expression(_to_decision(rule, row, self.id_column, self.dialect, _unshared))

    def query(
        self, table: str, keep: Sequence[str], names: Sequence[str], rule: Rule | None
    ) -> str:
        """Select the columns `keep` of `table`, any probabilities under `names`, and a decision."""
        outputs = [*keep, *names, *[DECISION] * bool(rule)]
        if repeats := [name for name in dict.fromkeys(outputs) if outputs.count(name) > 1]:
            raise InputError(f"The query would have two columns called {repeats[0]!r}. Keep fewer.")
        layers = Layers()
        results = [layers.share(named(name)) for name in keep]
        row = self._row(layers.share)
        if names:
            results += [q.when(row.valid, term) for term in row.calibrated]
        if rule:
            results.append(_to_decision(rule, row, self.id_column, self.dialect, layers.share))
        _require_short([*layers.terms.values(), *results], _OTHER_WAYS)
        pairs = zip(results, outputs, strict=True)
        aliased: list[Sql] = [exp.Alias(this=term, alias=named(name).this) for term, name in pairs]
        return _write(layers.query(table_named(table), aliased), self.dialect)

    def _expression(self, term: Sql) -> str:
        _require_short([term], "A query is far shorter: use to_sql_query, or export with --table.")
        return _write(term, self.dialect)

    def _row(self, share: Share) -> Row:
        fitted = self.fitted
        given = [share(q.double(column)) for column in self.columns]
        valid = share(_is_valid(fitted, given))
        stated = row = [Traced.start(x) for x in given]
        if fitted.scale == "probability":
            stated = row = translate(CLIP, row, share)
        if len(row) == 2 and not fitted.classes:
            row = [Traced.start(share(_event(fitted, row[0].value, row[1].value)))]
        if fitted.groups:
            corrected = Traced.start(correct(fitted.groups, fitted.to_logits, row[0], share))
            calibrated = translate(Sigmoid(), [corrected], share)
        else:
            calibrated = translate(fitted.chain, row, share)
        return Row(valid, [x.value for x in stated], row[0].value, [x.value for x in calibrated])


def _unshared(term: Sql) -> Sql:
    return term


def _check(fitted: Fitted, dialect: Dialect) -> None:
    require_choice("dialect", dialect, get_args(Dialect))
    classes, parameters = len(fitted.classes), _parameters(fitted.chain)
    if fitted.groups:
        parameters += sum(2 * len(each.cells) for each in fitted.groups.corrections)
    if classes > MAX_CLASSES or parameters > MAX_PARAMETERS:
        raise InputError(
            f"SQL is limited to {MAX_CLASSES} classes and {MAX_PARAMETERS:,} parameters, but this "
            f"calibrator has {classes or 2:,} and {parameters:,}. {_OTHER_WAYS}"
        )


def _parameters(part: Any) -> int:
    if is_dataclass(part):
        return sum(_parameters(getattr(part, field.name)) for field in fields(part))
    return sum(map(_parameters, part)) if isinstance(part, tuple) else int(np.size(part))


def _require_short(terms: Sequence[Sql], cure: str) -> None:
    if (size := q.size_of(terms)) > MAX_NODES:
        raise InputError(
            f"This SQL would have {counted(size, 'term')}, and the limit is {MAX_NODES:,}. {cure}"
        )


def _position(fitted: Fitted, label: Label | None) -> int:
    if not fitted.classes:
        if label is not None:
            raise InputError("With two classes the SQL gives the event's probability. Drop label.")
        return 0
    if label not in fitted.classes:
        raise InputError(
            f"One expression gives one class, so label must be one of "
            f"{listing(list(map(repr, fitted.classes)))}; got {label!r}. "
            "For every class at once, use to_sql_query."
        )
    return fitted.classes.index(label)


def _event(fitted: Fitted, other: Sql, event: Sql) -> Sql:
    if fitted.scale != "probability":
        return q.minus(event, other)
    return q.share_of(event, q.plus(other, event))


def _is_valid(fitted: Fitted, given: list[Sql]) -> Sql:
    # Some engines rank NaN above infinity and others compare it as false. It fails in both.
    if fitted.scale == "probability":
        rules = [q.between(x, *PROBABILITIES) for x in given]
        if len(given) > 1:
            rules.append(q.between(q.total(given), *row_sums(len(given))))
    elif fitted.classes:
        rules = [*(q.below(x, math.inf) for x in given), q.above(q.greatest(*given), -math.inf)]
    else:
        rules = [q.is_number(given[0] if len(given) == 1 else _event(fitted, *given))]
    return q.all_of(rules)


def _write(tree: Sql, dialect: Dialect) -> str:
    def adapt(node: Sql) -> Sql:
        if isinstance(node, q.Infinity):
            if dialect == "sqlite":
                return exp.Literal(this="9e999", is_string=False)
            return q.double(exp.Literal.string("inf"))
        if isinstance(node, exp.Greatest | exp.Least) and dialect != "duckdb":
            node.set("ignore_nulls", dialect in ("postgres", "spark"))
        if isinstance(node, exp.CTE) and dialect in ("postgres", "sqlite"):
            # These would paste each layer into the next, which is the growth that layers avoid.
            node.set("materialized", True)
        if isinstance(node, exp.Column) and node.this.quoted and dialect == "sqlite":
            # SQLite takes an unknown "name" for text, and so for 0, but refuses an unknown `name`.
            return exp.var(f"`{node.name.replace('`', '``')}`")
        return node

    return tree.transform(adapt).sql(dialect, copy=False, comments=False)

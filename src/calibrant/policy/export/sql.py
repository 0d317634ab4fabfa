"""A policy as SQL. One syntax tree is built, and sqlglot writes it in each dialect."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, get_args

import numpy as np
from sqlglot import exp

from calibrant.core.errors import InputError, counted, listing, require_choice
from calibrant.data.labels import Label
from calibrant.policy.export import bounds
from calibrant.policy.export import sql_terms as q
from calibrant.policy.export.extras import DECISION, Dialect
from calibrant.policy.export.sql_groups import correct
from calibrant.policy.export.sql_layers import Layers
from calibrant.policy.export.sql_names import named, table_named
from calibrant.policy.export.sql_rules import Row, to_decision
from calibrant.policy.export.sql_steps import CLIP, Share, translate
from calibrant.policy.export.sql_terms import Sql
from calibrant.policy.export.tracing import Traced
from calibrant.policy.fitted import Fitted
from calibrant.policy.rules import Rule
from calibrant.policy.steps import Sigmoid

MAX_CLASSES = 100
MAX_PARAMETERS = 25_000
MAX_NODES = 300_000

_OTHER_WAYS = "Export it to ONNX, score with calibrant apply, or fit a smaller method."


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
        return self._expression(to_decision(rule, row, self.id_column, self.dialect, _unshared))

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
            results.append(to_decision(rule, row, self.id_column, self.dialect, layers.share))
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
        rules = [q.between(x, *bounds.PROBABILITIES) for x in given]
        if len(given) > 1:
            rules.append(q.between(q.total(given), *bounds.row_sums(len(given))))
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

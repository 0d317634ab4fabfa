"""Each decision rule as SQL."""

import math
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from calibrant.core.errors import InputError
from calibrant.core.wording import percent
from calibrant.policy import rules, steps
from calibrant.policy.export import bounds
from calibrant.policy.export import sql_terms as q
from calibrant.policy.export.extras import Dialect
from calibrant.policy.export.sql_names import typed
from calibrant.policy.export.sql_steps import Share, translate
from calibrant.policy.export.sql_terms import Sql
from calibrant.policy.export.tracing import Traced


class Row(NamedTuple):
    """The forecasts as `stated`, the `event`'s alone, and what they are `calibrated` to."""

    valid: Sql
    stated: list[Sql]
    event: Sql
    calibrated: list[Sql]


def to_decision(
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
            least = q.minus(harm, q.times(bounds.DOUBLE_ROUNDING, exp.Abs(this=harm)))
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
    return q.at_least(probability, q.exact(bounds.least_reaching(threshold)))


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
    if not bounds.splits_ties(rule):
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

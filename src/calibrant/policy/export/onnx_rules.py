"""Each decision rule in ONNX. A decision is a double: 1 or 0, an action's place, or a stake."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from calibrant.data.forecasts import ROUNDING
from calibrant.policy import rules
from calibrant.policy.export import bounds
from calibrant.policy.export.onnx_graph import DOUBLE, Graph, Tensor

TIE_BREAK = "tie_break"


class Row(NamedTuple):
    """Forecasts as `stated` and as `calibrated`. `width` is 0 where they are the event's alone."""

    valid: Tensor
    stated: Tensor
    calibrated: Tensor
    width: int


def to_decision(g: Graph, rule: rules.Rule, row: Row) -> Tensor:
    """Give NaN wherever `decide` would refuse the row."""
    p = row.calibrated
    given = {name: g.input(name, DOUBLE) for name in getattr(rule, "columns", ())}
    valid = [g("Reshape", row.valid, [-1])]
    valid += [g("Less", g("Abs", x), np.inf) for x in given.values()]

    def amount(name: str) -> Tensor:
        return given.get(name) or g.filled(p, getattr(rule, name))

    match rule:
        case rules.Threshold():
            decision = _reaches(g, p, rule.threshold)
        case rules.Review():
            decision = g("Add", _reaches(g, p, rule.review_from), _reaches(g, p, rule.threshold))
        case rules.RowCosts():
            harm = g("Sub", amount("fp"), amount("tn"))
            stake = g("Add", harm, g("Sub", amount("fn"), amount("tp")))
            least = g("Sub", harm, g.times(g("Abs", harm), bounds.DOUBLE_ROUNDING))
            decision = g("GreaterOrEqual", g("Mul", p, stake), least)
        case rules.Stake():
            odds = amount("odds")
            valid.append(g("Greater", odds, 1.0))
            kelly = g("Div", g("Sub", g("Mul", p, odds), 1.0), g("Sub", odds, 1.0))
            decision = g.times(g("Max", kelly, 0.0), rule.fraction)
        case rules.CostMatrix():
            chances = p if row.width else _both_classes(g, p)
            decision = g("ArgMin", g("MatMul", chances, rule.costs), axis=1, keepdims=0)
        case rules.Abstention():
            confidence = _top(g, rule, row) if rule.top_label else row.stated
            # Nothing reaches NaN.
            least_confidence = np.nan if rule.threshold is None else rule.threshold
            decision = g("GreaterOrEqual", confidence, least_confidence)
        case rules.Capacity():
            decision = _within(g, rule, row.stated)
    return g("Where", reduce(partial(g, "And"), valid), g("Cast", decision, to=DOUBLE), np.nan)


def actions_of(rule: rules.Rule) -> tuple[object, ...]:
    """List what the decisions 0, 1 and so on stand for, where they are not just no and yes."""
    return rules.ACTIONS if isinstance(rule, rules.Review) else getattr(rule, "actions", ())


def _reaches(g: Graph, p: Tensor, threshold: float) -> Tensor:
    return g("Cast", g("GreaterOrEqual", p, bounds.least_reaching(threshold)), to=DOUBLE)


def _both_classes(g: Graph, event: Tensor, whole: float = 1.0) -> Tensor:
    column = g("Unsqueeze", event, [1])
    return g("Concat", g("Sub", whole, column), column, axis=1)


def _top(g: Graph, rule: rules.Abstention, row: Row) -> Tensor:
    if rule.scale == "logit":
        logits = row.stated if row.width else _both_classes(g, g.times(row.stated, 0.5), 0.0)
        top = g("Reciprocal", g.row_sum(g("Exp", g("Sub", logits, g.row_max(logits)))))
    else:
        chances = row.stated if row.width else _both_classes(g, row.stated)
        top, total = g.row_max(chances), g.row_sum(chances)
        is_off = g("Greater", g("Abs", g("Sub", total, 1.0)), ROUNDING)
        top = g("Where", is_off, g("Div", top, total), top)
    return g("Reshape", top, [-1])


def _within(g: Graph, rule: rules.Capacity, score: Tensor) -> Tensor:
    if not bounds.splits_ties(rule):
        return g("GreaterOrEqual" if rule.share else "Greater", score, rule.threshold)
    # ONNX has no MD5, and a row's place would depend on the batch that it came in.
    takes_all = rule.hash_below == rules.hash_below(1)
    share = 1.0 if takes_all else int(rule.hash_below, 16) / 16**rules.HASH_DIGITS
    is_taken = g("Less", g.input(TIE_BREAK, DOUBLE), share)
    is_tied = g("Equal", score, rule.threshold)
    return g("Or", g("Greater", score, rule.threshold), g("And", is_tied, is_taken))

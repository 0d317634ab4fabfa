"""A policy as an ONNX model, in double precision and of standard operators alone."""

import json
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import onnx

from calibrant import __version__
from calibrant.data.forecasts import ROUNDING
from calibrant.policy import rules, steps
from calibrant.policy.export.backends import (
    DOUBLE_ROUNDING,
    PROBABILITIES,
    SIGMOID_INPUTS,
    Traced,
    least_reaching,
    row_sums,
    splits_ties,
)
from calibrant.policy.export.extras import DECISION
from calibrant.policy.export.onnx_graph import DOUBLE, Graph, Tensor
from calibrant.policy.export.onnx_groups import correct
from calibrant.policy.fitted import Fitted
from calibrant.policy.rules import Rule

TIE_BREAK = "tie_break"

OPSETS = {"": 17, "ai.onnx.ml": 3}
IR_VERSION = 8
INPUT, OUTPUT = "forecast", "calibrated"

Value = Traced[Tensor]


class Row(NamedTuple):
    """Forecasts as `stated` and as `calibrated`. `width` is 0 where they are the event's alone."""

    valid: Tensor
    stated: Tensor
    calibrated: Tensor
    width: int


def _to_decision(g: Graph, rule: rules.Rule, row: Row) -> Tensor:
    """Give 1 or 0, an action's place or a stake, and NaN wherever `decide` would refuse the row."""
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
            least = g("Sub", harm, g.times(g("Abs", harm), DOUBLE_ROUNDING))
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


def _actions_of(rule: rules.Rule) -> tuple[object, ...]:
    """List what the decisions 0, 1 and so on stand for, where they are not just no and yes."""
    return rules.ACTIONS if isinstance(rule, rules.Review) else getattr(rule, "actions", ())


def _reaches(g: Graph, p: Tensor, threshold: float) -> Tensor:
    return g("Cast", g("GreaterOrEqual", p, least_reaching(threshold)), to=DOUBLE)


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
    if not splits_ties(rule):
        return g("GreaterOrEqual" if rule.share else "Greater", score, rule.threshold)
    # ONNX has no MD5, and a row's place would depend on the batch that it came in.
    takes_all = rule.hash_below == rules.hash_below(1)
    share = 1.0 if takes_all else int(rule.hash_below, 16) / 16**rules.HASH_DIGITS
    is_taken = g("Less", g.input(TIE_BREAK, DOUBLE), share)
    is_tied = g("Equal", score, rule.threshold)
    return g("Or", g("Greater", score, rule.threshold), g("And", is_tied, is_taken))


def to_model(fitted: Fitted, rule: Rule | None, *, calibrates: bool) -> bytes:
    """Give a model whose outputs are NaN where a row is invalid."""
    g, width = Graph(), len(fitted.classes)
    valid = _is_valid(g, fitted)
    # An invalid row could send a search outside its table.
    x = g("Where", valid, g.input(INPUT, DOUBLE, width), 0.5)
    if fitted.scale == "probability":
        x = _clamp(g, x, 0.0, 1.0)

    def through(chain: steps.Chain) -> Tensor:
        return _translate(g, chain, Traced.start(x), width).value

    if fitted.groups:
        logit = correct(g, fitted.groups, fitted.to_logits, through)
        calibrated = _formula(g, steps.Sigmoid(), logit, width)
    else:
        calibrated = through(fitted.chain)
    facts = {"method": fitted.method, "scale": fitted.scale, "classes": json.dumps(fitted.classes)}
    if calibrates:
        g.output(OUTPUT, g("Where", valid, calibrated, np.nan), width)
    if rule:
        g.output(DECISION, _to_decision(g, rule, Row(valid, x, calibrated, width)))
        facts["actions"] = json.dumps(_actions_of(rule))

    domains = sorted({node.domain for node in g.nodes})
    model = onnx.helper.make_model(
        onnx.helper.make_graph(g.nodes, "policy", [*g.inputs.values()], g.outputs, g.constants),
        opset_imports=[onnx.helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        ir_version=IR_VERSION,
        producer_name="calibrant",
        producer_version=__version__,
    )
    onnx.helper.set_model_props(model, facts)
    return bytes(model.SerializeToString())


def _is_valid(g: Graph, fitted: Fitted) -> Tensor:
    width = len(fitted.classes)
    if fitted.scale == "probability":
        each = _between(g, INPUT, *PROBABILITIES)
    else:
        each = g("Less" if width else "LessOrEqual", INPUT, np.inf)
    if not width:
        return each
    every = g("Greater", g.row_sum(g("Cast", each, to=DOUBLE)), width - 0.5)
    if fitted.scale == "probability":
        return g("And", every, _between(g, g.row_sum(INPUT), *row_sums(width)))
    return g("And", every, g("Greater", g.row_max(INPUT), -np.finfo(float).max))


def _translate(g: Graph, step: steps.Step, x: Value, width: int) -> Value:
    match step:
        case steps.Chain():
            return reduce(lambda x, inner: _translate(g, inner, x, width), step.steps, x)
        case steps.Blend():
            pairs = zip(step.shares.tolist(), step.chains, strict=True)
            terms = [g.times(_translate(g, c, x, width).value, share) for share, c in pairs]
            return Traced.start(reduce(partial(g, "Add"), terms))
        case steps.EachClass():
            columns = [Traced.start(g("Gather", x.value, [i], axis=1)) for i in range(width)]
            mapped = zip(step.chains, columns, strict=True)
            terms = [_translate(g, chain, column, 0).value for chain, column in mapped]
            return Traced.start(g("Concat", *terms, axis=1))
        case steps.Stairs():
            cuts, reached = x.cuts(step.edges)
            stair = g.count_up_to(cuts, x.origin)
            return x.after(step, g("Gather", step.values[reached], stair))
    return x.after(step, _formula(g, step, x.value, width))


def _formula(g: Graph, step: steps.Step, x: Tensor, width: int) -> Tensor:
    match step:
        case steps.Line() if not step.slope:
            return g.filled(x, step.intercept)
        case steps.Line():
            return g("Add", g.times(x, step.slope), step.intercept)
        case steps.Sigmoid():
            held = _clamp(g, x, *SIGMOID_INPUTS)
            return g("Reciprocal", g("Add", g("Exp", g("Neg", held)), 1.0))
        case steps.LogOdds():
            event, other = _log(g, x, step.floor), _log(g, g("Sub", 1.0, x), step.headroom)
            return g("Sub", g.times(event, step.up), g.times(other, step.down))
        case steps.Logs():
            return _log(g, x, step.floor)
        case steps.Ramp():
            return _ramp(g, step, x)
        case steps.Affine() if step.weights.ndim == 1:
            return g("Add", g("Mul", x, step.weights), step.bias)
        case steps.Affine():
            return g("Add", g("MatMul", x, step.weights.T), step.bias)
        case steps.Softmax():
            gap = g("Sub", x, g.row_max(x))
            power = g("Exp", g.times(gap, step.sharpness))
            parts = g("Where", g("Greater", gap, -np.inf), power, 0.0)
            return g("Div", parts, g.row_sum(parts))
        case steps.Normalise():
            total = g.row_sum(x)
            return g("Where", g("Greater", total, 0.0), g("Div", x, total), 1 / width)
    raise TypeError(f"{type(step).__name__} has no ONNX.")


def _ramp(g: Graph, step: steps.Ramp, x: Tensor) -> Tensor:
    inside = _clamp(g, x, step.knots[0], step.knots[-1])
    piece = g.count_up_to(step.knots[1:], inside)
    tables = (
        step.knots,
        np.r_[np.diff(step.knots), 1],
        np.r_[np.diff(step.values), 0],
        step.values,
    )
    start, width, rise, level = (g("Gather", table, piece) for table in tables)
    return g("Add", g("Mul", g("Div", g("Sub", inside, start), width), rise), level)


def _between(g: Graph, x: Tensor, low: float, high: float) -> Tensor:
    return g("And", g("GreaterOrEqual", x, low), g("LessOrEqual", x, high))


def _clamp(g: Graph, x: Tensor, low: float, high: float) -> Tensor:
    return g("Min", g("Max", x, low), high)


def _log(g: Graph, x: Tensor, floor: float) -> Tensor:
    return g("Log", g("Max", x, floor))

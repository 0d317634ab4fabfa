"""A policy as an ONNX model, in double precision and of standard operators alone."""

import json
from functools import partial, reduce

import numpy as np
import onnx

from calibrant import __version__
from calibrant.policy import steps
from calibrant.policy.export import bounds
from calibrant.policy.export.extras import DECISION
from calibrant.policy.export.onnx_graph import DOUBLE, Graph, Tensor
from calibrant.policy.export.onnx_groups import correct
from calibrant.policy.export.onnx_rules import Row, actions_of, to_decision
from calibrant.policy.export.tracing import Traced
from calibrant.policy.fitted import Fitted
from calibrant.policy.rules import Rule

OPSETS = {"": 17, "ai.onnx.ml": 3}
IR_VERSION = 8
INPUT, OUTPUT = "forecast", "calibrated"

Value = Traced[Tensor]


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
        g.output(DECISION, to_decision(g, rule, Row(valid, x, calibrated, width)))
        facts["actions"] = json.dumps(actions_of(rule))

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
        each = _between(g, INPUT, *bounds.PROBABILITIES)
    else:
        each = g("Less" if width else "LessOrEqual", INPUT, np.inf)
    if not width:
        return each
    every = g("Greater", g.row_sum(g("Cast", each, to=DOUBLE)), width - 0.5)
    if fitted.scale == "probability":
        return g("And", every, _between(g, g.row_sum(INPUT), *bounds.row_sums(width)))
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
            held = _clamp(g, x, *bounds.SIGMOID_INPUTS)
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

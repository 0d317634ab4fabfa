"""Each step as SQL.

PostgreSQL raises an error where other engines round to 0 or to infinity, so every product and
every `EXP` is kept inside the range of a double.
"""

import math
import sys
from collections.abc import Callable

import numpy as np
from sqlglot import exp

from calibrant.policy import steps
from calibrant.policy.export import sql_terms as q
from calibrant.policy.export.backends import SIGMOID_INPUTS, Traced
from calibrant.policy.export.sql_terms import Sql

Value = Traced[Sql]
# Gives what to write in place of a term that is about to be used many times.
Share = Callable[[Sql], Sql]

_TINY, _HUGE = 1e-290, 1e300
# The exponential of this stays above 0 when divided among all classes.
_LEAST_EXPONENT = -730.0
# Up to this size, adding a ramp's two terms loses less than 1e-11.
_GENTLE = 1e4
_UNIT = np.array([0.0, 1.0])
CLIP = steps.Ramp(_UNIT, _UNIT)


def translate(step: steps.Step, row: list[Value], share: Share) -> list[Value]:
    """Apply a step to a row: one value for each class, or the event's alone."""
    match step:
        case steps.Chain():
            for inner in step.steps:
                row = translate(inner, row, share)
            return row
        case steps.EachClass():
            pairs = zip(step.chains, row, strict=True)
            return [translate(chain, [value], share)[0] for chain, value in pairs]
        case steps.Blend():
            row = [Traced(share(x.value), x.origin, x.path) for x in row]
            rows = [translate(chain, row, share) for chain in step.chains]
            terms = [_weighted(step.shares.tolist(), list(xs)) for xs in zip(*rows, strict=True)]
        case steps.Affine():
            terms = _affine(step, row, share)
        case steps.Softmax():
            terms = _softmax(step.sharpness, [share(x.value) for x in row], share)
        case steps.Normalise():
            parts = [share(_flushed(x.value, 1 / len(row))) for x in row]
            total = share(q.total(parts))
            terms = [q.when(q.above(total, 0), q.over(x, total), 1 / len(row)) for x in parts]
        case _:
            return [x.after(step, _scalar(step, x, share)) for x in row]
    return [Traced.start(term) for term in terms]


def _scalar(step: steps.Step, x: Value, share: Share) -> Sql:
    match step:
        case _ if step is CLIP:
            return q.clamp(x.value, 0, 1)
        case steps.Line():
            return q.plus(_scaled(step.slope, x), step.intercept)
        case steps.Sigmoid():
            held = q.clamp(x.value, *SIGMOID_INPUTS)
            return q.over(1, q.plus(1, exp.Exp(this=exp.Neg(this=held))))
        case steps.LogOdds():
            p = share(x.value)
            event, other = _log(p, step.floor), _log(q.minus(1, p), step.headroom)
            return q.minus(q.times(step.up, event), q.times(step.down, other))
        case steps.Logs() if step.floor:
            return _log(x.value, step.floor)
        case steps.Logs():
            p = share(x.value)
            return q.when(q.above(p, 0), exp.Ln(this=p), -math.inf)
        case steps.Stairs():
            cuts, reached = x.cuts(step.edges)
            return q.pick(share(x.origin), cuts, step.values[reached].tolist())
        case steps.Ramp():
            return _ramp(step, x, share)
    raise TypeError(f"{type(step).__name__} has no SQL.")


def _log(value: Sql, floor: float) -> Sql:
    return exp.Ln(this=q.greatest(value, floor))


def _is_moderate(x: Value) -> bool:
    """Tell a finite logarithm, which is 0 or else far from both ends of a double's range."""
    last = x.path.steps[-1] if x.path.steps else None
    return isinstance(last, steps.LogOdds | steps.Logs) and last.floor > 0


def _scaled(factor: float, x: Value) -> Sql:
    if not factor:
        return q.double(0)
    if _is_moderate(x):
        return q.times(factor, x.value)
    if abs(factor) > 1:
        limit = _HUGE / 10 ** math.ceil(math.log10(abs(factor)))
        return q.times(factor, q.clamp(x.value, -limit, limit))
    return q.times(factor, _flushed(x.value, factor))


def _flushed(value: Sql, factor: float) -> Sql:
    """Round to 0 what would underflow when multiplied by `factor`, without writing it twice."""
    if abs(factor) > 0.5:
        return value
    nudge = float(f"{_TINY / abs(factor):.0e}")
    return q.minus(q.plus(value, nudge), nudge)


def _weighted(weights: list[float], row: list[Value]) -> Sql:
    return q.total([_scaled(weight, x) for weight, x in zip(weights, row, strict=True)])


def _affine(step: steps.Affine, row: list[Value], share: Share) -> list[Sql]:
    if step.weights.ndim == 1:
        mixed = [_scaled(w, x) for w, x in zip(step.weights.tolist(), row, strict=True)]
    else:
        row = [Traced(share(x.value), x.origin, x.path) for x in row]
        mixed = [_weighted(weights, row) for weights in step.weights.tolist()]
    return [q.plus(term, bias) for term, bias in zip(mixed, step.bias.tolist(), strict=True)]


def _softmax(sharpness: float, row: list[Sql], share: Share) -> list[Sql]:
    if sharpness:
        top = share(q.greatest(*row))
        least = q.plus(top, max(_LEAST_EXPONENT / sharpness, -_HUGE))
        powers = [q.times(sharpness, _flushed(q.minus(x, top), sharpness)) for x in row]
        parts = [
            q.when(q.at_least(x, least), exp.Exp(this=power), 0)
            for x, power in zip(row, powers, strict=True)
        ]
    else:
        parts = [q.double(q.when(q.above(x, -math.inf), 1, 0)) for x in row]
    parts = [share(part) for part in parts]
    total = share(exp.Nullif(this=q.total(parts), expression=q.sql(0)))
    return [q.over(part, total) for part in parts]


def _ramp(step: steps.Ramp, x: Value, share: Share) -> Sql:
    knots, values = step.knots, step.values
    cuts, reached = x.cuts(knots)
    origin = share(x.origin)
    with np.errstate(all="ignore"):
        slopes = np.r_[0, np.diff(values) / np.diff(knots), 0]
        is_gentle = (
            abs(slopes[1:-1]) * np.maximum(abs(knots[1:]), abs(knots[:-1])) < _GENTLE
        ).all()
    if is_gentle and x.path.steps and isinstance(x.path.steps[-1], steps.LogOdds | steps.Line):
        # Looking up a slope and an intercept writes the argument once, not once for each piece.
        intercepts = np.r_[values[0], values - slopes[1:] * knots]
        slope, intercept = (q.pick(origin, cuts, c[reached].tolist()) for c in (slopes, intercepts))
        least_slope = abs(slopes[slopes != 0]).min(initial=1)
        inside = x.value
        if not _is_moderate(x):
            inside = _flushed(q.clamp(inside, knots[0], knots[-1]), least_slope)
        return q.clamp(q.plus(q.times(slope, inside), intercept), values.min(), values.max())
    value = share(x.value) if x.path.steps else origin
    spans = zip(knots.tolist(), knots[1:].tolist(), values, np.diff(values).tolist(), strict=False)
    pieces = [values[0], *(_piece(value, *span) for span in spans), values[-1]]
    return q.pick(origin, cuts, pieces[reached])


def _piece(x: Sql, start: float, end: float, level: float, rise: float) -> q.Term:
    if not rise:
        return level
    width = min(end - start, sys.float_info.max)
    line = q.plus(level, q.times(rise, q.over(q.minus(x, start), width)))
    # Only a knot next to 0 has values so near it that the product would underflow.
    margin = _TINY * width / min(abs(rise), 1)
    if start + margin == start:
        return line
    return q.when(q.below(x, start + margin), level, line)

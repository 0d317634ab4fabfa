"""Check that a policy's well-typed parts fit together, and that its steps give probabilities."""

import math
import re

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.documents import UnsoundError, require
from calibrant.data.forecasts import MAX_CLASSES, Scale
from calibrant.data.groups import label_of
from calibrant.policy import rules, steps
from calibrant.policy.codec import RULE_NAMES, STEP_NAMES
from calibrant.policy.fitted import Fitted
from calibrant.policy.groups import MAX_CROSSED, Correction, Cut, GroupFix
from calibrant.policy.steps import Step

_SLACK = 1e-9
# No fit comes near this, and sums and products of such numbers stay finite.
_LARGEST = 1e30
_ROW_STEPS = (steps.Softmax, steps.Normalise, steps.Affine, steps.EachClass)
_SHARES = np.array([0.0, 1.0])


def check_fitted(fitted: Fitted) -> None:
    """Raise UnsoundError unless every valid forecast gets a probability."""
    width = len(fitted.classes)
    require(fitted.n >= 0, "its count of rows is negative")
    require(
        not width or 2 <= width == len(set(map(str, fitted.classes))) <= MAX_CLASSES,
        f"its classes must be 2 to {MAX_CLASSES:,} different labels, or none",
    )
    _check_step(fitted.chain, width)
    given = _SHARES if fitted.scale == "probability" else np.array([-np.inf, np.inf])
    with np.errstate(all="ignore"):
        low, high = _reach(fitted.chain, given)
        tried = fitted.chain(_trial_forecasts(fitted))
    require(
        low >= -_SLACK and high <= 1 + _SLACK,
        f"its steps give values from {low:g} to {high:g}, not probabilities",
    )
    require(not np.isnan(tried).any(), "its steps give no number for some forecasts")
    require(
        not width or np.allclose(tried.sum(axis=1), 1, rtol=0, atol=1e-6),
        "its steps give probabilities that do not sum to 1",
    )
    if fitted.groups:
        ends_in_sigmoid = [type(step) for step in fitted.chain.steps[-1:]] == [steps.Sigmoid]
        curves = [fitted.to_logits, *filter(None, [fitted.groups.straightened])]
        _check_step(curves[-1], width)
        require(
            not width and ends_in_sigmoid and all(_is_modest(_reach(c, given)) for c in curves),
            "its groups need two classes, and a bounded logit to correct",
        )
        _check_groups(fitted.groups)


def check_rule(rule: rules.Rule, scale: Scale, fitted: Fitted | None) -> None:
    """Raise UnsoundError unless the rule can decide on what it will be given."""
    if need := _unmet_need(rule, scale, fitted):
        raise UnsoundError(f"its {RULE_NAMES[type(rule)]} rule needs {need}")


def _unmet_need(rule: rules.Rule, scale: Scale, fitted: Fitted | None) -> str | None:
    classes = len(fitted.classes) if fitted else 0
    match rule:
        case rules.Capacity() | rules.Abstention() if rule.scale != scale:
            return f"the {rule.scale} scale, but the forecasts are on the {scale} scale"
        case _ if scale == "score" and not (fitted or rule.reads_raw):
            return "probabilities, which a score gives only through a calibrator"
        case _ if classes and not takes_classes(rule):
            return f"one event, but the calibrator has {classes:,} classes"
        case rules.CostMatrix() if rule.costs.shape[1:] != (len(rule.actions) or -1,):
            return "a column of costs for each action"
        case rules.CostMatrix() if len(rule.costs) < 2 or (
            fitted and len(rule.costs) != (classes or 2)
        ):
            return "a row of costs for each class"
        case rules.Review() if rule.review_from > rule.threshold:
            return "reviews to start below its threshold"
        case rules.Capacity() if not (
            0 <= rule.share <= 1 and re.fullmatch("[0-9a-f]{8}|g", rule.hash_below)
        ):
            return "a share from 0 to 1, and the hash that goes with it"
        case rules.Stake() if rule.fraction < 0 or (
            not isinstance(rule.odds, str) and rule.odds <= 1
        ):
            return "odds above 1 and a fraction from 0 up"
    return None


def takes_classes(rule: rules.Rule | None) -> bool:
    """Tell whether a rule reads a column for each class."""
    return isinstance(rule, rules.CostMatrix) or getattr(rule, "top_label", False)


def _check_groups(fix: GroupFix) -> None:
    require(
        0 < len(fix.columns) == len(set(fix.columns)) and _is_modest(np.array(fix.pivot)),
        "its groups need a pivot, and columns with different names",
    )
    require(fix.cuts or not fix.straightened, "its straightened curve needs groups to apply to")
    require(
        all(cut.column in fix.columns and _is_sound_cut(cut) for cut in fix.cuts),
        "each cut needs a known column, and different labels or rising edges",
    )
    require(
        all(_is_sound_correction(correction, fix) for correction in fix.corrections),
        "each correction needs known cells in order, with a level and a slope",
    )


def _is_sound_cut(cut: Cut) -> bool:
    if cut.edges is None:
        return tuple(dict.fromkeys(map(label_of, cut.labels))) == cut.labels
    return not cut.labels and cut.edges.ndim == 1 and bool((np.diff(cut.edges) > 0).all())


def _is_sound_correction(correction: Correction, fix: GroupFix) -> bool:
    cells, cuts = correction.cells, correction.cuts
    if not (cells and 0 < len(cuts) <= MAX_CROSSED and set(cuts) <= set(range(len(fix.cuts)))):
        return False
    shape = fix.shape_of(correction)
    return (
        math.prod(shape) < 2**53
        and all(len(cell) == len(cuts) for cell in cells)
        and all(0 <= i < size - 1 for cell in cells for i, size in zip(cell, shape, strict=True))
        and list(cells) == sorted(set(cells))
        and correction.levels.shape == correction.slopes.shape == (len(cells),)
        and _is_modest(np.r_[correction.levels, correction.slopes])
    )


def _is_modest(values: Floats) -> bool:
    return bool((np.abs(values) < _LARGEST).all())


def _check_step(step: Step, width: int) -> None:
    """`width` counts the numbers in a row, and is 0 where the step gets one number alone."""
    if rule := _broken_rule(step, width):
        raise UnsoundError(f"its {STEP_NAMES[type(step)]} step needs {rule}")
    for inner in getattr(step, "steps", ()) + getattr(step, "chains", ()):
        _check_step(inner, 0 if isinstance(step, steps.EachClass) else width)


def _broken_rule(step: Step, width: int) -> str | None:
    match step:
        case _ if isinstance(step, _ROW_STEPS) and not width:
            return "a row of classes, but gets one number"
        case steps.LogOdds() if not (0 < step.floor <= 1 and 0 < step.headroom <= 1):
            return "a floor and a headroom above 0 and up to 1"
        case steps.Logs() if not 0 <= step.floor <= 1:
            return "a floor from 0 to 1"
        case steps.Softmax() if step.sharpness < 0:
            return "a sharpness from 0 up"
        case steps.Stairs() if step.edges.ndim != 1 or step.values.shape != (step.edges.size + 1,):
            return "one more value than it has edges"
        case steps.Stairs() if (step.edges[1:] < step.edges[:-1]).any():
            return "rising edges"
        case steps.Ramp() if not (step.knots.shape == step.values.shape == (step.knots.size or 1,)):
            return "at least one knot, and a value for each"
        case steps.Ramp() if (step.knots[1:] <= step.knots[:-1]).any():
            return "strictly rising knots"
        case steps.Affine() if step.weights.shape not in ((width,), (width, width)):
            return f"a weight, or a row of weights, for each of {width:,} classes"
        case steps.Affine() if step.bias.shape != (width,):
            return f"a bias for each of {width:,} classes"
        case steps.EachClass() if len(step.chains) != width:
            return f"a chain for each of {width:,} classes"
        case steps.Blend() if step.shares.shape != (len(step.chains),):
            return "a share for each chain"
        case steps.Blend() if (abs(step.shares - 0.5) > 0.5 + _SLACK).any():
            return "shares from 0 to 1"
        case steps.Blend() if abs(step.shares.sum() - 1) > _SLACK:
            return "shares that sum to 1"
    return None


def _reach(step: Step, given: Floats) -> Floats:
    """Bound what `step` gives, as [low, high], for values within the bounds `given`."""
    match step:
        case steps.Chain():
            for inner in step.steps:
                given = _reach(inner, given)
            return given
        case steps.Blend():
            reaches = np.array([_reach(chain, given) for chain in step.chains])
            return np.asarray(step.shares[step.shares > 0] @ reaches[step.shares > 0])
        case steps.EachClass():
            return _ends(np.array([_reach(chain, given) for chain in step.chains]))
        case steps.Stairs() | steps.Ramp():
            return _ends(step.values)
        case steps.Line() | steps.Logs() | steps.Sigmoid():
            return _ends(step(given))
        case steps.Softmax():
            return _SHARES
        case steps.Normalise() if given[0] >= -_SLACK:
            return _SHARES
    return np.array([-np.inf, np.inf])


def _ends(values: Floats) -> Floats:
    return np.array([values.min(), values.max()])


def _trial_forecasts(fitted: Fitted) -> Floats:
    """Give the forecasts most likely to break a chain: the even one and the certain ones."""
    if width := len(fitted.classes):
        trials = np.zeros((3, width))
        trials[0], trials[1, 0], trials[2, -1] = 1 / width, 1, 1
    else:
        trials = np.array([0, 0.5, 1])
    if fitted.scale == "probability":
        return trials
    return steps.Logs()(trials) if width else np.array([-np.inf, 0, np.inf])

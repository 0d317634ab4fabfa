"""The groups' corrections in ONNX."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.data.groups import NO_BREAK_SPACE, WHOLE
from calibrant.policy.export.onnx_graph import DOUBLE, TEXT, Graph, Tensor
from calibrant.policy.groups import LEAST_SLOPE, Cut, GroupFix, numbers_in
from calibrant.policy.steps import Chain


def correct(g: Graph, fix: GroupFix, pooled: Chain, through: Callable[[Chain], Tensor]) -> Tensor:
    """Put the forecast `through` to its logit, and correct that. Each cut column is an input."""
    groups = [_groups(g, cut, fix.is_numeric(cut.column)) for cut in fix.cuts]
    logit = through(pooled)
    if fix.straightened:
        known = [g("Less", group, cut.unseen) for group, cut in zip(groups, fix.cuts, strict=True)]
        logit = g("Where", reduce(partial(g, "Or"), known), through(fix.straightened), logit)
    levels, slopes = [g.filled(logit, fix.pivot)], [g.filled(logit, 1.0)]
    for correction, keys in zip(fix.corrections, fix.keys, strict=True):
        key = g.filled(logit, 0)
        for cut, size in zip(correction.cuts, fix.shape_of(correction), strict=True):
            key = g("Add", g("Mul", key, size), groups[cut])
        cell = _place(g, keys.astype(np.float64), g("Cast", key, to=DOUBLE))
        levels.append(g("Gather", np.r_[0, correction.levels], cell))
        slopes.append(g("Gather", np.r_[0, correction.slopes], cell))
    level, slope = (reduce(partial(g, "Add"), terms) for terms in (levels, slopes))
    return g("Add", g("Mul", g("Sub", logit, fix.pivot), g("Max", slope, LEAST_SLOPE)), level)


def _groups(g: Graph, cut: Cut, is_numeric: bool) -> Tensor:
    column = g.input(f"by_{cut.column}", DOUBLE if is_numeric else TEXT)
    if not is_numeric:
        return _labelled(g, cut, column)
    if cut.edges is None:
        numbers = numbers_in(list(cut.labels))
        order = numbers.argsort()
        group = g("Gather", np.r_[cut.unseen, order], _place(g, numbers[order], column))
    else:
        group = g.count_up_to(cut.edges, column)
    return g("Where", g.is_number(column), group, cut.missing)


def _labelled(g: Graph, cut: Cut, column: Tensor) -> Tensor:
    known = cut.spellings()
    known |= {f"{text}.0": group for text, group in known.items() if WHOLE.fullmatch(text)}
    known = {text + NO_BREAK_SPACE: group for text, group in known.items()} | known
    table = {"keys_strings": list(known), "values_int64s": list(known.values())}
    return g("LabelEncoder", column, domain="ai.onnx.ml", default_int64=cut.unseen, **table)


def _place(g: Graph, keys: Floats, x: Tensor) -> Tensor:
    """Count from 1 to where `x` is in rising `keys`, and give 0 where it is not."""
    place = g.count_up_to(keys, x)
    return g("Where", g("Equal", g("Gather", np.r_[np.nan, keys], place), x), place, 0)

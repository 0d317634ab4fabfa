"""What outcomes cost, and the rule that follows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from calibrant.core.arrays import Column, Floats, as_array, as_floats, at_rows
from calibrant.core.errors import InputError, counted, listing
from calibrant.core.result import Undefined
from calibrant.data.classes import are_numbered, pairing
from calibrant.data.frames import column_names
from calibrant.data.labels import Label, Labels
from calibrant.policy.rules import CostMatrix, Review, RowCosts, Threshold

OUTCOMES = ("fp", "fn", "tp", "tn")
VARIES = Undefined("Each row has its own threshold.")


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What each outcome of acting on one event costs, in any one unit. A gain is a negative cost.

    Acting has the least expected cost where::

        p >= (fp - tn) / (fp - tn + fn - tp)

    Each of the four is a number, a column with one for each row, or the name of such a column in
    `data`. A mistake may not cost less than the right call.

    Parameters
    ----------
    fp : float, array-like of shape (n_samples,) or str
        The cost of a false positive: acting in vain.
    fn : float, array-like of shape (n_samples,) or str
        The cost of a false negative: missing an event.
    tp : float, array-like of shape (n_samples,) or str, default=0.0
        The cost of a true positive: acting on an event.
    tn : float, array-like of shape (n_samples,) or str, default=0.0
        The cost of a true negative: rightly passing.
    review : float, default=None
        The cost of finding out the truth before choosing. It needs fixed costs.

    Attributes
    ----------
    are_fixed : bool
        Whether all four costs are numbers.
    threshold : float
        The probability from which acting is cheaper than passing. NaN unless the costs are fixed.
    rule : Rule
        The rule of least expected cost, for a `Policy`.

    References
    ----------
    Elkan (2001). The foundations of cost-sensitive learning. IJCAI.

    Examples
    --------
    >>> Costs(fp=1, fn=3).threshold, Costs(fp=1, fn=0, tp=-4).threshold
    (0.25, 0.2)
    """

    fp: float | Column
    fn: float | Column
    tp: float | Column = 0.0
    tn: float | Column = 0.0
    review: float | None = None

    def __post_init__(self) -> None:
        for name in OUTCOMES:
            cost = getattr(self, name)
            if isinstance(cost, Real) and math.isfinite(cost):
                object.__setattr__(self, name, float(cost))
            elif not isinstance(cost, str) and np.ndim(cost) == 0:
                raise InputError(
                    f"The cost {name} must be a finite number or a column; got {cost!r}."
                )
        if self.are_fixed:
            require_ordered(*(np.array([getattr(self, name)]) for name in OUTCOMES))
        if self.review is None:
            return
        if not isinstance(self.review, Real) or not 0 <= self.review < math.inf:
            raise InputError(f"The cost review must be a number from 0 up; got {self.review!r}.")
        if not self.are_fixed:
            raise InputError("A review cost needs fixed costs. Give numbers, or leave it out.")

    @property
    def are_fixed(self) -> bool:
        return all(isinstance(getattr(self, name), float) for name in OUTCOMES)

    @property
    def threshold(self) -> float:
        """Acting is cheaper than passing when the event's probability is at least this."""
        if not self.are_fixed:
            return VARIES
        fp, fn, tp, tn = self._fixed
        return (fp - tn) / (fp - tn + fn - tp)

    @property
    def _fixed(self) -> list[float]:
        return [getattr(self, name) for name in OUTCOMES]

    @property
    def rule(self) -> Threshold | Review | RowCosts:
        """The rule of least expected cost."""
        if not self.are_fixed:
            amounts = ((name, getattr(self, name)) for name in OUTCOMES)
            return RowCosts(*(name if np.ndim(cost) else cost for name, cost in amounts))
        if self.review is None:
            return Threshold(self.threshold)
        # Knowing the truth saves p * benefit over passing, and (1 - p) * harm over acting.
        fp, fn, tp, tn = self._fixed
        harm, benefit = fp - tn, fn - tp
        if self.review >= self.threshold * benefit:
            return Review(self.threshold, self.threshold)
        return Review(float(self.review / benefit), float(1 - self.review / harm))


@dataclass(frozen=True, eq=False, init=False)
class ClassCosts:
    """What each action costs under each of many classes. A gain is a negative cost.

    With p as a row of probabilities, the action of least expected cost is::

        argmin(p @ matrix)

    Parameters
    ----------
    matrix : array-like of shape (n_classes, n_actions)
        A row for each true class, in the order of the forecast's columns, and a column for each of
        two or more actions.
    actions : sequence of labels, default=None
        The name of each action. By default the actions are the classes themselves.

    Attributes
    ----------
    matrix : ndarray of shape (n_classes, n_actions)
        The costs, as float64.
    actions : sequence of labels or None
        The names, as they were given.

    References
    ----------
    Elkan (2001). The foundations of cost-sensitive learning. IJCAI.

    Examples
    --------
    >>> from calibrant import decide, simulate_classes
    >>> model = simulate_classes(500, 3)
    >>> costs = ClassCosts([[0, 1], [2, 1], [9, 1]], actions=["ship", "inspect"])
    >>> rule = decide(model.outcome, model.forecast, costs=costs).rule
    >>> rule.decide([[0.9, 0.1, 0.0], [0.8, 0.0, 0.2]]).tolist()
    ['ship', 'inspect']
    """

    matrix: Floats
    actions: Sequence[Label] | None
    classes: Labels

    def __init__(self, matrix: Column, *, actions: Sequence[Label] | None = None) -> None:
        index: Any = getattr(matrix, "index", None)
        classes = list(index) if hasattr(index, "equals") else None
        if actions is None and not are_numbered(names := column_names(matrix)):
            actions = names
        object.__setattr__(self, "classes", None if are_numbered(classes) else classes)
        matrix = as_floats(as_array(matrix, "costs"), "costs").astype(np.float64)
        if matrix.ndim != 2 or min(matrix.shape) < 2 or not np.isfinite(matrix).all():
            raise InputError(
                "costs must be given as Costs(fp=1, fn=3), or as a matrix of finite numbers with "
                "a row for each true class and a column for each of two or more actions."
            )
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "actions", actions)

    def rule_for(self, classes: Sequence[Label]) -> CostMatrix:
        rows, columns = self.matrix.shape
        actions = tuple(np.array(classes if self.actions is None else self.actions, object))
        if rows != len(classes):
            raise InputError(
                f"The cost matrix has {counted(rows, 'row')}, but needs one for each of the "
                f"{len(classes):,} classes."
            )
        if not columns == len(actions) == len(set(actions)):
            raise InputError(
                f"The cost matrix has {columns:,} columns, so it needs as many distinct actions. "
                "Name them with --actions (actions= in ClassCosts)."
            )
        if self.classes is None or are_numbered(classes):
            return CostMatrix(self.matrix, actions)
        if (order := pairing(classes, self.classes)) is None:
            raise InputError(
                f"The cost matrix has rows for {listing(self.classes)}, but the classes are "
                f"{listing(classes)}. Give each row its class's label."
            )
        return CostMatrix(self.matrix[order], actions)

    def of_one_event(self) -> Costs:
        if self.matrix.shape != (2, 2) or self.actions is not None:
            raise InputError(
                "For one event, the actions are to pass, to act and perhaps to review. "
                "Give their costs by name: fp, fn, tp, tn and review."
            )
        (tn, fp), (fn, tp) = self.matrix.tolist()
        return Costs(fp=fp, fn=fn, tp=tp, tn=tn)


def require_ordered(fp: Floats, fn: Floats, tp: Floats, tn: Floats) -> None:
    """Refuse costs under which a mistake is the better outcome, or nothing is at stake."""
    for wrong, right, bad in (("fp", "tn", fp < tn), ("fn", "tp", fn < tp)):
        if bad.any():
            where = f" in {at_rows(bad)}" if len(bad) > 1 else ""
            raise InputError(
                f"The cost {wrong} is below {right}{where}, so a mistake would pay. "
                "Give losses as positive costs and gains as negative ones."
            )
    if (fp == tn).all() and (fn == tp).all():
        raise InputError("No mistake costs anything, so there is nothing to decide.")

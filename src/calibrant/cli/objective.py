"""The options that say what a decision rule is for."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cyclopts import Group, Parameter

from calibrant.cli.options import read_share
from calibrant.core.errors import InputError

DECIDING = Group.create_ordered("Where to act (choose one aim)")

_COST_NAME = re.compile(r"(?:^|,)\s*(fp|fn|tp|tn|review)\s*=", re.IGNORECASE)


@Parameter(name="*", group=DECIDING)
@dataclass(frozen=True, kw_only=True)
class ObjectiveOptions:
    cost: str | None = None
    """What outcomes cost, as in `fp=1,fn=3`; also `tp`, `tn` and `review`. A gain is negative, and
    a cost may be a column or an expression. For classes, a row for each: `0,1,4;1,0,1;9,3,0`."""
    actions: str | None = None
    """The names of a cost matrix's columns, if they are not the classes."""
    capacity: str | None = None
    """Act on this share of the cases, the highest first, as in `2%`."""
    id: str | None = None
    """Split ties at the edge of `--capacity` by a hash of this column, and not by position."""
    min_accuracy: str | None = None
    """Answer only where this accuracy surely holds, as in `95%`."""
    odds: str | None = None
    """Size bets on the event at these decimal odds: a number, a column or an expression."""
    kelly: str | None = None
    """The fraction of Kelly's stake to bet, as in `0.5`. By default all of it."""

    @property
    def arguments(self) -> dict[str, Any]:
        """Return the arguments of `decide` that were given."""
        from calibrant.decisions.costs import ClassCosts, Costs

        def amount(text: str) -> Any:
            return text if (number := _number(text)) is None else number

        costs: Costs | ClassCosts | None = None
        if named := self._costs():
            costs = Costs(**{name: amount(text) for name, text in named.items()})
        elif self.cost is not None:
            actions = self.actions and [action.strip() for action in self.actions.split(",")]
            costs = ClassCosts(self._matrix(), actions=actions or None)
        if self.actions is not None and not isinstance(costs, ClassCosts):
            raise InputError("--actions names the columns of a cost matrix, so --cost must be one.")
        options = {
            "costs": costs,
            "capacity": _share("--capacity", self.capacity),
            "min_accuracy": _share("--min-accuracy", self.min_accuracy),
            "odds": None if self.odds is None else amount(self.odds),
            "kelly": _share("--kelly", self.kelly),
            "ids": self.id,
        }
        return {name: value for name, value in options.items() if value is not None}

    @property
    def named_costs(self) -> dict[str, float | None]:
        """The costs given by name, with None for one that is not a plain number."""
        return {name: _number(text) for name, text in self._costs().items()}

    def _costs(self) -> dict[str, str]:
        if self.cost is None or self._matrix():
            return {}
        before, *parts = _COST_NAME.split(self.cost)
        costs = dict(zip(map(str.lower, parts[::2]), map(str.strip, parts[1::2]), strict=True))
        complete = {"fp", "fn"} <= costs.keys() and all(costs.values())
        if before or not complete or 2 * len(costs) < len(parts):
            raise InputError(
                f"Cannot read --cost {self.cost!r}. Give the cost of a false positive and of a "
                "false negative once each, as in --cost fp=1,fn=3, or for classes a matrix in "
                'quotes, as in --cost "0,1,4;1,0,1;9,3,0"'
            )
        return costs

    def _matrix(self) -> list[list[float | None]]:
        rows = [list(map(_number, row.split(","))) for row in (self.cost or "").split(";")]
        return rows if len(rows) > 1 and not any(None in row for row in rows) else []


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _share(option: str, text: str | None) -> float | None:
    if text is None:
        return None
    share = None
    with suppress(ValueError):
        share = read_share(text)
    if share is None or not 0 < share <= 1:
        raise InputError(f"{option} must be a share, such as 50% or 0.5; got {text!r}.")
    return share

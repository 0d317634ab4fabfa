"""What a decision is meant to achieve, as the user stated it."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from calibrant.core.arrays import Column
from calibrant.core.errors import InputError
from calibrant.core.wording import joined
from calibrant.data.dataset import Arguments, Task
from calibrant.data.frames import name_of
from calibrant.decisions.costs import OUTCOMES, ClassCosts, Costs
from calibrant.policy.rules import Amount, Stake


@dataclass(frozen=True, eq=False)
class Goal:
    """One of four aims. An amount that varies by row is a name there, and a column in `amounts`."""

    costs: Costs | ClassCosts | None = None
    capacity: float | None = None
    min_accuracy: float | None = None
    stake: Stake | None = None
    amounts: dict[str, Column] = field(default_factory=dict)
    ids: Column | None = None

    @property
    def by_order(self) -> bool:
        """Whether the rule needs only the order of the forecasts."""
        return self.capacity is not None or self.min_accuracy is not None

    @property
    def task(self) -> Task:
        return "cost matrix" if isinstance(self.costs, ClassCosts) else "rule"

    def reading(self, arguments: Arguments) -> Arguments:
        """Ask for the columns that the rule needs too."""
        return arguments._replace(amounts=self.amounts, ids=self.ids)


def read_goal(
    costs: Any,
    capacity: float | None,
    min_accuracy: float | None,
    odds: Column | None,
    kelly: float | None,
    ids: Column | None,
) -> Goal | None:
    """Read the options that `audit`, `decide` and `fit` share."""
    aims = {"costs": costs, "capacity": capacity, "min_accuracy": min_accuracy, "odds": odds}
    given = [name for name, aim in aims.items() if aim is not None]
    if len(given) > 1:
        raise InputError(f"A rule serves one aim, but {joined(given)} were given. Choose one.")
    if kelly is not None and odds is None:
        raise InputError("kelly scales the stake of a bet, so it needs odds too.")
    if ids is not None and capacity is None:
        raise InputError("Ids split ties at the edge of a capacity, so they need a capacity too.")

    columns: dict[str, Column] = {}

    def named(name: str, amount: float | Column) -> Amount:
        if isinstance(amount, Real):
            return float(amount)
        columns[name] = amount
        return name_of(amount, name)

    if isinstance(costs, Costs):
        amounts: dict[str, Any] = {name: named(name, getattr(costs, name)) for name in OUTCOMES}
        return Goal(replace(costs, **amounts), amounts=columns)
    if costs is not None:
        return Goal(costs if isinstance(costs, ClassCosts) else ClassCosts(costs))
    if capacity is not None:
        return Goal(capacity=_share("capacity", capacity, "0.02 for the top 2%"), ids=ids)
    if min_accuracy is not None:
        target = _share("min_accuracy", min_accuracy, "0.95 for 95%")
        if target == 1:
            raise InputError("No amount of data can certify an accuracy of 100%. Ask for less.")
        return Goal(min_accuracy=target)
    if odds is not None:
        fraction = 1.0 if kelly is None else _share("kelly", kelly, "0.5 for half Kelly")
        return Goal(stake=Stake(named("odds", odds), fraction), amounts=columns)
    return None


def _share(name: str, value: object, example: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"{name} must be a share from 0 to 1, such as {example}; got {value!r}.")
    return float(value)

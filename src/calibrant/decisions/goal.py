"""What a decision is meant to achieve, as the user stated it."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

from calibrant.core.arrays import Column, Ints, as_vector
from calibrant.core.errors import InputError
from calibrant.core.wording import joined
from calibrant.data.frames import column_of, name_of
from calibrant.decisions.costs import OUTCOMES, ClassCosts, Costs, require_ordered
from calibrant.policy.rules import Amount, Stake, row_amounts


@dataclass(frozen=True, eq=False)
class Goal:
    """One of four aims. An amount that varies by row is a name there, and values in `columns`."""

    costs: Costs | ClassCosts | None = None
    capacity: float | None = None
    min_accuracy: float | None = None
    stake: Stake | None = None
    columns: dict[str, Column] = field(default_factory=dict)

    @property
    def by_order(self) -> bool:
        """Whether the rule needs only the order of the forecasts."""
        return self.capacity is not None or self.min_accuracy is not None

    def on_rows(self, rows: Ints | slice, size: int) -> "Goal":
        """Check the columns against the number of forecasts, and keep those of `rows`."""
        columns = {
            name: (as_vector if name == "ids" else row_amounts)(column, name, size)
            for name, column in self.columns.items()
        }
        if isinstance(self.costs, Costs) and columns:
            every = vars(self.costs) | columns
            require_ordered(*(row_amounts(every[name], name, size) for name in OUTCOMES))
        return replace(self, columns={name: column[rows] for name, column in columns.items()})


class Aims(NamedTuple):
    """The options that `audit`, `decide` and `fit` share, as they were given."""

    costs: Any = None
    capacity: float | None = None
    min_accuracy: float | None = None
    odds: float | Column = None
    kelly: float | None = None
    ids: Column = None

    @property
    def columns(self) -> tuple[Any, ...]:
        """Those that may name or hold columns."""
        costs = vars(self.costs).values() if isinstance(self.costs, Costs) else ()
        return *costs, self.odds, self.ids

    def goal(self, data: Any) -> Goal | None:
        return _read_goal(data, *self)


def _read_goal(
    data: Any,
    costs: Any,
    capacity: float | None,
    min_accuracy: float | None,
    odds: float | Column,
    kelly: float | None,
    ids: Column,
) -> Goal | None:
    aims = {"costs": costs, "capacity": capacity, "min_accuracy": min_accuracy, "odds": odds}
    given = [name for name, aim in aims.items() if aim is not None]
    if len(given) > 1:
        raise InputError(f"A rule serves one aim, but {joined(given)} were given. Choose one.")
    if kelly is not None and odds is None:
        raise InputError("kelly scales the stake of a bet, so it needs odds too.")
    if ids is not None and capacity is None:
        raise InputError("Ids split ties at the edge of a capacity, so they need a capacity too.")

    columns: dict[str, Column] = {} if ids is None else {"ids": column_of(data, ids)}

    def named(name: str, amount: float | Column) -> Amount:
        if isinstance(amount, Real):
            return float(amount)
        columns[name] = column_of(data, amount)
        return name_of(amount, name)

    if isinstance(costs, Costs):
        amounts: dict[str, Any] = {name: named(name, getattr(costs, name)) for name in OUTCOMES}
        return Goal(replace(costs, **amounts), columns=columns)
    if costs is not None:
        return Goal(costs if isinstance(costs, ClassCosts) else ClassCosts(costs))
    if capacity is not None:
        return Goal(capacity=_share("capacity", capacity, "0.02 for the top 2%"), columns=columns)
    if min_accuracy is not None:
        target = _share("min_accuracy", min_accuracy, "0.95 for 95%")
        if target == 1:
            raise InputError("No amount of data can certify an accuracy of 100%. Ask for less.")
        return Goal(min_accuracy=target)
    if odds is not None:
        fraction = 1.0 if kelly is None else _share("kelly", kelly, "0.5 for half Kelly")
        return Goal(stake=Stake(named("odds", odds), fraction), columns=columns)
    return None


def _share(name: str, value: object, example: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"{name} must be a share from 0 to 1, such as {example}; got {value!r}.")
    return float(value)

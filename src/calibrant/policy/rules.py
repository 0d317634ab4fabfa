"""Decision rules as plain data, to apply, save and export.

A rule that `reads_raw` takes forecasts as the model gave them, on its `scale`: a calibrator may
merge scores that such a rule has to tell apart. The others take calibrated probabilities.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from calibrant.core.arrays import (
    Array,
    Column,
    Flags,
    Floats,
    Ints,
    as_vector,
    is_missing,
    require_same_index,
    row_amounts,
)
from calibrant.core.errors import InputError
from calibrant.data.classes import USUAL_PAIR, Layout
from calibrant.data.forecasts import (
    Chances,
    ClassScale,
    Scale,
    class_forecasts,
    forecasts,
    stated_forecasts,
)
from calibrant.data.groups import whole_as_int
from calibrant.data.labels import Label
from calibrant.data.sample import rounding_of

# A number, or the name or SQL expression of a column that holds one for each row.
Amount: TypeAlias = float | str

ACTIONS = ("pass", "review", "act")
HASH_DIGITS = 8


@dataclass(frozen=True, eq=False)
class Rule:
    """What rules share. `layout` says which class each column was when the rule was chosen."""

    reads_raw: ClassVar[bool] = False

    layout: Layout | None = field(
        default=None, kw_only=True, repr=False, compare=False, metadata={"optional": True}
    )

    if TYPE_CHECKING:
        # Each rule takes inputs of its own beside the forecasts.
        def decide(self, y_prob: Column, *args: Any, **inputs: Any) -> Array: ...

    def _ordered(self, y_prob: Column, **beside: Column | None) -> Array:
        """Put the forecast's columns in the rule's order, and check that other columns pair up."""
        require_same_index({"y_prob": y_prob, **beside})
        return (self.layout or USUAL_PAIR).aligned(y_prob)[0]


@dataclass(frozen=True)
class Threshold(Rule):
    """Act when the probability is at least `threshold`.

    >>> Threshold(0.25).decide([0.1, 0.25, 0.9])
    array([False,  True,  True])
    """

    threshold: float

    def decide(self, y_prob: Column) -> Flags:
        """Mark the rows to act on."""
        return reaches(forecasts(self._ordered(y_prob), "probability"), self.threshold)


@dataclass(frozen=True)
class Review(Rule):
    """Pass below `review_from`, act from `threshold` on, and review what lies between."""

    review_from: float
    threshold: float

    def decide(self, y_prob: Column) -> Array:
        """Return "act", "review" or "pass" for each row."""
        return np.asarray(
            np.array(ACTIONS)[self.levels(forecasts(self._ordered(y_prob), "probability"))]
        )

    def levels(self, forecast: Array) -> Ints:
        """Number each row's action, as in `ACTIONS`."""
        reviewed = reaches(forecast, self.review_from).astype(np.intp)
        return reviewed + reaches(forecast, self.threshold)


@dataclass(frozen=True)
class RowCosts(Rule):
    """Act where p * (fn - tp) >= (1 - p) * (fp - tn), with costs that differ from row to row."""

    fp: Amount
    fn: Amount
    tp: Amount = 0.0
    tn: Amount = 0.0

    @property
    def amounts(self) -> dict[str, Amount]:
        return {"fp": self.fp, "fn": self.fn, "tp": self.tp, "tn": self.tn}

    @property
    def columns(self) -> dict[str, str]:
        """The amounts that `decide` must be given, and the columns that they came from."""
        return _columns(self.amounts)

    def decide(self, y_prob: Column, **amounts: Column) -> Flags:
        """Mark the rows to act on, given each of `columns` by name, as in `fn=loans`."""
        forecast = forecasts(self._ordered(y_prob, **amounts), "probability")
        fp, fn, tp, tn = _filled(self.amounts, amounts, len(forecast))
        return pays_to_act(forecast, fp - tn, fn - tp)


@dataclass(frozen=True, eq=False)
class CostMatrix(Rule):
    """Choose the action of least expected cost, and of equals the first.

    `costs` has a row for each true class and a column for each of `actions`.
    """

    costs: Floats
    actions: tuple[Label, ...]

    def decide(self, y_prob: Column) -> Array:
        """Return each row's action, given a column of probabilities for each class."""
        chances = Chances.of(class_forecasts(self._ordered(y_prob), "probability"), "probability")
        mixed = len({type(action) for action in self.actions}) > 1
        return np.asarray(np.array(self.actions, object if mixed else None)[self.choose(chances)])

    def choose(self, chances: Chances) -> Ints:
        """Number each row's action."""
        if chances.values.shape[1] != len(self.costs):
            raise InputError(
                f"The cost matrix has a row for each of {len(self.costs):,} classes, but the "
                f"forecasts have {chances.values.shape[1]:,} columns."
            )
        return np.asarray((chances.at(slice(None)) @ self.costs).argmin(axis=1))


@dataclass(frozen=True)
class Capacity(Rule):
    """Act above `threshold`, and on the `share` of the rows that are tied at it.

    With ids, a tied row is taken if its hash (see `id_hashes`) sorts before `hash_below`. Without,
    the k-th tied row is taken if floor(k * share + 0.5) exceeds floor((k - 1) * share + 0.5).
    """

    reads_raw: ClassVar[bool] = True
    threshold: float
    share: float
    hash_below: str
    scale: Scale = "probability"

    def decide(self, y_prob: Column, *, ids: Column | None = None, tied_before: int = 0) -> Flags:
        """Mark the rows to act on. `tied_before` sums `tied` over any earlier batches."""
        score = stated_forecasts(self._ordered(y_prob, ids=ids), self.scale)
        act: Flags = score > score.dtype.type(self.threshold)
        tied = np.flatnonzero(self.tied(score))
        if ids is None:
            act[tied] = self.takes(tied_before + 1 + np.arange(len(tied)))
        else:
            act[tied] = id_hashes(ids, len(score), tied) < self.hash_below
        return act

    def takes(self, ranks: Ints) -> Flags:
        """Mark the tied rows to act on, given their ranks among the tied ones, from 1."""
        before, after = (np.floor(rank * self.share + 0.5) for rank in (ranks - 1, ranks))
        return np.asarray(after > before)

    def tied(self, y_prob: Column) -> Flags:
        """Mark the rows that lie exactly at the threshold."""
        score = stated_forecasts(self._ordered(y_prob), self.scale)
        return np.asarray(score == score.dtype.type(self.threshold))


@dataclass(frozen=True)
class Abstention(Rule):
    """Answer when the confidence is at least `threshold`. With None, answer nothing.

    With `top_label`, forecasts have a column a class, and confidence is the top probability.
    """

    reads_raw: ClassVar[bool] = True
    threshold: float | None
    scale: Scale = "probability"
    top_label: bool = False

    def decide(self, y_prob: Column) -> Flags:
        """Mark the rows to answer."""
        if self.top_label:
            scale: ClassScale = "logit" if self.scale == "logit" else "probability"
            values = class_forecasts(self._ordered(y_prob), scale)
            confidence = Chances.of(values, scale).picked(values.argmax(axis=1))
        else:
            confidence = stated_forecasts(self._ordered(y_prob), self.scale)
        if self.threshold is None:
            return np.zeros(len(confidence), bool)
        return np.asarray(confidence >= confidence.dtype.type(self.threshold))


@dataclass(frozen=True)
class Stake(Rule):
    """Bet `fraction` of Kelly's stake, max(0, (p * odds - 1) / (odds - 1)), on the event.

    `odds` are decimal: a winning bet of 1 comes back as `odds`.

    >>> Stake(odds=2.0, fraction=0.5).decide([0.4, 0.75])
    array([0.  , 0.25])
    """

    odds: Amount
    fraction: float = 1.0

    @property
    def columns(self) -> dict[str, str]:
        """The amounts that `decide` must be given, and the columns that they came from."""
        return _columns({"odds": self.odds})

    def decide(self, y_prob: Column, **amounts: Column) -> Floats:
        """Return the share of the bankroll to bet. Odds that vary are given as `odds=`."""
        forecast = forecasts(self._ordered(y_prob, **amounts), "probability")
        (odds,) = _filled({"odds": self.odds}, amounts, len(forecast))
        if (odds <= 1).any():
            raise InputError(
                f"odds must be decimal odds above 1, such as 2.5 for 3 to 2; got {odds.min():g}."
            )
        return np.asarray(self.fraction * ((forecast * odds - 1) / (odds - 1)).clip(0))


def reaches(forecast: Array, threshold: float | Floats) -> Flags:
    """Compare so that a forecast typed as 0.7 reaches 0.7, however it was rounded when stored."""
    return np.asarray(forecast >= np.divide(threshold, 1 + rounding_of(forecast)))


def pays_to_act(forecast: Array, harm: Floats, benefit: Floats) -> Flags:
    """Weigh acting's `benefit` if the event happens against its `harm` if it does not."""
    stake = harm + benefit
    return np.asarray(forecast * stake >= harm - np.abs(harm) * rounding_of(forecast))


def id_hashes(ids: Column, length: int, rows: Ints) -> Array:
    """Hash the ids of `rows` as SQL can: the first hex digits of the MD5 of each one's text."""
    texts = map(_id_text, as_vector(ids, "ids", length)[rows].tolist())
    digests = [hashlib.md5(text.encode(), usedforsecurity=False).hexdigest() for text in texts]
    return np.array(digests, f"U{HASH_DIGITS}")


def hash_below(share: float) -> str:
    """Find the text that this share of all hashes sort before."""
    return "g" if share >= 1 else f"{int(share * 16**HASH_DIGITS):0{HASH_DIGITS}x}"


def _id_text(value: Any) -> str:
    if is_missing(value):
        return ""
    # One missing id turns a column of integers into floats.
    return str(whole_as_int(value))


def _columns(amounts: Mapping[str, Amount]) -> dict[str, str]:
    return {name: amount for name, amount in amounts.items() if isinstance(amount, str)}


def _filled(saved: Mapping[str, Amount], given: Mapping[str, Column], rows: int) -> list[Floats]:
    wanted = _columns(saved)
    if given.keys() != wanted.keys():
        needs = " and ".join(f"{name}= (from {column})" for name, column in wanted.items())
        raise InputError(
            f"This rule needs {f'{needs} for each row' if wanted else 'only the forecasts'}, "
            f"but got {', '.join(f'{name}=' for name in given) or 'only the forecasts'}."
        )
    return [row_amounts(given.get(name, saved[name]), name, rows) for name in saved]

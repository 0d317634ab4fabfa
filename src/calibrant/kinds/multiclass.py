"""Forecasts with a column for each of three or more classes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from calibrant.core.arrays import Array, Floats, Ints, inner, row_blocks, width_of
from calibrant.data.classes import Layout, checked_classes, match_classes, match_one_hot
from calibrant.data.dataset import CLEARLY, Arguments, Dataset, Rows, ScoringRule, Task
from calibrant.data.forecasts import Chances, ClassScale, class_forecasts
from calibrant.data.frames import Columns, column_names
from calibrant.data.labels import Fault, Label, LabelError
from calibrant.data.sample import Sample
from calibrant.policy.steps import Chain, unchanged
from calibrant.stats.cells import tally_of
from calibrant.stats.classwise import class_sums
from calibrant.stats.decomposition import ClassSplit, Decomposition, cut
from calibrant.stats.scores import area_under_curve, mean_area, mean_of_losses

if TYPE_CHECKING:
    from calibrant.stats.bins import Binning

# Past this many forecasts, only a temperature is quick enough to try as a rival.
LARGE = 10_000_000
# A matrix is tried only while rows times classes squared stay under this.
_MATRIX_WORK = 200_000_000


class _TopLabel(NamedTuple):
    chances: Chances
    column: Ints
    confidence: Array


@dataclass(eq=False)
class Multiclass(Dataset):
    """`outcome` is a column of `forecast`. The target asks whether the top label was right."""

    kind = "multiclass"
    cannot: ClassVar[dict[Task, str]] = {
        "group fix": "A fix for each group needs two classes, but there are {size}. Fit without "
        "groups, or fit each group's rows apart.",
        "one event": "This takes forecasts of one event, but there are {size} classes. Give one "
        "class's column alone, with --positive (positive= in Python).",
        "monitored costs": "A monitor's costs apply to one event. Leave them out for many classes.",
    }

    # Not a cached property, whose lock would make the threads of a stream wait for each other.
    _top: _TopLabel | None = field(default=None, init=False, repr=False)

    @staticmethod
    def read(arguments: Arguments, y_prob: Columns, name: str, is_batch: bool) -> "Multiclass":
        y_true, classes, like = arguments.y_true, arguments.classes, arguments.like
        values, names = class_forecasts(y_prob, arguments.scale, name), column_names(y_prob)
        size = values.shape[1]
        if arguments.positive is not None:
            raise LabelError(
                "positive names the event of a yes-or-no forecast. With a column for each class, "
                "leave it out or, to judge one class, pass its column alone.",
                Fault.POSITIVE_AMONG_CLASSES,
            )
        classes = None if classes is None else checked_classes(classes, size, names)
        order = like.order(classes or names) if like else list(range(size))
        given, given_names, given_classes = values, names, classes
        if order != sorted(order):
            values = values[:, order]
            names, classes = (held and [held[i] for i in order] for held in (names, classes))
        known = list(like.classes) if like and like.classes != tuple(range(size)) else None
        outcome, found, is_assumed = np.zeros(len(values), np.intp), None, False
        if y_true is not None and width_of(y_true) > 1:
            outcome, _, is_assumed = match_one_hot(y_true, given, given_names, given_classes)
            outcome = np.argsort(order)[outcome]
        elif y_true is not None:
            outcome, found, is_assumed = match_classes(y_true, values, names, classes, known)
        labels = found or classes or known or names or range(size)
        layout = Layout(tuple(labels), tuple(map(str, names or ())))
        return Multiclass(outcome, values, arguments.scale, layout, order_is_assumed=is_assumed)

    def looks_reordered(self) -> bool:
        return self._looks_shifted() or self._looks_swapped()

    def _looks_shifted(self) -> bool:
        """Tell whether labels that leave room for it clearly belong one column along."""
        rows = np.arange(len(self))
        for moved in (self.outcome - 1, self.outcome + 1):
            if 0 <= moved.min() <= moved.max() < len(self.classes):
                own, other = (self.forecast[rows, c].astype(float) for c in (self.outcome, moved))
                # (q - p) / (q + p) needs no softmax, and for sound forecasts its mean is negative.
                with np.errstate(divide="ignore", invalid="ignore"):
                    ratio = np.log(other / own) if self.scale == "probability" else other - own
                gain = np.nan_to_num(np.tanh(ratio / 2))
                if gain.sum() > CLEARLY * math.sqrt(inner(gain, gain)):
                    return True
        return False

    def _looks_swapped(self) -> bool:
        size = len(self.classes)
        guess = self.forecast.argmax(axis=1)
        pairs, votes = np.unique(self.outcome * size + guess, return_counts=True)

        def seen(label: Ints, guessed: Ints) -> Ints:
            wanted = label * size + guessed
            places = pairs.searchsorted(wanted).clip(max=len(pairs) - 1)
            return np.where(pairs[places] == wanted, votes[places], 0)

        a, b = np.divmod(pairs, size)
        swapped, kept = votes + seen(b, a), seen(a, a) + seen(b, b)
        return bool((swapped - kept > np.maximum(CLEARLY * np.sqrt(swapped + kept), kept)).any())

    @property
    def classes(self) -> tuple[Label, ...]:
        assert self.layout is not None
        return self.layout.classes

    @property
    def chances(self) -> Chances:
        return self._top_label().chances

    @property
    def predicted(self) -> Ints:
        return self._top_label().column

    @property
    def target(self) -> Sample:
        top = self._top_label()
        return self.sample(top.column == self.outcome, top.confidence)

    def _top_label(self) -> _TopLabel:
        if self._top is None:
            scale: ClassScale = "probability" if self.scale == "probability" else "logit"
            chances, column = Chances.of(self.forecast, scale), self.forecast.argmax(axis=1)
            self._top = _TopLabel(chances, column, chances.picked(column))
        return self._top

    def take(self, rows: Rows) -> Self:
        taken = super().take(rows)
        if top := self._top:
            chances = top.chances.of_rows(taken.forecast, rows)
            taken._top = _TopLabel(chances, top.column[rows], top.confidence[rows])
        return taken

    def class_targets(self) -> Iterator[Sample]:
        """Ask of each class in turn whether it was the outcome."""
        for column, forecast in enumerate(self.chances.columns()):
            yield self.sample(self.outcome == column, forecast)

    def class_sums(self, rows: Ints) -> Floats:
        chances, weight = self.chances.of_rows(self.forecast[rows], rows), self.weight
        sums = class_sums(chances, self.outcome[rows], None if weight is None else weight[rows])
        return np.asarray(sums[0])

    def as_probabilities(self) -> Self:
        return self

    def losses(self, rule: ScoringRule) -> Floats:
        return self._squared_errors() if rule == "brier" else self._log_losses()

    def _squared_errors(self) -> Floats:
        """Sum (p - y)^2 over the classes, which gives 0 to 2."""
        losses = np.empty(len(self))
        for rows in row_blocks(self.forecast):
            error = self.chances.at(rows).astype(np.float64)
            error[np.arange(len(error)), self.outcome[rows]] -= 1
            losses[rows] = np.einsum("nk,nk->n", error, error)
        return losses

    @np.errstate(divide="ignore")
    def _log_losses(self) -> Floats:
        """From logits, nothing underflows."""
        chances = self.chances
        given = self.forecast[np.arange(len(self)), self.outcome].astype(np.float64)
        losses: Floats = -np.log(given) if chances.peak is None else chances.peak - given
        return losses if chances.total is None else losses + np.log(chances.total)

    def score(self, rule: ScoringRule) -> float:
        why_infinite = "A class that was given a probability of exactly 0 occurred."
        return mean_of_losses(self.losses(rule), self.weight, why_infinite)

    def auc(self) -> float:
        tallies = (tally_of(rows, for_intervals=False) for rows in self.class_targets())
        return mean_area(map(area_under_curve, tallies))

    def decompose(self, rule: ScoringRule, n_bins: int | None, binning: "Binning") -> Decomposition:
        split = ClassSplit(rule, n_bins, binning)
        for rows in self.class_targets():
            split.add(cut(tally_of(rows, for_intervals=False), n_bins, binning))
        return split.of(self.score(rule), self.n)

    @property
    def unchanged(self) -> Chain:
        return unchanged(self.scale, has_classes=True)

    def fixes(self) -> tuple[list[str], list[str]]:
        slow = ["matrix"] * (self.forecast.size * len(self.classes) > _MATRIX_WORK)
        slow = ["auto", "vector", "matrix"] if self.forecast.size > LARGE else slow
        return ["auto", "temperature", "vector", "matrix"], slow

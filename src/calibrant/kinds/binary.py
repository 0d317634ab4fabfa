"""Forecasts of one event: one number a row, or two columns of which one is the event's."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from calibrant.core.arrays import Array, Flags, Floats, as_array, width_of
from calibrant.core.errors import InputError
from calibrant.data.classes import (
    USUAL_PAIR,
    Layout,
    are_numbered,
    event_column,
    labels_in_names,
    match_classes,
    match_one_hot,
    match_pair,
    rest_of,
)
from calibrant.data.dataset import CLEARLY, Arguments, Dataset, ScoringRule, Task
from calibrant.data.forecasts import Scale, are_probabilities, forecasts, stated_forecasts
from calibrant.data.frames import Columns, column_names
from calibrant.data.groups import Coded
from calibrant.data.labels import (
    Fault,
    Label,
    LabelError,
    clear_pair,
    coded_labels,
    event_label,
    meaning,
    meanings,
    plain_events,
    rows_among,
    shown_labels,
    sorted_labels,
)
from calibrant.data.sample import Sample
from calibrant.policy.steps import Chain, unchanged
from calibrant.stats.cells import CellTally, tally_of
from calibrant.stats.decomposition import Decomposition, split_score
from calibrant.stats.scores import LOSSES, area_under_curve, mean_loss

if TYPE_CHECKING:
    from calibrant.stats.bins import Binning


@dataclass(eq=False)
class Binary(Dataset):
    """`outcome` marks the events, and `forecast` is the event's.

    Where the forecast had two columns, `given_column` was the event's. It is the second if nothing
    said which, and then `event_is_assumed`.
    """

    kind = "binary"

    given_column: int | None = None
    event_is_assumed: bool = False

    @staticmethod
    def of(sample: Sample, scale: Scale = "probability", layout: Layout | None = None) -> "Binary":
        """Take a target, or the counted rows of a tally, as rows of their own."""
        return Binary(sample.outcome, sample.forecast, scale, layout, *sample[2:])

    @staticmethod
    def read(arguments: Arguments, y_prob: Columns, name: str, is_batch: bool) -> "Binary":
        values = as_array(y_prob, name)
        if values.ndim == 2 and values.shape[1] == 2:
            return _read_pair(arguments, values, column_names(y_prob), name, is_batch)
        if arguments.classes is not None:
            raise LabelError(
                "classes labels the columns of a forecast with a column for each class. To name "
                "the event of a yes-or-no forecast, use positive.",
                Fault.CLASSES_OF_ONE_EVENT,
            )
        forecast = stated_forecasts(values, arguments.scale, name)
        return _read_events(arguments, forecast, is_batch, is_pair=False)

    def require(self, task: Task) -> None:
        # Named columns may change places between periods, and the assumed event with them.
        may_change = task == "monitor" and bool(self.layout and self.layout.names)
        needs_event = may_change or task in ("rule", "monitored costs")
        if needs_event and self.event_is_assumed and self.layout:
            raise InputError(
                f"It is unclear which of {shown_labels(self.layout.classes)} is the event. Name it "
                "with --positive (positive= in Python)."
            )
        if task == "cost matrix" and self.given_column == 0:
            raise InputError(
                "The event's column comes first, so a cost matrix could be read in two ways. "
                "Give the costs by name: fp and fn."
            )

    def looks_reordered(self) -> bool:
        # Either class may nearly always be the likelier, so it is the ranking that gives it away.
        events = int(self.outcome.sum())
        misses = len(self) - events
        area = area_under_curve(tally_of(Sample(self.outcome, self.forecast)))
        return (0.5 - area) * math.sqrt(12 * events * misses / (len(self) + 1)) > CLEARLY

    @property
    def target(self) -> Sample:
        return Sample(self.outcome, self.forecast, self.sample_weight, self.count, self.cluster)

    @cached_property
    def tally(self) -> CellTally:
        """The tally to fit on, with infinite logits moved just past the finite ones."""
        tally = tally_of(Sample(self.outcome, self.forecast, cases=self.weight))
        if -np.inf < tally.forecast[0] and tally.forecast[-1] < np.inf:
            return tally
        finite = np.append(tally.forecast[np.isfinite(tally.forecast)], [-5, 5])
        return replace(tally, forecast=tally.forecast.clip(finite.min() - 1, finite.max() + 1))

    def as_probabilities(self) -> Self:
        if self.scale != "logit":
            return self
        return self.with_probabilities(forecasts(self.forecast, "logit"))

    def losses(self, rule: ScoringRule) -> Floats:
        return LOSSES[rule](self.forecast.astype(np.float64, copy=False), self.outcome)

    def score(self, rule: ScoringRule) -> float:
        return mean_loss(self.forecast, self.outcome, self.weight, LOSSES[rule])

    def auc(self) -> float:
        return area_under_curve(tally_of(self.target, for_intervals=False))

    def decompose(self, rule: ScoringRule, n_bins: int | None, binning: "Binning") -> Decomposition:
        tally = tally_of(self.target, for_intervals=False)
        return split_score(tally, self.score(rule), rule, n_bins, binning)

    @property
    def predicted(self) -> Flags:
        return np.asarray(self.forecast >= 0.5)

    @property
    def unchanged(self) -> Chain:
        return unchanged(self.scale, has_classes=False)

    def fixes(self) -> tuple[list[str], list[str]]:
        # A temperature takes a score of 0 for even odds, which nothing promises.
        return ["auto", *["temperature"] * (self.scale != "score"), "platt", "isotonic"], []


def _read_events(arguments: Arguments, forecast: Array, is_batch: bool, *, is_pair: bool) -> Binary:
    """Read the outcomes of an event whose forecast is already known."""
    y_true, positive, like = arguments.y_true, arguments.positive, arguments.like
    rows = len(forecast)
    if y_true is None:
        return Binary(np.zeros(rows, bool), forecast, arguments.scale, like)
    if positive is None and not (is_pair and like):
        events = plain_events(y_true, rows)
        if events is not None:
            return Binary(events, forecast, arguments.scale, like)
    coded = coded_labels(y_true, rows)
    labels = sorted_labels(coded.values)
    if like is not None and like.event is not None and meanings(labels) <= meanings(like.classes):
        fitted, other = like.classes[like.event], like.classes[1 - like.event]
        if positive is not None and meaning(positive) == meaning(other):
            raise InputError(
                f"The calibrator was fitted with {fitted!r} as the event, not {other!r}. Name that."
            )
        if is_pair or not clear_pair(labels):
            positive = fitted
    try:
        event = event_label(coded, positive, is_batch=is_batch)
    except LabelError:
        _refuse_swapped(coded, forecast)
        raise
    layout = like or _sorted_layout(coded, event)
    outcome = rows_among(coded, [event])
    return Binary(outcome, forecast, arguments.scale, layout, labels=tuple(labels))


def _sorted_layout(coded: Coded, event: Label) -> Layout | None:
    """Say how two columns without names would be read, unless that is the usual way."""
    labels = [label for label in sorted_labels(coded.values) if meaning(label) != meaning(event)]
    pair = clear_pair([*labels, event])
    classes = pair or (
        sorted_labels([*labels, event]) if len(labels) == 1 else (rest_of(event), event)
    )
    place = int(meaning(classes[1]) == meaning(event))
    return None if pair and place else Layout(tuple(classes), event=place)


def _refuse_swapped(coded: Coded, forecast: Array) -> None:
    values = np.array(coded.values)
    if values.dtype.kind == "f" and are_probabilities(values) and np.isin(forecast, (0, 1)).all():
        raise InputError(
            "y_true and y_prob look swapped: pass the outcomes first, then the probabilities."
        ) from None


def _read_pair(
    arguments: Arguments, values: Array, names: list[Label] | None, name: str, is_batch: bool
) -> Binary:
    """Read two columns: find the class of each, and then which is the event."""
    y_true, classes, positive = arguments.y_true, arguments.classes, arguments.positive
    marks = y_true if y_true is not None and width_of(y_true) > 1 else None

    def forecast_in(column: int) -> Array:
        return stated_forecasts(values if column else values[:, ::-1], arguments.scale, name)

    if like := arguments.like:
        column = like.order(classes or names)[1]
        if marks is not None:
            events = match_one_hot(marks, values, names, classes).outcome == column
            arguments = arguments._replace(y_true=events, positive=None)
        rows = _read_events(arguments, forecast_in(column), is_batch, is_pair=marks is None)
        return replace(rows, given_column=column)

    forecast, labels = forecast_in(1), Coded(np.zeros(0, np.intp), [])
    is_plain = y_true is not None and marks is names is classes is positive is None
    if is_plain and (plain := plain_events(y_true, len(values))) is not None:
        return Binary(plain, forecast, arguments.scale, given_column=1)
    if marks is not None:
        outcome, found, is_assumed = match_one_hot(marks, values, names, classes)
        if classes is None and are_numbered(names) and not are_numbered(column_names(marks)):
            found = column_names(marks) or found
        found = labels_in_names(found, [positive] * (positive is not None)) or found
    elif y_true is not None and classes is not None:
        outcome, found, is_assumed = match_classes(y_true, values, names, classes)
    else:
        labels = labels if y_true is None else coded_labels(y_true, len(values))
        if positive is not None or len(meanings(labels.values)) > 2:
            event_label(labels, positive, is_batch=is_batch)
        outcome, found, is_assumed = match_pair(labels, names, classes, positive)

    event = event_column(found) if positive is None else _column_of(positive, found)
    column = 1 if event is None else event
    layout = Layout(tuple(found), tuple(map(str, names or ())), column)
    return Binary(
        np.zeros(len(values), bool) if y_true is None else outcome == column,
        forecast if column else forecast_in(0),
        arguments.scale,
        None if layout == USUAL_PAIR else layout,
        notes=(f"Of the two classes, {found[1]!r} is taken as the event.",) * (event is None),
        labels=tuple(labels.values),
        order_is_assumed=is_assumed,
        given_column=column,
        event_is_assumed=event is None,
    )


def _column_of(positive: object, classes: list[Label]) -> int:
    if meaning(positive) not in meanings(classes):
        message = f"positive={positive!r} is neither of the classes, {shown_labels(classes)}."
        raise LabelError(message, Fault.POSITIVE_ABSENT, classes)
    return int(meaning(positive) == meaning(classes[1]))

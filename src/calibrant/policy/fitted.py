"""A fitted calibrator, free of the code that fitted it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from calibrant.core.arrays import Array, Column, Floats
from calibrant.core.errors import InputError
from calibrant.data.classes import USUAL_PAIR, Layout, require_width
from calibrant.data.dataset import Arguments, Dataset
from calibrant.data.forecasts import Scale, class_forecasts, stated_forecasts
from calibrant.data.frames import Columns
from calibrant.data.groups import Coded
from calibrant.data.labels import Label
from calibrant.policy.groups import GroupFix
from calibrant.policy.sketch import Sketch
from calibrant.policy.steps import Chain, Sigmoid

_Rows = TypeVar("_Rows", bound=Dataset)


@dataclass(frozen=True, eq=False)
class Fitted:
    """`chain` turns forecasts on `scale` into calibrated probabilities.

    With two classes it works on one number a row, the event's, and `classes` is empty. With more it
    works on whole rows, and `classes` names their columns. `n` counts the rows it was fitted on.
    With `groups` the chain ends in a sigmoid, and they correct the logit that enters it.
    `layout` says which class each column was, where `classes` does not say it all.
    """

    method: str
    scale: Scale
    chain: Chain
    n: int
    classes: tuple[Label, ...] = ()
    sketch: Sketch | None = None
    groups: GroupFix | None = None
    layout: Layout | None = field(default=None, metadata={"optional": True})

    @property
    def like(self) -> Layout:
        """How to read new forecasts, if they have several columns."""
        return self.layout or (Layout(self.classes) if self.classes else USUAL_PAIR)

    @property
    def by(self) -> tuple[str, ...]:
        """The columns that it needs beside the forecast."""
        return self.groups.columns if self.groups else ()

    @property
    def to_logits(self) -> Chain:
        """The steps before the final sigmoid."""
        return Chain(self.chain.steps[:-1])

    def transform(self, y_prob: Column, by: Columns | None = None) -> Floats:
        """Return calibrated probabilities in the shape of `y_prob`, each class's in its column.

        Only `groups` read `by`.
        """
        given, order = self.like.aligned(y_prob)
        width = given.shape[1] if given.ndim == 2 else 1
        if width not in ((len(self.classes),) if self.classes else (1, 2)):
            raise InputError(
                f"This calibrator was fitted on {len(self.classes) or 2} classes, but y_prob has "
                f"the shape {given.shape}. Pass forecasts in the form that it was fitted on."
            )
        if not given.size:
            return np.empty(given.shape)
        if self.classes:
            result = self.probabilities(class_forecasts(given, self.scale), {})
        else:
            vector = stated_forecasts(given.reshape(-1) if given.ndim == 0 else given, self.scale)
            groups = self.groups.read(by, y_prob, len(vector)) if self.groups else {}
            event = self.probabilities(vector, groups)
            result = (
                np.column_stack([1 - event, event]) if width == 2 else event.reshape(given.shape)
            )
        return result if order is None else result[:, np.argsort(order)]

    def probabilities(self, forecast: Array, groups: Mapping[str, Coded]) -> Floats:
        """Calibrate forecasts that are valid, and either the event's or in the classes' order."""
        if not self.groups:
            return self.chain.fill(np.empty(forecast.shape), forecast)
        logits = self.to_logits.fill(np.empty(len(forecast)), forecast)
        return Sigmoid()(self.groups(forecast, logits, groups))

    def reading(self, arguments: Arguments) -> Arguments:
        """Ask for rows as they were when this was fitted."""
        like = self.like if self.layout or self.classes else None
        return arguments._replace(scale=self.scale, like=like, policy_by=self.by)

    def calibrate(self, rows: _Rows) -> _Rows:
        """Give rows that were read as `reading` asks their calibrated probabilities."""
        require_width(len(self.classes) or 2, len(rows.classes) or 2)
        groups = {**rows.groups, **rows.policy_groups}
        if self.groups:
            groups = self.groups.read(groups, rows.forecast, len(rows))
        calibrated = rows.with_probabilities(self.probabilities(rows.forecast, groups))
        return replace(calibrated, names=rows.names._replace(is_calibrated=True))

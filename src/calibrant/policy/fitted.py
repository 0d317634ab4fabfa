"""A fitted calibrator, free of the code that fitted it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant.core.arrays import Column, Floats, as_array
from calibrant.core.errors import InputError
from calibrant.data.forecasts import Scale, class_forecasts, stated_forecasts
from calibrant.data.labels import Label
from calibrant.policy.groups import GroupFix
from calibrant.policy.sketch import Sketch
from calibrant.policy.steps import Chain, Normalise, Sigmoid, Softmax


@dataclass(frozen=True, eq=False)
class Fitted:
    """`chain` turns forecasts on `scale` into calibrated probabilities.

    With two classes it works on one number a row, the event's, and `classes` is empty. With more it
    works on whole rows, and `classes` names their columns. `n` counts the rows it was fitted on.
    With `groups` the chain ends in a sigmoid, and they correct the logit that enters it.
    """

    method: str
    scale: Scale
    chain: Chain
    n: int
    classes: tuple[Label, ...] = ()
    sketch: Sketch | None = None
    groups: GroupFix | None = None

    @property
    def by(self) -> tuple[str, ...]:
        """The columns that it needs beside the forecast."""
        return self.groups.columns if self.groups else ()

    @property
    def to_logits(self) -> Chain:
        """The steps before the final sigmoid."""
        return Chain(self.chain.steps[:-1])

    def transform(self, y_prob: Column, by: Any = None) -> Floats:
        """Return calibrated probabilities in the shape of `y_prob`. Only `groups` read `by`."""
        given = as_array(y_prob, "y_prob")
        width = given.shape[1] if given.ndim == 2 else 1
        if width not in ((len(self.classes),) if self.classes else (1, 2)):
            raise InputError(
                f"This calibrator was fitted on {len(self.classes) or 2} classes, but y_prob has "
                f"the shape {given.shape}. Pass forecasts in the form that it was fitted on."
            )
        if not given.size:
            return np.empty(given.shape)
        if self.classes:
            matrix = class_forecasts(given, self.scale)
            return self.chain.fill(np.empty(matrix.shape), matrix)
        vector = stated_forecasts(given.reshape(-1) if given.ndim == 0 else given, self.scale)
        if self.groups:
            columns = self.groups.read(by, y_prob, len(vector))
            logits = self.to_logits.fill(np.empty(len(vector)), vector)
            event = Sigmoid()(self.groups(vector, logits, columns))
        else:
            event = self.chain.fill(np.empty(len(vector)), vector)
        return np.column_stack([1 - event, event]) if width == 2 else event.reshape(given.shape)


def unchanged(scale: Scale, has_classes: bool) -> Chain:
    """Give the steps that only turn forecasts into the probabilities that they state."""
    if has_classes:
        return Chain((Normalise() if scale == "probability" else Softmax(),))
    return Chain(() if scale == "probability" else (Sigmoid(),))

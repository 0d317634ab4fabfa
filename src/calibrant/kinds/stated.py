"""Rows whose forecasts are still on the scale that the user stated, as a calibrator takes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from calibrant.core.arrays import Array, Flags, Ints
from calibrant.core.errors import InputError, listing
from calibrant.data.class_sample import ClassSample, class_rows
from calibrant.data.forecasts import Scale
from calibrant.data.groups import Coded
from calibrant.data.labels import Labels, meaning
from calibrant.data.sample import Sample
from calibrant.policy.fitted import Fitted
from calibrant.policy.groups import take_rows


@dataclass(frozen=True, eq=False)
class Stated:
    """One forecast a row or, with `classes`, one for each. `design` holds how rows were drawn.

    A fit also keeps each row's groups in `by`, and in `amounts` what its rule reads from each row.
    """

    forecast: Array
    outcome: Array
    scale: Scale
    classes: tuple[Any, ...]
    design: Sample
    by: Mapping[str, Coded] = field(default_factory=dict)
    amounts: Mapping[str, Array] = field(default_factory=dict)

    def take(self, rows: Ints | Flags | slice) -> "Stated":
        return replace(
            self,
            forecast=self.forecast[rows],
            outcome=self.outcome[rows],
            design=self.design.take(rows),
            by=take_rows(self.by, rows),
            amounts={name: column[rows] for name, column in self.amounts.items()},
        )

    def given(self, probabilities: Array) -> Sample | ClassSample:
        """Return the same rows, with these probabilities as their forecasts."""
        design = self.design
        if not self.classes:
            return design._replace(forecast=probabilities)
        drawn = design.sampling_weight, design.cases, design.cluster
        return replace(class_rows(self.outcome, probabilities, *drawn), labels=list(self.classes))


def subject_of(outcome: str, forecast: str, *, calibrated: bool = False) -> str:
    return f"{forecast}{', calibrated by the policy,' * calibrated} against {outcome}"


def named_classes(fitted: Fitted) -> Labels:
    """Return a calibrator's classes, unless they are only the numbers of its columns."""
    return None if fitted.classes == tuple(range(len(fitted.classes))) else fitted.classes


def require_same_classes(fitted: Fitted, rows: Stated) -> None:
    theirs, ours = ([meaning(label) for label in held.classes] for held in (fitted, rows))
    if len(theirs) != len(ours):
        raise InputError(
            f"The calibrator was fitted on {len(theirs) or 2:,} classes, but these forecasts have "
            f"{len(ours) or 2:,}. Give them in the form that it was fitted on."
        )
    if theirs != ours and set(theirs) == set(ours):
        raise InputError(
            f"The calibrator takes the classes in the order {listing(fitted.classes)}, but these "
            f"columns are {listing(rows.classes)}. Give them in its order."
        )

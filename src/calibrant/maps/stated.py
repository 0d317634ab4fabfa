"""Rows whose forecasts are still on the scale that the user stated, as a calibrator takes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from calibrant.core.arrays import Array, Column, Flags, Ints
from calibrant.core.class_sample import ClassSample, Labels, class_rows, has_classes, reduced
from calibrant.core.errors import InputError, listing
from calibrant.core.frames import column_names, column_of, name_of
from calibrant.core.groups import Coded
from calibrant.core.outcomes import meaning
from calibrant.core.sample import Sample
from calibrant.core.validate import Scale, all_rows
from calibrant.maps.fitted import Fitted, stated_forecasts
from calibrant.maps.groups import take_rows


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


def stated_rows(
    given: dict[str, Column], cluster: Any, classes: Labels, positive: object, scale: Scale
) -> Stated:
    """Validate `y_true`, `y_prob`, `sample_weight` and `count`, and keep all rows."""
    if not has_classes(given["y_true"], given["y_prob"], classes):
        as_is: Scale = "probability" if scale == "probability" else "score"
        event = all_rows(**given, cluster=cluster, positive=positive, scale=as_is)
        return Stated(event.forecast, event.outcome, scale, (), event)
    many = class_rows(
        **given, cluster=cluster, classes=classes, scale="logit" if scale == "score" else scale
    )
    values, sample = many.chances.values, reduced(many, positive)
    if isinstance(sample, ClassSample):
        return Stated(values, many.outcome, scale, tuple(many.labels), many.top)
    return Stated(stated_forecasts(values, scale), sample.outcome, scale, (), sample)


def judged_rows(
    given: dict[str, Column],
    cluster: Any,
    classes: Labels,
    positive: object,
    scale: Scale,
    fitted: Fitted | None,
    groups: dict[str, Column],
    data: Any,
) -> tuple[Sample | ClassSample, Stated | None]:
    """Validate rows and give them probabilities. With a calibrator, give them as stated too.

    It looks for its columns among the `groups`, and then in `data`.
    """
    if fitted is not None:
        if classes is None and not column_names(given["y_prob"]):
            classes = named_classes(fitted)
        stated = stated_rows(given, cluster, classes, positive, fitted.scale)
        require_same_classes(fitted, stated)
        unlisted = [name for name in fitted.by if name not in groups and data is not None]
        known = groups | {name: column_of(data, name) for name in unlisted}
        return stated.given(fitted.transform(stated.forecast, known)), stated
    if has_classes(given["y_true"], given["y_prob"], classes):
        many = class_rows(
            **given,
            cluster=cluster,
            classes=classes,
            scale="logit" if scale == "logit" else "probability",
        )
        return reduced(many, positive), None
    return all_rows(**given, cluster=cluster, positive=positive, scale=scale), None


def names_of(y_true: Column, y_prob: Column, given: dict[str, Column]) -> tuple[str, str]:
    """Name the outcome and the forecast, from the arguments or from the columns that they gave."""
    return (
        name_of(y_true, name_of(given["y_true"], "outcomes")),
        name_of(y_prob, name_of(given["y_prob"], "forecasts")),
    )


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

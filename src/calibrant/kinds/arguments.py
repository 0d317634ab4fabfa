"""The arguments that say which rows to judge, alike in `audit`, `compare`, `decide` and `fit`."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

from calibrant.core.arrays import Column
from calibrant.data.class_sample import ClassSample, class_rows, has_classes, reduced
from calibrant.data.forecasts import ClassScale, Scale, stated_forecasts
from calibrant.data.frames import column_names, column_of, columns_of, matrix_of, name_of
from calibrant.data.labels import Labels
from calibrant.data.sample import Sample
from calibrant.data.times import Unit
from calibrant.data.validate import all_rows
from calibrant.kinds.stated import Stated, named_classes, require_same_classes, subject_of
from calibrant.policy.fitted import Fitted


class Given(NamedTuple):
    """Columns that were looked up. `rows` has `y_true`, `y_prob`, `sample_weight` and `count`."""

    rows: dict[str, Column]
    groups: dict[str, Column]
    clusters: dict[str, Column]
    time: Column
    subject: str

    @property
    def everything(self) -> dict[str, Column]:
        return self.groups | self.clusters | self.rows | {"time": self.time}


@dataclass(frozen=True, eq=False)
class Arguments:
    """Columns are values, or names in a frame. Forecasts go through any `fitted` calibrator."""

    y_true: Column
    y_prob: Column = None
    _: KW_ONLY
    by: Any = None
    time: Column = None
    every: Unit | float | None = None
    cluster: Any = None
    sample_weight: Column = None
    count: Column = None
    positive: object = None
    classes: Labels = None
    scale: Scale = "probability"
    fitted: Fitted | None = None

    @property
    def columns(self) -> tuple[Any, ...]:
        """The arguments that name or hold columns."""
        groups = self.by, self.fitted.by if self.fitted else None
        drawn = self.time, self.cluster, self.sample_weight, self.count
        return self.y_true, self.y_prob, *groups, *drawn

    def given(self, data: Any, unnamed: str = "by") -> Given:
        """Look the columns up. A column of groups that has no name is called `unnamed`."""
        rows = {name: matrix_of(data, getattr(self, name), name) for name in ("y_true", "y_prob")}
        outcome = name_of(self.y_true, name_of(rows["y_true"], "outcomes"))
        forecast = name_of(self.y_prob, name_of(rows["y_prob"], "forecasts"))
        rows |= {name: column_of(data, getattr(self, name)) for name in ("sample_weight", "count")}
        return Given(
            rows,
            groups=columns_of(data, self.by, unnamed),
            clusters=columns_of(data, self.cluster, "cluster"),
            time=column_of(data, self.time),
            subject=subject_of(outcome, forecast, calibrated=self.fitted is not None),
        )

    def stated(self, given: Given) -> Stated:
        """Validate the rows, and keep them all, with their forecasts on the stated scale."""
        scale = self.scale
        if not self.has_classes(given):
            event = self._event_rows(given, "probability" if scale == "probability" else "score")
            return Stated(event.forecast, event.outcome, scale, (), event)
        many = self.class_rows(given)
        values, sample = many.chances.values, reduced(many, self.positive)
        if isinstance(sample, ClassSample):
            return Stated(values, many.outcome, scale, tuple(many.labels), many.top)
        return Stated(stated_forecasts(values, scale), sample.outcome, scale, (), sample)

    def judged(self, given: Given, data: Any) -> tuple[Sample | ClassSample, Stated | None]:
        """Validate rows and give them probabilities. With a calibrator, give them as stated too.

        It looks for its columns among the given groups, and then in `data`.
        """
        if (fitted := self.fitted) is None:
            if self.has_classes(given):
                return reduced(self.class_rows(given), self.positive), None
            return self._event_rows(given, self.scale), None
        classes = self.classes
        if classes is None and not column_names(given.rows["y_prob"]):
            classes = named_classes(fitted)
        stated = replace(self, classes=classes, scale=fitted.scale).stated(given)
        require_same_classes(fitted, stated)
        unlisted = [name for name in fitted.by if name not in given.groups and data is not None]
        known = given.groups | {name: column_of(data, name) for name in unlisted}
        return stated.given(fitted.transform(stated.forecast, known)), stated

    def has_classes(self, given: Given) -> bool:
        return has_classes(given.rows["y_true"], given.rows["y_prob"], self.classes)

    def class_rows(self, given: Given) -> ClassSample:
        scale: ClassScale = "probability" if self.scale == "probability" else "logit"
        return class_rows(**given.rows, cluster=given.clusters, classes=self.classes, scale=scale)

    def _event_rows(self, given: Given, scale: Scale) -> Sample:
        return all_rows(**given.rows, cluster=given.clusters, positive=self.positive, scale=scale)

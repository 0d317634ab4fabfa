"""The options that commands share."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from calibrant.core.errors import InputError
from calibrant.views.text import notify

if TYPE_CHECKING:
    from calibrant.data.forecasts import Scale
    from calibrant.sources.file_source import FileSource

COLUMNS = Group.create_ordered("Columns (a name, an SQL expression or a .npy file)")
QUESTIONS = Group.create_ordered("What to check")
OUTPUT = Group.create_ordered("Output")
READING = Group.create_ordered("Reading")

ASKED = Parameter(group=QUESTIONS)
WRITTEN = Parameter(group=OUTPUT, allow_leading_hyphen=True)

Many = tuple[str, ...]
# An expression may start with a minus sign.
Expressions = Annotated[Many, Parameter(allow_leading_hyphen=True)]
Stream = Annotated[
    bool | None,
    Parameter(
        group=READING,
        negative="--no-stream",
        help="Pool rows in bounded memory, or hold them all. Large files are streamed by default.",
    ),
]


@Parameter(name="*", group=COLUMNS)
@dataclass(frozen=True, kw_only=True)
class Columns:
    prob: Expressions = ()
    """The forecast, as probabilities. Several columns are classes, but models in `compare`."""
    logit: Expressions = ()
    """The forecast, as logits."""
    score: Expressions = ()
    """The forecast, as any real numbers. Until they are fitted, only their order can be judged."""
    outcome: str | None = None
    """What happened. For classes: a column of labels, or a 0/1 column for each class."""
    classes: Annotated[Many, Parameter(allow_leading_hyphen=True)] = ()
    """The outcome that belongs to each forecast column, in order, where their names do not say."""
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The outcome that counts as the event, where labels such as 0/1 or yes/no do not say."""
    where: str | None = None
    """Keep only the rows for which this holds."""
    cluster: Many = ()
    """Rows that share these values may depend on each other, such as one customer's."""
    weight: str | None = None
    """A sampling weight."""
    count: str | None = None
    """How many cases each row stands for."""
    date_format: Annotated[str | None, Parameter(group=READING)] = None
    """How dates are written, such as `%d/%m/%Y`, where that is unclear."""
    sheet: Annotated[str | None, Parameter(group=READING)] = None
    """The sheet to read from a workbook."""

    @property
    def scale(self) -> "Scale":
        if bool(self.prob) + bool(self.logit) + bool(self.score) > 1:
            raise InputError("Use only one of --prob, --logit and --score.")
        return "logit" if self.logit else "score" if self.score else "probability"

    def with_forecast(self, scale: "Scale", texts: Many) -> "Columns":
        prob, logit, score = (texts * (scale == s) for s in ("probability", "logit", "score"))
        return replace(self, prob=prob, logit=logit, score=score)

    @property
    def forecasts(self) -> Many:
        return self.prob or self.logit or self.score

    @property
    def labels(self) -> list[str] | None:
        return [label.strip() for text in self.classes for label in text.split(",")] or None

    def files(
        self, command: str, files: Many, stream: bool | None = False, prefix: str = ""
    ) -> "FileSource":
        from calibrant.sources.file_source import FileSource

        reading = self.where, self.sheet, self.date_format
        return FileSource(files, notify, *reading, stream, command, prefix)

    @property
    def design(self) -> dict[str, Any]:
        """The arguments that name the event, and say how the rows were drawn."""
        drawn = {"cluster": self.cluster or None, "sample_weight": self.weight, "count": self.count}
        return drawn | {"positive": self.positive}

    @property
    def arguments(self) -> dict[str, Any]:
        """All that these options say, as `audit`, `decide` and `fit` take it."""
        columns = {"y_true": self.outcome, "y_prob": self.forecasts, "classes": self.labels}
        return columns | {"scale": self.scale} | self.design

    def inputs(self, files: Many) -> list[str]:
        """List the files that are read, which no output may overwrite."""
        from calibrant.sources.columns.expressions import split_list
        from calibrant.sources.files.arrays import names_array
        from calibrant.sources.files.paths import expand

        texts = *self.forecasts, *self.cluster, self.outcome, self.weight, self.count
        arrays = filter(names_array, split_list(filter(None, texts)))
        return [path for typed in (files, *zip(arrays)) for path in expand(typed)]

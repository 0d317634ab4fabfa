"""The options that commands share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter, Token

from calibrant.core.errors import InputError, listing
from calibrant.views.text import notify

if TYPE_CHECKING:
    from calibrant.data.forecasts import Scale
    from calibrant.policy.policy import Policy
    from calibrant.sources.file_source import FileSource

COLUMNS = Group.create_ordered("Columns (a name, an SQL expression or a .npy file)")
QUESTIONS = Group.create_ordered("What to check")
OUTPUT = Group.create_ordered("Output")
READING = Group.create_ordered("Reading")

ASKED = Parameter(group=QUESTIONS)
WRITTEN = Parameter(group=OUTPUT, allow_leading_hyphen=True)

Many = tuple[str, ...]
Stream = Annotated[
    bool | None,
    Parameter(
        group=READING,
        negative="--no-stream",
        help="Pool rows in bounded memory, or hold them all. Large files are streamed by default.",
    ),
]

Id = Annotated[str | None, Parameter(name="--id", group=COLUMNS)]


@Parameter(name="*", group=COLUMNS)
@dataclass(frozen=True, kw_only=True)
class Columns:
    prob: Many = ()
    """The forecast, as probabilities. Several columns are classes, but models in `compare`."""
    logit: Many = ()
    """The forecast, as logits."""
    score: Many = ()
    """The forecast, as any real numbers. Until they are fitted, only their order can be judged."""
    outcome: str | None = None
    """What happened. For classes: a column of labels, or a 0/1 column for each class."""
    classes: Many = ()
    """The outcome that belongs to each forecast column, in order, where their names do not say."""
    positive: str | None = None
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


def read_share(text: str) -> float:
    """Read 0.07 or 7%. Moving the point in the text keeps it from being 0.07000000000000001."""
    return float(re.sub(r"\s*%\s*$", "e-2", text))


def _convert(_: object, tokens: Sequence[Token]) -> float:
    try:
        return read_share(tokens[0].value)
    except ValueError:
        raise ValueError("Give a share, such as 2% or 0.02.") from None


SHARE = Parameter(converter=_convert)


@Parameter(name="*", group=QUESTIONS)
@dataclass(frozen=True, kw_only=True)
class Claims:
    tolerance: Annotated[float | None, SHARE] = None
    """The largest mean gap that does not matter, or 0. By default it tightens toward 0 and 1."""
    confidence: Annotated[float, SHARE] = 0.95
    """The confidence level of every interval and claim, 95% by default."""
    independent: bool = False
    """The rows are independent and their outcomes all observed, so do not check for that."""


@Parameter(name="*", group=COLUMNS)
@dataclass(frozen=True, kw_only=True)
class Forecast:
    prob: Many = ()
    """The forecast, if the policy takes probabilities. By default, what it was fitted on."""
    logit: Many = ()
    """The same, if it takes logits."""
    score: Many = ()
    """The same, if it takes scores."""

    @property
    def typed(self) -> Many:
        return self.prob or self.logit or self.score

    def texts(self, policy: "Policy") -> Many:
        """Give the columns that were typed, or else the policy's own."""
        from calibrant.sources.columns.forecasts import SCALE_OPTIONS
        from calibrant.sources.files.arrays import names_array

        scale, stated = policy.scale, Columns(**vars(self)).scale
        option = SCALE_OPTIONS[scale]
        if self.typed and stated != scale:
            raise InputError(
                f"This policy was fitted on the {scale} scale, so it cannot take "
                f"{SCALE_OPTIONS[stated]}. Give the same kind of forecast with {option}."
            )
        if not self.typed and any(map(names_array, policy.columns)):
            raise InputError(
                f"This policy was fitted on {listing(policy.columns)}. "
                f"Name the new forecasts with {option}."
            )
        return self.typed or policy.columns


def with_id(policy: "Policy", id_column: str | None) -> "Policy":
    """Split the policy's ties by another column, if one was typed."""
    from calibrant.policy.rules import Capacity

    if id_column is not None and not isinstance(policy.rule, Capacity):
        raise InputError("--id splits the ties of a --capacity rule, and this policy has none.")
    return policy if id_column is None else replace(policy, id_column=id_column)


def columns_for(policy: "Policy", columns: Columns) -> Columns:
    """Take from the policy what the options leave unsaid."""
    from calibrant.sources.columns.forecasts import SCALE_OPTIONS

    scale = policy.scale
    typed = Forecast(prob=columns.prob, logit=columns.logit, score=columns.score)
    texts = typed.texts(policy)
    if not texts and scale != "probability":
        raise InputError(
            "The policy does not say which column holds the forecast. "
            f"Name it with {SCALE_OPTIONS[scale]}."
        )
    return columns.with_forecast(scale, texts)


def period_length(every: str | None) -> Any:
    try:
        return None if every is None else float(every)
    except ValueError:
        return str(every).lower()

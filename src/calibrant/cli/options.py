"""The options that commands share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from calibrant.core.errors import InputError
from calibrant.views.text import notify

if TYPE_CHECKING:
    from calibrant.data.forecasts import Scale
    from calibrant.sources.request import Request
    from calibrant.sources.rows.rows import Rows

COLUMNS = Group.create_ordered("Columns (a name, an SQL expression or a .npy file)")
QUESTIONS = Group.create_ordered("What to check")
OUTPUT = Group.create_ordered("Output")
READING = Group.create_ordered("Reading")

ASKED = Parameter(group=QUESTIONS)
WRITTEN = Parameter(group=OUTPUT, allow_leading_hyphen=True)

Many = tuple[str, ...]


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

    def with_classes(self, labels: Sequence[Any] | None) -> "Columns":
        """Label the forecast's columns, unless the user has."""
        return replace(self, classes=self.classes or tuple(map(str, labels or ())))

    def request(self, command: str, files: Many, **further: Any) -> "Request":
        from calibrant.sources.request import Request

        shared = {k: v for k, v in vars(self).items() if k not in ("prob", "logit", "score")}
        forecasts = self.prob or self.logit or self.score
        return Request(files, forecasts, self.scale, command=command, **shared, **further)

    def read(self, command: str, files: Many, **further: Any) -> "Rows":
        from calibrant.sources.rows.rows import read_rows

        rows = read_rows(self.request(command, files, **further))
        for notice in rows.notices:
            notify(notice)
        return rows

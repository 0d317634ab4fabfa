"""What the user asked to read, as typed."""

from dataclasses import dataclass

from calibrant.data.classes import Layout
from calibrant.data.dataset import Arguments
from calibrant.data.forecasts import Scale
from calibrant.data.labels import Labels


@dataclass(frozen=True)
class Request:
    """The files and column options of one run.

    `files` holds paths, globs, or "-" for standard input. A column option is a column's name or an
    SQL expression. Each text in `forecasts`, `by` and `cluster` may list several, with commas
    between them. Forecasts for a policy are read `like` those that it was fitted on.
    """

    files: tuple[str, ...]
    forecasts: tuple[str, ...] = ()
    scale: Scale = "probability"
    outcome: str | None = None
    positive: str | None = None
    classes: Labels = None
    like: Layout | None = None
    where: str | None = None
    weight: str | None = None
    count: str | None = None
    time: str | None = None
    by: tuple[str, ...] = ()
    cluster: tuple[str, ...] = ()
    date_format: str | None = None
    sheet: str | None = None

    @property
    def arguments(self) -> Arguments:
        """What is said of the outcomes and forecasts beside their columns."""
        return Arguments(
            None, positive=self.positive, classes=self.classes, scale=self.scale, like=self.like
        )

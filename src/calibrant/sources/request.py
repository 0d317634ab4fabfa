"""What the user asked to read, as typed."""

from dataclasses import dataclass

from calibrant.data.forecasts import Scale as Scale

SCALE_OPTIONS: dict[Scale, str] = {"probability": "--prob", "logit": "--logit", "score": "--score"}


@dataclass(frozen=True)
class Request:
    """The files and column options of one command.

    `files` holds paths, globs, or "-" for standard input. A column option is a column's name,
    the path of a .npy file or an SQL expression. Each text in `forecasts`, `by` and `cluster`
    may list several, with commas between them. `command` appears in suggested commands.

    With `as_classes`, several forecasts are the classes of one, which `classes` may label, and
    `outcome` may list a column for each. Otherwise they are rival models.

    `amounts` pairs an option with the text of a column of numbers, such as costs or odds.
    `by_policy` says that a policy looks up the groups, which must then be read batch by batch.
    """

    files: tuple[str, ...]
    forecasts: tuple[str, ...] = ()
    scale: Scale = "probability"
    outcome: str | None = None
    positive: str | None = None
    where: str | None = None
    weight: str | None = None
    count: str | None = None
    time: str | None = None
    split: str | None = None
    by: tuple[str, ...] = ()
    cluster: tuple[str, ...] = ()
    date_format: str | None = None
    sheet: str | None = None
    command: str = "audit"
    classes: tuple[str, ...] = ()
    as_classes: bool = False
    amounts: tuple[tuple[str, str], ...] = ()
    id: str | None = None
    by_policy: bool = False

"""`calibrant compare`."""

from typing import TYPE_CHECKING, Annotated, Any

from calibrant.cli import exits
from calibrant.cli.options import ASKED, SHARE, Columns, Many, Stream
from calibrant.cli.outputs import Outputs
from calibrant.core.errors import InputError

if TYPE_CHECKING:
    from calibrant.audits.compare import Comparison, Ranking


def compare(
    *files: str,
    columns: Columns = Columns(),
    tolerance: Annotated[float | None, SHARE, ASKED] = None,
    outputs: Outputs = Outputs(),
    stream: Stream = None,
) -> int:
    """Compare several models on the same rows.

    Example: `calibrant compare rain.csv --prob old,new --outcome rained -o report.html`

    Parameters
    ----------
    files
        Files in any format that `audit` reads.
    tolerance
        The largest mean gap that does not matter. By default 0.02, and less for rare events.
    """
    return compare_models("compare", files, columns, tolerance, outputs, stream)


def compare_models(
    command: str,
    files: Many,
    columns: Columns,
    tolerance: float | None,
    outputs: Outputs,
    stream: bool | None,
) -> int:
    """Compare forecasts or, if they are raw scores, their order, which is all that they promise."""
    import calibrant

    if columns.classes:
        raise InputError(
            "Models forecast one event, so drop --classes. --positive names the event."
        )
    outputs.check(columns.inputs(files))
    with columns.files(command, files, stream) as data:
        rows: tuple[Any, Many] = columns.outcome, columns.forecasts
        result: Comparison | Ranking
        if (scale := columns.scale) == "score":
            result = calibrant.ranking(*rows, data=data, **columns.design)
        else:
            result = calibrant.compare(
                *rows, data=data, tolerance=tolerance, scale=scale, **columns.design
            )
    outputs.deliver(result)
    return exits.OK

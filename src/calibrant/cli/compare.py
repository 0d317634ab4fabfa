"""`calibrant compare`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from calibrant.cli import exits
from calibrant.cli.options import ASKED, Columns
from calibrant.cli.outputs import Outputs
from calibrant.cli.reading import Stream, with_rows
from calibrant.cli.shares import SHARE

if TYPE_CHECKING:
    from calibrant.audits.comparing.comparison import Comparison
    from calibrant.audits.comparing.ranking import Ranking
    from calibrant.sources.request import Request
    from calibrant.sources.rows.reading import Reading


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
    return compare_models(columns.request("compare", files), tolerance, outputs, stream)


def compare_models(
    request: "Request", tolerance: float | None, outputs: Outputs, stream: bool | None
) -> int:
    """Compare forecasts or, if they are raw scores, their order, which is all that they promise."""
    import calibrant
    from calibrant.core.wording import joined
    from calibrant.sources.rows.reading import OUTCOME

    def compared(reading: "Reading") -> "Comparison | Ranking":
        outputs.check(reading.rows.paths)
        if request.scale == "score":
            ranks = calibrant.ranking(OUTCOME, reading.forecasts, **reading.design)
            return replace(ranks, left_out=reading.left_out + ranks.left_out)
        result = calibrant.compare(
            OUTCOME, reading.forecasts, tolerance=tolerance, scale=request.scale, **reading.design
        )
        models = joined([model.name for model in result.models])
        subject = f"{models} against {reading.rows.outcome_name}"
        return replace(result, subject=subject, left_out=reading.left_out + result.left_out)

    outputs.deliver(with_rows(request, stream, compared))
    return exits.OK

"""`calibrant compare`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from calibrant.cli import exits
from calibrant.cli.options import QUESTIONS, Columns, design_of
from calibrant.cli.outputs import Outputs
from calibrant.cli.shares import SHARE

if TYPE_CHECKING:
    from calibrant.tables import Rows


def compare(
    *files: str,
    columns: Columns = Columns(),
    tolerance: Annotated[float | None, SHARE, Parameter(group=QUESTIONS)] = None,
    outputs: Outputs = Outputs(),
) -> int:
    """Compare several models on the same rows.

    Example: `calibrant compare rain.csv --prob old,new --outcome rained -o report.html`

    Parameters
    ----------
    files
        CSV, TSV, Parquet, JSON Lines or xlsx files, gzipped or not; `-` for standard input.
    tolerance
        The largest mean gap that does not matter. By default 0.02, and less for rare events.
    """
    import calibrant

    scale = columns.scale
    rows = columns.read("compare", files)
    outputs.check(rows.paths)
    if scale == "score":
        return rank_scores(rows, outputs)
    result = calibrant.compare(
        rows.outcome_name,
        rows.forecasts,
        data={rows.outcome_name: rows.outcome},
        tolerance=tolerance,
        scale=scale,
        **design_of(rows),
    )
    outputs.deliver(replace(result, left_out=rows.left_out + result.left_out))
    return exits.OK


def rank_scores(rows: "Rows", outputs: Outputs) -> int:
    """Judge raw scores by their order, which is all that they promise."""
    import calibrant

    result = calibrant.ranking(rows.outcome, rows.forecasts, **design_of(rows))
    outputs.deliver(replace(result, left_out=rows.left_out + result.left_out))
    return exits.OK

"""`calibrant decide`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from calibrant.cli.aims import Aims
from calibrant.cli.options import ASKED, WRITTEN, Columns, Many
from calibrant.cli.outputs import Outputs
from calibrant.cli.reading import Stream, with_rows
from calibrant.cli.shares import SHARE
from calibrant.views.text import notify

if TYPE_CHECKING:
    from calibrant.decisions.decide import Decision
    from calibrant.sources.rows.reading import Reading


def decide(
    *files: str,
    columns: Columns = Columns(),
    aims: Aims = Aims(),
    tolerance: Annotated[float | None, SHARE, ASKED] = None,
    output: Annotated[str | None, Parameter(alias="-o"), WRITTEN] = None,
    report: Annotated[str | None, WRITTEN] = None,
    json: Annotated[str | None, WRITTEN] = None,
    stream: Stream = None,
) -> None:
    """Choose where to act, given costs, a capacity, an accuracy to reach or odds.

    Example: `calibrant decide held_out.csv --prob score --outcome y --capacity 2% -o policy.json`

    Parameters
    ----------
    files
        Rows that the model was not trained on, in any format that `audit` reads.
    tolerance
        The largest gap near the threshold that does not matter. By default 0.02 or less.
    output
        Save the rule to this .json file, for `apply` and `export`.
    report
        Write the report to this .html file.
    json
        Write every figure to this file as JSON. With `-`, print JSON and nothing else.
    """
    import calibrant

    outputs = Outputs(output=report, json=json)

    def decided(reading: "Reading") -> tuple["Decision", Many]:
        outputs.check(reading.rows.paths, output)
        result = calibrant.decide(
            **reading.columns,
            tolerance=tolerance,
            scale=columns.scale,
            **aims.options(reading.rows),
            **reading.design,
        )
        left_out = reading.left_out + result.left_out
        result = replace(result, subject=reading.subject(), left_out=left_out)
        return result, reading.rows.forecast_texts

    request = columns.request("decide", files, as_classes=True, **aims.further)
    result, texts = with_rows(request, stream, decided)
    if output is not None:
        policy = calibrant.Policy(
            rule=result.rule, columns=texts, id_column=aims.id, scale=columns.scale
        )
        policy.save(output)
    outputs.deliver(result)
    notify("No policy was saved. Add -o policy.json" if output is None else f"Wrote {output}")

"""`calibrant decide`."""

from typing import Annotated

from cyclopts import Parameter

from calibrant.cli.objective import ObjectiveOptions
from calibrant.cli.options import WRITTEN, Claims, Columns, Stream
from calibrant.cli.outputs import Outputs
from calibrant.views.text import notify


def decide(
    *files: str,
    columns: Columns = Columns(),
    objective: ObjectiveOptions = ObjectiveOptions(),
    claims: Claims = Claims(),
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
    output
        Save the rule to this .json file, for `apply` and `export`.
    report
        Write the report to this .html file.
    json
        Write every figure to this file as JSON. With `-`, print JSON and nothing else.
    """
    import calibrant

    outputs = Outputs(output=report, json=json)

    outputs.check(columns.inputs(files), output)
    with columns.files("decide", files, stream) as data:
        result = calibrant.decide(
            data=data, **vars(claims), **columns.arguments, **objective.arguments
        )
    if output is not None:
        policy = calibrant.Policy(
            rule=result.rule, columns=result.columns, id_column=objective.id, scale=columns.scale
        )
        policy.save(output)
    outputs.deliver(result)
    notify("No policy was saved. Add -o policy.json" if output is None else f"Wrote {output}")

"""`calibrant fit`."""

from typing import Annotated

from cyclopts import Parameter

from calibrant.cli.objective import ObjectiveOptions
from calibrant.cli.options import ASKED, WRITTEN, Claims, Columns, Many, Stream
from calibrant.cli.outputs import Outputs
from calibrant.core.errors import InputError
from calibrant.fitting.names import Method
from calibrant.views.text import notify


def fit(
    *files: str,
    columns: Columns = Columns(),
    method: Annotated[Method, ASKED] = "auto",
    by: Annotated[Many, ASKED] = (),
    time: Annotated[str | None, ASKED] = None,
    test: Annotated[Many, ASKED] = (),
    claims: Claims = Claims(),
    objective: ObjectiveOptions = ObjectiveOptions(),
    output: Annotated[str | None, Parameter(alias="-o"), WRITTEN] = None,
    report: Annotated[str | None, WRITTEN] = None,
    json: Annotated[str | None, WRITTEN] = None,
    stream: Stream = None,
) -> None:
    """Fit a calibrator, and show what it gains on rows that it has not seen.

    Example: `calibrant fit held_out.csv --prob score --outcome y --cost fp=1,fn=3 -o policy.json`

    Parameters
    ----------
    files
        Rows that the model was not trained on, in any format that `audit` reads.
    method
        The calibrator to save, `auto` by default. The other candidates are only shown.
    by
        Also correct each group in these columns, as in `region,device`.
    time
        Score each row by a fit on earlier rows only, by this column.
    test
        Prove the fix on the rows of this file, which has the same columns.
    output
        Save the policy to this .json file, for `apply`, `export` and `audit --policy`.
    report
        Write the report to this .html file.
    json
        Write every figure to this file as JSON. With `-`, print JSON and nothing else.
    """
    import calibrant
    from calibrant.sources.files.arrays import names_array

    outputs = Outputs(output=report, json=json)

    inputs = columns.inputs(files)
    if test and any(map(names_array, (*inputs, *by))):
        raise InputError(
            "--test reads the same columns from another table, so it cannot go with .npy files. "
            "Save the policy, then check it with calibrant audit --policy."
        )
    tested = columns.files("fit", test, stream, prefix="In --test: ")
    with tested.located():
        inputs += columns.inputs(test)
    outputs.check(inputs, output)
    with tested, columns.files("fit", files, stream) as data:
        result = calibrant.fit(
            data=data,
            method=method,
            by=by or None,
            time=time,
            test=tested if test else None,
            **vars(claims),
            **columns.arguments,
            **objective.arguments,
        )
    if output is not None:
        result.policy.save(output)
    outputs.deliver(result)
    without = ", without the fix" * result.is_withheld
    notify(f"Wrote {output}{without}" if output else "No policy was saved. Add -o policy.json")

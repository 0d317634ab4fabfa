"""`calibrant fit`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from calibrant.cli.aims import Aims
from calibrant.cli.options import ASKED, WRITTEN, Columns, Many
from calibrant.cli.outputs import Outputs
from calibrant.cli.reading import Stream, with_rows
from calibrant.cli.shares import SHARE
from calibrant.core.errors import InputError
from calibrant.fitting.names import Method
from calibrant.views.text import notify

if TYPE_CHECKING:
    from calibrant.fitting.result import Fit
    from calibrant.sources.request import Request
    from calibrant.sources.rows.reading import Reading
    from calibrant.sources.rows.rows import Rows


def fit(
    *files: str,
    columns: Columns = Columns(),
    method: Annotated[Method, ASKED] = "auto",
    by: Annotated[Many, ASKED] = (),
    time: Annotated[str | None, ASKED] = None,
    test: Annotated[Many, ASKED] = (),
    tolerance: Annotated[float | None, SHARE, ASKED] = None,
    aims: Aims = Aims(),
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
    tolerance
        The largest mean gap that needs no fix. By default 0.02, and less for rare events.
    output
        Save the policy to this .json file, for `apply`, `export` and `audit --policy`.
    report
        Write the report to this .html file.
    json
        Write every figure to this file as JSON. With `-`, print JSON and nothing else.
    """
    import calibrant
    from calibrant.fitting.inputs import of_test_rows

    outputs = Outputs(output=report, json=json)

    def with_test(reading: "Reading") -> "Fit":
        request = _test_request(columns, reading.rows, test)
        return with_rows(request, stream, partial(fitted, reading), "In --test: ")

    def fitted(reading: "Reading", other: "Reading | None" = None) -> "Fit":
        rows, subject = reading.rows, reading.subject()
        outputs.check(rows.paths + (other.rows.paths if other else ()), output)
        result = calibrant.fit(
            **reading.columns,
            method=method,
            by=reading.by,
            time=time,
            test=other.data if other else None,
            tolerance=tolerance,
            scale=columns.scale,
            **aims.options(rows),
            **reading.design,
        )
        left_out = reading.left_out + of_test_rows(other.left_out if other else ())
        return replace(
            result,
            policy=replace(result.policy, columns=rows.forecast_texts, id_column=aims.id),
            decision=replace(result.decision, subject=subject) if result.decision else None,
            subject=subject,
            left_out=left_out + result.left_out,
        )

    request = columns.request("fit", files, by=by, time=time, as_classes=True, **aims.further)
    result = with_rows(request, stream, with_test if test else fitted)
    if output is not None:
        result.policy.save(output)
    outputs.deliver(result)
    notify("No policy was saved. Add -o policy.json" if output is None else f"Wrote {output}")


def _test_request(columns: Columns, rows: "Rows", files: Many) -> "Request":
    """Ask for the same columns from the test files."""
    from calibrant.sources.files.arrays import names_array

    if any(map(names_array, (*rows.forecast_texts, *rows.outcome_texts, *rows.by))):
        raise InputError(
            "--test reads the same columns from another table, so it cannot go with .npy files. "
            "Save the policy, then check it with calibrant audit --policy."
        )
    same = columns.with_forecast(columns.scale, rows.forecast_texts)
    same = same.with_classes(rows.classes if len(rows.outcome_texts) == 1 else None)
    return same.request("fit", files, by=tuple(rows.by), as_classes=True)

"""`calibrant fit`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from calibrant.cli.aims import Aims
from calibrant.cli.options import OUTPUT, QUESTIONS, Columns, Many
from calibrant.cli.outputs import Outputs
from calibrant.cli.text import notify
from calibrant.core.errors import InputError
from calibrant.fitting.names import Method

if TYPE_CHECKING:
    from calibrant.tables import Rows

_Asked = Parameter(group=QUESTIONS)
_Written = Parameter(group=OUTPUT, allow_leading_hyphen=True)
# Names read from a file are stripped, so these cannot clash with those of the groups.
_OUTCOME, _FORECAST, _WEIGHT, _COUNT = "outcome ", "forecast ", "weight ", "count "
_CLUSTER = " cluster "


def fit(
    *files: str,
    columns: Columns = Columns(),
    method: Annotated[Method, _Asked] = "auto",
    by: Annotated[Many, _Asked] = (),
    time: Annotated[str | None, _Asked] = None,
    test: Annotated[Many, _Asked] = (),
    tolerance: Annotated[float | None, _Asked] = None,
    aims: Aims = Aims(),
    output: Annotated[str | None, Parameter(alias="-o"), _Written] = None,
    report: Annotated[str | None, _Written] = None,
    json: Annotated[str | None, _Written] = None,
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
    from calibrant.audits.stated import subject_of
    from calibrant.fitting.inputs import of_test_rows

    rows = columns.read("fit", files, by=by, time=time, as_classes=True, **aims.further)
    other = _read_test(columns, rows, test) if test else None
    outputs = Outputs(output=report, json=json)
    outputs.check(rows.paths + (other.paths if other else ()), output)
    result = calibrant.fit(
        _OUTCOME,
        _FORECAST,
        data=_frame(rows),
        method=method,
        by=list(rows.by) or None,
        time=rows.time,
        cluster=[f"{_CLUSTER}{name}" for name in rows.cluster] or None,
        sample_weight=None if rows.weight is None else _WEIGHT,
        count=None if rows.count is None else _COUNT,
        test=other and _frame(other),
        tolerance=tolerance,
        classes=rows.classes,
        scale=columns.scale,
        **aims.options(rows),
    )
    (name,) = rows.forecasts
    subject = subject_of(rows.outcome_name, name)
    result = replace(
        result,
        policy=replace(result.policy, columns=rows.forecast_texts, id_column=aims.id),
        decision=result.decision and replace(result.decision, subject=subject),
        subject=subject,
        left_out=rows.left_out + of_test_rows(other.left_out if other else ()) + result.left_out,
    )
    if output is not None:
        result.policy.save(output)
    outputs.deliver(result)
    notify("No policy was saved. Add -o policy.json" if output is None else f"Wrote {output}")


def _read_test(columns: Columns, rows: "Rows", files: Many) -> "Rows":
    """Read the same columns from the test files."""
    from calibrant.tables.arrays import names_array

    if any(map(names_array, (*rows.forecast_texts, *rows.outcome_texts, *rows.by))):
        raise InputError(
            "--test reads the same columns from another table, so it cannot go with .npy files. "
            "Save the policy, then check it with calibrant audit --policy."
        )
    same = columns.with_forecast(columns.scale, rows.forecast_texts)
    same = same.with_classes(rows.classes if len(rows.outcome_texts) == 1 else None)
    try:
        return same.read("fit", files, by=tuple(rows.by), as_classes=True)
    except InputError as error:
        raise InputError(f"In --test: {error}") from error


def _frame(rows: "Rows") -> dict[str, Any]:
    clusters = {f"{_CLUSTER}{name}": column for name, column in rows.cluster.items()}
    drawn = {_WEIGHT: rows.weight, _COUNT: rows.count}
    return {_OUTCOME: rows.outcome, _FORECAST: rows.forecast} | drawn | clusters | rows.by

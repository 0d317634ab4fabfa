"""`calibrant decide`."""

from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from calibrant.cli.aims import Aims
from calibrant.cli.options import OUTPUT, QUESTIONS, Columns, design_of
from calibrant.cli.outputs import Outputs
from calibrant.cli.text import notify

_Written = Parameter(group=OUTPUT, allow_leading_hyphen=True)


def decide(
    *files: str,
    columns: Columns = Columns(),
    aims: Aims = Aims(),
    tolerance: Annotated[float | None, Parameter(group=QUESTIONS)] = None,
    output: Annotated[str | None, Parameter(alias="-o"), _Written] = None,
    report: Annotated[str | None, _Written] = None,
    json: Annotated[str | None, _Written] = None,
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
    from calibrant.audits.stated import subject_of

    rows = columns.read("decide", files, as_classes=True, **aims.further)
    outputs = Outputs(output=report, json=json)
    outputs.check(rows.paths, output)
    result = calibrant.decide(
        rows.outcome,
        rows.forecast,
        classes=rows.classes,
        tolerance=tolerance,
        scale=columns.scale,
        **aims.options(rows),
        **design_of(rows),
    )
    if output is not None:
        texts, scale = rows.forecast_texts, columns.scale
        policy = calibrant.Policy(rule=result.rule, columns=texts, id_column=aims.id, scale=scale)
        policy.save(output)
    (name,) = rows.forecasts
    subject = subject_of(rows.outcome_name, name)
    outputs.deliver(replace(result, subject=subject, left_out=rows.left_out + result.left_out))
    notify("No policy was saved. Add -o policy.json" if output is None else f"Wrote {output}")

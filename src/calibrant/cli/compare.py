"""`calibrant compare`."""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from calibrant.cli import exits
from calibrant.cli.options import ASKED, OUTPUT, Claims, Columns, Many, Stream
from calibrant.cli.outputs import Outputs
from calibrant.core.errors import InputError
from calibrant.core.wording import fold

if TYPE_CHECKING:
    from calibrant.audits.compare import Comparison, Ranking


def compare(
    *files: str,
    columns: Columns = Columns(),
    baseline: Annotated[str | None, ASKED] = None,
    claims: Claims = Claims(),
    outputs: Outputs = Outputs(),
    check: Annotated[bool, Parameter(group=OUTPUT)] = False,
    stream: Stream = None,
) -> int:
    """Compare several models on the same rows.

    Example: `calibrant compare rain.csv --prob old,new --outcome rained -o report.html`

    Parameters
    ----------
    files
        Files in any format that `audit` reads.
    baseline
        The forecast to measure each model's skill against, such as the one now in use.
    check
        Exit 1 if a model is surely worse than the baseline.
    """
    if check and baseline is None:
        raise InputError("--check fails a model that is worse than --baseline, so name that too.")
    if baseline is not None and columns.scale == "score":
        raise InputError("Skill needs probabilities. Drop --baseline, or use --prob or --logit.")
    result = compare_models("compare", files, columns, claims, outputs, stream, baseline)
    return exits.FAILED if check and getattr(result, "worse", None) else exits.OK


def compare_models(
    command: str,
    files: Many,
    columns: Columns,
    claims: Claims,
    outputs: Outputs,
    stream: bool | None,
    baseline: str | None = None,
) -> "Comparison | Ranking":
    """Compare forecasts or, if they are raw scores, their order, which is all that they promise."""
    import calibrant
    from calibrant.sources.columns.expressions import split_list

    if columns.classes:
        raise InputError(
            "Models forecast one event, so drop --classes. --positive names the event."
        )
    if baseline is not None and fold(baseline) not in map(fold, split_list(columns.forecasts)):
        columns = columns.with_forecast(columns.scale, (*columns.forecasts, baseline))
    outputs.check(columns.inputs(files))
    with columns.files(command, files, stream) as data:
        given: dict[str, Any] = {"y_true": columns.outcome, "models": columns.forecasts}
        given |= columns.design | vars(claims) | {"data": data}
        result: Comparison | Ranking
        if (scale := columns.scale) == "score":
            del given["tolerance"]
            result = calibrant.ranking(**given)
        else:
            result = calibrant.compare(baseline=baseline, scale=scale, **given)
    outputs.deliver(result)
    return result

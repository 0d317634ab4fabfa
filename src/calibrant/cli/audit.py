"""`calibrant audit`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from calibrant.cli import exits
from calibrant.cli.compare import compare_models
from calibrant.cli.objective import ObjectiveOptions
from calibrant.cli.options import (
    ASKED,
    OUTPUT,
    Claims,
    Columns,
    Many,
    Stream,
    columns_for,
    period_length,
)
from calibrant.cli.outputs import Outputs
from calibrant.core.errors import InputError, listing
from calibrant.core.wording import fold

if TYPE_CHECKING:
    from calibrant.audits.binary import Audit

_FAILING = {"miscalibrated": ["miscalibrated"], "gap": ["gap_found", "miscalibrated"]}


def audit(
    *files: str,
    columns: Columns = Columns(),
    by: Annotated[Many, ASKED] = (),
    ranges: Annotated[Many, ASKED] = (),
    time: Annotated[str | None, ASKED] = None,
    every: Annotated[str | None, ASKED] = None,
    split: Annotated[str | None, ASKED] = None,
    evaluate: Annotated[str | None, ASKED] = None,
    policy: Annotated[str | None, ASKED] = None,
    objective: ObjectiveOptions = ObjectiveOptions(),
    claims: Claims = Claims(),
    bins: Annotated[int, ASKED] = 15,
    binning: Annotated[Literal["width", "mass"], ASKED] = "width",
    outputs: Outputs = Outputs(),
    check: Annotated[bool, Parameter(group=OUTPUT)] = False,
    fail_on: Annotated[Literal["miscalibrated", "gap"] | None, Parameter(group=OUTPUT)] = None,
    stream: Stream = None,
) -> int:
    """Judge whether predicted probabilities mean what they say.

    Example: `calibrant audit preds.csv --prob score --outcome churned -o report.html`

    Parameters
    ----------
    files
        CSV, TSV, Parquet, JSON Lines or xlsx files, or folders of them; `-` for standard input.
    by
        Give each group in these columns a verdict, as in `region,device`.
    ranges
        Those of the `--by` columns that are measurements, to cut into ranges; or `none`. All others
        are then codes. By default that is guessed, and the output says how.
    time
        Give each period of this column a verdict.
    every
        A period's length: hour, day, week, month, quarter, year, decade, or a number.
    split
        The column that tells fitting rows from evaluation rows. Only the latter are audited.
    evaluate
        The value of `--split` that marks evaluation rows, unless it is a usual one like `test`.
    policy
        Audit the probabilities that this policy gives, and check that it was fitted on other rows.
    bins
        The number of bins for the reported ECE, 15 by default. The verdict does not use them.
    binning
        Whether those bins have equal width, the default, or equal mass.
    check
        Exit 1 if the whole, a slice or a class is miscalibrated; 3 if the whole is inconclusive.
    fail_on
        Exit 1 only on proof: that something is `miscalibrated`, or that it has a `gap` as well.
    """
    import calibrant
    from calibrant.sources.columns.expressions import split_list

    if check and fail_on:
        raise InputError("Use either --check, which also fails on too few rows, or --fail-on.")
    loaded = None if policy is None else calibrant.load(policy)
    if loaded is not None:
        columns = columns_for(loaded, columns)
        # A fix for each group needs those columns, and is best judged by them too.
        by = tuple(dict.fromkeys([*split_list(by), *loaded.by]))
    if columns.scale == "score" and loaded is None:
        given = {"--by": by, "--time": time, "--split": split}
        _refuse_for_scores(given | {"--check": check, "--fail-on": fail_on}, objective)
        compare_models("audit", files, columns, claims, outputs, stream)
        return exits.OK

    outputs.check([*columns.inputs(files), *([] if policy is None else [policy])])
    with columns.files("audit", files, stream) as data:
        result = calibrant.audit(
            data=data,
            by=by or None,
            ranges=_ranges(split_list(ranges), split_list(by)),
            time=time,
            every=period_length(every),
            split=split,
            evaluate=evaluate,
            **vars(claims),
            policy=loaded,
            n_bins=bins,
            binning=binning,
            **columns.arguments,
            **objective.arguments,
        )
    outputs.deliver(result)
    if fail_on:
        return exits.FAILED if result.grade in _FAILING[fail_on] else exits.OK
    return _gate(result) if check else exits.OK


def _ranges(names: list[str], by: list[str]) -> list[str] | None:
    """Read `none` as no column, unless it names one."""
    is_none = list(map(fold, names)) == ["none"] and "none" not in map(fold, by)
    return [] if is_none else names or None


def _refuse_for_scores(options: dict[str, Any], objective: ObjectiveOptions) -> None:
    given = options | {
        f"--{name.replace('_', '-')}": value for name, value in vars(objective).items()
    }
    if refused := [name for name, value in given.items() if value]:
        raise InputError(
            f"A --score is not a probability, so only its AUC can be judged. Drop "
            f"{listing(refused)}, or give probabilities with --prob or logits with --logit."
        )


def _gate(result: "Audit") -> int:
    if result.grade == "miscalibrated":
        return exits.FAILED
    return exits.INCONCLUSIVE if result.verdict == "inconclusive" else exits.OK

"""`calibrant export`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from calibrant.cli.options import OUTPUT, Forecast, Id, Many, with_id
from calibrant.cli.outputs import STDOUT, Target, check_target, open_target
from calibrant.core.errors import InputError, listing
from calibrant.policy.export.extras import Dialect
from calibrant.views.text import notify

if TYPE_CHECKING:
    from calibrant.policy.policy import Policy

_ForSql = Parameter(group=Group.create_ordered("SQL"))


def export(
    policy: str,
    /,
    *,
    to: Annotated[Literal["sql", "onnx"], Parameter(group=OUTPUT)],
    output: Target = STDOUT,
    forecast: Forecast = Forecast(),
    id_column: Id = None,
    decision: Annotated[bool, _ForSql] = False,
    dialect: Annotated[Dialect | None, _ForSql] = None,
    table: Annotated[str | None, _ForSql] = None,
    keep: Annotated[Many, _ForSql] = (),
) -> None:
    """Write a policy as SQL or ONNX, to run where Python does not.

    Example: `calibrant export policy.json --to sql --dialect postgres`

    Parameters
    ----------
    policy
        The file that `calibrant fit` or `calibrant decide` wrote.
    to
        The language to write.
    output
        Write this file. By default, SQL is printed.
    id_column
        Split a capacity rule's ties by a hash of this column.
    decision
        Write the expression for the decision, in place of the probability. A query gives both.
    dialect
        The database that will run the SQL; duckdb by default.
    table
        Write a query on this table, in place of one expression. Many classes always get a query.
    keep
        The columns that the query gives beside its results, such as the table's key.
    """
    from calibrant.policy.export.backends import splits_ties
    from calibrant.policy.policy import load

    loaded = load(policy)
    check_target(output, [policy])
    if to == "sql":
        ready = with_id(_with_columns(loaded, forecast), id_column)
        text = _sql(ready, dialect or "duckdb", table, keep, decision)
        with open_target(output) as file:
            file.write(f"{text}\n".encode())
    else:
        columns = {"a column": forecast.typed, "--id": id_column, "--keep": keep}
        given = {**columns, "--dialect": dialect, "--table": table, "--decision": decision}
        if refused := [option for option, value in given.items() if value]:
            raise InputError(
                f"An ONNX model takes an array, so it has no use for {listing(refused)}."
            )
        if output == STDOUT:
            raise InputError("An ONNX model is not text. Name a file for it: -o model.onnx")
        loaded.to_onnx(output)
        if splits_ties(loaded.rule):
            notify(
                "The rule takes only some tied rows, so the model has the input tie_break. Give "
                "each row a number from 0 to 1 that is as good as random, such as its id's hash."
            )
    if output != STDOUT:
        notify(f"Wrote {output}")


def _with_columns(policy: "Policy", forecast: Forecast) -> "Policy":
    from calibrant.sources.columns.expressions import split_list
    from calibrant.sources.columns.forecasts import SCALE_OPTIONS

    if not (texts := forecast.texts(policy)):
        option = SCALE_OPTIONS[policy.scale]
        raise InputError(
            f"The policy does not say which column holds the forecast. Name it with {option}."
        )
    return replace(policy, columns=tuple(split_list(texts))) if forecast.typed else policy


def _sql(policy: "Policy", dialect: Dialect, table: str | None, keep: Many, decision: bool) -> str:
    from calibrant.sources.columns.expressions import split_list

    if table is None and not keep and (decision or not policy.calibrator):
        return policy.to_sql_decision(dialect=dialect)
    if table is None and not keep and not policy.has_classes:
        if policy.rule:
            notify("This is the probability. For the decision add --decision, or --table for both.")
        return policy.to_sql(dialect=dialect)
    query = policy.to_sql_query(dialect=dialect, table=table or "forecasts", keep=split_list(keep))
    if table is None:
        notify("The query reads a table called forecasts. Name yours with --table.")
    if not keep:
        notify("The query gives the results alone. To tell its rows apart, add --keep id.")
    return query

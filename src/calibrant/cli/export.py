"""`calibrant export`."""

from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from calibrant.cli.options import OUTPUT, Many
from calibrant.cli.outputs import STDOUT
from calibrant.cli.shipping import Forecast, Target, check_target, open_target
from calibrant.cli.text import notify
from calibrant.core.errors import InputError, listing
from calibrant.export import Dialect

if TYPE_CHECKING:
    from calibrant.policy import Policy

_ForSql = Parameter(group=Group.create_ordered("SQL"))


def export(
    policy: str,
    /,
    *,
    to: Annotated[Literal["sql", "onnx"], Parameter(group=OUTPUT)],
    output: Target = STDOUT,
    forecast: Forecast = Forecast(),
    dialect: Annotated[Dialect | None, _ForSql] = None,
    table: Annotated[str | None, _ForSql] = None,
    keep: Annotated[Many, _ForSql] = (),
) -> None:
    """Write a policy as SQL or ONNX, to run where Python does not.

    Example: `calibrant export policy.json --to sql --dialect postgres`

    Parameters
    ----------
    policy
        The file that `calibrant fit` wrote.
    to
        The language to write.
    output
        Write this file. By default, SQL is printed.
    dialect
        The database that will run the SQL; duckdb by default.
    table
        Write a query on this table, in place of one expression. Many classes always get a query.
    keep
        The columns that the query gives beside its results, such as the table's key.
    """
    from calibrant.policy import load

    loaded = load(policy)
    check_target(output, [policy])
    if to == "sql":
        text = _sql(_with_columns(loaded, forecast), dialect or "duckdb", table, keep)
        with open_target(output) as file:
            file.write(f"{text}\n".encode())
    else:
        given = {"a column": forecast.typed, "--dialect": dialect, "--table": table, "--keep": keep}
        if refused := [option for option, value in given.items() if value]:
            raise InputError(
                f"An ONNX model takes an array, so it has no use for {listing(refused)}."
            )
        if output == STDOUT:
            raise InputError("An ONNX model is not text. Name a file for it: -o model.onnx")
        loaded.to_onnx(output)
    if output != STDOUT:
        notify(f"Wrote {output}")


def _with_columns(policy: "Policy", forecast: Forecast) -> "Policy":
    from calibrant.policy import Policy
    from calibrant.tables.expressions import split_list
    from calibrant.tables.request import SCALE_OPTIONS

    if not (texts := forecast.texts(policy)):
        option = SCALE_OPTIONS[policy.calibrator.scale]
        raise InputError(
            f"The policy does not say which column holds the forecast. Name it with {option}."
        )
    return Policy(policy.calibrator, columns=split_list(texts)) if forecast.typed else policy


def _sql(policy: "Policy", dialect: Dialect, table: str | None, keep: Many) -> str:
    from calibrant.tables.expressions import split_list

    if table is None and not keep and not policy.calibrator.classes:
        return policy.to_sql(dialect=dialect)
    query = policy.to_sql_query(dialect=dialect, table=table or "forecasts", keep=split_list(keep))
    if table is None:
        notify("The query reads a table called forecasts. Name yours with --table.")
    if not keep:
        notify("The query gives the results alone. To tell its rows apart, add --keep id.")
    return query

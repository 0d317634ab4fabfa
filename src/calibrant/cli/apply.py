"""`calibrant apply`."""

from typing import Annotated

from cyclopts import Parameter

from calibrant.cli.options import OUTPUT, READING, Forecast, Id, Many, with_id
from calibrant.cli.outputs import STDOUT, Target, check_target, open_target
from calibrant.core.errors import InputError, counted, listing
from calibrant.views.text import notify


def apply(
    policy: str,
    /,
    *files: str,
    forecast: Forecast = Forecast(),
    id_column: Id = None,
    output: Target = STDOUT,
    name: Annotated[str, Parameter(group=OUTPUT)] = "calibrated",
    sheet: Annotated[str | None, Parameter(group=READING)] = None,
) -> None:
    """Add calibrated probabilities and decisions to a table, keeping every row and column.

    Example: `calibrant apply policy.json new.csv -o scored.csv`

    Parameters
    ----------
    policy
        The file that `calibrant fit` or `calibrant decide` wrote.
    files
        CSV, TSV, Parquet, JSON Lines or xlsx files, gzipped or not; `-` for standard input.
        Or a .npy file of forecasts.
    id_column
        Split a capacity rule's ties by a hash of this column, not by the order of the rows.
    output
        Write this .csv, .tsv, .parquet, .jsonl or .npy file. By default, print CSV.
    name
        The new column's name, `calibrated` by default. Many classes each add their label to it.
        Another name also goes before `decision`.
    sheet
        The sheet to read from a workbook.
    """
    from calibrant.policy.policy import load
    from calibrant.scoring.scorer import BatchScorer
    from calibrant.sources.files.arrays import names_array
    from calibrant.sources.files.paths import expand
    from calibrant.sources.files.writers import writer_for

    if not name.strip():
        raise InputError("--name is empty. Give the new column a name.")
    loaded = with_id(load(policy), id_column)
    texts: Many
    if len(files) == 1 and names_array(files[0]) and not forecast.typed:
        texts, paths = files, []
    else:
        texts, paths = forecast.texts(loaded), expand(files)
    scorer = BatchScorer(loaded, texts, name)
    check_target(output, [policy, *paths, *expand(scorer.arrays)])
    write = writer_for(output)
    with open_target(output) as file:
        write(scorer.run(paths, sheet), file)
    for notice in scorer.notices:
        notify(notice)
    if output != STDOUT:
        notify(f"Wrote {output}: {counted(scorer.rows, 'row')}, with {listing(scorer.names)}")

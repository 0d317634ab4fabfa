"""`calibrant lab`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from calibrant.cli.options import COLUMNS, OUTPUT, Columns, Many
from calibrant.core.errors import InputError
from calibrant.views.text import notify

if TYPE_CHECKING:
    from calibrant.lab.bench import Predictions


def lab(
    *files: str,
    columns: Columns = Columns(),
    by: Annotated[str | None, Parameter(group=COLUMNS)] = None,
    port: Annotated[int, Parameter(group=OUTPUT)] = 0,
    no_browser: Annotated[bool, Parameter(group=OUTPUT)] = False,
) -> None:
    """Explore calibration in the browser, on a simulated model or on your own predictions.

    Example: `calibrant lab predictions.csv --prob score --outcome y --by region`

    Parameters
    ----------
    files
        Forecasts of one event, in any format that `audit` reads. Without any, a model is simulated.
    by
        Draw a curve for each of the largest groups in this column.
    port
        The port on 127.0.0.1 to serve on. By default, any free one.
    no_browser
        Print the address without opening it.
    """
    import webbrowser
    from threading import Thread

    from calibrant.lab.server import Lab

    own = read_predictions(files, columns, by) if files or by or columns != Columns() else None
    with Lab(port, own) as server, suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        notify("The lab is open at that address, to this computer only. Ctrl-C ends it.")
        if not no_browser:
            # Some browsers hold up their caller until they close.
            Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()


def read_predictions(files: Many, columns: Columns, by: str | None) -> "Predictions":
    import numpy as np

    from calibrant.data.dataset import Arguments
    from calibrant.data.groups import group_notes
    from calibrant.lab.bench import Predictions
    from calibrant.lab.charts import GROUP_COLOURS

    if columns.score:
        raise InputError("A --score has no raw curve to draw. Give --prob or --logit.")
    if columns.count:
        raise InputError("The lab deals single cases into halves, so it cannot take --count.")
    with columns.files("lab", files) as source:
        rows = source.read(Arguments(**columns.arguments, by=by)).as_probabilities()
    if rows.classes or len(rows.groups) > 1:
        raise InputError("The lab takes one forecast of one event, and at most one --by column.")
    groups = {
        "(missing)" if labels[code] is None else str(labels[code]): codes == code
        for codes, labels in rows.groups.values()
        for code in np.argsort(-np.bincount(codes), kind="stable")[: len(GROUP_COLOURS)]
    }
    notes = *rows.notes, *group_notes(rows.groups)
    return Predictions(rows.subject, rows.target, groups, rows.left_out, notes)

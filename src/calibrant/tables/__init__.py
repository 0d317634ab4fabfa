"""Turn files, as people really save them, into validated columns.

`read_rows` does the whole job. Beneath it, each step can be used alone: `open_table` joins
`files` into a table, `select` finds the column that an option means, and the modules in
`columns` convert one.
"""

import signal

from calibrant.tables.columns.expressions import select
from calibrant.tables.request import Request, Scale
from calibrant.tables.rows.rows import Rows, read_rows
from calibrant.tables.table import Column, Table, open_table

__all__ = ["Column", "Request", "Rows", "Scale", "Table", "open_table", "read_rows", "select"]

# Importing polars makes a read from a pipe carry on through Ctrl-C. This undoes that.
if hasattr(signal, "siginterrupt"):
    signal.siginterrupt(signal.SIGINT, True)

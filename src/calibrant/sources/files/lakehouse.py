"""Delta, Iceberg and Hudi tables, whose folders keep files that are no longer part of them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from calibrant.core.errors import InputError, listing
from calibrant.sources.wording import first_line

# What marks the folder of each kind of table.
_MARKS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json*"}
# With these features of Delta, a live file's rows and columns are the table's.
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}


def live_files(paths: Sequence[str]) -> list[str]:
    """Drop the files that a table has removed, and refuse a table where that cannot be told."""

    @cache
    def live_in(folder: Path) -> set[Path] | None:
        """List the files of the table that a folder is part of, if it is part of one."""
        for kind, mark in _MARKS.items():
            if any(folder.glob(mark)):
                if kind != "Delta":
                    raise _refusal(folder, kind)
                return _delta_files(folder)
        return None if folder == folder.parent else live_in(folder.parent)

    def is_live(path: Path) -> bool:
        live = live_in(path.parent)
        return live is None or path in live

    # Files of other formats, such as exports, are no part of a table that they lie in.
    real = [Path(path).resolve() for path in paths]
    kept = [
        path
        for path, place in zip(paths, real, strict=True)
        if "_delta_log" not in place.parts
        if place.suffix not in (".parquet", ".orc", ".avro") or is_live(place)
    ]
    if not kept:
        raise InputError(
            f"No live rows are in {listing(paths)}: their Delta table has removed those files. "
            "Name the table's folder."
        )
    return kept


def _delta_files(root: Path) -> set[Path]:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"{root} is a Delta table, whose folder also keeps removed rows. "
            'To read the live ones: pip install "calibrant[delta]"'
        ) from None
    try:
        table = DeltaTable(root)
        protocol, added = table.protocol(), table.get_add_actions().column("path").to_pylist()
    except (DeltaError, OSError) as error:
        raise _refusal(root, "Delta", f" Its log cannot be read: {first_line(error)}.") from error
    features = set(protocol.reader_features or ()) - _HARMLESS_FEATURES
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    if features:
        raise _refusal(root, "Delta", f" It uses {listing(sorted(features))}.")
    live = {root / unquote(path) for path in added}
    if lost := sorted(path for path in live if not path.is_file()):
        raise _refusal(root, "Delta", f" Its log names {lost[0]}, which is not there.")
    return live


def _refusal(root: Path, kind: str, cause: str = "") -> InputError:
    return InputError(
        f"{root} is {'an' if kind == 'Iceberg' else 'a'} {kind} table, whose files also hold "
        f"removed rows.{cause} Export its live rows to Parquet and name that, or in Python pass "
        "the table as a polars lazy frame or a Spark frame."
    )

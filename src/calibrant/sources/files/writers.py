"""Write batches of rows with their new columns, in the format that a file's name asks for."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
import polars as pl

from calibrant.core.errors import InputError, listing
from calibrant.core.wording import fold
from calibrant.sources.files.batches import Batch
from calibrant.sources.files.limits import check_years
from calibrant.sources.files.paths import POLARS_ERRORS
from calibrant.sources.files.periods import from_periods
from calibrant.sources.wording import first_line, shown

Scored = Iterator[tuple[Batch, pl.DataFrame]]
Writer = Callable[[Scored, IO[bytes]], None]

_DECIMAL_COMMA = r"^\s*-?\d+,\d+\s*%?\s*$"
_ROW_GROUP_CELLS = 1 << 20


def writer_for(path: str | None) -> Writer:
    """Choose by the extension. Standard output, and a name without one, get CSV."""
    writers: dict[str, Writer] = {
        ".csv": _write_csv,
        ".tsv": partial(_write_delimited, separator="\t"),
        ".parquet": _write_parquet,
        ".jsonl": _write_json_lines,
        ".ndjson": _write_json_lines,
        ".npy": _write_npy,
    }
    suffix = Path(path or "").suffix.lower() or ".csv"
    if suffix not in writers:
        raise InputError(f"Cannot write {path}. End its name with one of {', '.join(writers)}.")
    return partial(_write, writers[suffix], suffix)


def _write(writer: Writer, suffix: str, scored: Scored, file: IO[bytes]) -> None:
    try:
        writer(scored if suffix in (".parquet", ".npy") else map(_for_text, scored), file)
    except (OSError, *POLARS_ERRORS) as error:
        raise InputError(
            f"Cannot write these rows as {suffix}: {first_line(error)}. "
            "Check the disk's free space; for lists and other rich types, write .parquet."
        ) from error


def _for_text(scored: tuple[Batch, pl.DataFrame]) -> tuple[Batch, pl.DataFrame]:
    """Give a batch's periods as dates, and check that every date can be spelled."""
    batch, results = scored
    columns = [from_periods(values) for values in batch.part.frame.collect()]
    for name, values in zip(batch.header, columns, strict=True):
        check_years(f"Column {shown(name)}", values)
    part = replace(batch.part, frame=pl.DataFrame(columns).lazy())
    return replace(batch, part=part), results


def _write_csv(scored: Scored, file: IO[bytes]) -> None:
    """Keep semicolons and decimal commas, so that the file opens wherever the input did."""
    batch, _ = first = next(scored)
    separator = ";" if batch.separator == ";" else ","
    commas = pl.any_horizontal(False, pl.col(pl.String).str.contains(_DECIMAL_COMMA)).any()
    decimal_comma = separator == ";" and batch.part.frame.select(commas).collect().item()
    _write_delimited(chain([first], scored), file, separator, decimal_comma)


def _write_delimited(
    scored: Scored, file: IO[bytes], separator: str, decimal_comma: bool = False
) -> None:
    with TemporaryDirectory() as folder:
        spool = _Spool.of(scored, Path(folder))
        header = pl.DataFrame([[name or None for name in spool.header]], orient="row")
        for rows in chain([header], (piece.collect() for piece in spool.pieces)):
            rows.write_csv(
                file, include_header=False, separator=separator, decimal_comma=decimal_comma
            )


def _write_parquet(scored: Scored, file: IO[bytes]) -> None:
    with TemporaryDirectory() as folder:
        spool = _Spool.of(scored, Path(folder))
        rows = pl.concat(spool.pieces, parallel=False)
        names = dict(zip(rows.collect_schema(), _distinct(spool.header), strict=True))
        rows.rename(names).sink_parquet(file, row_group_size=_ROW_GROUP_CELLS // len(names))


def _write_json_lines(scored: Scored, file: IO[bytes]) -> None:
    for batch, results in scored:
        if batch.objects is None:
            rows = batch.part.frame.collect()
            rows.columns = _distinct(batch.header)
            results.select(*rows, *results).write_ndjson(file)
            continue
        # Extending the object's own text keeps its types, its nesting and its spellings.
        for line, added in zip(batch.objects, results.write_ndjson().splitlines(), strict=True):
            opened = line.rstrip()[:-1].rstrip()
            file.write(opened + b"," * (opened.strip() != b"{") + added[1:].encode() + b"\n")


def _write_npy(scored: Scored, file: IO[bytes]) -> None:
    """Write the results alone: an array has no room for other columns."""
    _, results = first = next(scored)
    width = (results.width,) if results.width > 1 else ()

    def write_header(height: int) -> None:
        # NumPy pads a header so that the height can grow in place.
        file.seek(0)
        header = {"descr": "<f8", "fortran_order": False, "shape": (height, *width)}
        np.lib.format.write_array_header_1_0(file, header)

    height = 0
    write_header(height)
    for _, results in chain([first], scored):
        if pl.String in results.dtypes:
            raise InputError("These decisions are text, which .npy cannot hold. Write .csv.")
        file.write(results.cast(pl.Float64).to_numpy().astype("<f8", copy=False).tobytes())
        height += len(results)
    write_header(height)


def _distinct(header: list[str]) -> list[str]:
    if repeats := [repr(name) for name, count in Counter(header).items() if count > 1]:
        raise InputError(
            f"Several columns are called {listing(repeats)}, which this format cannot hold. "
            "Give each its own name, or write .csv."
        )
    return header


@dataclass(frozen=True)
class _Spool:
    """Batches set aside on disk, since a late file or JSON object may bring another column.

    Every piece has the columns that `header` names, and the results come last.
    """

    header: list[str]
    pieces: list[pl.LazyFrame]

    @classmethod
    def of(cls, scored: Scored, folder: Path) -> "_Spool":
        names: dict[str, str] = {}
        dtypes: dict[str, pl.DataType] = {}
        added: list[str] = []
        stored: dict[Path, set[str]] = {}
        for batch, results in scored:
            rows = batch.part.frame.collect()
            keys = _keys([*batch.header, *results.columns])
            rows = pl.DataFrame(dict(zip(keys, [*rows, *results], strict=True)))
            for key, name in zip(keys, [*batch.header, *results.columns], strict=True):
                names.setdefault(key, name)
                if dtypes.setdefault(key, rows[key].dtype) != rows[key].dtype:
                    # Text is the one type that holds every other without loss.
                    dtypes[key] = pl.String()
            added = keys[len(batch.header) :]
            path = folder / f"{len(stored)}.arrow"
            rows.write_ipc(path, compression="lz4")
            stored[path] = set(keys)
        order = [key for key in names if key not in added] + added
        pieces = [
            pl.scan_ipc(path, glob=False).select(
                (pl.col(key) if key in held else pl.lit(None)).cast(dtypes[key]).alias(key)
                for key in order
            )
            for path, held in stored.items()
        ]
        return cls([names[key] for key in order], pieces)


def _keys(header: list[str]) -> list[str]:
    """Match columns by name, as `open_table` does, but keep namesakes within a file apart."""
    seen: Counter[str] = Counter()
    keys = []
    for name in map(fold, header):
        seen[name] += 1
        keys.append(f"{seen[name]}:{name}")
    return keys

"""A folder of files as one table, laid out as Spark and Hive write them."""

from dataclasses import replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import polars as pl

from calibrant.core.errors import InputError
from calibrant.sources.files.part import Part, fold

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Member(str):
    """The path of a file that was found in a folder, and the folders between the two."""

    within: tuple[str, ...]

    def __new__(cls, path: str, within: tuple[str, ...] = ()) -> Self:
        member = super().__new__(cls, path)
        member.within = within
        return member


def members(folder: Path) -> list[str]:
    """List the files at any depth, but for bookkeeping such as _SUCCESS and .part.crc."""
    found: list[str] = []
    for path in sorted(folder.rglob("*")):
        steps = path.relative_to(folder).parts
        if path.is_file() and not any(step[0] in "._" and "=" not in step for step in steps):
            found.append(Member(str(path), steps[:-1]))
    if not found:
        raise InputError(f"The folder {folder} holds no files. Name one that holds the tables.")
    return found


def with_partitions(part: Part, path: str) -> Part:
    """Add a column for each folder that is named as in region=EU."""
    steps = path.within if isinstance(path, Member) else ()
    pairs = (map(unquote, step.split("=", 1)) for step in steps if "=" in step)
    own = set(map(fold, part.names))
    added = {name: value for name, value in pairs if fold(name) not in own}
    if not added:
        return part
    columns = (
        pl.lit(None if value == _NO_VALUE else value, pl.String).alias(name)
        for name, value in added.items()
    )
    return replace(part, names=[*part.names, *added], frame=part.frame.with_columns(columns))

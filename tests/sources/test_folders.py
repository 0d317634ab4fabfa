import glob
import sys
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable

import calibrant as cal
from calibrant.sources.columns.expressions import select
from calibrant.sources.stream import read_tables
from calibrant.sources.table import open_table


def column_of(name, *files):
    """Read a column whole and streamed, which must agree."""
    whole = select(open_table(files), "--by", name).values.to_list()
    assert [x for t in read_tables(files) for x in select(t, "--by", name).values] == whole
    return whole


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("typed", ["d", "d/*", "d/*/*", "d/*/*.csv", "d/**", "d/**/*.csv"])
def test_partitions_and_empty_parts(typed):
    write({"d/_SUCCESS": "", "d/region=EU/0.csv": "p,y\n", "d/region=EU/1.csv": "p,y\n0.1,0\n"})
    write({"d/region=US/0.csv": "p,y\n0.2,1\n", "d/region=US/1.csv": ""})
    assert column_of("region", typed) == ["EU", "US"]


def test_a_glob_that_the_shell_expanded_keeps_partitions():
    write({"region=EU/1.csv": "p,y\n0.1,0\n", "region=US/0.csv": "p,y\n0.2,1\n"})
    assert column_of("region", "region=EU/1.csv", "region=US") == ["EU", "US"]


def test_a_part_with_one_row_and_no_header_is_not_taken_for_empty():
    write({"d/0.csv": "p,y\n0.1,0\n", "d/1.csv": "0.2,1\n"})
    with pytest.raises(cal.InputError, match=r"1\.csv has no rows under a header"):
        open_table(["d"])


@pytest.fixture
def overwritten():
    for p in (0.1, 0.2):
        rows = pl.DataFrame({"p": p, "region": ["E U", "US"]})
        rows.write_delta("lake/t", mode="overwrite", delta_write_options={"partition_by": "region"})
    DeltaTable("lake/t").create_checkpoint()


@pytest.mark.usefixtures("overwritten")
def test_a_delta_table_gives_its_live_rows():
    expanded = sorted(glob.glob("lake/t/*/*.parquet"))  # noqa: PTH207
    for files in (
        ["lake/t"],
        ["lake"],
        ["lake/t/**/*.parquet"],
        ["lake/**"],
        ["lake/t/*"],
        expanded,
    ):
        assert column_of("p", *files) == [0.2, 0.2]
        assert column_of("region", *files) == ["E U", "US"]
    assert column_of("p", "lake/t/region=US") == [0.2]


@pytest.mark.usefixtures("overwritten")
def test_a_delta_table_needs_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(cal.InputError, match=r"calibrant\[delta\]"):
        open_table(["lake"])


def test_deletion_vectors_are_refused():
    options = {"configuration": {"delta.enableDeletionVectors": "true"}}
    pl.DataFrame({"p": [0.1]}).write_delta("t", delta_write_options=options)
    with pytest.raises(cal.InputError, match="deletionVectors"):
        open_table(["t"])


@pytest.mark.parametrize("typed", [".", "t", "t/data", "t/data/*.parquet"])
@pytest.mark.parametrize(
    ("kind", "mark"),
    [
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Delta", "_delta_log/00000000000000000000.json"),
    ],
)
def test_a_table_whose_live_rows_cannot_be_told_is_refused(typed, kind, mark):
    write({f"t/{mark}": "{", "t/data/0.parquet": ""})
    with pytest.raises(cal.InputError, match=f"{kind} table.*Export its live rows"):
        open_table([typed])

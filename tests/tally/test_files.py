"""Files streamed in short batches against the same files held whole."""

import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from calibrant.cli import main
from calibrant.sources import file_source
from calibrant.sources import source as source_module
from calibrant.sources.files import batches
from tests.tally.likeness import assert_alike, assert_same, forecasts

N = 3_000


@pytest.fixture(autouse=True)
def _short_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source_module, "BATCH_ROWS", 700)
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 2_000)
    monkeypatch.setattr(source_module, "LARGE_ROWS", 1_000)


@pytest.fixture
def run(capsys):
    def run(command, *more):
        code = main([*command.split(), *more])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def both(run):
    def both(command, *more):
        ran = [run(command, *more, "--json", "-", how) for how in ("--no-stream", "--stream")]
        assert [code for code, _, _ in ran] == [0, 0], ran
        return [json.loads(out) for _, out, _ in ran]

    return both


def table(**changes):
    y, p, rng = forecasts(n=N)
    row = np.arange(N)
    columns = {
        "p": p,
        "q": p**2,
        "y": y.astype(int),
        "g": rng.choice(["EU", "US"], N),
        "c": row // 3,
    }
    columns |= {"t": np.datetime64("2026-01-01") + row // 30, "w": rng.integers(0, 4, N)}
    return pl.DataFrame(columns).with_row_index("row").with_columns(**changes)


def early(rows, first, later):
    return pl.when(pl.col("row") < rows).then(first).otherwise(later)


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.jsonl", "a.csv.gz"])
def test_every_format_with_rows_left_out(both, name):
    rows = table(y=early(900, None, pl.col("y")), p=pl.when(pl.col("row") % 50 > 0).then("p"))
    writers = {"parquet": rows.write_parquet, "csv": rows.write_csv, "jsonl": rows.write_ndjson}
    writers[name.split(".")[1]](data := io.BytesIO())
    Path(name).write_bytes(gzip.compress(data.getvalue()) if "gz" in name else data.getvalue())
    whole, streamed = both(
        f"audit {name} --by g --time t --cluster c --weight w --where", "row < 2200"
    )
    assert len(whole["left_out"]) == 4
    assert_same(whole, streamed)


def test_a_partitioned_folder(run, both):
    table().write_parquet("one.parquet")
    table().write_parquet("logs", partition_by="g")
    for part in Path("logs").rglob("*.parquet"):
        pl.read_parquet(part, hive_partitioning=False).drop("g").write_parquet(part)
        table().drop("g").clear().write_parquet(part.with_name("empty.parquet"))
    Path("logs/_SUCCESS").touch()
    for found in both("audit logs --by g"):
        assert_same(both("audit one.parquet --by g")[0], found)
    assert both("audit logs/*/*.parquet")[1]["n"] == N
    Path("none").mkdir()
    assert "holds no files" in run("audit none")[2]


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"g": early(2_000, pl.lit("7"), pl.lit("007"))}, "--by g"),
        ({"g": early(2_000, pl.lit("NA"), pl.lit(" 3"))}, "--by g"),
        ({"g": early(1_000, pl.lit("1"), early(2_000, pl.lit("NA"), pl.lit("EU")))}, "--by g"),
        ({"g": pl.col("row") % 200 / 8}, "--by g"),
        ({"c": early(1_500, pl.col("c"), pl.format("u{}", "c"))}, "--cluster c"),
        ({"c": early(1_500, None, pl.col("c"))}, "--cluster c,g"),
        ({"t": early(2_000, pl.col("t"), None)}, "--time t"),
        ({"y": early(2_500, pl.lit("None"), pl.lit("Fraud"))}, "--positive fraud"),
        ({"y": early(2_000, pl.col("g"), pl.lit("churn"))}, "--positive churn"),
        ({"w": early(2_000, 0, pl.col("w"))}, "--count w"),
    ],
)
def test_a_batch_that_looks_unlike_the_whole(both, changes, options):
    table(**changes).write_csv("a.csv")
    assert_same(*both(f"audit a.csv {options}"))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"p": early(2_900, pl.col("p"), 85)}, "", "line 2902"),
        (
            {"y": early(1_400, pl.lit("stay"), pl.lit("churned"))},
            "--positive churn",
            "does not occur",
        ),
        ({"y": pl.when(pl.col("y") == 1).then(1)}, "", "If missing means no event"),
        ({}, "--where row<0", "3,000 rows excluded by --where"),
        ({"w": 0}, "--weight w", "is 0"),
    ],
)
def test_faults_that_no_one_batch_shows(run, changes, options, message):
    table(**changes).write_csv("a.csv")
    code, _, error = run(f"audit a.csv {options}")
    assert (code, message in error) == (2, True), error


def test_classes_by_name(both):
    label = early(1_500, pl.lit("home"), pl.col("g").replace({"EU": "draw", "US": "away"}))
    table(
        home=pl.col("p"), draw=(1 - pl.col("p")) / 2, away=(1 - pl.col("p")) / 2, y=label
    ).write_parquet("a.parquet")
    assert_same(*both("audit a.parquet --prob home,draw,away --outcome y --by g"))


def test_the_other_commands(run, both):
    table().write_parquet("a.parquet")
    table(p=pl.col("p") ** 1.1, g=pl.format(" {}", "g")).write_csv("b.csv")
    assert_alike(*both("compare a.parquet --prob p,q"), but=["approximation"])
    assert_alike(*both("audit a.parquet --score q"), but=["approximation"])
    assert_same(*both("decide a.parquet --prob q --capacity 5% --id c"), but=["hash_below"])
    assert_same(*both("decide a.parquet --prob q --cost fp=1,fn=3"), only=[".cost.", ".rivals"])
    assert_alike(
        *both("fit a.parquet --prob q --by g --test b.csv -o policy.json"), only=[".test.gain"]
    )
    assert_same(*both("audit b.csv --policy policy.json"), but=["overlap", "questions"])


@pytest.mark.parametrize(
    "options", ["--split g --evaluate US", "--cost fp=1,fn=w+1", "--prob p/max(p)"]
)
def test_what_cannot_be_streamed_says_so(run, monkeypatch, options):
    table().write_parquet("a.parquet")
    code, out, notice = run(f"audit a.parquet {options}")
    assert (code, "read into memory" in notice) == (0, True)
    assert out == run(f"audit a.parquet --no-stream {options}")[1]
    monkeypatch.setattr(file_source, "MAX_ROWS_IN_MEMORY", 2_000)
    code, out, error = run(f"audit a.parquet {options}")
    assert (code, out, "cannot be streamed" in error, "--no-stream" in error) == (2, "", True, True)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="it needs a terminal")
def test_a_large_file_streams_by_itself_under_a_progress_bar():
    y, p, _ = forecasts(n=2_100_000)
    pl.DataFrame({"p": p, "y": y}).write_parquet("a.parquet", compression="uncompressed")
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "calibrant", "audit", "a.parquet", "--json", "-"]
    ran = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    shown = os.read(screen, 4_000)
    os.close(screen)
    os.close(terminal)
    assert b"Reading" in shown
    assert json.loads(ran.stdout)["approximation"]["cells"] < 300_000

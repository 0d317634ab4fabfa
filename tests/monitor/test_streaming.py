"""Files read in batches and kept on disk give what a whole reading gives."""

import base64
import errno
import io
import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from calibrant.cli import main
from calibrant.monitor.ingestion import Ingestion
from calibrant.monitor.logs import reader, spool, vocabulary
from calibrant.sources.files import batches

ID, TIME, OUTCOME = pl.col("id"), pl.col("t"), pl.col("y")
RELEASED = Path(__file__).parent / "released_state.json"
RELEASED_OPTIONS = (
    "monitor rows.parquet --labels labels.parquet --id id --time t --every month --by g --count n "
    "--weight w --cluster c --cost fp=1,fn=3 --state state.json"
)


@pytest.fixture
def streaming(monkeypatch):
    """Make a few hundred rows too many, within a block. It gives the temporary files opened."""

    @contextmanager
    def streaming(rows=700):
        files, make = [], tempfile.TemporaryFile
        with monkeypatch.context() as patch:
            patch.setattr(reader, "is_large", lambda _: True)
            patch.setattr(reader, "BATCH_ROWS", rows)
            patch.setattr(batches, "BATCH_CHARACTERS", 30 * rows)
            patch.setattr(spool, "PIECE_ROWS", rows)
            patch.setattr(spool, "HELD_BYTES", 1_000)
            patch.setattr(tempfile, "TemporaryFile", lambda: files.append(make()) or files[-1])
            yield files
        assert all(file.closed for file in files)

    return streaming


def write_released_input():
    """Write shuffled rows with repeats, gaps and conflicts, by arithmetic that cannot change."""
    row = np.arange(3_000) * 1_237 % 3_000
    p = (row * 7_919 % 2_003 + 0.5) / 2_003
    y = row * 104_729 % 997 / 997 < p**1.3
    rows = pl.DataFrame(
        {
            "id": [f"case-{number}" for number in row],
            "t": np.datetime64("2026-01-05", "us") + row * np.timedelta64(25, "m"),
            "p": p,
            "g": np.array(["a", "b", "c"])[row % 3],
            "n": 1 + row % 2,
            # Non-events were thinned out, the more so at high forecasts.
            "w": (1 + row % 7 / 10) * np.where(y, 1, 1 + 9 * p),
            "c": np.where(row % 5 == 0, 0, row // 4),
        }
    )
    labels = rows.select("id", y=pl.Series(y))
    pl.concat([rows, rows.head(200)]).write_parquet("rows.parquet")
    conflicting = labels.tail(9).with_columns(~OUTCOME)
    pl.concat([labels.slice(60), conflicting]).reverse().write_parquet("labels.parquet")


def tails_of(period):
    return np.frombuffer(base64.b64decode(period.pop("tails", "")), "<f4")


def assert_same_state(expected):
    found = json.loads(Path("state.json").read_bytes())
    is_released = expected["format_version"] == 1
    if is_released:
        # Version 1 had no tails, and stored its default tolerance.
        expected |= {"format_version": 2, "tolerance": None}
    for ours, theirs in zip(found.pop("periods"), expected["periods"], strict=True):
        tails = tails_of(ours)
        if not is_released:
            np.testing.assert_allclose(tails, tails_of(theirs), rtol=2e-7, atol=1e-10)
        for name in ("summaries", "counts", "means"):
            np.testing.assert_allclose(ours.pop(name), theirs[name], rtol=1e-7, atol=1e-10)
        assert ours.items() <= theirs.items()
    assert found.items() <= expected.items()


@pytest.mark.parametrize("rows", [None, 400, 1_100])
def test_any_batch_size_gives_the_state_that_the_last_release_wrote(streaming, rows):
    write_released_input()
    if rows is None:
        assert main(RELEASED_OPTIONS.split()) == 0
    else:
        with streaming(rows) as files:
            assert main(RELEASED_OPTIONS.split()) == 0
        assert files
    assert_same_state(json.loads(RELEASED.read_bytes()))


def test_a_released_state_goes_on(streaming, watch, log):
    Path("state.json").write_bytes(RELEASED.read_bytes())
    before = watch().whole["cases"]
    with streaming():
        run = watch(log().with_columns(TIME + pl.duration(days=56)), every=None)
    assert run.whole["cases"] == [*before, 2_800]


def test_small_input_needs_no_temporary_file(watch, log, monkeypatch):
    monkeypatch.setattr(spool, "HELD_BYTES", 0)
    monkeypatch.delattr(tempfile, "TemporaryFile")
    assert watch(log(), "--cluster id", log().select("id", "y")).n == 2_800


def in_turn(*values):
    """Give each value an equal stretch of the rows."""
    return pl.Series(values).gather(np.arange(2_800) * len(values) // 2_800)


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ("--by g", {"g": in_turn("7", "NA", "007")}),
        ("--by g", {"g": in_turn("1", "NA", "1.0", "2.5")}),
        ("--cluster g", {"g": in_turn("1", "NA", "NA", "2")}),
        ("--cluster g", {"g": in_turn("1", "NA", "NA", "EU")}),
        ("--positive Fraud", {"y": in_turn("None", "None", "Fraud")}),
        ("--where id>1500 --count w", {"w": ID // 2_200}),
        ("", {"t": (TIME - pl.duration(days=4)).dt.strftime("%m/%d/%Y %H:%M")}),
        ("", {"t": pl.when(ID > 1_000).then(2_000 + ID // 300), "p": pl.col("p") ** 0 + 1e-5}),
        ("--label-time at --as-of 2026-02-02", {"at": pl.when(ID > 999).then(TIME.reverse())}),
        ("--id g", {"g": pl.when(ID % 3 > 0).then(ID)}),
        (
            "--prob p,q,r --weight w",
            {"q": 0.8 * (1 - pl.col("p")), "r": 0.2 * (1 - pl.col("p")), "w": 1 + ID % 3}
            | {"y": in_turn("r", "q", "p"), "t": 2026},
        ),
    ],
)
def test_no_batch_decides_what_a_column_means(streaming, watch, log, options, columns):
    rows = log().with_columns(**columns)
    whole, state = watch(rows, options, every=None), json.loads(Path("state.json").read_bytes())
    Path("state.json").unlink()
    with streaming():
        run = watch(rows, options, every=None)
    assert (run.code, run.err, run.left_out) == (0, whole.err, whole.left_out)
    assert_same_state(state)


def test_an_id_matches_whatever_else_its_batch_holds(streaming, watch, log):
    rows = log().with_columns(id=pl.format("{}{}", in_turn("", "00"), ID % 1_400))
    with streaming():
        run = watch(rows.drop("y"), labels=log().head(1_400).select("id", "y"))
    assert (run.whole["unlabelled"], run.left_out) == ([0, 0, 700, 700], {})


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ("", {"y": pl.when(ID % 900 < 899).then("y").otherwise(2)}, "in 3 rows: '2' (line 901)"),
        ("", {"y": in_turn("yes", "0")}, "Say which is the event"),
        ("--id id", {"id": ID % 2_798}, "in 4 rows: 0 (line 2), 1 (line 3), 0 (line 2800)"),
        ("--id g", {}, "another forecast in 2,800 rows"),
        ("", {"t": in_turn("13/01/2026", "01/14/2026")}, "--date-format"),
        ("", {"t": in_turn("01/02/2026", "02/01/2026")}, "ambiguous"),
        ("--where p>avg(p)", {}, "depends on other rows"),
        ("--where id<0", {}, "2,800 rows excluded by --where"),
        ("--by id", {}, "over 600 different values"),
    ],
)
def test_errors_span_batches(streaming, watch, log, monkeypatch, options, columns, message):
    monkeypatch.setattr(vocabulary, "MAX_VALUES", 600)
    with streaming():
        run = watch(log().with_columns(**columns), options)
    assert run.code == 2
    assert message in " ".join(run.err.split())


def test_an_interrupt_leaves_nothing(streaming, watch, log, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Ingestion, "_add", interrupt)
    with streaming() as files:
        assert watch(log(), "--id id").code == 130
    assert files
    assert not Path("state.json").exists()


def test_a_full_disk_gets_a_cure(streaming, watch, log, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", Full)
    with streaming():
        run = watch(log())
    assert (run.code, "TMPDIR" in run.err) == (2, True)


def test_the_labels_options_are_tried_before_the_predictions_are_read(streaming, watch, log):
    with streaming() as files:
        run = watch(log(), "--outcome y>avg(y)", log().select("id", "y"))
    assert ("depends on other rows" in run.err, files) == (True, [])

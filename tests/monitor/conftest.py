import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def log():
    """Make four weeks from Monday 5 January 2026, with 100 rows a day."""

    def log(**model):
        found, row = cal.simulate(2_800, **model), np.arange(2_800)
        time = np.datetime64("2026-01-05", "us") + row * np.timedelta64(864, "s")
        columns = {"p": found.forecast, "y": found.outcome.astype(int)}
        return pl.DataFrame({"id": row, "t": time, "g": np.resize(["a", "b"], 2_800), **columns})

    return log


@pytest.fixture
def watch(capsys):
    """Run the command on frames, and give its exit code, status and notices."""

    def watch(rows=None, options="", labels=None, every="week", as_json=True):
        words = ["monitor", "--state", "state.json", *options.split()]
        words += ["--json", "-"] * as_json
        if rows is not None:
            rows.write_csv("rows.csv")
            words[1:1] = ["rows.csv", "--time", "t", *(["--every", every] if every else [])]
        if labels is not None:
            labels.write_csv("labels.csv")
            words += ["--labels", "labels.csv", "--id", "id"]
        code = main(words)
        out, err = capsys.readouterr()
        status = json.loads(out) if as_json and out else {}
        run = SimpleNamespace(code=code, out=out, err=err, **status)
        if status:
            run.left_out = {dropped["reason"]: dropped["rows"] for dropped in run.left_out}
            run.whole = run.tracks[0] if run.tracks else None
        return run

    return watch

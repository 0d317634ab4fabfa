"""Damaged input gets a message or a sound result. For a longer run, set CALIBRANT_FUZZ_SEEDS."""

import os
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.policy.rules import Capacity
from tests import fuzzing
from tests.fuzzing import TABLE, TRIALS
from tests.policy.policies import BY_HAND

SEEDS = int(os.environ.get("CALIBRANT_FUZZ_SEEDS", 12))
# Seeds that once found a fault. They hold while `fuzzing` draws its numbers in the same way.
TELLING_SEEDS = {
    "array": [23, 26, 30, 46, 69, 93, 116, 229, 452, 976],
    "workbook": [95, 268, 376, 378, 593],
    "odd_parquet": [77, 528, 1477],
    "edited_policy": [293, 695],
    "state": [1107],
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", TRIALS)
def test_damaged_input(kind):
    for seed in [*range(SEEDS), *TELLING_SEEDS.get(kind, [])]:
        print("seed", seed)
        TRIALS[kind](Random(seed))


def test_a_date_that_cannot_be_spelled_is_refused_before_rust_panics():
    BY_HAND["identity"].save("policy.json")
    TABLE.with_columns(t=pl.lit(2**30).cast(pl.Date)).write_parquet("late.parquet")
    command = [sys.executable, "-m", "calibrant", "apply", "policy.json", "late.parquet"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert ran.stderr.startswith("Error: ")
    assert ran.stderr.count("\n") == 1


def test_one_weight_that_dwarfs_the_rest():
    weight = np.r_[1e308, np.ones(len(TABLE) - 1)]
    audit = cal.audit(TABLE["y"], TABLE["p"], sample_weight=weight)
    assert audit.scores.brier == pytest.approx(0.04**2)


def test_a_capacity_whose_ids_take_every_tie_is_exported():
    assert cal.Policy(Capacity(0.5, 0.9, "g")).to_onnx("model.onnx").exists()


def test_an_array_with_an_old_header_is_read_in_silence():
    data = fuzzing.written(lambda file: np.save(file, TABLE["p"].to_numpy()))
    Path("old.npy").write_bytes(data.replace(b",), } ", b"L,), }"))
    TABLE.write_csv("rows.csv")
    assert fuzzing.audit("rows.csv", "--prob", "old.npy")

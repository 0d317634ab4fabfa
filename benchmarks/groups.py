"""Held-out log loss of the fix for each group, beside MCGrad's: `python -m benchmarks.groups`."""

import os
import time
from pathlib import Path

import polars as pl
from mcgrad.methods import MCGrad

import calibrant as cal

DATA = Path(os.environ.get("CALIBRANT_DATA", Path(__file__).parents[2] / "shared" / "data"))
FORECAST, OUTCOME = "predicted_probability", "employed"
LABELS, NUMBERS = ["SEX", "RAC1P", "DIS", "MAR"], ["AGEP"]


def no_fix(old, new):
    return new[FORECAST]


def global_fix(old, new):
    return cal.AutoCalibrator().fit(old[FORECAST], old[OUTCOME]).transform(new[FORECAST])


def group_fix(old, new):
    fix = cal.GroupCalibrator().fit(old[FORECAST], old[OUTCOME], by=old[LABELS + NUMBERS])
    return fix.transform(new[FORECAST], by=new)


def mcgrad(old, new):
    columns = {
        "categorical_feature_column_names": LABELS,
        "numerical_feature_column_names": NUMBERS,
    }
    fix = MCGrad().fit(old.to_pandas(), FORECAST, OUTCOME, **columns)
    return fix.predict(new.to_pandas(), FORECAST, **columns)


if __name__ == "__main__":
    old, new, labels = (
        pl.read_parquet(DATA / "employment" / f"{name}.pq")
        for name in ("reference", "analysis", "labels")
    )
    new = new.join(labels, on="id")
    print("| Fix | Log loss | Seconds |\n|---|--:|--:|")
    for fix in (no_fix, global_fix, group_fix, mcgrad):
        start = time.perf_counter()
        calibrated = fix(old, new)
        seconds = time.perf_counter() - start
        print(f"| {fix.__name__} | {cal.log_loss(new[OUTCOME], calibrated):.5f} | {seconds:.2f} |")

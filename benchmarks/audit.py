"""The metrics and the report, each through its public function with its validation."""

import os
import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import probcal.metrics
import probcal.report
import relplot
import sklearn.metrics
import torch
from mcgrad.metrics import MulticalibrationError
from model_diagnostics import scoring
from netcal.metrics import ECE
from torchmetrics.functional import classification as torchmetrics

import calibrant as cal
from benchmarks.race import Race

DATA = Path(os.environ.get("CALIBRANT_DATA", Path(__file__).parents[2] / "shared" / "data"))


@lru_cache(1)
def rows_of(n):
    model = cal.simulate(n, confidence=1.3, shift=0.2, base_rate=0.3, rng=n)
    return model.outcome.astype(np.int64), model.forecast


def brier(n):
    y, p = rows_of(n)
    return {
        "calibrant": lambda: cal.brier_score(y, p),
        "probcal": lambda: probcal.metrics.brier_score(y, p),
        "scikit-learn": lambda: sklearn.metrics.brier_score_loss(y, p),
    }


def log_loss(n):
    y, p = rows_of(n)
    return {
        "calibrant": lambda: cal.log_loss(y, p),
        "probcal": lambda: probcal.metrics.log_loss(y, p),
        "scikit-learn": lambda: sklearn.metrics.log_loss(y, p),
    }


def ece(n):
    y, p = rows_of(n)
    tensors = torch.from_numpy(p), torch.from_numpy(y)
    return {
        "calibrant": lambda: cal.ece(y, p),
        "torchmetrics": lambda: torchmetrics.binary_calibration_error(*tensors),
        "probcal": lambda: probcal.metrics.ece(y, p, strategy="width"),
        "netcal": lambda: ECE(15).measure(p, y),
    }


def auc(n):
    y, p = rows_of(n)
    tensors = torch.from_numpy(p), torch.from_numpy(y)
    return {
        "calibrant": lambda: cal.auc(y, p),
        "torchmetrics": lambda: torchmetrics.binary_auroc(*tensors),
        "scikit-learn": lambda: sklearn.metrics.roc_auc_score(y, p),
    }


def smooth_ece(n):
    # probcal's function of this name smooths on the logit scale, so it is another quantity.
    y, p = rows_of(n)
    return {"calibrant": lambda: cal.smooth_ece(y, p), "relplot": lambda: relplot.smECE(p, y)}


def decomposition(n):
    y, p = rows_of(n)
    brier = scoring.SquaredError()
    return {
        "calibrant": lambda: cal.decompose(y, p),
        "model-diagnostics": lambda: scoring.decompose(y, p, scoring_function=brier),
    }


def reports(y, p):
    path = Path(tempfile.gettempdir(), "calibrant-benchmark.html")
    return {
        "calibrant": lambda: cal.report(cal.audit(y, p), path),
        "probcal": lambda: probcal.report.validation_report(y, p, path=path),
    }


def simulated_report(n):
    entrants = reports(*rows_of(n))
    # probcal's report resamples the rows 200 times, which takes many minutes at a million.
    return entrants if n <= 100_000 else {"calibrant": entrants["calibrant"]}


def nfl_report(_):
    games = pl.read_csv(DATA / "nfl_elo.csv", infer_schema_length=None)
    games = games.filter(pl.col("result1") != 0.5)
    return reports(games["result1"].to_numpy(), games["elo_prob1"].to_numpy())


def slice_search(_):
    """The whole audit, with a verdict for every group, against MCGrad's one p-value."""
    rows = pl.read_parquet(DATA / "employment" / "reference.pq")
    labels, pair = ["SEX", "RAC1P", "DIS", "MAR"], ["employed", "predicted_probability"]
    columns = {name: rows[name].cast(pl.String).cast(pl.Int64).to_numpy() for name in labels}
    frame = pd.DataFrame(columns | {name: rows[name].to_numpy() for name in ["AGEP", *pair]})
    segments = {"categorical_segment_columns": labels, "numerical_segment_columns": ["AGEP"]}
    return {
        "calibrant": lambda: cal.audit(*pair, data=frame, by=[*labels, "AGEP"]),
        "MCGrad": lambda: MulticalibrationError(frame, *pair, **segments).mce_pvalue,
    }


RACES = [
    Race("Brier score", brier, 2),
    Race("Log loss", log_loss, 2),
    Race("ECE", ece, 4),
    Race("AUC", auc, 8),
    Race("Smooth ECE", smooth_ece, 10),
    Race("Isotonic decomposition", decomposition, 6),
    Race("Audit and report", simulated_report, 2),
]
if DATA.exists():
    RACES.append(Race("Audit and report, NFL games", nfl_report, 25, (16_494,), 16_494))
    RACES.append(Race("Slice search, employment", slice_search, 2, (68_785,), 68_785))
else:
    print(f"Skipping the public forecasts: {DATA} is absent. Set CALIBRANT_DATA to its place.")

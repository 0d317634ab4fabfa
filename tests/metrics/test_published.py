"""Figures that others have published for public forecasts."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import calibrant as cal


# From the replication files of Dimitriadis, Gneiting and Jordan (2021).
@pytest.mark.parametrize(
    ("file", "outcome", "forecast", "published"),
    [
        ("niamey_rain.csv", "obs", "ENS", (0.066, 0.044, 0.244)),
        ("niamey_rain.csv", "obs", "EPC", (0.022, 0.032, 0.244)),
        ("niamey_rain.csv", "obs", "EMOS", (0.018, 0.030, 0.244)),
        ("niamey_rain.csv", "obs", "Logistic", (0.017, 0.056, 0.244)),
        ("solar_flares_c1.csv", "rlz.C1", "NOAA", (0.005, 0.071, 0.191)),
        ("solar_flares_c1.csv", "rlz.C1", "DAFFS", (0.012, 0.056, 0.191)),
        ("recidivism.csv", "two_year_recid", "compaspredprobs.linear", (0.019, 0.033, 0.249)),
        ("recidivism.csv", "two_year_recid", "mturkpredprobs", (0.027, 0.036, 0.249)),
        ("recidivism.csv", "two_year_recid", "logitpredprobs", (0.010, 0.049, 0.249)),
        ("recidivism.csv", "two_year_recid", "gbmpredprobs", (0.006, 0.051, 0.249)),
    ],
)
def test_isotonic_decomposition(public, file, outcome, forecast, published):
    parts = cal.audit(outcome, forecast, data=public(file)).decomposition
    found = parts.reliability, parts.resolution, parts.uncertainty
    assert found == pytest.approx(published, abs=5e-4)


def test_imagenet(public):
    rows = public("imagenet_resnet34.csv")
    right = rows["true_label"] == rows["pred_label"]
    assert cal.ece(right, rows["confidence"], n_bins=10) == pytest.approx(0.0779, abs=5e-5)
    assert cal.smooth_ece(right, rows["confidence"]) == pytest.approx(0.078, abs=5e-4)


def test_solar_flares(public):
    rows = public("solar_flares_c1.csv")
    assert cal.ece(rows["rlz.C1"], rows["DAFFS"]) == pytest.approx(0.075, abs=5e-4)
    assert cal.smooth_ece(rows["rlz.C1"], rows["DAFFS"]) == pytest.approx(0.067, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("cifar10_resnet-20", 0.039),
        ("cifar100_resnet-20", 0.103),
        ("agnews_gpt2", 0.184),
        ("pathmnist_resnet50", 0.072),
        ("sst2_gpt2", 0.200),
    ],
)
def test_top_label_ece(data, name, published):
    logits, labels = (np.load(data / "logits" / name / f"{f}.npy") for f in ("logits", "labels"))
    right, confidence = logits.argmax(axis=1) == labels.ravel(), softmax(logits, axis=1).max(axis=1)
    assert cal.ece(right, confidence) == pytest.approx(published, abs=5e-4)


def test_early_football_was_too_timid(public):
    games = public("nfl_elo.csv").filter(pl.col("result1") != 0.5)
    early = games.filter(pl.col("season") < 1970)
    slope = cal.calibration_line(early["result1"], early["elo_prob1"]).slope
    assert slope.value == pytest.approx(1.23, abs=5e-3)
    audit = cal.audit("result1", "elo_prob1", data=games, time="date")
    assert audit.verdict == "calibrated"
    assert audit.slices[0].where["date"].startswith("1920")
    assert audit.slices[0].faults == ("too timid",)


def test_repeated_forecasts_reject_only_when_clusters_are_ignored(public):
    rows = public("nfl_playoffs.csv")
    y, p = rows["make_playoffs_outcome"], rows["make_playoffs"]
    assert cal.calibration_test(y, p).pvalue < 0.05
    assert cal.calibration_test(y, p, cluster=rows["season", "team"]).pvalue > 0.05


def test_probabilities_slightly_above_one(data):
    pair, labels = np.load(data / "imdb" / "probs.npy"), np.load(data / "imdb" / "labels.npy")
    assert pair.max() > 1
    expected = np.mean((pair[:, 1].clip(0, 1) - labels) ** 2)
    assert cal.brier_score(labels, pair) == pytest.approx(expected)


def test_net_benefit_agrees_with_dcurves(public):
    patients = public("net_benefit/simulated_patients.csv")
    reference = public("net_benefit/reference.csv")
    age = patients["age"].to_numpy()[:, None]
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    p = model.fit(age, patients["cancer"].to_numpy()).predict_proba(age)
    found = cal.net_benefit(patients["cancer"], p)
    for name, ours in (("age", found.value), ("all", found.of_all)):
        published = reference.filter(variable=name)["net_benefit"].to_numpy()
        assert ours == pytest.approx(published, abs=1e-12)

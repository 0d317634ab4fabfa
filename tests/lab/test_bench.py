import json
from dataclasses import replace

import numpy as np
import pytest

import calibrant as cal
from calibrant.data.sample import Sample
from calibrant.lab.bench import Bins, Predictions, bench_for
from calibrant.lab.families import family_panels
from calibrant.lab.panels import panels_for
from calibrant.lab.settings import CALIBRATORS, GUIDES, Settings, read_settings

GUIDED = {guide.section: read_settings(guide.query) for guide in GUIDES}
TEN = Bins(10, "width")


def figures(settings, table):
    rows = panels_for(settings)[table]
    return {name: [float(text.rstrip("%")) for text in texts] for name, *texts in rows}


def test_more_confidence_bends_the_raw_curve_and_keeps_the_order():
    before, after = bench_for(Settings()), bench_for(GUIDED["curves"])
    assert after.raw.ece(TEN).value > 1.5 * before.raw.ece(TEN).value > 0.1
    assert after.calibrated.ece(TEN).value < 0.02
    assert after.calibrator.temperature_ == pytest.approx(GUIDED["curves"].confidence, rel=0.05)
    assert after.raw.scores["AUC"] == before.raw.scores["AUC"]


def test_other_bins_change_the_ece_of_the_same_data():
    before, after = figures(Settings(), "scores"), figures(GUIDED["bins"], "scores")
    for name in ("ECE, points", "Its noise floor"):
        assert after.pop(name)[1] > 1.5 * before.pop(name)[1]
    assert after == before


def test_skew_hides_two_bad_groups_under_a_decent_curve():
    gaps = {name: both[1] for name, both in figures(GUIDED["groups"], "group-gaps").items()}
    assert gaps["All cases"] < 2.5
    assert min(gaps["Group A"], gaps["Group B"]) > 10
    bench = bench_for(GUIDED["groups"])
    excess = bench.calibrated.sample.forecast - bench.calibrated.sample.outcome
    assert excess[bench.split.groups["A"]].mean() > 0 > excess[bench.split.groups["B"]].mean()


def test_the_threshold_changes_decisions_and_not_calibration():
    before, after = panels_for(Settings()), panels_for(GUIDED["decision"])
    assert {name for name in before if before[name] != after[name]} == {"rule", "cost", "decisions"}
    was, now = figures(Settings(), "decisions"), figures(GUIDED["decision"], "decisions")
    assert now["Acted on"][1] > was["Acted on"][1] + 10
    assert now["Mean cost a case"][1] < was["Mean cost a case"][1]


def test_the_figures_are_the_librarys():
    settings = Settings(bins=7, binning="mass", threshold=0.25)
    y, p, *_ = bench_for(settings).raw.sample
    ece = cal.ece(y, p, n_bins=7, binning="mass")
    assert figures(settings, "scores")["ECE, points"][0] == round(100 * ece, 1)
    parts = cal.decompose(y, p, n_bins=7, binning="mass")
    assert figures(settings, "terms")["+ Binning residual"][0] == round(parts.residual, 4)
    cost = np.where(p >= 0.25, ~y, 3 * y).mean()
    assert figures(settings, "decisions")["Mean cost a case"][0] == pytest.approx(cost, abs=1e-3)


@pytest.mark.parametrize("calibrator", CALIBRATORS)
@pytest.mark.parametrize(
    "query",
    [
        "confidence=4&skew=2&base_rate=0.02&cases=200&bins=50&threshold=0.99",
        "confidence=0.3&base_rate=0.98&cases=200&bins=2&binning=mass&threshold=0.01",
    ],
)
def test_the_far_ends_of_the_controls(query, calibrator):
    json.dumps(panels_for(replace(read_settings(query), calibrator=calibrator)), allow_nan=False)


def test_own_rows_are_fitted_and_judged_apart_in_whole_clusters():
    model = cal.simulate(600)
    rows = Sample(model.outcome, model.forecast, cluster=np.arange(600) // 3)
    split = bench_for(Settings(), Predictions("", rows, {})).split
    assert split.calibration.n == split.evaluation.n == 300
    assert set(split.calibration.cluster).isdisjoint(split.evaluation.cluster)


def test_the_captions_of_the_trained_models_follow_their_figures():
    places = family_panels()
    raw, leaked, crossed = (
        float(places[f"Leakage: {name} figures"].split()[-1])
        for name in ("Raw", "On the training rows", "Out of fold")
    )
    assert leaked > raw > crossed
    assert f"{leaked / raw - 1:.1%} worse" in places["Leakage"]
    assert f"{1 - crossed / raw:.1%} better" in places["Leakage"]

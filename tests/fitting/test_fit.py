"""`fit`: its folds, its conclusions and its command."""

import json
import math
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main
from calibrant.fitting.names import Method
from calibrant.kinds import multiclass

BOLD, FRESH = (cal.simulate(2_000, confidence=2, rng=seed) for seed in (0, 1))
ROW = np.arange(2_000)


def test_a_faulty_model_gains_and_the_policy_is_the_default_calibrator():
    fit = cal.fit(BOLD.outcome, BOLD.forecast)
    assert (fit.conclusion, fit.trial.before.verdict) == ("helps", "miscalibrated")
    assert fit.trial.after.verdict is None
    assert [found.method for found in fit.candidates][:2] == ["none", "auto"]
    alone, auto = fit.candidates[:2]
    assert alone.log_loss == pytest.approx(cal.log_loss(BOLD.outcome, BOLD.forecast))
    assert fit.gain.value == pytest.approx(alone.log_loss - auto.log_loss)
    expected = cal.AutoCalibrator().fit(BOLD.forecast, BOLD.outcome).transform(FRESH.forecast)
    np.testing.assert_allclose(fit.policy.transform(FRESH.forecast), expected)


def test_a_sound_model_needs_no_fix_and_is_barely_moved():
    model = cal.simulate(20_000)
    fit = cal.fit(model.outcome, model.forecast)
    assert fit.headline.startswith("No fix is needed")
    assert fit.changes.mean_move < 0.005


@pytest.mark.parametrize("method", get_args(Method))
def test_the_method_asked_for_is_the_one_saved(method):
    by = [0, 1] * 100 if method == "group" else None
    fit = cal.fit(BOLD.outcome[:200], BOLD.forecast[:200], method=method, by=by)
    assert fit.method == fit.policy.calibrator.method == method
    json.dumps(fit.to_dict(), allow_nan=False)


@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize(
    "design",
    [{}, {"cluster": ROW // 7}, {"time": ROW // 9}, {"count": ROW % 4}, {"sample_weight": ROW % 3}],
    ids=lambda design: "".join(design),
)
def test_the_order_of_rows_plays_no_part(design, decimals):
    columns = {"y_true": BOLD.outcome, "y_prob": BOLD.forecast.round(decimals)} | design
    order = np.random.default_rng(0).permutation(2_000)
    first, second = cal.fit(**columns), cal.fit(**{k: v[order] for k, v in columns.items()})
    assert vars(first.gain) == pytest.approx(vars(second.gain), rel=1e-6)


def test_the_scale_of_weights_plays_no_part():
    first, second = (
        cal.fit(BOLD.outcome, BOLD.forecast, sample_weight=(1 + ROW % 3) * k) for k in (1, 1000)
    )
    assert vars(first.gain) == pytest.approx(vars(second.gain), rel=1e-6)


def test_a_table_of_counts_is_shared_among_the_folds():
    fit = cal.fit([1, 0, 1, 0], [0.1, 0.1, 0.9, 0.9], count=[300, 700, 700, 300])
    assert (fit.conclusion, fit.trial.n) == ("helps", 2_000)
    assert fit.trial.after.scores.log_loss == pytest.approx(0.611, abs=0.005)


def test_events_that_merely_failed_to_occur_prove_no_gain():
    p = np.linspace(0.0005, 0.0015, 1_000)
    assert cal.fit(np.zeros(1_000), p).gain.low < 0


def test_an_infinite_log_loss_is_explained():
    fit = cal.fit(BOLD.outcome, BOLD.forecast.round(1))
    assert (fit.trial.rule, fit.candidates[0].log_loss) == ("brier", math.inf)
    assert fit.gain.low > 0
    assert "the log loss is infinite" in repr(fit)
    assert "infinite" in fit.to_dict()["candidates"][1]["log_loss_gain"]["value_reason"]


def test_a_raw_score_has_no_before():
    fit = cal.fit(BOLD.outcome, 100 * BOLD.forecast - 7, scale="score")
    assert (fit.conclusion, fit.trial.before, fit.changes) == ("converted", None, None)
    assert "nothing to compare" in fit._repr_html_()
    with pytest.raises(cal.InputError, match="cannot be left alone"):
        cal.fit(BOLD.outcome, BOLD.forecast, scale="score", method="none")


def test_changed_classes_are_counted():
    model = cal.simulate_classes(1_000, 3, bias=np.array([2, 0, 0]))
    fit = cal.fit(model.outcome, model.forecast)
    changed = fit.policy.transform(model.forecast).argmax(axis=1) != model.forecast.argmax(axis=1)
    assert f"changes the predicted class in {changed.sum()} of" in repr(fit)
    assert not cal.fit(
        model.outcome, model.forecast, method="temperature"
    ).changes.predicted_classes


def test_large_inputs_skip_slow_candidates_and_say_so(monkeypatch):
    monkeypatch.setattr(multiclass, "LARGE", 100)
    model = cal.simulate_classes(500, 3)
    fit = cal.fit(model.outcome, model.forecast)
    assert (fit.skipped, fit.trial.folds) == (("vector", "matrix"), 1)
    assert "Not tried" in repr(fit)


def test_only_separate_test_rows_are_proof():
    fit = cal.fit(BOLD.outcome, BOLD.forecast, test=(FRESH.outcome, FRESH.forecast))
    assert fit.trial is fit.test
    assert "separate test rows" in fit.headline
    fit = cal.fit(BOLD.outcome, BOLD.forecast, test=(BOLD.outcome[:50], BOLD.forecast[:50]))
    assert (fit.test_overlap, fit.trial, fit.test.after.verdict) == (
        "found",
        fit.cross_fitted,
        None,
    )
    old, new = ({"y": m.outcome, "p": m.forecast, "user": ROW // 4} for m in (BOLD, FRESH))
    assert cal.fit("y", "p", data=old, test=new, cluster="user").test_overlap == "found"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": ROW * 0}, "two different clusters"),
        ({"time": ROW * 0}, "two different times"),
        ({"method": "plat"}, "method must be one of"),
        ({"test": {"y": BOLD.outcome}}, "test must be a pair"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(cal.InputError, match=message):
        cal.fit(BOLD.outcome, BOLD.forecast, **options)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, model, seed in (("a.csv", BOLD, 0), ("b.csv", FRESH, 1)):
        many = cal.simulate_classes(2_000, 3, confidence=2, rng=seed)
        columns = {"p": model.forecast, "y": model.outcome, "k": np.array([*"wvu"])[many.outcome]}
        pl.DataFrame(columns | dict(zip("wvu", many.forecast.T, strict=True))).write_csv(name)
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.mark.parametrize(
    "forecast", ["--prob p", "--logit ln(p/(1-p))", "--score p*9", "--prob w,v,u"]
)
def test_fit_then_audit_needs_no_forecast_options(run, forecast):
    outcome = f"--outcome {'k' if ',' in forecast else 'y'}"
    code, out, _ = run(f"fit a.csv {forecast} {outcome} --test b.csv -o p.json --report r.html")
    assert (code, "auto (saved)" in out, Path("r.html").exists()) == (0, True, True)
    for name, status in (("a.csv", "fail"), ("b.csv", "pass")):
        audit = json.loads(run(f"audit {name} {outcome} --policy p.json --json -")[1])
        assert audit["questions"][0]["status"] == status
        assert "calibrated by the policy" in audit["subject"]
        assert audit["verdict"] != "miscalibrated"


def test_json_is_the_librarys_result(run):
    printed = json.loads(run("fit a.csv --prob p --outcome y --json -")[1])
    data = {"y": BOLD.outcome, "p": BOLD.forecast}
    assert printed == cal.fit("y", "p", data=data).to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o a.csv", "is an input"),
        ("--test b.csv -o b.csv", "is an input"),
        ("-o x.json --json x.json", "same file"),
        ("-o report.html", "--report"),
        ("--test c.csv", "In --test"),
    ],
)
def test_bad_options(run, options, message):
    code, _, error = run(f"fit a.csv --prob p --outcome y {options}")
    assert (code, message in error) == (2, True)

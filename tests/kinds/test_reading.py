"""Worked cases of which column is which class, which label is the event, and what a weight is."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax

import calibrant as cal
from calibrant.cli import main

THREE = cal.simulate_classes(3_000, 3)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command on a file of these columns, and give its JSON or else its error."""
    monkeypatch.chdir(tmp_path)

    def run(line, **columns):
        if columns:
            pl.DataFrame(columns).write_csv("rows.csv")
        command, *words = shlex.split(line)
        code = main([command, "rows.csv", *words, "--json", "-"])
        out, error = capsys.readouterr()
        return error if code else json.loads(out)

    return run


def test_positive_picks_its_own_column():
    y, p = ["fraud", "ok"], [[0.9, 0.1], [0.1, 0.9]]
    assert cal.brier_score(y, p, positive="fraud") == pytest.approx(0.01)
    assert cal.brier_score(y, p, positive="ok") == cal.brier_score(y, p) == pytest.approx(0.01)
    fitted = cal.PlattCalibrator().fit(p * 50, y * 50, positive="fraud")
    assert fitted.transform(p)[0, 0] > 0.9


def test_names_decide():
    frame = pd.DataFrame({"Yes": [0.9, 0.2], "No": [0.1, 0.8]})
    assert cal.brier_score(["Yes", "No"], frame) == pytest.approx(0.025)
    frame = pd.DataFrame(np.eye(3) * 0.7 + 0.1, columns=[2, 0, 1])
    assert cal.log_loss([2, 0, 1], frame) == pytest.approx(-np.log(0.8))


def test_dummies_leave_a_sound_model_alone():
    names = ["home", "draw", "away"]
    frame = pd.DataFrame(THREE.forecast, columns=names)
    fitted = cal.AutoCalibrator().fit(frame, pd.get_dummies(np.array(names)[THREE.outcome]))
    assert fitted.transform([[0.8, 0.1, 0.1]])[0] == pytest.approx([0.8, 0.1, 0.1], abs=0.04)


def test_dummies_may_lack_a_class():
    frame = pd.DataFrame([[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]], columns=["home", "draw", "away"])
    assert cal.log_loss(pd.get_dummies(["home", "away"]), frame) == pytest.approx(-np.log(0.8))


def test_new_columns_with_other_names_go_by_place_unless_some_match():
    frame = pd.DataFrame(THREE.forecast, columns=["cat", "dog", "emu"])
    fitted = cal.VectorCalibrator().fit(frame, THREE.outcome)
    renamed = frame.set_axis(["a", "b", "c"], axis=1)
    np.testing.assert_array_equal(fitted.transform(renamed), fitted.transform(frame))
    with pytest.raises(cal.InputError, match="match only some"):
        fitted.transform(frame.set_axis(["dog", "cat", "fox"], axis=1))


def test_a_rule_needs_to_know_its_event():
    y, frame = ["churn", "stay"] * 20, pd.DataFrame({"churn": [0.8, 0.1] * 20})
    frame["stay"] = 1 - frame["churn"]
    assert "'stay' is taken as the event" in str(cal.audit(y, frame))
    with pytest.raises(cal.InputError, match="positive="):
        cal.decide(y, frame, costs=cal.Costs(fp=1, fn=3))
    with pytest.raises(cal.InputError, match="by name"):
        cal.decide(y, frame, costs=[[0, 3], [1, 0]], positive="churn")


def test_a_policy_keeps_its_event():
    y, p = ["churn", "stay"] * 20, [0.8, 0.1] * 20
    fitted = cal.PlattCalibrator().fit(p, y, positive="churn")
    assert cal.audit(y[:9], p[:9], policy=fitted).observed == pytest.approx(5 / 9)
    with pytest.raises(cal.InputError, match="'churn' as the event"):
        cal.audit(y, p, policy=fitted, positive="stay")


def test_whole_weights_are_sampling_weights():
    model = cal.simulate(2_000)
    weight = np.random.default_rng(0).integers(500, 3_000, 2_000)
    whole, other = (
        cal.AutoCalibrator().fit(model.forecast, model.outcome, w).transform(model.forecast)
        for w in (weight, weight + 1e-6)
    )
    assert whole == pytest.approx(other, abs=1e-6)
    assert np.abs(whole - model.forecast).mean() < 0.01


@pytest.mark.parametrize("absence", ["None", "none", "", "NA", "-"])
@pytest.mark.parametrize("stream", ["", "--stream"])
def test_most_outcomes_are_not_dropped_unasked(run, absence, stream):
    y = [absence] * 570 + ["Mild"] * 30 + ["Severe"] * 30
    question = run(f"audit --positive Severe {stream}", p=[0.05] * 630, y=y)
    cure = question.partition("drop --positive and use: ")[2].splitlines()[0]
    assert run(f"audit {cure} {stream}")["observed"] == pytest.approx(30 / 630)


@pytest.mark.parametrize("y", [[0, 0, 1, 2], [0.0, 0.0, 1.0, 7.0, 250.5], [0, 2, 3, 0]])
def test_counts_are_advised_a_cure_that_keeps_them(run, y):
    advice = run("audit", p=[0.5] * len(y), y=y)
    assert "--where" not in advice
    cure = advice.partition("For any event at all: ")[2].splitlines()[0]
    assert run(f"audit {cure}")["observed"] == pytest.approx(np.mean(np.array(y) > 0))
    with pytest.raises(cal.InputError, match="y_true > 0"):
        cal.brier_score(y, [0.5] * len(y))


def test_an_expression_may_start_with_a_minus(run):
    found = run(
        'audit --logit "-ln(x)" --outcome y --where "-x < 0" --weight "-(-x)"',
        x=[1.0, 3.0],
        y=[1, 0],
    )
    assert found["predicted"] == pytest.approx((0.5 + 3 * 0.25) / 4)


def test_a_rules_columns_must_share_the_forecasts_index():
    p, y = pd.Series([0.1, 0.6]), pd.Series([0, 1])
    amount, other = pd.Series([2.0, 30.0]), pd.Series([2.0, 30.0], index=[1, 0])
    aims = {"fn": {"costs": cal.Costs(fp=1, fn=amount)}, "odds": {"odds": amount}}
    for name, aim in (aims | {"ids": {"capacity": 0.5}}).items():
        rule = cal.decide(y, p, **aim).rule
        for decider in (rule, cal.Policy(cal.PlattCalibrator().fit(p, y), rule)):
            with pytest.raises(cal.InputError, match="different indexes"):
                decider.decide(p, **{name: other})


def test_a_released_policy_of_two_columns_keeps_the_second_as_its_event():
    policy = cal.load(Path(__file__).parents[1] / "policy" / "format_1_two_columns.json")
    frame = pl.DataFrame({"p_No": [0.1, 0.9], "p_Yes": [0.9, 0.1]})
    for columns in (None, ["p_No", "p_Yes"]):
        assert cal.apply(policy, frame, columns=columns)["decision"].to_list() == [False, True]


def test_a_saved_layout_is_read_as_it_was_written():
    policy = cal.load(Path(__file__).parents[1] / "policy" / "format_2.json")
    assert policy.decide([[0.9, 0.1], [0.1, 0.9]]).tolist() == [True, False]
    assert policy.decide(pl.DataFrame({"ok": [0.9], "fraud": [0.1]})).tolist() == [False]


@pytest.mark.parametrize(("absence", "event"), [("NA", "Y"), ("None", "Yes"), ("", "1")])
def test_both_cures_for_blanks_work(run, absence, event):
    question = run("audit", p=[0.05] * 600, y=[absence] * 570 + [event] * 30)
    counting, dropping = (line.partition(": ")[2] for line in question.splitlines()[-2:])
    assert run(f"audit {counting}")["observed"] == pytest.approx(0.05)
    assert run(f"audit {dropping}")["n"] == 30


@pytest.mark.parametrize(("first", "absent"), [(1, 2), (-1, 0)])
@pytest.mark.parametrize("names", [None, ["p0", "p1", "p2"]])
def test_an_absent_class_does_not_shift_the_others(first, absent, names):
    rows = THREE.outcome != absent
    y, p = THREE.outcome[rows] + first, pd.DataFrame(THREE.forecast[rows], columns=names)
    with pytest.raises(cal.InputError, match="classes="):
        cal.log_loss(y, p)
    labels = [first, first + 1, first + 2]
    assert cal.log_loss(y, p, classes=labels) == cal.log_loss(y - first, p)


@pytest.mark.parametrize("scale", ["probability", "logit"])
@pytest.mark.parametrize("confidence", [1, 3])
def test_only_shifted_labels_are_refused(scale, confidence):
    rng, fix = np.random.default_rng(0), cal.TemperatureCalibrator(scale=scale)
    for _ in range(20):
        logits = rng.normal(0, 2, (200, 30))
        logits[:, [0, 7, 8]] = -np.inf
        y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        logits *= confidence
        forecast = softmax(logits, axis=1) if scale == "probability" else logits
        assert fix.fit(forecast, y).fitted_.classes == tuple(range(30))
        with pytest.raises(cal.InputError, match="classes="):
            fix.fit(forecast, y - 1)


@pytest.mark.parametrize("labels", [["A", "a", "b"], ["1.1", "1.10", "2"], ["eng", "fra", "nan"]])
def test_classes_that_only_their_spelling_tells_apart(labels):
    y, frame = np.array(labels)[THREE.outcome], pd.DataFrame(THREE.forecast, columns=labels)
    loss = cal.log_loss(THREE.outcome, THREE.forecast)
    assert cal.log_loss(y, THREE.forecast) == cal.log_loss(y, frame[labels[::-1]]) == loss
    fitted = cal.VectorCalibrator().fit(THREE.forecast, y, classes=labels)
    assert fitted.transform(frame[labels[::-1]])[:, ::-1] == pytest.approx(fitted.transform(frame))


@pytest.mark.parametrize(
    "names",
    [["p_c_c", "p_b_b", "p_a_a"], pd.MultiIndex.from_product([["p"], ["c c", "b b", "a a"]])],
)
def test_names_as_frames_spell_them(names):
    y, frame = (
        np.array(["c c", "b b", "a a"])[THREE.outcome],
        pd.DataFrame(THREE.forecast, columns=names),
    )
    assert cal.log_loss(y, frame) == cal.log_loss(THREE.outcome, THREE.forecast)


def test_a_policys_parts_may_have_seen_other_orders():
    model = cal.simulate(500)
    y, frame = (
        np.where(model.outcome, "Yes", "No"),
        pl.DataFrame({"Yes": model.forecast, "No": 1 - model.forecast}),
    )
    fitted = cal.VennAbersCalibrator().fit(frame["No", "Yes"], y)
    policy = cal.Policy(fitted, cal.decide(y, frame, costs=cal.Costs(fp=1, fn=1)).rule)
    new = pl.DataFrame({"Yes": [0.9], "No": [0.1]})
    assert (policy.decide(new)[0], cal.apply(policy, new)["decision"][0]) == (True, True)
    assert fitted.interval(new)[0] > 0.7
    with pytest.raises(cal.InputError, match="same positive="):
        cal.Policy(fitted, cal.decide(y, frame, positive="No", capacity=0.1).rule)


def test_a_cost_matrix_follows_its_labels():
    names = ["home", "draw", "away"]
    y, frame = np.array(names)[THREE.outcome], pd.DataFrame(THREE.forecast, columns=names)
    costs = pd.DataFrame([[0, 5, 5], [1, 0, 1], [9, 9, 0]], index=names, columns=names)
    rule = cal.decide(y, frame[names[::-1]], costs=costs.loc[["draw", "home", "away"]]).rule
    new = pd.DataFrame([[0.3, 0.3, 0.4], [0.9, 0.05, 0.05]], columns=names)
    policy = cal.Policy(cal.TemperatureCalibrator().fit(frame, y), rule)
    assert rule.decide(new).tolist() == policy.decide(new).tolist() == ["away", "home"]


@pytest.mark.parametrize(
    "values",
    [
        pd.period_range("2024Q1", periods=2, freq="Q"),
        pd.cut([1, 9], [0, 5, 10]),
        np.float32([0.1, 0.7]),
    ],
)
def test_groups_of_pandas_types_keep_their_corrections(values):
    side = np.arange(2_000) % 2
    model = cal.simulate(2_000, shift=2 * side - 1)
    frame = pd.DataFrame({"p": model.forecast, "g": values[side]})
    fitted = cal.GroupCalibrator().fit(frame["p"], model.outcome, by=frame[["g"]])
    applied = cal.apply(fitted, frame, columns="p")["calibrated"]
    assert applied.to_numpy() == pytest.approx(fitted.transform(frame["p"], by=frame[["g"]]))
    assert np.abs(applied - model.truth).mean() < 0.04


@pytest.mark.parametrize("stream", ["", "--stream"])
def test_numbers_that_look_like_months(run, stream):
    columns = {"p": [0.5] * 90, "y": [0, 1] * 45, "t": [202312, 202401, 202402] * 30}

    def periods(options):
        return sorted(
            each["where"]["t"]
            for each in run(f"audit --time t {stream} {options}", **columns)["slices"]
        )

    assert periods("") == ["2023-12", "2024-01", "2024-02"]
    assert periods("--every quarter") == ["2023-Q4", "2024-Q1"]
    assert periods("--every 1") == ["202312", "202401", "202402"]
    assert "read as months" in run(f"audit --time t {stream}")["notes"][0]


def test_a_monitor_keeps_such_numbers_as_they_are(run):
    for first in (202410, 202413):
        columns = {"p": [0.5] * 90, "y": [0, 1] * 45, "t": [first, first + 1, first + 2] * 30}
        status = run("monitor --time t --state state.json", **columns)
    assert status["periods"] == list(map(str, range(202410, 202416)))
    assert "--date-format %Y%m" in run(
        "monitor --time t --every month", **columns | {"t": [202401] * 90}
    )

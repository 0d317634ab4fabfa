"""Worked cases of which column is which class, which label is the event, and what a weight is."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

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

"""The audit as a whole: its verdicts, its words and its ten answers."""

import datetime
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import calibrant as cal

COSTS = cal.Costs(fp=1, fn=3)


def audit_of(n=20_000, *, options=None, **model):
    found = cal.simulate(n, **model)
    return cal.audit(found.outcome, found.forecast, **options or {})


def status(audit, number):
    return audit.questions[number - 1].status


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        ({"confidence": 1.7}, "too confident"),
        ({"confidence": 0.6}, "too timid"),
        ({"shift": 0.5}, "too high"),
        ({"shift": -0.5}, "too low"),
        ({"shift": 1.6, "base_rate": 0.003}, "too high"),
    ],
)
def test_diagnosis(model, fault):
    audit = audit_of(**model)
    assert (audit.verdict, audit.faults) == ("miscalibrated", (fault,))
    assert fault in audit.headline
    assert audit.next_step.startswith("Recalibrate")


def test_a_sound_model_is_left_alone():
    audit = audit_of()
    assert (audit.verdict, audit.findings, audit.rows_needed) == ("calibrated", (), None)
    assert audit.next_step.startswith("Do not recalibrate")


def test_a_real_gap_within_the_tolerance_passes():
    audit = audit_of(300_000, shift=0.05)
    assert (audit.verdict, audit.faults) == ("calibrated", ("too high",))


def test_calibrated_but_no_better_than_the_base_rate():
    audit = audit_of(spread=0.01, base_rate=0.3)
    assert audit.verdict == "calibrated"
    assert "no better than the base rate" in audit.headline
    assert status(audit, 2) == "fail"


@pytest.mark.parametrize("shift", [0, 0.22])
def test_the_rows_asked_for_tend_to_settle_it(shift):
    first = [audit_of(1_000, shift=shift, rng=seed) for seed in range(21)]
    needed = int(np.median([audit.rows_needed for audit in first if audit.rows_needed]))
    again = [audit_of(needed, shift=shift, rng=seed).verdict for seed in range(100, 120)]
    assert again.count("inconclusive") <= 6
    assert needed < 100_000


def test_the_tolerance_follows_a_rare_outcome():
    assert audit_of().tolerance == pytest.approx(0.025, 1e-4)
    for rate in (0.01, 0.99):
        audit = audit_of(base_rate=rate)
        assert audit.tolerance == pytest.approx(min(audit.observed, 1 - audit.observed) / 5)
    assert cal.audit([0] * 50, [0.1] * 50).tolerance > 0


def test_a_small_relative_error_in_a_rare_event_is_no_failing_region():
    assert audit_of(2_000_000, base_rate=0.005, spread=2, shift=0.08).verdict == "calibrated"


def test_a_pooled_pass_does_not_hide_failing_groups():
    side = np.resize(["north", "south"], 40_000)
    model = cal.simulate(40_000)
    chance = model.forecast + np.where(side == "north", 0.4, -0.4) * model.truth * (1 - model.truth)
    y = np.random.default_rng(1).random(40_000) < chance
    audit = cal.audit(y, model.forecast, by={"side": side})
    assert audit.verdict == "calibrated"
    assert "fail in 2 groups" in audit.headline
    faults = {found.where["side"]: found.faults for found in audit.slices}
    assert faults == {"north": ("too low",), "south": ("too high",)}
    assert status(audit, 7) == "fail"


def test_groups_that_only_echo_the_whole_are_not_findings():
    audit = audit_of(shift=0.6, options={"by": np.resize([1, 2, 3], 20_000)})
    assert [found.verdict for found in audit.slices] == ["miscalibrated"] * 3
    assert not [finding for finding in audit.findings if finding.question == 7]


def test_the_worst_slice_is_not_just_the_smallest():
    group = np.repeat(["sound", "shifted", "tiny"], [10_000, 9_995, 5])
    audit = audit_of(shift=0.4 * (group == "shifted"), options={"by": {"g": group}})
    assert audit.slices[0].where == {"g": "shifted"}
    assert {s.n: s.verdict for s in audit.slices}[5] == "inconclusive"


def test_a_drift_is_reported_once_as_a_run():
    week = np.arange(40_000) // 2_000
    audit = audit_of(40_000, shift=0.35 * (week >= 15), options={"time": week})
    assert audit.slices[0].where == {"time": "15 to 19"}
    assert len([finding for finding in audit.findings if finding.question == 8]) == 1


def test_a_measurement_is_cut_into_ranges():
    age = np.random.default_rng(1).uniform(20, 70, 30_000)
    audit = audit_of(30_000, shift=0.6 * (age > 60), options={"by": {"age": age}})
    low, high = map(float, audit.slices[0].where["age"].split(" to "))
    assert (low, high) == pytest.approx((60, 70), abs=0.5)


def test_an_id_column_is_refused():
    with pytest.raises(cal.InputError, match="6,000 different values"):
        audit_of(6_000, options={"by": {"id": [f"c{i}" for i in range(6_000)]}})


@pytest.mark.parametrize("column", [["a", None, "a", np.nan], [1, np.nan, 1, np.nan]])
def test_a_missing_value_is_a_group(column):
    audit = audit_of(4, options={"by": {"g": column}})
    assert {found.where["g"]: found.n for found in audit.slices} == {column[0]: 2, None: 2}


@pytest.mark.parametrize(
    ("every", "labels"),
    [
        ("day", ["2020-12-31", "2021-01-03", "2021-01-04"]),
        ("week", ["2020-W53", "2021-W01"]),
        ("month", ["2020-12", "2021-01"]),
        ("quarter", ["2020-Q4", "2021-Q1"]),
        ("year", ["2020", "2021"]),
        ("decade", ["2020 to 2029"]),
    ],
)
def test_calendar_periods(every, labels):
    dates = ["2020-12-31", datetime.date(2021, 1, 3), "2021-01-03T23:30:00-02:00"]
    audit = audit_of(3, options={"time": dates, "every": every})
    assert sorted(found.where["time"] for found in audit.slices) == labels


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_frames_give_what_arrays_give(frame):
    model = cal.simulate(600)
    when = pd.date_range("2024-01-31 23:00", periods=600, freq="5h", tz="America/New_York")
    region = np.resize(["n", "s"], 600)
    table = pd.DataFrame({"y": model.outcome, "p": model.forecast, "region": region, "when": when})
    named = cal.audit("y", "p", data=frame(table), by=["region"], time="when", every="month")
    utc = when.tz_convert(None).to_numpy()
    plain = cal.audit(model.outcome, model.forecast, by={"region": region}, time=utc, every="month")
    assert [(s.value, s.error) for s in named.slices] == [(s.value, s.error) for s in plain.slices]
    assert named.error == plain.error == cal.calibration_error(model.outcome, model.forecast)


def test_unasked_questions_name_their_option():
    unknown = {q.number: q.answer for q in audit_of(100).questions if q.status == "unknown"}
    options = {1: "--split", 7: "--by", 8: "--time", 9: "--cost", 10: "--cost"}
    assert unknown.keys() == options.keys()
    assert all(options[number] in answer for number, answer in unknown.items())


def test_a_sound_model_can_pass_all_ten():
    rows = np.arange(200_000)
    split = np.where(rows < 1_000, "Train", "Test")
    options = {"by": rows % 2, "time": rows % 3, "split": split, "costs": COSTS}
    audit = audit_of(200_000, options=options)
    assert [question.status for question in audit.questions] == ["pass"] * 10
    assert (audit.n, audit.left_out[0].rows) == (199_000, 1_000)


def test_leaks_fail_the_first_question():
    assert status(audit_of(100, options={"split": ["train"] * 100}), 1) == "fail"
    split, rows = np.resize(["fit", "holdout"], 100), np.arange(100)
    assert status(audit_of(100, options={"split": split, "cluster": rows // 2}), 1) == "fail"
    assert status(audit_of(100, options={"split": split, "cluster": rows}), 1) == "pass"
    assert audit_of(100, options={"split": rows % 4, "evaluate": "3"}).n == 25


def test_costs_by_brute_force():
    y, p = np.array([1, 0, 1, 0, 0]), np.array([0.7, 0.7, 0.69, 0.1, 0.9], np.float32)
    decision = cal.audit(y, p, costs=cal.Costs(fp=7, fn=3)).decision
    assert (decision.threshold, decision.acted) == (0.7, 0.6)
    assert decision.cost.value == pytest.approx((7 + 3 + 7) / 5)
    assert (decision.cost_of_all, decision.cost_of_none) == pytest.approx((21 / 5, 6 / 5))


def test_a_fault_near_the_threshold_is_found():
    model = cal.simulate(100_000)
    chance = model.truth + 0.034 * (np.abs(model.truth - 0.25) < 0.09)
    y = np.random.default_rng(1).random(100_000) < chance
    audit = cal.audit(y, model.forecast, costs=COSTS)
    assert (audit.verdict, status(audit, 10)) == ("calibrated", "fail")
    assert (audit.grade, "threshold" in audit.headline) == ("gap_found", True)


def test_json_gives_the_reason_for_each_null():
    one_class = cal.audit([1, 1], [0.9, 0.7]).to_dict()["scores"]
    assert one_class["brier"] == pytest.approx(0.05)
    assert (one_class["auc"], one_class["auc_reason"]) == (None, "Every outcome is the same.")
    certain = cal.audit([0, 1, 1], [0, 0, 0.5]).to_dict()["scores"]
    assert (certain["log_loss"], certain["certain_misses"]) == (None, 1)
    assert "exactly 0 or 1" in certain["log_loss_reason"]
    assert certain["log_loss_without_them"] == pytest.approx(np.log(2) / 2)


def test_results_repeat_and_survive_a_trip_to_another_process():
    first, second = (cal.audit([0, 1, 1], [0, 0, 0.5]) for _ in range(2))
    assert pickle.loads(pickle.dumps(first)).to_dict() == second.to_dict()


awkward = st.sampled_from([0, 1, 0.5, 0.25, 5e-324, 1e-200, 1e-17, 1 - 1e-16]) | st.floats(0, 1)
small = st.integers(0, 3)
weights = st.sampled_from([1, 2, 1e-9, 1e9])
row = st.tuples(st.booleans(), awkward, weights, st.integers(1, 10**6), small, small, small)
NAMES = "sample_weight", "count", "cluster", "by", "time"


@settings(max_examples=200)
@given(st.lists(row, min_size=1, max_size=30), st.sets(st.sampled_from(NAMES)))
def test_any_small_input_gets_a_coherent_answer(rows, used):
    y, p, *columns = map(np.array, zip(*rows, strict=True))
    options = {name: column for name, column in zip(NAMES, columns, strict=True) if name in used}
    audit = cal.audit(y, p, costs=COSTS, **options)
    for found in (audit, *audit.slices):
        assert 0 <= found.error.low <= found.error.value <= found.error.high <= 1
        assert 0 <= found.pvalue <= 1
    assert all(0 <= test.pvalue <= 1 for test in audit.tests.values())
    for curve in (audit.curve, *audit.curves.values()):
        assert np.isfinite([curve.x, curve.y, curve.low, curve.high]).all()
    assert "nan" not in " ".join([repr(audit), *(question.answer for question in audit.questions)])
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["n"] == audit.n


def test_common_mix_ups_are_named():
    model = cal.simulate(3_000)
    y, p = model.outcome, model.forecast
    assert "run backwards" in cal.audit(y, 1 - p).headline
    assert "predicted labels" in repr(cal.audit(y, p.round()))
    with pytest.raises(cal.InputError, match="gives the outcome away"):
        cal.audit(y, p, by={"label": np.where(y, "churned", "stayed")})


def test_with_clusters_it_asks_for_clusters():
    site = np.arange(2_000) % 12
    audit = audit_of(2_000, options={"cluster": site, "by": {"site": site}})
    assert "12 clusters" in audit.summary
    assert "clusters in all" in audit.next_step
    assert "cannot be judged" in audit.questions[6].answer

"""The monitor's alarms, its memory and its file."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import calibrant as cal
from calibrant.core.result import LeftOut
from calibrant.monitor import monitor as monitor_module

RELEASED = Path(__file__).parent / "monitor_state_1.json"


def feed(monitor, weeks, n=2_000, options=None, **model):
    for week in weeks:
        rows = cal.simulate(n, rng=week, **model)
        monitor.add(rows.outcome, rows.forecast, period=f"2026-W{week}", **options or {})
    return monitor.status()


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        ({"shift": 0.4}, "too high"),
        ({"shift": -0.4}, "too low"),
        ({"confidence": 1.6}, "too confident"),
        ({"confidence": 0.6}, "too timid"),
    ],
)
def test_an_alarm_names_the_fault_its_size_and_its_start(model, fault):
    monitor = cal.Monitor(0.02)
    assert not feed(monitor, range(1, 12)).alarm
    (alarm,) = feed(monitor, range(12, 18), **model).alarms
    assert (alarm.where, alarm.fault, alarm.began) == ({}, fault, "2026-W12")
    assert alarm.gap == pytest.approx(cal.simulate(50_000, **model).true_error, abs=0.015)


def test_a_new_slice_can_alarm_alone():
    monitor, region = cal.Monitor(0.02), np.resize(["a", "b", "c", "d", "e", "f", "g", None], 4_000)
    feed(monitor, range(1, 5))
    shift = 0.5 * np.resize([0, 0, 0, 0, 0, 0, 0, 1], 4_000)
    status = feed(monitor, range(5, 15), 4_000, {"by": {"region": region}}, shift=shift)
    assert [alarm.where for alarm in status.alarms] == [{"region": None}]
    assert "region = (missing)" in status.headline


def test_a_class_can_alarm():
    rng, monitor = np.random.default_rng(0), cal.Monitor(0.02)
    p = rng.dirichlet([3, 3, 3], 20_000)
    y = (rng.random((20_000, 1)) > (p + np.array([0.06, -0.06, 0])).cumsum(axis=1)[:, :2]).sum(
        axis=1
    )
    status = monitor.update(np.array(["x", "y", "z"])[y], p, period=1, classes=["x", "y", "z"])
    faults = {alarm.label: alarm.fault for alarm in status.alarms if alarm.where}
    assert faults == {"forecast of class = x": "too low", "forecast of class = y": "too high"}


def test_retries_row_order_and_arrival_order_change_nothing(tmp_path):
    once, messy = cal.Monitor(0), cal.Monitor(0)
    expected = feed(once, range(1, 12), shift=0.1).to_dict()
    assert feed(messy, [10, 3, 3, *range(11, 0, -1), 11], shift=0.1).to_dict() == expected
    before = once.save(tmp_path / "state.json").read_bytes()
    rows = cal.simulate(2_000, rng=5, shift=0.1)
    once.add(rows.outcome[::-1], rows.forecast[::-1], period="2026-W5")
    assert once.save(tmp_path / "state.json").read_bytes() == before


@pytest.mark.parametrize(
    "labels", [["Jan", "Feb"], ["31/01/2026", "01/02/2026"], ["-1", "0.25", "0.5"]]
)
def test_labels_keep_their_true_order(labels):
    monitor = cal.Monitor()
    for label in labels:
        status = monitor.update([0, 1], [0.4, 0.6], period=label)
    assert list(status.periods) == labels


def test_a_corrected_period_replaces_the_old_one():
    monitor = cal.Monitor(0.02)
    assert feed(monitor, [1], shift=1).alarm
    status = feed(monitor, [1])
    assert (status.alarm, status.n) == (False, 2_000)


def test_an_alarm_stays_until_acknowledged_and_history_is_kept():
    monitor = cal.Monitor(0.02)
    feed(monitor, [1], shift=1)
    assert feed(monitor, range(2, 30)).alarm
    assert not monitor.acknowledge("fixed the feed").alarm
    status = feed(monitor, [1, 30], shift=0)
    assert (status.alarm, status.watched_from, len(status.periods)) == (False, "2026-W30", 30)
    (ended,) = status.watches
    assert (ended.last_period, ended.reason) == ("2026-W29", "fixed the feed")
    assert "too high" in ended.alarms[0]
    assert feed(monitor, [31], shift=1).alarm
    with pytest.warns(UserWarning, match="500 further cases are left out"):
        feed(monitor, [29], 2_500)


def test_missing_labels_leave_a_period_open_unless_the_gap_survives_them():
    rows, monitor = cal.simulate(20_000), cal.Monitor(0.02)
    early = rows.outcome | (np.arange(20_000) % 2 == 0)
    status = monitor.update(
        np.where(early, rows.outcome, np.nan), rows.forecast, period=1, labelled=early
    )
    assert (status.alarm, status.inconclusive, status.n) == (False, ("1",), early.sum())
    rows = cal.simulate(20_000, shift=1)
    assert monitor.update(
        rows.outcome, rows.forecast, period=2, labelled=np.arange(20_000) > 999
    ).alarm


def test_a_pending_period_shows_drift_and_is_judged_when_labels_come():
    monitor, rows = cal.Monitor(), cal.simulate(5_000, base_rate=0.2)
    feed(monitor, [1])
    status = monitor.update(None, rows.forecast, period="2026-W2")
    assert status.pending == {"2026-W2": 5_000}
    assert "label-shift assumption" in str(status.drift)
    monitor.update(rows.outcome, rows.forecast, period="2026-W2")
    assert monitor.update(None, rows.forecast, period="2026-W2").pending == {}


def test_the_default_tolerance_follows_the_rate_and_is_not_stored(tmp_path):
    path = tmp_path / "state.json"
    with cal.Monitor.open(path) as monitor:
        status = feed(monitor, [1], 50_000, base_rate=0.01)
        assert monitor.tolerance == status.tolerance == pytest.approx(0.002, rel=0.15)
    assert json.loads(path.read_text())["tolerance"] is None
    monitor = cal.Monitor.load(path)
    monitor.acknowledge()
    assert "The tolerance is 2.5 points" in str(feed(monitor, [2]))


def test_realised_cost():
    monitor = cal.Monitor(costs=cal.Costs(fp=1, fn=2, tp=-1))
    status = monitor.update([1, 0, 1, 0], [0.1, 0.25, 0.9, 0.2], period=1)
    assert status.tracks[0].cost.tolist() == [(2 + 1 - 1) / 4]


def test_the_state_holds_no_rows_and_loads_whole(tmp_path):
    sizes = []
    for n in (1_000, 100_000):
        monitor = cal.Monitor(0.01)
        status = feed(monitor, range(1, 4), n, {"by": np.arange(n) % 3}, shift=0.3)
        sizes.append(monitor.save(tmp_path / "state.json").stat().st_size)
        assert cal.Monitor.load(tmp_path / "state.json").status().to_dict() == status.to_dict()
    assert sizes[1] < 1.5 * sizes[0]


def test_a_reason_and_a_span_of_any_type_load_as_text(tmp_path):
    monitor = cal.Monitor(0)
    monitor.add([0, 1], [0.2, 0.7], period=1, span=(1, 2.5), by={"g": ["\ud83d", "a"]})
    monitor.acknowledge(404)
    loaded = cal.Monitor.load(monitor.save(tmp_path / "state.json"))
    assert loaded.status().watches[0].reason == "404"
    assert loaded.history.periods["1"].span == ("1", "2.5")


def test_a_state_of_format_1_opens():
    status = cal.Monitor.load(RELEASED).status()
    assert (status.periods, status.pending) == (("2026-W1", "2026-W2"), {"2026-W3": 2_000})
    assert (status.tolerance, status.watches[0].reason) == (0.02, "new policy")
    assert [(a.label, a.fault) for a in status.alarms][:1] == [("overall", "too high")]
    assert [track.where for track in status.tracks] == [{}, {"g": "a"}, {"g": None}]


def test_a_state_of_format_1_keeps_its_evidence_and_takes_new_periods(tmp_path):
    path = tmp_path / "state.json"
    path.write_bytes(RELEASED.read_bytes())
    with cal.Monitor.open(path) as monitor:
        # As release 0.2.0 gives them.
        assert [a.log_evidence for a in monitor.status().alarms] == pytest.approx(
            [65.678439, 40.024969, 17.254161]
        )
        monitor.add([1, 0], [0.999] * 2, period="2026-W3", count=[980, 20], by={"g": ["b"] * 2})
    status = cal.Monitor.load(path).status()
    assert json.loads(path.read_text())["format_version"] == 2
    assert (status.tolerance, status.is_tolerance_stated, status.pending) == (0.02, True, {})
    assert {a.label for a in status.alarms} == {"overall", "g = a", "g = (missing)"}
    assert status.periods == ("2026-W1", "2026-W2", "2026-W3")


def test_a_state_of_format_2_opens(tmp_path):
    path = RELEASED.with_name("monitor_state_2.json")
    monitor = cal.Monitor.load(path)
    (alarm,) = monitor.status().alarms
    assert (alarm.tail, alarm.predicted) == ((0.995, 1), pytest.approx(0.999))
    assert alarm.observed == pytest.approx(0.985)
    assert json.loads(monitor.save(tmp_path / "again.json").read_text()) == json.loads(
        path.read_text()
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"format_version":1', '"format_version":3'), "newer release"),
        (lambda text: text.replace('"slices":[0,1,2]', '"slices":[0,1,9]'), r"\[0\].slices has"),
        (lambda text: text.replace('"watch":1', '"watch":2'), r"damaged: state.periods\[1\]"),
        (lambda text: text.replace("2000.0", '"2000"'), "summaries must hold finite numbers"),
        (lambda text: text.replace("2000.0", "0"), "a sum that no rows could give"),
        (lambda text: text.replace('["g","a"]', '["g"]'), r"slices\[1\] must be a list of 2"),
        (lambda text: text.replace('"watches"', '"more":1,"watches"'), "newer release.*'more'"),
        (lambda text: text.replace("2000.0", "NaN"), "damaged"),
        (lambda text: text.replace('"span"', '"tails":"AAAA","span"'), r"\[0\].tails needs"),
        (lambda text: text.replace('"span"', '"tails":"é","span"'), r"\[0\].tails needs"),
        (lambda text: text.replace('"span"', f'"tails":"{"/" * 384}","span"', 1), "no rows could"),
        (lambda _: "[1, 2]", "not a monitor's state"),
    ],
)
def test_a_bad_state_is_refused_and_left_alone(tmp_path, spoil, message):
    path, text = tmp_path / "state.json", spoil(RELEASED.read_text())
    path.write_text(text)
    with pytest.raises(cal.InputError, match=message), cal.Monitor.open(path):
        pass
    assert path.read_text() == text


def test_too_many_slices_are_refused_and_change_nothing():
    monitor = cal.Monitor()
    with pytest.raises(cal.InputError, match="at most 2,000 slices"):
        feed(monitor, [1], 3_000, {"by": np.arange(3_000)})
    assert not monitor.status().periods


WRITER = """
import sys, calibrant as cal
path, name, count = sys.argv[1:]
{prelude}
for week in range(int(count)):
    with cal.Monitor.open(path) as monitor:
        monitor.add([0, 1], [0.3, 0.6], period=f"{{name}}-{{week}}")
"""


def writer(path, name, count, prelude=""):
    command = [sys.executable, "-c", WRITER.format(prelude=prelude), str(path), name, str(count)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def finish(process):
    error = process.communicate(timeout=120)[1]
    return process.returncode, error


def test_two_runs_at_once_lose_nothing(tmp_path):
    runs = [writer(tmp_path / "state.json", name, 40) for name in "12"]
    assert [finish(run) for run in runs] == [(0, "")] * 2
    assert len(cal.Monitor.load(tmp_path / "state.json").status().periods) == 80


def test_a_held_lock_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor_module, "_LOCK_SECONDS", 0)
    path = tmp_path / "state.json"
    with cal.Monitor.open(path), pytest.raises(cal.InputError, match="Another run"):
        cal.Monitor.open(path).__enter__()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("moment", ["json.dumps", "os.fsync", "os.replace"])
def test_a_kill_leaves_the_state_whole_and_unlocked(tmp_path, moment):
    path = tmp_path / "state.json"
    path.write_bytes(RELEASED.read_bytes())
    prelude = f"import json, os; cal.Monitor; {moment} = lambda *a, **k: os.kill(os.getpid(), 9)"
    assert finish(writer(path, "x", 1, prelude))[0] == -signal.SIGKILL
    assert path.read_bytes() == RELEASED.read_bytes()
    with cal.Monitor.open(path) as monitor:
        assert monitor.status().alarm


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits")
def test_a_full_disk_leaves_the_state_whole(tmp_path):
    path = tmp_path / "state.json"
    path.write_bytes(RELEASED.read_bytes())
    # A limit on file size makes the write fail part of the way, as a full disk does.
    prelude = "import resource; cal.Monitor; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))"
    assert "Cannot write" in finish(writer(path, "x", 1, prelude))[1]
    assert json.loads(path.read_text()) == json.loads(RELEASED.read_text())
    assert not list(tmp_path.glob("*.tmp"))


def test_a_printed_status_says_what_was_left_out():
    status = cal.Monitor().update([0, 1], [0.2, 0.7], period=1)
    told = repr(replace(status, left_out=(LeftOut(3, "with no time"),), notes=("A note.",)))
    assert told.endswith("Left out: 3 rows with no time.\nA note.")


def test_named_columns_need_a_named_event():
    y, frame = ["churn", "stay"] * 50, {"stay": [0.2, 0.7] * 50, "churn": [0.8, 0.3] * 50}
    with pytest.raises(cal.InputError, match="unclear which"):
        cal.Monitor().update(y, frame, period=1)
    status = cal.Monitor().update(y, frame, period=1, positive="churn")
    assert status.tracks[0].predicted[0] == pytest.approx(0.55)

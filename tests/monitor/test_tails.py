"""The tolerance tightens toward 0 and 1, in each slice by its own rate."""

import numpy as np
import pytest

import calibrant as cal
from calibrant.monitor.summary import mean_forecast
from calibrant.views.charts.monitor import slices_chart, timeline_chart


def judged(*cells, tolerance=None, by=None):
    """Each cell is a forecast, its exact event rate and its number of cases."""
    p, rate, n = np.transpose(cells)
    count = np.append(n * rate, n * (1 - rate)).round()
    y, groups = np.repeat([1, 0], len(p)), by and {"g": by * 2}
    return cal.Monitor(tolerance).update(y, np.tile(p, 2), count=count, by=groups, period=1)


@pytest.mark.parametrize(
    ("said", "happened", "words"),
    [
        (0.005, 0.04, "0.5% or less were too low"),
        (0.05, 0.11, "0.5% to 5% were too low"),
        (0.95, 0.89, "95% to 99.5% were too high"),
        (0.995, 0.96, "99.5% or more were too high"),
        (1, 0.99, "99.5% or more were too high"),
    ],
)
@pytest.mark.parametrize("tolerance", [None, 0.02])
def test_an_alarm_names_the_tail_with_its_own_figures(said, happened, words, tolerance):
    cells = (np.float32(said), happened, 3e4), (0.3, 0.3, 5e4), (0.7, 0.7, 5e4)
    (alarm,) = (status := judged(*cells, tolerance=tolerance)).alarms
    assert words in str(alarm)
    assert (alarm.predicted, alarm.observed) == pytest.approx((said, happened))
    assert status.tail_tracks[0].observed == pytest.approx([happened])
    assert alarm.forecasts in " ".join(timeline_chart(status)["title"]["text"])


@pytest.mark.parametrize(
    ("tolerance", "share", "times"), [(None, 0.25, 2), (None, 0.01, 3), (0.01, 0.25, 3)]
)
@pytest.mark.parametrize("excess", [0.98, 1.05])
def test_a_tail_is_allowed_its_multiple_of_tau(tolerance, share, times, excess):
    # The mean forecast is a half.
    tau = (0.05 if tolerance is None else tolerance / 0.5) * np.sqrt(0.02 * 0.98)
    rest = (0.5 - 0.02 * share) / (1 - share)
    cells = (0.02, 0.02 + excess * times * tau, 1e9 * share), (rest, rest, 1e9 * (1 - share))
    assert judged(*cells, tolerance=tolerance).alarm == (excess > 1)


@pytest.mark.parametrize(("said", "fault"), [(0.04, "too high"), (0.96, "too low")])
def test_a_lack_of_rare_outcomes_counts_from_a_tails_second_period(said, fault):
    monitor, rows = cal.Monitor(), ([round(said), 1, 0], [said, 0.5, 0.5])
    first, second = (monitor.update(*rows, count=[5_000] * 3, period=i) for i in (1, 2))
    assert not first.alarm
    assert [(alarm.fault, bool(alarm.tail)) for alarm in second.alarms] == [(fault, True)]


def test_a_group_has_its_own_tolerance_unless_one_is_stated():
    cells = (0.04, 0.04, 3e5), (0.004, 0.007, 3e5)
    status = judged(*cells, by=["a", "b"])
    assert [alarm.label for alarm in status.alarms if alarm.where] == ["g = b"]
    assert status.tolerance == pytest.approx(0.0235 / 5)
    assert not judged(*cells, by=["a", "b"], tolerance=status.tolerance).alarm


def test_a_tail_inside_one_slice():
    cells = (0.999, 0.98, 5e3), (0.5, 0.5, 1e4), (0.999, 0.999, 2e5), (0.5, 0.5, 2e5)
    status = judged(*cells, by=["a", "a", "b", "b"])
    assert [(alarm.label, alarm.tail) for alarm in status.alarms] == [("g = a", (0.995, 1))]
    assert "Only forecasts of 99.5%" in str(slices_chart(status)["concat"][0]["title"])


def test_a_fault_of_all_the_forecasts_is_not_put_down_to_a_tail():
    rows = cal.simulate(50_000, confidence=1.6)
    (alarm,) = cal.Monitor().update(rows.outcome, rows.forecast, period=1).alarms
    assert (alarm.fault, alarm.tail) == ("too confident", None)


def test_missing_labels_neither_move_the_tolerance_nor_raise_a_tail():
    rows, monitor = cal.simulate(50_000, base_rate=0.02), cal.Monitor()
    status = monitor.update(rows.outcome, rows.forecast, period=1, labelled=rows.outcome)
    assert not status.alarm
    assert mean_forecast(monitor.history.periods["1"].summaries) == pytest.approx(
        [rows.forecast.mean()]
    )

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

import calibrant as cal
from calibrant.audits.slicing.groupings import group_by_time
from calibrant.data.times import as_times, cut_times


@pytest.mark.parametrize(
    "column",
    [
        *([text, None] for text in ("2023-10-01", "01Oct2023", "2023Q4", "Oct-23")),
        *([text, "NA"] for text in ("20231001T0000", "2023-10-01T02+02:00", "2023-W39-7")),
        np.array(["1 October 2023", ""]),
        [date(2023, 10, 1), None],
        [datetime(2023, 10, 1, tzinfo=UTC), None],
        [pd.Period("2024Q3", "Q-MAR"), None],
        pd.Series([pd.Period("2023-10"), None]),
        pd.Series([pd.Period("2023-10"), None], dtype="category"),
        pd.PeriodIndex(["2023Q4", None], freq="Q"),
    ],
    ids=str,
)
def test_dates_in_python_are_read_as_in_files(column):
    assert as_times(column, "time", 2).astype("M8[us]").tolist() == [datetime(2023, 10, 1), None]


def test_whole_numbers_are_dates_only_if_all_spell_one():
    assert as_times([20231001], "time", 1).tolist() == [datetime(2023, 10, 1)]
    for numbers in ([202310, 202340], [1999, 2000], ["1999", "2000.5"], [202310.0, 202311.0]):
        assert as_times(numbers, "time", 2).tolist() == list(map(float, numbers))


@pytest.mark.parametrize(
    ("text", "message"), [("03/04/2024", "'%d/%m/%Y' or '%m/%d/%Y'"), ("soon", "not a date")]
)
def test_bad_dates_in_python(text, message):
    with pytest.raises(cal.InputError, match=message):
        as_times([text], "time", 1)


@pytest.mark.parametrize(("number", "form"), [(45_200.0, "excel"), (1.7e12, "%s")])
def test_numbers_cut_by_the_calendar_get_the_cure(number, form):
    with pytest.raises(cal.InputError, match=f"--date-format {form}"):
        cut_times("time", np.array([number]), "month")


def test_periods_of_serial_dates_carry_the_cure():
    assert "--date-format excel" in group_by_time("t", np.array([45_200.0]), None).note
    assert group_by_time("t", np.array([2020.0]), None).note is None


@pytest.mark.parametrize(
    "labels", [["2023-01", "2023-02"], ["2023-Q1", "2023-Q3"], ["2023-01-01", "2023-01-02"]]
)
def test_periods_are_no_finer_than_they_were_written(labels):
    assert group_by_time("t", as_times(labels, "t", 2), None).values == labels


@pytest.mark.parametrize("step", [1, 3])
def test_a_series_of_months_with_short_years_is_read(step):
    months = pd.date_range("2021-07", periods=9, freq=f"{step}MS")
    assert (as_times(months.strftime("%b-%y"), "time", 9) == months.to_numpy()).all()

import shlex
from datetime import datetime

import pandas as pd
import pytest

from calibrant.sources.columns.expressions import select
from calibrant.sources.columns.values import to_times
from calibrant.sources.table import open_table


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["85%", "30.1 %", "0,5%", "1"], [0.85, 0.301, 0.005, 1]),
        (["0,5", "1,234"], [0.5, 1.234]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1 234,5", "1'000"], [1234.5, 1000]),
        (["-2", "1,5E-3", "+.5"], [-2, 0.0015, 0.5]),
        (["1.234", "2"], [1.234, 2]),
    ],
)
def test_numbers(read, with_column, cells, numbers):
    rows = read(with_column(*cells), forecasts=("x",), scale="score")
    assert rows.forecasts["x"].tolist() == numbers


@pytest.mark.parametrize("cell", ["1,2,3", "1 2", "12 kg", "%", "1.2.3", ","])
def test_not_numbers(refusal, with_column, cell):
    assert f"not a number in 1 row: {cell!r} (line 3)" in refusal(with_column(1, cell), weight="x")


@pytest.mark.parametrize("content", ['prob,y,n\n0.5,1,"1,000"\n', "prob;y;n\n0,5;1;1.000\n"])
def test_an_ambiguous_number_is_refused_with_cures_that_work(read, refusal, content):
    problem, cure = refusal(content, count="n").split("\n")
    assert "ambiguous" in problem
    cures = [word.rstrip(".") for word in shlex.split(cure) if word.startswith("CAST")]
    assert [read(content, count=sql).count.item() for sql in cures] == [1000, 1]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "20240131", "31/01/2024", "1/31/2024", "31.01.2024"),
        *("1/31/24", "31 Jan 2024", "31-JAN-24", "January 31st, 2024", "Wed, 31 January 2024"),
        *("2024-01-31T00:00:00Z", "2024-01-31 05:30:00.000+05:30", "2024-01-30 19:00 -0500"),
        *("1/31/2024 12:00 AM", "2024-01-31 00:00:00 UTC", "1/30/2024 11:00:00 pm -01"),
    ],
)
def test_dates(read, with_column, cell):
    assert read(with_column(cell, "NA"), time="x").time.tolist() == [datetime(2024, 1, 31), None]


def test_one_row_settles_the_order_for_all(read, with_column):
    assert read(with_column("01/02/2024", "13/02/2024"), time="x").time[0] == datetime(2024, 2, 1)


@pytest.mark.parametrize("clock", ["", " 14:05", " 2:05:09 PM"])
def test_ambiguous_dates_are_refused_with_cures_that_work(read, refusal, with_column, clock):
    content = with_column("01/02/2024" + clock)
    problem, cure = refusal(content, time="x").split("\n")
    assert f"'01/02/2024{clock}' (line 2)" in problem
    forms = [word for word in shlex.split(cure) if word.startswith("%")]
    assert [read(content, time="x", date_format=f).time.item().month for f in forms] == [2, 1]


def test_bad_dates(refusal, with_column):
    assert "'2024-02-30' (line 3)" in refusal(with_column("2024-02-01", "2024-02-30"), time="x")
    assert "%Q" in refusal(with_column("2024-02-01"), time="x", date_format="%Q")


def test_seasons_stay_numbers(read, with_column):
    assert read(with_column(1999, 2000), time="x").time.tolist() == [1999, 2000]


@pytest.mark.parametrize(
    ("cells", "groups"),
    [
        (["1", " 2 ", "NA", ""], [1, 2, None, None]),
        (["1", "1.0", "2,5"], [1.0, 1.0, 2.5]),
        (["9007199254740993", "9007199254740992"], [9007199254740993, 9007199254740992]),
        (["EU ", "NA", "None", "", "NULL"], ["EU", "NA", "None", None, None]),
        (["NA"], ["NA"]),
    ],
)
def test_groups(read, with_column, cells, groups):
    assert read(with_column(*cells), by=("x",)).by["x"].to_list() == groups


@pytest.mark.parametrize(
    "ids", [["007", "7"], ["1" * 25, "1" * 24 + "2"], ["1.1", "1.10"], ["12E3", "12000"]]
)
def test_ids_are_not_merged(read, with_column, ids):
    assert read(with_column(*ids), cluster=("x",)).cluster["x"].to_list() == ids


def test_a_typeset_minus_sign(read, with_column):
    content = with_column("\N{MINUS SIGN}2").encode("utf-8-sig")
    assert read(content, forecasts=("x",), scale="logit").forecasts["x"].tolist() == [-2]


@pytest.mark.parametrize(
    ("cell", "form"),
    [
        *((cell, None) for cell in ("01Oct2018", "01OCT18", "01OCT2018:00:00:00", "Oct-18")),
        *((cell, None) for cell in ("Oct 2018", "October 2018", "2018-Oct", "Oct '18", "10/2018")),
        *((cell, None) for cell in ("2018Q4", "2018-Q4", "Q4 2018", "4Q2018", "2018M10")),
        *((cell, None) for cell in ("2018-W40", "2018W40", "2018-10-01/2018-10-07")),
        *(("1538352000" + zeros, "%s") for zeros in ("", ".0", "000", "000000", "000000000")),
        ("201810", "%Y%m"),
        ("43374", "excel"),
    ],
)
def test_periods_and_counts_of_time(read, with_column, cell, form):
    rows = read(with_column(cell, "NA"), time="x", date_format=form)
    assert rows.time.tolist() == [datetime(2018, 10, 1), None]


@pytest.mark.parametrize(
    ("cells", "form", "cure"),
    [
        (["45200", "45201"], "%s", "--date-format excel"),
        (["20240131"], "%s", "--date-format %Y%m%d"),
        (["1700000000"], "excel", "not a date"),
        (["1" + "0" * 25], "%s", "not a date"),
        (["01/02/24"], "%d/%m/%Y", "not a date"),
        (["Oct 23"], None, "not a date"),
        (["Oct-01", "Oct-02", "Oct-03", "Oct-04"], None, "--date-format %b-%y"),
        (["Oct-30", "Oct-31", "Nov-01"], None, "--date-format %b-%y"),
        (["Dec-21", "Dec-22"], None, "--date-format %b-%y"),
        (["Oct-01", "Nov-01"], None, "--date-format %b-%y"),
    ],
)
def test_a_wrong_year_is_refused(refusal, with_column, cells, form, cure):
    assert cure in refusal(with_column(*cells), time="x", date_format=form)


def test_pandas_periods_in_parquet_are_their_starts():
    units = ["M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "W-SAT", "W-MON", "D", "h", "min"]
    frame = pd.DataFrame(
        {unit: pd.period_range("2023-10-04", periods=2, freq=unit) for unit in units}
    )
    frame.to_parquet("periods.parquet")
    table = open_table(["periods.parquet"])
    for unit in units:
        assert to_times(select(table, "--time", unit)).to_list() == list(frame[unit].dt.start_time)

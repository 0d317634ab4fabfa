import gzip
import io
import os
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from calibrant.core.result import LeftOut
from calibrant.sources.files import limits

ARRAYS = {"forecasts": ("p.npy",), "outcome": "y.npy"}


def parquet(**columns):
    data = io.BytesIO()
    pl.DataFrame(columns).write_parquet(data)
    return data.getvalue()


def workbook(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return data.getvalue()


def test_parquet_is_told_by_content_and_keeps_float32(read):
    rows = read(parquet(prob=np.float32([0.3, np.nan]), y=[True, False]))
    assert rows.forecasts["prob"].dtype == np.float32
    assert rows.forecasts["prob"].tolist() == [np.float32(0.3)]
    assert rows.left_out == (LeftOut(1, "with no forecast"),)


def test_parquet_times_are_converted_to_utc(read):
    times = pl.Series([datetime(2024, 1, 1, 9)]).dt.replace_time_zone("Asia/Tokyo")
    rows = read(parquet(prob=[0.5], y=[1], t=times), time="t", where="t < '2024-01-01 01:00'")
    assert rows.time.tolist() == [datetime(2024, 1, 1)]


def test_a_name_is_never_a_pattern(read):
    rows = read(parquet(**{"^p.*$": [0.5], "*": [1]}), forecasts=("^p.*$",), outcome="*")
    assert rows.forecasts["^p.*$"].tolist() == [0.5]


def test_json_lines_with_late_types_nan_and_nesting(read):
    early = '{"prob": 1, "y": true}\n' * 21_000
    late = '\n{"prob": NaN, "y": 0}\n{"y": 0, "prob": 0.7, "user": {"id": 12345678901234567890}}\n'
    rows = read(early + late, cluster=("user.id",))
    assert rows.forecasts["prob"][-1] == 0.7
    assert rows.outcome[-2:].tolist() == [True, False]
    assert rows.cluster["user.id"][-2:].to_list() == [None, "12345678901234567890"]
    assert rows.left_out == (LeftOut(1, "with no forecast"),)


@pytest.mark.parametrize("line", ['{"prob": 0.5,', "[1]", '{"y": 1, "y": 0}', '{"a":' * 9999])
def test_a_broken_json_line_is_named(refusal, line):
    assert refusal('{"prob": 0.5, "y": 1}\n\n' + line).startswith("Line 3 of data.csv")


def test_workbook_keeps_digits_ids_and_dates(read):
    rows = [["Title"], [], ["prob", "y", "id", "day"], [1.5e-12, True, "007", datetime(2024, 2, 1)]]
    found = read(workbook(Notes=[["About"]], Data=rows), cluster=("id",), time="day")
    assert found.forecasts["prob"].tolist() == [1.5e-12]
    assert found.cluster["id"].to_list() == ["007"]
    assert found.time.tolist() == [datetime(2024, 2, 1)]
    assert "Read sheet 'Data' of data.csv." in found.notices


def test_workbook_rows_are_numbered_as_in_excel(refusal):
    assert "'high' (row 5)" in refusal(workbook(Data=[[], ["prob", "y"], [0, 1], [], ["high", 1]]))


def test_an_empty_workbook_among_others_adds_nothing(read, refusal):
    for name, rows in {"a": [], "b": [["prob", "y"]], "c": [["prob", "y"], [0.1, 1]]}.items():
        Path(f"{name}.xlsx").write_bytes(workbook(Data=rows))
    assert read(files=("*.xlsx",)).forecasts["prob"].tolist() == [0.1]
    assert "no rows under a header" in refusal(workbook(Data=[[0.1, 1]]))


def test_several_sheets_need_a_choice(read, refusal):
    book = workbook(Train=[["prob", "y"], [0.1, 1]], Test=[["prob", "y"], [0.2, 1]])
    assert "--sheet Train" in refusal(book)
    assert "Did you mean 'Test'?" in refusal(book, sheet="tests")
    assert read(book, sheet="test").forecasts["prob"].tolist() == [0.2]


def test_arrays_need_no_file(read):
    np.save("p.npy", np.array([[0.25, 0.75], [np.nan, 0.5]], dtype=">f4"))
    np.save("y.npy", [[1], [0]])
    rows = read(**ARRAYS)
    assert rows.forecasts["p.npy"].dtype == np.float32
    assert rows.forecasts["p.npy"].tolist() == [0.75]
    assert rows.outcome.tolist() == [True]


def test_an_array_lines_up_with_a_file(read):
    np.save("p.npy", [0.1, 0.2])
    rows = read("y,n\n0,1\n1,2\n", forecasts=("p.npy",), where="n = 2")
    assert rows.forecasts["p.npy"].tolist() == [0.2]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}, {}]), "holds Python objects"),
        (np.zeros(3), "3 rows in p.npy, 2 rows in y.npy"),
        (np.zeros((2, 2, 2)), "shape (2, 2, 2)"),
        (np.zeros((2, 3)), "has 3 classes"),
        (np.array([0.5, 7]), "7 (index 1)"),
    ],
)
def test_bad_arrays(refusal, array, message):
    np.save("p.npy", array)
    np.save("y.npy", [0, 1])
    assert message in refusal(**ARRAYS)


def test_files_are_joined_by_name(read):
    Path("a.csv").write_text("prob,y\n0.1,no\n")
    Path("b.pq").write_bytes(parquet(Y=["Yes"], extra=[1], PROB=np.float32([0.3])))
    rows = read(files=("[ab].*",))
    assert rows.forecasts["prob"].tolist() == [0.1, 0.3]
    assert rows.outcome.tolist() == [False, True]


def test_errors_name_the_file_among_several(refusal):
    Path("a.csv").write_text("prob,y,n\n0.1,0,1\n")
    Path("b.csv").write_text("y,prob\n1,0.5\n0,7\n")
    assert "(line 3 of b.csv)" in refusal(files=("*.csv",))
    assert "b.csv has no column 'n'" in refusal(files=("*.csv",), where="n = 1")
    assert "named twice" in refusal(files=("*.csv", "./a.csv"))


def test_standard_input(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(parquet(prob=[0.5], y=[1]))))
    assert read(files=("-",)).outcome.tolist() == [True]


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="needs /dev/fd")
def test_a_pipe(read):
    out, into = os.pipe()
    os.write(into, b"prob,y\n0.5,1\n")
    os.close(into)
    assert read(files=(f"/dev/fd/{out}",)).outcome.tolist() == [True]
    os.close(out)


@pytest.mark.parametrize(
    ("files", "message"), [((), "Name a file"), (("x.csv",), "no file x.csv"), ((".",), "folder")]
)
def test_nothing_to_read(refusal, files, message):
    assert message in refusal(files=files)


@pytest.mark.parametrize(
    "whole",
    [parquet(prob=[0.5]), workbook(Data=[[1]]), gzip.compress(b"prob,y\n"), bytes(range(256))],
    ids=["parquet", "xlsx", "gzip", "binary"],
)
def test_a_damaged_file_is_named(refusal, whole):
    assert "data.csv" in refusal(whole[:-12])


def test_the_size_limit_applies_after_decompression(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    assert "which is the limit" in refusal(gzip.compress(b"0.5,1\n" * 1000))


def test_json_lines_in_a_markdown_fence_are_refused_as_json(refusal):
    assert "JSON" in refusal('```json\n{"p": 0.2, "y": 0}\n{"p": 0.7, "y": 1}\n```\n')

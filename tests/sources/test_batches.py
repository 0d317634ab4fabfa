"""A batch is read as the whole would be, whatever the other batches hold."""

import gzip
import io
import json
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main
from calibrant.policy import steps
from calibrant.sources.columns.expressions import select
from calibrant.sources.columns.groups import to_hashes
from calibrant.sources.columns.values import to_numbers, to_times
from calibrant.sources.files import batches
from calibrant.sources.stream import read_tables
from calibrant.sources.table import open_table
from tests.policy.policies import policy_of


@pytest.fixture(autouse=True)
def _a_row_a_batch(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 1)


def write(name, *cells):
    Path(name).write_text("p\tx\n" + "".join(f"0.5\t{cell}\n" for cell in cells))
    return name


def whole(files, text, convert):
    return convert(select(open_table(files), "--by", text)).to_list()


def streamed(files, text, convert):
    columns = (select(table, "--by", text) for table in read_tables(files, rows=1))
    return [value for column in columns for value in convert(column)]


def as_computed(column):
    return column.values


both_ways = pytest.mark.parametrize("values_of", [whole, streamed])


@both_ways
@pytest.mark.parametrize(
    ("cells", "text", "convert", "first"),
    [
        (["01/02/2024", "13/02/2024"], "x", to_times, datetime(2024, 2, 1)),
        (["01/02/2024", "02/13/2024"], "x", to_times, datetime(2024, 1, 2)),
        (["01/02/2024 a", "13/02/2024 b"], "left(x, 10)", to_times, datetime(2024, 2, 1)),
        (["01/02/2024", "13/02/2024"], "month(x)", as_computed, 2),
        (["20230101", "20231201"], "x", to_times, datetime(2023, 1, 1)),
        (["20230101", "20235201"], "x", to_times, 20230101),
        (["1,234", "0,5"], "x", to_numbers, 1.234),
        (["1,234", "0.5"], "x", to_numbers, 1234),
        (["1.234", "1.234,5"], "x", to_numbers, 1234),
        (["1.234", "1.5"], "x", to_numbers, 1.234),
        (["007", "A12"], "coalesce(x, 'none')", as_computed, "007"),
        (["NA", "EU"], "x IS NULL", as_computed, False),
        (["NA", "7"], "x IS NULL", as_computed, True),
        (["", "EU"], "coalesce(x, 'none')", as_computed, "none"),
        (["unknown", "7"], "x = 7", as_computed, False),
    ],
)
def test_a_later_row_settles_the_first(values_of, cells, text, convert, first):
    assert values_of([write("a.tsv", *cells)], text, convert)[0] == first


@both_ways
@pytest.mark.parametrize(
    ("convert", "first", "second", "expected"),
    [
        (to_times, ["13/04/2024", "03/04/2024"], ["03/04/2024", "03/13/2024"], [4, 4, 3, 3]),
        (to_numbers, ["0,5", "1,234"], ["1,234", "0.5"], [0.5, 1.234, 1234, 0.5]),
    ],
)
def test_each_file_settles_its_own(values_of, convert, first, second, expected):
    files = [write("a.tsv", *first), write("b.tsv", *second)]
    assert [getattr(x, "month", x) for x in values_of(files, "x", convert)] == expected
    write("b.tsv", second[0])
    with pytest.raises(cal.InputError, match=r"ambiguous .*line 2 of b\.tsv"):
        values_of(files, "x", convert)


@both_ways
def test_one_file_has_one_order_of_day_and_month(values_of):
    with pytest.raises(cal.InputError, match=r"not a date .*'01/13/2024' \(line 4\)"):
        values_of([write("a.tsv", "13/01/2024", "14/01/2024", "01/13/2024")], "x", to_times)


@pytest.mark.parametrize(("last", "clusters"), [("EU", 2), ("7", 3), ("007", 2), ("NA", 1)])
def test_na_is_a_cluster_among_names(last, clusters):
    files = [write("a.tsv", "NA", "NA"), write("b.tsv", last)]
    assert len(set(streamed(files, "x", to_hashes))) == clusters


def test_a_leading_zero_makes_another_cluster():
    assert len(set(streamed([write("a.tsv", "7", "007", "7")], "x", to_hashes))) == 2


@both_ways
def test_a_key_may_first_occur_on_a_late_line(values_of):
    Path("a.jsonl").write_text('{}\n{"p": 1}\n\n{"x": 2, "p": 0}\n{"p": 1}\n')
    assert values_of(["a.jsonl"], "x", to_numbers) == [None, None, 2, None]


@both_ways
def test_lines_are_counted_across_batches(values_of):
    Path("a.csv").write_text('p,x\n0.5,1\n\n,\n"two\nlines",2\n0.5,high\n')
    with pytest.raises(cal.InputError, match=r"'high' \(line 7\)"):
        values_of(["a.csv"], "x", to_numbers)


def test_rows_that_where_excludes_settle_nothing(capsys):
    rows = [f"0.{1 + n % 9},{n % 2},{n % 3},1" for n in range(12)]
    Path("a.csv").write_text("\n".join(["p,y,x,ok", *rows, "0.5,1,total,0"]))
    options = ["--where", "ok = 1", "--by", "coalesce(x, 0)", "--stream"]
    assert main(["audit", "a.csv", *options]) == 0
    assert "excluded by --where" in capsys.readouterr().out


def test_apply_looks_ahead_in_a_gzipped_pipe(monkeypatch):
    content = gzip.compress(b"p\n1,000\n0,500\n".replace(b"\n", b";a\n"))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    policy_of(steps.Line(0.5), columns="p").save("policy.json")
    assert main(["apply", "policy.json", "-", "-o", "out.jsonl"]) == 0
    lines = Path("out.jsonl").read_text().splitlines()
    assert [json.loads(line)["calibrated"] for line in lines] == [0.5, 0.25]


def test_early_unix_times_take_the_unit_of_the_others():
    days = pl.Series([datetime(1970, 1, 5), datetime(1950, 1, 1), datetime(2020, 1, 1)])
    files = [write("a.tsv", *days.dt.epoch("ms"))]
    tables = read_tables(files, rows=1, date_format="%s")
    assert [to_times(select(table, "--time", "x")).item() for table in tables] == days.to_list()

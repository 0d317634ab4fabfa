"""Names, column types, sizes and dialects."""

import sqlite3

import numpy as np
import pytest
import sqlglot

import calibrant as cal
from calibrant.cli import main
from calibrant.policy import steps
from calibrant.policy.export import extras
from tests.policy import engines
from tests.policy.policies import BY_HAND, CLASSES, policy_of, ramp, stairs

HALF = policy_of(steps.Line(0.5))
NAMES = ["a'b", 'a"b', "a`b", "my score", "select", "1 - p", "x); DROP TABLE t; --", "größe"]


def test_names_stay_names(database):
    dialect, run = database
    each = ", ".join(HALF.to_sql(name, dialect) for name in NAMES)
    found = run(f"SELECT id, {each} FROM t", {name: [i / 8] for i, name in enumerate(NAMES)})
    assert found.tolist() == [[i / 16 for i in range(8)]]


def test_sqlite_does_not_take_a_misspelt_column_for_zero():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        engines.run_sqlite(f"SELECT id, {HALF.to_sql('typo', 'sqlite')} FROM t", {"p": [0.5]})


@pytest.mark.parametrize(
    ("kind", "values"),
    [("REAL", [0.125, 0.75]), ("INTEGER", [0, 1]), ("DECIMAL(4, 3)", [0.1, 0.7])],
)
def test_other_column_types(database, kind, values):
    dialect, run = database
    for policy in (BY_HAND["spline"], policy_of(stairs([0.1, 0.7], [0, 0.5, 1]))):
        found = run(f"SELECT id, {policy.to_sql('p', dialect)} FROM t", {"p": values}, kind)
        np.testing.assert_allclose(found[:, 0], policy.transform(values), rtol=0, atol=1e-9)


def test_the_policys_own_column_may_be_an_expression(database):
    dialect, run = database
    sql = cal.Policy(HALF.calibrator, columns='"per cent" / 100').to_sql(dialect=dialect)
    assert run(f"SELECT id, {sql} FROM t", {"per cent": [50]}, "INTEGER").item() == 0.25


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake"])
def test_the_other_dialects_parse(dialect):
    for name in NAMES:
        columns = sqlglot.parse_one(HALF.to_sql(name, dialect), dialect).find_all(
            sqlglot.exp.Column
        )
        assert {column.name for column in columns} == {name}
    sqlglot.parse_one(BY_HAND["spline of scores"].to_sql("p", dialect), dialect)
    query = BY_HAND["stack"].to_sql_query(NAMES[1:4], dialect, table="shop.t", keep=["id"])
    names = sqlglot.parse_one(query, dialect).named_selects
    assert names == ["id", "calibrated_home", "calibrated_a'b", "calibrated_3"]


def test_a_spline_takes_its_logarithms_once():
    sql = BY_HAND["spline"].to_sql("p")
    assert sql.count("LN(") == 2
    assert len(sql) < 20_000


def test_too_much_sql_is_refused():
    with pytest.raises(cal.InputError, match=r"limit is 300,000.*to_sql_query"):
        policy_of(*[ramp([0, 0.5, 1], [0, 1, 0])] * 30).to_sql("p")
    wide = policy_of(steps.Normalise(), classes=tuple(range(101)))
    with pytest.raises(cal.InputError, match=r"limited to 100 classes.*ONNX"):
        wide.to_sql_query([f"p{i}" for i in range(101)], table="t")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HALF.to_sql(), "Name the column"),
        (lambda: HALF.to_sql(""), "not empty"),
        (lambda: HALF.to_sql("p", "oracle"), "dialect must be one of duckdb"),
        (lambda: HALF.to_sql("p", label=1), "Drop label"),
        (lambda: HALF.to_sql_query("p", table="t", keep="calibrated"), "two columns called"),
        (lambda: BY_HAND["masked"].to_sql("p"), "each of 3 classes"),
        (lambda: BY_HAND["masked"].to_sql(["a", "b", "c"]), "label must be one of 'home'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(cal.InputError, match=message):
        call()


def test_a_missing_extra_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(cal.InputError, match=r"calibrant\[sql\]"):
        HALF.to_sql("p")
    with pytest.raises(cal.InputError, match=r"calibrant\[onnx\]"):
        HALF.to_onnx(tmp_path / "model.onnx")


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cal.Policy(HALF.calibrator, columns="my score").save("two.json")
    policy_of(steps.Normalise(), classes=CLASSES).save("many.json")

    def run(line, code=0):
        assert main(["export", *line.split()]) == code
        return capsys.readouterr()

    assert run("two.json --to sql --dialect spark").out == HALF.to_sql("my score", "spark") + "\n"
    run("two.json --to sql --prob p -o p.sql")
    assert (tmp_path / "p.sql").read_text() == HALF.to_sql("p") + "\n"
    query = run("many.json --to sql --prob a,b,c --table t --keep id").out
    assert engines.run_duckdb(query, {"a": [0.5], "b": [0.5], "c": [0]}).tolist() == [[0.5, 0.5, 0]]
    run("two.json --to onnx -o model.onnx")
    assert engines.run_onnx("model.onnx", [0.5]).tolist() == [0.25]
    assert "-o model.onnx" in run("two.json --to onnx", 2).err
    assert "probability scale" in run("two.json --to sql --logit z", 2).err
    assert "is an input" in run("two.json --to sql -o two.json", 2).err
    assert "Name it with --prob" in run("many.json --to sql", 2).err

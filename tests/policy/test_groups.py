"""Corrections for groups, wherever a policy goes."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import polars as pl
import pytest
import sqlglot
from scipy.special import expit, logit

import calibrant as cal
from calibrant.cli import main
from calibrant.policy.groups import Cut
from calibrant.policy.steps import Chain
from calibrant.sources.files import batches
from tests.policy.engines import run_onnx
from tests.policy.test_parity import assert_agree

LABELS = ["a'b", "=1+1", "c\\", '\\"; --', "é%", "007", "7", "N/A", "v1.0", None]
SEEN = {"my name": LABELS, "store": [0, 1, 10, None], "size": [*np.arange(30) / 7, None]}
NEW = {"my name": ["new", "7.0", "a'c", ""], "store": [2, 100], "size": [-1e9, 1e9, np.nan]}


def rows(values, n, rng):
    generator = np.random.default_rng(rng)
    places = {name: generator.integers(0, len(values[name]), n) for name in values}
    by = {name: [values[name][i] for i in places[name]] for name in values}
    return generator.normal(0, 1.5, n), places, by


@cache
def case(scale="probability"):
    """Give a policy with every kind of correction, new rows, and what they must become."""
    z, places, by = rows(SEEN, 20_000, 0)
    name, store, size = places.values()
    truth = z * (0.5 + store / 3) + np.sin(name) + size / 20 - 1 + 2 * (name == store) * (size > 14)
    y = np.random.default_rng(1).random(len(z)) < expit(truth)
    convert = expit if scale == "probability" else np.asarray
    policy = cal.Policy(cal.GroupCalibrator(scale=scale).fit(convert(z), y, by=by), columns="p")
    z, _, by = rows({name: SEEN[name] + NEW[name] for name in SEEN}, 500, 2)
    p = convert(np.r_[-np.inf, np.inf, z[2:]])
    return policy, p.tolist(), by, policy.transform(p, by=by)


def test_the_case_has_intersections_and_saves_exactly(tmp_path):
    policy, p, by, expected = case()
    assert {len(each.cuts) for each in policy.calibrator.groups.corrections} >= {1, 3}
    assert (cal.load(policy.save(tmp_path / "p.json")).transform(p, by=by) == expected).all()


@pytest.mark.parametrize(
    ("scale", "store"),
    [("probability", "INTEGER"), ("logit", "DOUBLE PRECISION"), ("score", "DECIMAL(9, 3)")],
)
def test_sql(database, scale, store):
    (dialect, run), (policy, p, by, expected) = database, case(scale)
    for query in (
        f"SELECT id, {policy.to_sql(dialect=dialect)} FROM t",
        policy.to_sql_query(dialect=dialect, table="t", keep="id"),
    ):
        assert_agree(run(query, by | {"p": p}, {"my name": "TEXT", "store": store}), expected)


def test_sql_reads_booleans_and_expressions(database):
    (dialect, run), model = database, cal.simulate(4_000)
    flag = np.arange(4_000) % 2 == 0
    y, p = model.outcome | flag & (model.forecast > 0.2), [0.3, 0.3]
    for name in ("flag", "x > 0"):
        policy = cal.Policy(cal.GroupCalibrator().fit(model.forecast, y, by={name: flag}))
        columns = {"p": p, "flag": [True, False], "x": [1, 0]}
        found = run(f"SELECT id, {policy.to_sql('p', dialect)} FROM t", columns, {"flag": "BOOL"})
        assert_agree(found, policy.transform(p, by=[True, False]))


def test_a_straightened_curve_is_for_known_groups_only(database, tmp_path):
    (dialect, run), model, side = database, cal.simulate(8_000), np.arange(8_000) % 2
    shifted = expit(logit(model.forecast) + 3 * side - 1.5)
    policy = cal.Policy(cal.GroupCalibrator().fit(shifted, model.outcome, by=side))
    assert policy.calibrator.groups.straightened
    p, by = [0, 0.3, 1] * 4, [0] * 3 + [1] * 3 + [2] * 3 + [None] * 3
    expected = policy.transform(p, by=by)
    query = policy.to_sql_query("p", dialect, table="t", keep="id")
    assert_agree(run(query, {"p": p, "by": by}), expected)
    assert_agree(run_onnx(policy.to_onnx(tmp_path / "model.onnx"), p, by_by=by), expected)


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake"])
def test_labels_stay_text_in_the_other_dialects(dialect):
    tree = sqlglot.parse_one(case()[0].to_sql(dialect=dialect), read=dialect)
    assert {literal.this for literal in tree.find_all(sqlglot.exp.Literal)} >= set(LABELS[:-1])


@pytest.mark.parametrize("scale", ["probability", "logit", "score"])
def test_onnx(scale, tmp_path):
    policy, p, by, expected = case(scale)
    path = policy.to_onnx(tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    by = by | {"my name": [label or "" for label in by["my name"]]}
    assert_agree(run_onnx(path, p, **{f"by_{name}": by[name] for name in by}), expected)


@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
def test_apply_reads_every_batch_alike(source, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 150)
    policy, p, by, expected = case()
    table = pl.DataFrame(by | {"p": [None, *p[1:]]}, strict=False)
    (table.write_csv if source == "in.csv" else table.write_parquet)(source)
    assert main(["apply", str(policy.save("p.json")), source, "-o", "out.npy"]) == 0
    assert_agree(np.load("out.npy"), np.r_[np.nan, expected[1:]])
    assert "store has a value that the fit never saw" in capsys.readouterr().err


def test_unsound_groups():
    fitted = case()[0].calibrator
    fix, first = fitted.groups, fitted.groups.corrections[0]
    for message, change in {
        "different names": {"columns": ()},
        "a known column": {"cuts": (Cut("other", ("a",)),)},
        "different labels": {"cuts": (Cut("store", ("1", "1.0")),)},
        "known cells": {"corrections": (replace(first, cuts=(99,)),)},
        "in order": {"corrections": (replace(first, cells=first.cells[::-1]),)},
        "a level and a slope": {"corrections": (replace(first, levels=np.zeros(99)),)},
    }.items():
        with pytest.raises(cal.InputError, match=message):
            cal.Policy(replace(fitted, groups=replace(fix, **change)))
    with pytest.raises(cal.InputError, match="a bounded logit"):
        cal.Policy(replace(fitted, chain=Chain()))


# The labels of a fit, then other spellings of them, then values that it never saw.
SPELLINGS = {
    "text": (
        ["New York", "caf\xe9", "a\u2009b\xa0c", "02", "2026-01-31", True],
        ["New\xa0York", "cafe\u0301", "a\u2009b\xa0c", "2", "2026-01-31 00:00:00", "true\xa0"],
        ["002", "cafe", ""],
    ),
    "times": (
        ["2026-01-31 08:30:00", "2026-02-01", "2026-02-02"],
        ["2026-01-31T08:30:00.000000Z", "2026-02-01 00:00:00+00:00", "2026-02-02\r\n"],
        ["2026-01-31"],
    ),
    "numbers": ([0, 7, 10, 100], ["00", "007", "10.0", "0100"], ["", "70", "nan"]),
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_exports_know_other_spellings(kind, database, tmp_path):
    (dialect, run), (labels, others, unseen) = database, SPELLINGS[kind]
    group = np.arange(6_000) % len(labels)
    model = cal.simulate(6_000, shift=group / 2 - 1)
    by = {"g": np.array(labels, object)[group]}
    policy = cal.Policy(cal.GroupCalibrator().fit(model.forecast, model.outcome, by=by))
    given, p = others + unseen, [0.4] * len(others + unseen)
    expected = policy.transform(p, by=np.array(labels + ["new"] * len(unseen), object))
    assert len(set(expected)) == len(labels) + 1
    found = run(f"SELECT id, {policy.to_sql('p', dialect)} FROM t", {"p": p, "g": given}, "TEXT")
    assert_agree(found, policy.transform(p, by=given))
    assert (policy.transform(p, by=given) == expected)[: len(others)].all()
    if kind == "text":
        path = policy.to_onnx(tmp_path / "model.onnx")
        assert_agree(run_onnx(path, p, by_g=given), policy.transform(p, by=given))


def test_saved_spellings_of_one_group_keep_their_own_corrections(database):
    (dialect, run), model, side = database, cal.simulate(2_000), np.arange(2_000) % 2
    fitted = cal.GroupCalibrator().fit(model.forecast, model.outcome & side, by=side).fitted_
    labels = ["a b", "a\xa0b"]
    policy = cal.Policy(
        replace(fitted, groups=replace(fitted.groups, cuts=(Cut("by", tuple(labels)),)))
    )
    expected = fitted.transform([0.4, 0.4], [0, 1])
    assert (policy.transform([0.4, 0.4], by=labels) == expected).all()
    query = f"SELECT id, {policy.to_sql('p', dialect)} FROM t"
    assert_agree(run(query, {"p": [0.4, 0.4], "by": labels}, {"by": "TEXT"}), expected)

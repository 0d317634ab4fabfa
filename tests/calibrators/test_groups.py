"""The fix for each group."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, logit, xlogy

import calibrant as cal
from calibrant.cli import main

GRID = np.linspace(0, 1, 101)


def draw(n, columns, fault=lambda by, z: z, centre=0, rng=0):
    """Give forecasts, outcomes, groups and the truth, whose logit is `fault(by, z)`."""
    generator = np.random.default_rng(rng)
    by = {name: generator.integers(0, size, n) for name, size in columns.items()}
    z = generator.normal(centre, 1.5, n)
    truth = expit(fault(by, z))
    return expit(z), generator.random(n) < truth, by, truth


def regret(truth, p):
    """Sum the log loss that is lost against the truth."""
    return (xlogy(truth, truth / p) + xlogy(1 - truth, (1 - truth) / (1 - p))).sum()


def regrets(p, y, by, truth, **options):
    pooled = cal.AutoCalibrator().fit_transform(p, y, **options)
    grouped = cal.GroupCalibrator().fit_transform(p, y, by=by, **options)
    return regret(truth, pooled), regret(truth, grouped)


def opposite(n=20_000, rng=0):
    """Two groups err in opposite ways, so that together they are calibrated."""
    generator = np.random.default_rng(rng)
    p, side = generator.uniform(0.05, 0.95, n), generator.integers(0, 2, n)
    truth = p + (2 * side - 1) * 0.6 * p * (1 - p)
    return p, generator.random(n) < truth, side


def test_it_mends_opposite_errors_where_one_temperature_cannot():
    (p, y, side), (new, truth, new_side) = opposite(), opposite(60_000, rng=1)
    assert cal.audit(truth, new).verdict == "calibrated"
    cooled = cal.TemperatureCalibrator().fit(p, y).transform(new)
    mended = cal.GroupCalibrator().fit(p, y, by=side).transform(new, by=new_side)
    for rows in (new_side == 0, new_side == 1):
        assert cal.audit(truth[rows], cooled[rows]).verdict == "miscalibrated"
        assert cal.audit(truth[rows], mended[rows]).verdict == "calibrated"


def test_groups_far_apart_do_not_inherit_the_bend_that_they_give_the_whole():
    model, side = cal.simulate(20_000), np.arange(20_000) % 2
    p = expit(logit(model.forecast) + 3 * side - 1.5)
    fix = cal.GroupCalibrator().fit(p, model.outcome, by=side)
    assert np.abs(fix.transform(p, by=side) - model.truth).mean() < 0.01
    pooled = cal.AutoCalibrator().fit(p, model.outcome).transform(GRID)
    assert (fix.transform(GRID, by=["new"] * 101) == pooled).all()


FAULTS = {
    "slope": ({"a": 2}, lambda by, z: z * np.where(by["a"], 0.6, 1.5)),
    "cell": (dict.fromkeys("abcde", 3), lambda by, z: z + 0.6 * (by["a"] * by["b"] == 4)),
    "range": ({"a": 10**6}, lambda by, z: z + by["a"] / 10**6),
    "many stores": ({"a": 300}, lambda by, z: z + np.sin(by["a"] ** 2)),
    "one store": ({"a": 100}, lambda by, z: z + 3 * (by["a"] == 7)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_it_removes_most_of_a_fault(name):
    pooled, grouped = regrets(*draw(20_000, *FAULTS[name]))
    assert grouped < pooled / 3


@pytest.mark.parametrize(("n", "centre"), [(100, 0), (3_000, 0), (10_000, -6)])
def test_irrelevant_groups_do_nearly_no_harm(n, centre):
    runs = [regrets(*draw(n, {"a": 2, "b": 10, "c": 40}, centre=centre, rng=i)) for i in range(20)]
    # Half a unit is what one needless coefficient costs.
    assert np.diff(runs).mean() < 0.5


def test_clusters_count_once():
    rows = np.arange(500).repeat(20)
    p, y, by, truth = draw(500, {"a": 20})
    copies = p[rows], y[rows], by["a"][rows], truth[rows]
    assert np.diff(regrets(*copies, cluster=rows)) < np.diff(regrets(*copies)) / 20


def test_a_few_heavy_rows_are_not_taken_for_many():
    def harm(rng):
        p, y, by, truth = draw(5_000, {"a": 50}, rng=rng)
        return np.diff(regrets(p, y, by, truth, sample_weight=np.where(by["a"] < 2, 30.5, 1)))

    assert np.mean([harm(rng) for rng in range(10)]) < 1


def test_counts_equal_repeated_rows_in_any_order():
    p, y, by, _ = draw(4_000, {"a": 3, "b": 1_000}, lambda by, z: z + by["a"] + by["b"] / 700)
    by, weight = pl.DataFrame(by), np.arange(4_000) % 3
    rows = np.arange(4_000).repeat(weight)[::-1].copy()
    weighted = cal.GroupCalibrator().fit(p, y, count=weight, by=by).transform(p, by=by)
    repeated = cal.GroupCalibrator().fit(p[rows], y[rows], by=by[rows]).transform(p, by=by)
    assert weighted == pytest.approx(repeated, abs=1e-7)


def test_each_group_rises_even_if_it_ranks_backwards():
    p, y, by, _ = draw(5_000, {"a": 4}, lambda by, z: np.where(by["a"], z, -z))
    fix = cal.GroupCalibrator().fit(p, y, by=by)
    assert all(np.diff(fix.transform(GRID, by=[a] * 101)).min() > 0 for a in range(4))


def test_labels_match_however_they_arrive_and_unseen_ones_fall_back():
    p, y, side = opposite()
    fix = cal.GroupCalibrator().fit(p, y, by=np.where(side, 1.0, np.nan))
    pooled = cal.AutoCalibrator().fit(p, y).transform([0.5])[0]
    one, missing, unseen = (
        {fix.transform([0.5], by=[label])[0] for label in labels}
        for labels in ([1, 1.0, "1", "01", "1.0", True], [None, np.nan, pd.NA, ""], [2, "a"])
    )
    assert (len(one), len(missing), unseen) == (1, 1, {pooled})
    assert missing.pop() + 0.1 < pooled < one.pop() - 0.1


def test_refusals():
    p, y, side = opposite(200)
    fix = cal.GroupCalibrator().fit(p, y, by={"region": side})
    many = cal.simulate_classes(200, 3)
    for message, call in {
        "needs each row's region": lambda: fix.transform(p),
        "lacks 'region'": lambda: fix.transform(p, by={"device": side}),
        "has 3 rows": lambda: fix.transform(p, by=[0, 1, 0]),
        "different indexes": lambda: fix.transform(pd.Series(p), by=pd.Series(side)[::-1]),
        "needs the groups": lambda: fix.fit(p, y),
        "looks like an id": lambda: fix.fit(p, y, by=[f"u{i}" for i in range(200)]),
        "200 different values": lambda: fix.fit(p, y, by=np.arange(200)),
        "needs two classes": lambda: fix.fit(many.forecast, many.outcome, by=side),
        "on top of the default": lambda: cal.fit(y, p, by=side, method="platt"),
        "Name them with --by": lambda: cal.fit(y, p, method="group"),
        "must be a triple": lambda: cal.fit(y, p, by=side, test=(y, p)),
    }.items():
        with pytest.raises(cal.InputError, match=message):
            call()


def test_a_fit_sees_the_gain_that_a_clean_whole_hides():
    (p, y, side), (new, truth, new_side) = opposite(60_000), opposite(60_000, rng=1)
    fit = cal.fit(y, p, by={"side": side}, test=(truth, new, new_side))
    assert (fit.trial.before.verdict, fit.conclusion) == ("calibrated", "helps")
    assert [candidate.method for candidate in fit.candidates][:3] == ["none", "group", "auto"]
    assert {group.where: group.net_move > 0 for group in fit.groups} == {
        "side = 0": False,
        "side = 1": True,
    }


def test_the_commands_carry_the_groups(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rng in (("old.csv", 0), ("new.csv", 1)):
        p, y, side = opposite(6_000, rng)
        table = {"p": p, "y": y, "weight": np.where(side, "</script><b>", "a'b")}
        pl.DataFrame(table).write_csv(name)
    fit = "fit old.csv --prob p --outcome y --by weight --test new.csv -o p.json --report f.html"
    assert main(fit.split()) == 0
    assert "</script><b>" not in (tmp_path / "f.html").read_text(encoding="utf-8")
    assert main(["audit", "new.csv", "--outcome", "y", "--policy", "p.json", "--json", "a"]) == 0
    slices = json.loads((tmp_path / "a").read_text())["slices"]
    assert [found["verdict"] == "miscalibrated" for found in slices] == [False, False]
    assert cal.audit("y", "p", data=table, policy=cal.load("p.json")).n == 6_000


@pytest.mark.parametrize(("name", "is_pooled"), [("age", True), ("store", False), ("x", False)])
def test_only_a_measurement_shares_corrections_with_its_neighbours(name, is_pooled):
    p, y, by, _ = draw(8_000, {name: 200}, lambda by, z: z + 2 * (by[name] < 50))
    seen = by[name] != 20
    fix = cal.GroupCalibrator().fit(p[seen], y[seen], by={name: by[name][seen]})
    between, unknown = fix.transform([0.5, 0.5], by=[20, "new"])
    assert (between != unknown) == is_pooled


def test_counts_say_how_common_a_value_is_however_the_rows_are_weighted():
    model, store = cal.simulate(200), np.arange(200).astype(str)
    weight = np.where(np.arange(200), 1, 1_000)
    rows = model.forecast, model.outcome, weight
    assert cal.GroupCalibrator().fit(*rows, by=store, count=np.full(200, 3)).fitted_.by == ("by",)
    with pytest.raises(cal.InputError, match="200 different values in 200 rows"):
        cal.GroupCalibrator().fit(*rows, by=store)

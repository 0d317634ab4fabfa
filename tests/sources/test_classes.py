"""Classes on the command line."""

import json

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main

MODEL = cal.simulate_classes(500, 3)
Y, P = MODEL.outcome, MODEL.forecast


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = {"result": np.array(["Home", "DRAW", "away"])[Y], "code": np.array(list("HDA"))[Y]}
    for k, name in enumerate(["home", "draw", "away"]):
        table |= {name: P[:, k], f"prob_{name}": P[:, k], f"{name}_won": (k == Y).astype(int)}
    table |= {"number": Y, "other": 1 - P[:, 0], "side": np.where(Y, "other", "home")}
    table |= {"none": P[:, 1], "harm": np.array(["home", "None", "away"])[Y]}
    pl.DataFrame(table).write_csv("cup.csv")
    for name, array in {"z": np.log(P), "y": Y, "y1": Y + 1, "hot": np.eye(3)[Y]}.items():
        np.save(f"{name}.npy", array)

    def run(line):
        return main(["audit", *line.split()]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "line",
    [
        "cup.csv --prob home,draw,away --outcome result",
        "cup.csv --prob prob_away,prob_home,prob_draw --outcome result",
        "cup.csv --prob home,draw,away --outcome code --classes H,D,A",
        "cup.csv --prob home,draw,away --outcome home_won,draw_won,away_won",
        "cup.csv --prob home,draw,away --outcome away_won,home_won,draw_won",
        "cup.csv --prob home,none,away --outcome harm",
        "cup.csv --logit z.npy --outcome result --classes home,draw,away",
        "--logit z.npy --outcome y.npy",
        "--logit z.npy --outcome hot.npy",
        "--logit z.npy --outcome y1.npy",
        "cup.csv --prob home,draw,away --outcome number",
        "--logit z.npy --outcome y1.npy --classes 1,2,3",
    ],
)
def test_ways_to_name_classes(run, line):
    code, out, _ = run(f"{line} --json -")
    assert code == 0
    assert json.loads(out)["scores"]["brier"] == pytest.approx(cal.brier_score(Y, P))


@pytest.mark.parametrize(
    "options",
    [
        "--prob other,home --outcome home_won",
        "--prob other,home --outcome side",
        "--prob home,other --outcome side",
        "--prob other,home --outcome result --positive home",
    ],
)
def test_two_columns_are_one_event(run, options):
    _, out, err = run(f"cup.csv {options} --json -")
    assert json.loads(out)["scores"]["brier"] == pytest.approx(cal.brier_score(Y == 0, P[:, 0]))
    assert "the event is that of" in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cup.csv --prob home,draw,away --outcome code", "--classes LABEL_OF_home,"),
        ("cup.csv --prob away,draw,home --outcome number", "--classes"),
        ("cup.csv --prob home,other --outcome code", "--positive"),
        ("cup.csv --prob home,draw,away --outcome code --classes H,D", "each of 3 columns"),
        ("cup.csv --prob home,draw,away --outcome code --classes H,D,X", "not one of --classes"),
        ("cup.csv --prob home,draw --outcome home_won", "calibrant compare"),
        ("cup.csv --prob home,draw,away --outcome home_won,draw_won", "Exactly one class"),
        ("cup.csv --prob home,draw,away --outcome home_won,draw_won,1=1", "Exactly one class"),
        ("cup.csv --prob home,draw,away --outcome result --cost fp=1,fn=2", "one event"),
        ("cup.csv --prob home,draw,away --outcome result --positive home", "--positive names"),
        ("cup.csv --prob home --outcome home_won --classes a,b", "use --positive"),
        ("cup.csv --logit z.npy,home --outcome result", "Name it alone"),
    ],
)
def test_refusals(run, line, message):
    code, _, err = run(line)
    assert code == 2
    assert message in err


def test_a_failing_class_fails_the_check(run):
    model = cal.simulate_classes(40_000, 40, bias=np.eye(40)[7] * 0.7)
    np.save("p.npy", model.forecast)
    np.save("y.npy", model.outcome)
    code, out, _ = run("--prob p.npy --outcome y.npy --check")
    assert (code, out.split()[0]) == (1, "MISCALIBRATED")
    assert "Classes, worst first (8 of 40)" in out

import json
import shlex

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main

MODEL = cal.simulate(1_000)
Y, P, LOAN = MODEL.outcome, MODEL.forecast.round(1), 2.0 + np.arange(1_000) % 7


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = {"prob": P, "outcome": Y, "loan": LOAN, "id": range(1_000)}
    pl.DataFrame(columns).write_csv("a.csv")


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        ("--cost fp=1,fn=0,tp=-3", {"costs": cal.Costs(fp=1, fn=0, tp=-3)}),
        ("--cost FP=1,fn=3,review=0.2", {"costs": cal.Costs(fp=1, fn=3, review=0.2)}),
        ("--cost 'fp=least(loan, 4),fn=loan'", {"costs": cal.Costs(fp=LOAN.clip(0, 4), fn=LOAN)}),
        ("--cost '0,1;3,0'", {"costs": cal.Costs(fp=1, fn=3)}),
        ("--capacity 7% --id id", {"capacity": 0.07, "ids": np.arange(1_000)}),
        ("--min-accuracy 0.7", {"min_accuracy": 0.7}),
        ("--odds loan --kelly 50%", {"odds": LOAN, "kelly": 0.5}),
    ],
)
def test_commands_agree_with_the_library(typed, options, capsys):
    expected = cal.decide(Y, P, **options)
    assert main(shlex.split(f"decide a.csv {typed} -o policy.json --json -")) == 0
    decided = json.loads(capsys.readouterr().out)
    assert (decided["headline"], decided["summary"]) == (expected.headline, expected.summary)
    assert type(cal.load("policy.json").rule) is type(expected.rule)
    assert main(shlex.split(f"audit a.csv {typed} --json -")) == 0
    assert json.loads(capsys.readouterr().out)["decision"] == decided["check"]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("", "--capacity 2%"),
        ("--capacity 2", "must be a share"),
        ("--cost fp=1", "Cannot read --cost"),
        ("--cost fp=1,fn=lone", "loan"),
        ("--cost fp=1,fn=2 --actions a,b", "cost matrix"),
        ("--capacity 2% -o page.html", "--report"),
        ("--capacity 2% -o a.csv", "is an input"),
    ],
)
def test_bad_commands(typed, message, capsys):
    assert main(shlex.split(f"decide a.csv {typed}")) == 2
    assert message in capsys.readouterr().err

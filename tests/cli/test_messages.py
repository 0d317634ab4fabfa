"""The command line forgives a percentage, and words its errors in options."""

import json
from pathlib import Path

import pytest

from calibrant.cli import main
from tests.fuzzing import TABLE, run


@pytest.fixture(autouse=True)
def _rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("rows.csv")


@pytest.mark.parametrize(
    "command",
    ["audit", "compare --prob p,p/2", "monitor --time t", "decide --cost fp=1,fn=3", "fit"],
)
def test_a_tolerance_may_be_a_percentage(command):
    name, *options = command.split()
    as_percentage, as_fraction = (
        json.loads(run(name, "rows.csv", *options, "--json", "-", "--tolerance", share))
        for share in ("7%", "0.07")
    )
    assert as_percentage == as_fraction


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by g t", "commas and no spaces: --by g,t"),
        ("--by g, t --bins 5", "commas and no spaces: --by g,t\n"),
        ("--by g other.csv", "There is no file other.csv. Check"),
        ("--tolerance 2", "Error: --tolerance must"),
        ("--bins 0", "Error: --bins must"),
        ("--count w*1e17", "use --weight."),
        ("--min-accuracy 9% --cost fp=1,fn=1", "--cost and --min-accuracy were given"),
        ("--split g", "Name it with --evaluate.\n"),
    ],
)
def test_errors_name_options(options, message, capsys):
    assert main(["audit", "rows.csv", *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_tolerance_that_is_no_number(capsys):
    assert main(["compare", "rows.csv", "--tolerance", "much"]) == 2
    assert "such as 2% or 0.02" in capsys.readouterr().err


def test_a_column_named_like_a_parameter_keeps_its_name(capsys):
    Path("rows.csv").write_text("p,y,sample_weight\n0.5,1,1\n0.5,0,x\n")
    assert main(["audit", "rows.csv", "--weight", "sample_weight"]) == 2
    assert "sample_weight != 'x'" in capsys.readouterr().err

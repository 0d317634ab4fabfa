"""The command line, from arguments to output and exit code."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main
from calibrant.cli.lab import read_predictions
from calibrant.cli.options import Columns


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        code = main([word for part in arguments for word in part.split()])
        return code, *capsys.readouterr()

    return run


def save(n=2_000, columns=None, **model):
    found = cal.simulate(n, **model)
    pl.DataFrame({"p": found.forecast, "y": found.outcome, **(columns or {})}).write_csv("a.csv")
    return found


def test_json_is_the_librarys_result(run):
    rows = np.arange(2_000)
    model = save(columns={"g": rows % 2, "t": rows % 5, "w": rows % 3, "c": rows // 4})
    options = "--by g --time t --weight w --cluster c --cost fp=1,fn=3 --tolerance 0.05 --bins 7"
    code, out, _ = run("audit a.csv --prob p --outcome y --json -", options)
    expected = cal.audit(
        "y",
        "p",
        data={"y": model.outcome, "p": model.forecast, "g": rows % 2, "t": rows % 5},
        by="g",
        time="t",
        sample_weight=rows % 3,
        cluster=rows // 4,
        costs=cal.Costs(fp=1, fn=3),
        tolerance=0.05,
        n_bins=7,
    )
    assert (code, json.loads(out)) == (0, expected.to_dict())


def test_rows_left_out_are_counted_in_every_output(run):
    Path("a.csv").write_text("p,y\n0.2,0\nNA,1\n0.7,1\n0.4,\n0.9,1\n")
    code, out, err = run("audit a.csv --where p!=0.9 -o r.html --json r.json")
    assert (code, "Using 'p'" in err) == (0, True)
    assert "2 rows excluded by --where; 1 row with no outcome" in out
    assert "with no outcome" in Path("r.html").read_text(encoding="utf-8")
    assert [gap["rows"] for gap in json.loads(Path("r.json").read_text())["left_out"]] == [2, 1]


@pytest.mark.parametrize(
    ("model", "expected"), [({"n": 20_000}, 0), ({"shift": 1}, 1), ({"n": 200}, 3)]
)
def test_check_sets_the_exit_code(run, model, expected):
    save(**model)
    assert run("audit a.csv")[0] == 0
    assert run("audit a.csv --check")[0] == expected


def test_check_fails_on_a_slice_alone(run):
    group = np.arange(60_000) < 3_000
    save(60_000, {"g": group}, shift=0.6 * group)
    code, out, _ = run("audit a.csv --by g --check")
    assert (code, out.split()[0]) == (1, "MISCALIBRATED")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("audit absent.csv", "no file absent.csv"),
        ("audit a.csv --prob q", "'p', 'y'"),
        ("audit a.csv --prob p --logit p", "only one of"),
        ("audit a.csv --cost 1,3", "--cost fp=1,fn=3"),
        ("audit a.csv --cost fp=1,fn=3,fn=4", "--cost fp=1,fn=3"),
        ("audit a.csv --cost fp=-1,fn=3", "a mistake would pay"),
        ("audit a.csv --tolerance 2", "between 0 and 1"),
        ("audit a.csv --tolerance some", "--tolerance"),
        ("audit a.csv --prb p", "--prb"),
        ("audit a.csv --json a.csv", "will not be overwritten"),
        ("audit *.csv --json ./a.csv", "will not be overwritten"),
        ("audit a.csv -o r.txt", ".html"),
        ("audit a.csv -o r.html --json absent/r.json", "folder that exists"),
        ("audit a.csv -o r.html --json r.html", "same file"),
        ("audit a.csv --score p --check", "only its AUC"),
        ("compare a.csv --prob p", "at least two"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(run, arguments, message):
    save(20)
    before = Path("a.csv").read_bytes()
    code, out, err = run(arguments)
    assert (code, out) == (2, "")
    assert message in err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_logits_in_arrays(run):
    model = cal.simulate(500)
    np.save("z.npy", np.log(model.forecast / (1 - model.forecast)))
    np.save("y.npy", model.outcome)
    found = json.loads(run("audit --logit z.npy --outcome y.npy --json -")[1])
    assert found["scores"]["brier"] == pytest.approx(cal.brier_score(model.outcome, model.forecast))
    assert run("audit --logit z.npy --outcome y.npy --json y.npy")[0] == 2


def test_a_raw_score_gets_its_auc(run):
    model = save()
    code, out, _ = run("audit a.csv --score 100*p-7")
    assert (code, f"{cal.auc(model.outcome, model.forecast):.3f}" in out) == (0, True)


def test_compare(run):
    save(columns={"half": np.full(2_000, 0.5)})
    code, out, _ = run("compare a.csv --prob half,p -o r.html")
    assert (code, "p has the best Brier score." in out) == (0, True)
    assert "p has the best Brier score." in Path("r.html").read_text(encoding="utf-8")


def test_labels_stay_text_in_the_terminal(run):
    save(3, {"g": ["[red]x[/red]", "\x1b[2J", ":smile:"]})
    out = run("audit a.csv --by g")[1]
    assert all(text in out for text in ("[red]x[/red]", r"\x1b[2J", ":smile:"))
    assert "\x1b" not in out


def test_demo_answers_all_ten_questions(run):
    code, out, _ = run("demo")
    assert (code, "unknown" in out, "plan = trial" in out) == (0, False, True)
    assert Path("calibrant-demo.html").exists()


def test_standard_input():
    command = [sys.executable, "-m", "calibrant", "audit", "-", "--json", "-"]
    done = subprocess.run(command, input=b"p;y\r\n0,9;yes\r\n70%;YES\r\n", capture_output=True)
    assert json.loads(done.stdout)["scores"]["brier"] == pytest.approx(0.05)


def test_import_and_help_load_no_heavy_library():
    script = (
        "import sys, calibrant.cli; calibrant.cli.main(['audit', '--help']);"
        "sys.exit(bool({'sklearn', 'scipy', 'polars', 'altair', 'numpy'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, b"--outcome" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("rows", "options", "code", "message"),
    [
        (
            "p,y,day\n.2,0,2024-01-05\n.7,1,2023-01-05",
            "--where day>=2024-01-01",
            2,
            "single quotes",
        ),
        ("p,y\n.2,.3\n.8,.7", "", 2, "holds rates"),
        ("p,y\n.2,stay\n.7,churn\n.5,pending", "--positive churn", 0, "'pending', 'stay'"),
        ("p,y\n" + ".2,\n.7,x\n" * 10, "--positive x", 2, "If missing means no event"),
        ("p,y\n" + ".2,0\n.7,1\n" * 20, "--logit p", 0, "use --prob"),
        ("p,y\n.2,0\nTotal,1", "", 2, "--where \"p != 'Total'\""),
    ],
)
def test_likely_mistakes_are_named(run, rows, options, code, message):
    Path("a.csv").write_text(rows)
    found, _, err = run("audit a.csv", options)
    assert (found, message in err) == (code, True)


def test_the_cure_for_blank_outcomes_works(capsys):
    Path("a.csv").write_text("p,y\n" + ".2,\n.7,x\n" * 10)
    assert main(["audit", "a.csv", "--outcome", "y IS NOT NULL", "--json", "-"]) == 0
    assert json.loads(capsys.readouterr().out)["observed"] == 0.5


@pytest.mark.parametrize(("ranges", "slices"), [("NONE", 30), ("AGE", 10), ("Age", 10)])
def test_ranges_are_named_in_any_letter_case(ranges, slices, tmp_path, capsys):
    model, path = cal.simulate(3_000), tmp_path / "ages.csv"
    columns = {"p": model.forecast, "y": model.outcome, "Age": np.arange(3_000) % 30 + 0.5}
    pl.DataFrame(columns).write_csv(path)
    assert main(["audit", str(path), "--by", "age", "--ranges", ranges, "--json", "-"]) == 0
    found = json.loads(capsys.readouterr().out)["slices"]
    assert sum(not each["searched"] for each in found) == slices


def test_the_lab_is_told_of_groups_that_differ_only_in_case(tmp_path):
    model, path = cal.simulate(100), tmp_path / "shops.csv"
    columns = {"p": model.forecast, "y": model.outcome, "shop": ["eu", "EU"] * 50}
    pl.DataFrame(columns).write_csv(path)
    (note,) = read_predictions((str(path),), Columns(), "shop").notes
    assert "differ only in case" in note

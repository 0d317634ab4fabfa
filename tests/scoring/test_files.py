"""`calibrant apply`. The policy halves a probability, and batches are a few rows long."""

import gzip
import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.cli import main
from calibrant.policy import steps
from calibrant.sources.files import batches
from tests.policy.policies import CLASSES, policy_of

PLAIN = "id,p\n007,0.5\n008,1\n"
SCORED = "id,p,calibrated\n007,0.5,0.25\n008,1,0.5\n"
LONG = "id,p\n" + "x,0.5\n" * 50


@pytest.fixture
def apply(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 64)
    monkeypatch.setattr(batches, "BATCH_CELLS", 8)
    policy_of(steps.Line(0.5), columns="p").save("policy.json")

    def run(content, *arguments, code=0):
        if content is not None:
            Path("in").write_bytes(content.encode() if isinstance(content, str) else content)
        files = [] if content is None else ["in"]
        assert main(["apply", "policy.json", *files, *arguments]) == code
        return capsys.readouterr()

    return run


def many_classes(scale="probability"):
    step = steps.Normalise() if scale == "probability" else steps.Softmax()
    policy_of(step, scale=scale, classes=CLASSES, columns=list("abc")).save("policy.json")


def test_every_row_and_cell_is_kept(apply):
    rows = [
        ("007,NA,5e-1,1.10", "0.25"),
        ('=1+1," a, b ",50%,"say ""hi"" , twice"', "0.25"),
        (",,,", ""),
        (" x ,null,NA, y", ""),
        ('1,"two\r\nlines",.50,"' + "long\n" * 30 + '"', "0.25"),
    ] * 3
    done = apply("".join(f"{row}\r\n" for row, _ in [(",note,p,note", ""), *rows]))
    assert done.out == ",note,p,note,calibrated\n" + "".join(f"{a},{b}\n" for a, b in rows)
    assert "no result, in 6 rows" in done.err


def test_an_empty_line_is_a_row_where_there_is_one_column(apply):
    assert apply("p\n\n0.5\n\n1\n").out == "p,calibrated\n,\n0.5,0.25\n,\n1,0.5\n"


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(PLAIN.encode()),
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace("\n", "\r").strip(),
        "Scores\n\n" + PLAIN + "\n\n",
        "sep=|\n" + PLAIN.replace(",", "|"),
        'id, p\n"007" , "0.5"\n008,1,\n',
    ],
    ids=["gzip", "bom", "utf-16", "cr", "title", "declared", "padded"],
)
def test_messy_files(apply, content):
    assert apply(content).out == SCORED


def test_semicolons_and_decimal_commas_stay(apply):
    assert apply("id;p\na;0,5\n").out == "id;p;calibrated\na;0,5;0,25\n"


def test_a_late_accent_decides_the_encoding(apply):
    done = apply((LONG + "café,1\n").encode("cp1252"))
    assert done.out.endswith("café,1,0.5\n")
    assert done.err.count("Windows-1252") == 1


def test_standard_input_and_workbooks(apply, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(PLAIN.encode()))))
    assert apply(None, "-").out == SCORED
    pl.read_csv(PLAIN.encode(), infer_schema=False).write_excel("in.xlsx")
    assert apply(None, "in.xlsx").out == SCORED


def test_several_files_are_matched_by_name(apply):
    pl.DataFrame({"P": [1.0], "extra": [True], "id": [9]}).write_parquet("more.parquet")
    expected = "id,p,extra,calibrated\n007,0.5,,0.25\n008,1,,0.5\n9,1.0,true,0.5\n"
    assert apply(PLAIN, "more.parquet").out == expected
    Path("bad.csv").write_text("p\nx\n")
    assert "In bad.csv" in apply(PLAIN, "bad.csv", code=2).err


def test_parquet_keeps_its_types(apply):
    table = pl.DataFrame({"p": [0.5, None, 1] * 5, "^a$": [[1], [], None] * 5, " ": range(15)})
    table = table.cast({"p": pl.Float32})
    table.write_parquet("in.parquet")
    apply(None, "in.parquet", "-o", "out.parquet")
    found = pl.read_parquet("out.parquet")
    assert found.schema == {**table.schema, "calibrated": pl.Float64}
    assert found.rows() == [(*row, row[0] and row[0] / 2) for row in table.rows()]
    assert "write .parquet" in apply(None, "in.parquet", code=2).err


def test_json_lines_keep_their_own_text(apply):
    content = (
        '{"p": 0.50, "u": {"id": 7}}\n\n' * 3
        + "{}\n"
        + '{"u": {"id": 8}}\n' * 39
        + '{"late": [1], "p": 1}'
    )
    apply(content, "-o", "out.jsonl")
    lines = Path("out.jsonl").read_text().splitlines()
    assert lines[2:4] == ['{"p": 0.50, "u": {"id": 7},"calibrated":0.25}', '{"calibrated":null}']
    lines = apply(content).out.splitlines()
    assert (len(lines), lines[0], lines[-1]) == (45, "p,u.id,late,calibrated", "1,,[1],0.5")


def test_other_outputs(apply):
    for name in ("out.tsv", "out.jsonl", "out.parquet"):
        apply(PLAIN, "-o", name)
    assert Path("out.tsv").read_text() == SCORED.replace(",", "\t")
    rows = [("007", "0.5", 0.25), ("008", "1", 0.5)]
    assert pl.read_ndjson("out.jsonl").rows() == pl.read_parquet("out.parquet").rows() == rows
    apply(LONG + "y,\n", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), [0.25] * 50 + [np.nan])


def test_many_classes(apply):
    many_classes()
    lines = apply("c,b,a\n0.25,0.25,0.5\n0.5,,0.5\n").out.splitlines()
    assert lines[0] == "c,b,a,calibrated_home,calibrated_a'b,calibrated_3"
    assert lines[1:] == ["0.25,0.25,0.5,0.5,0.25,0.25", "0.5,,0.5,,,"]
    assert "sum to 1, but line 2" in apply("a,b,c\n1,1,1\n", code=2).err
    assert "each of 3 classes" in apply("a,b,c\n1,0,0\n", "--prob", "a", code=2).err


def test_arrays(apply):
    many_classes("logit")
    logits = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    np.save("z.npy", logits)
    apply(None, "z.npy", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), cal.load("policy.json").transform(logits))
    beside = pl.read_csv(apply(LONG, "--logit", "z.npy").out.encode())
    np.testing.assert_array_equal(beside[:, 2:].to_numpy(), np.load("out.npy"))
    for other in (PLAIN, LONG + "x,1\n"):
        assert "lengths differ" in apply(other, "--logit", "z.npy", code=2).err
    assert "z.npy is an input" in apply(None, "z.npy", "-o", "z.npy", code=2).err


def test_choosing_the_forecast(apply):
    assert apply("pct\n50\n", "--prob", "pct / 100").out.endswith("50,0.25\n")
    assert apply("no,yes\n0.5,0.5\n", "--prob", "no,yes").out.endswith("0.5,0.25\n")
    policy_of(steps.Line(0.5)).save("policy.json")
    assert "Using 'p'" in apply(PLAIN).err
    assert "Name it with --prob" in apply("a,b\n1,1\n", code=2).err
    policy_of(steps.Line(0.5), columns="old.npy").save("policy.json")
    assert "Name the new forecasts" in apply(PLAIN, code=2).err


def test_an_earlier_result_is_not_overwritten(apply):
    assert "--name" in apply(SCORED, code=2).err
    assert apply(SCORED, "--name", "again").out.startswith("id,p,calibrated,again\n")


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (LONG + "x,85\n", [], "'85' (line 52)"),
        (LONG + "x,high\n", ["-o", "old.csv"], "'high' (line 52)"),
        (LONG + "x,1,1\n", ["-o", "new.parquet"], "Line 52 of in has 3 values"),
        (LONG + '"x,1\n', ["-o", "new.npy"], "Line 52 of in has a quote"),
        (gzip.compress(LONG.encode())[:-9], [], "Cannot read in"),
        ("id,p\n", [], "no rows"),
        ("a,a,p\n1,1,1\n", ["-o", "new.jsonl"], "called 'a'"),
        (PLAIN, ["--logit", "p"], "fitted on the probability scale"),
        (PLAIN, ["--prob", "p / max(p)"], "depends on other rows"),
        (PLAIN, ["-o", "in"], "is an input"),
        (PLAIN, ["-o", "policy.json"], "is an input"),
        (PLAIN, ["-o", "new.xlsx"], "one of .csv"),
    ],
    ids=range(12),
)
def test_bad_input_leaves_nothing(apply, content, arguments, message):
    Path("old.csv").write_text("old")
    done = apply(content, *arguments, code=2)
    assert message in done.err
    assert (done.out, Path("old.csv").read_text()) == ("", "old")
    assert {path.name for path in Path().iterdir()} == {"in", "old.csv", "policy.json"}


def test_an_interruption_leaves_nothing(apply, monkeypatch):
    calls = iter(range(2))

    def transform(self, y_prob, by):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return y_prob

    monkeypatch.setattr(cal.Policy, "transform", transform)
    apply(LONG, "-o", "out.jsonl", code=130)
    assert {path.name for path in Path().iterdir()} == {"in", "policy.json"}

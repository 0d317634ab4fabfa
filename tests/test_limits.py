"""Input past each limit in docs/limits.md is refused, within a cap on memory and processor time."""

import gzip
import json
import os
import struct
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.policy import steps
from tests import fuzzing
from tests.policy.policies import BY_HAND, policy_of, ramp

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")

CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import numpy as np
import calibrant as cal
from calibrant.cli import main

def refusal(case):
    if case.startswith("cal."):
        try:
            eval(case)
        except cal.InputError as error:
            return str(error)
    else:
        with contextlib.redirect_stderr(io.StringIO()) as message:
            return main(case.split()) == 2 and message.getvalue()

print(json.dumps({case: refusal(case) for case in json.load(sys.stdin)}))
"""
SOUND = "audit rows.csv --prob p --outcome y"
APPLY = "apply policy.json --prob p"
REFUSALS = {
    "audit --prob huge.npy --outcome huge.npy": "2 GiB",
    "audit --prob claims.npy --outcome claims.npy": "not a whole .npy",
    "audit --prob blanks.npy --outcome blanks.npy": "in the shape",
    "audit --prob wide.npy --outcome wide.npy": "20,000 columns",
    "audit wide.csv": "20,000 columns",
    "audit wide.jsonl": "20,000 columns",
    "audit long.csv.gz": "Line 3 of long.csv.gz is longer than 64 MiB",
    f"{APPLY} long.jsonl.gz": "Line 2 of long.jsonl.gz is longer than 64 MiB",
    "audit late.parquet --time t": "years 1 to 9999",
    "audit sparse.jsonl": "100,000,000 empty cells",
    "audit deep.jsonl": "nested too deeply",
    "audit dotted.jsonl": "1,000 characters",
    "audit huge.xlsx": "2 GiB",
    "audit far.xlsx": "100,000,000 cells",
    "audit far_row.xlsx": "100,000,000 cells",
    "audit texts.xlsx": "not a sound xlsx",
    f"{SOUND} --where p{'+p' * 1_000}": "2,000 characters",
    f"{SOUND} --where {'(' * 21}p{')' * 21}": "20 nested brackets",
    "cal.audit([0, 1], np.full((2, 20_001), 1 / 20_001))": "20,000 classes",
    "cal.MatrixCalibrator().fit(np.full((2, 2_001), 1 / 2_001), [0, 1])": "2,000 classes",
    f"{SOUND} --by {','.join(f'y+{n}' for n in range(21))}": "at most 20 columns",
    f"{SOUND} --by g": "at most 5,000",
    f"{SOUND} --time t --every 1": "the limit is 5,000",
    f"compare rows.csv --outcome y --prob {','.join(f'p/{n + 1}' for n in range(31))}": "30 models",
    f"{SOUND} --bins 201": "200",
    "cal.reliability_curve([0, 1], [0.2, 0.7], n_bins=1_001)": "1,000",
    "cal.HistogramCalibrator(n_bins=10_001).fit([0.2, 0.7], [0, 1])": "10,000",
    "cal.ece([0, 1], [0.2, 0.7], n_bins=1_000_001)": "1,000,000",
    "apply huge.npy rows.csv": "64 MiB",
    "apply deep.jsonl rows.csv": "nested more than 16",
    "apply deep.json rows.csv": "nested more than 16",
    "export classes.json --to sql": "100 classes",
    "export knots.json --to sql": "25,000 parameters",
    "cal.Monitor().add([0] * 2_001, [0.5] * 2_001, period=1, by=np.arange(2_001).astype(str))": (
        "2,000 slices"
    ),
    "monitor --state slices.json": "2,000 slices",
    "monitor --state huge.npy": "1024 MiB",
    "monitor --state deep.jsonl": "damaged",
    # Within the limit, but not within the cap.
    "audit --prob large.npy --outcome large.npy": "not enough memory",
}


def write_tables(folder):
    row = pl.int_range(10_002, eager=True)
    rows = pl.DataFrame({"y": row % 2, "t": row}).with_columns(p=0.5, g=pl.format("g{}", row // 2))
    rows.write_csv(folder / "rows.csv")
    rows.with_columns(t=(row * 10**5).cast(pl.Date)).write_parquet(folder / "late.parquet")
    names = [f"c{n}" for n in range(20_001)]
    texts = {
        "wide.csv": ",".join(names) + "\n" + "1," * 20_000 + "1\n",
        "wide.jsonl": json.dumps(dict.fromkeys(names, 1)),
        "sparse.jsonl": "\n".join(json.dumps({name: 1}) for name in names[:11_000]),
        "deep.jsonl": '{"a":' * 100_000,
        "dotted.jsonl": json.dumps({"a" * 1_001: {"b": 1}}),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    # Members of a gzip file are read end to end.
    endless = gzip.compress(b"1" * 2**20) * 65
    (folder / "long.csv.gz").write_bytes(gzip.compress(b"p,y\n1,1\n") + endless)
    (folder / "long.jsonl.gz").write_bytes(gzip.compress(b'{"p": 1}\n') + endless)


def write_arrays(folder):
    np.save(folder / "wide.npy", np.zeros((1, 20_001), bool))
    for name, kind in {"claims.npy": "<f8", "blanks.npy": "<U0"}.items():
        with (folder / name).open("wb") as file:
            header = {"descr": kind, "fortran_order": False, "shape": (2**40,)}
            np.lib.format.write_array_header_1_0(file, header)
    # These take no room on disk.
    for name, size in {"huge.npy": 2**31 + 1, "large.npy": 2**31}.items():
        with (folder / name).open("wb") as file:
            file.truncate(size)


def write_workbooks(folder):
    members, sheet = fuzzing.workbook_members(), "xl/worksheets/sheet1.xml"
    far_row = b'<row r="999999999"><c><v>1</v></c></row></sheetData>'
    edits = {
        "far.xlsx": (sheet, b'r="E25"', b'r="XFD1048576"'),
        "far_row.xlsx": (sheet, b"</sheetData>", far_row),
        "texts.xlsx": ("xl/sharedStrings.xml", b'uniqueCount="', b'uniqueCount="9999999999'),
    }
    for name, (member, old, new) in edits.items():
        edited = members | {member: members[member].replace(old, new)}
        (folder / name).write_bytes(fuzzing.zipped(edited))
    huge = bytearray(fuzzing.zipped(members))
    struct.pack_into("<I", huge, huge.index(b"PK\x01\x02") + 24, 2**31)
    (folder / "huge.xlsx").write_bytes(huge)


def write_saved_files(folder):
    BY_HAND["identity"].save(folder / "policy.json")
    classes, knots = tuple(map(str, range(101))), np.linspace(0, 1, 12_501)
    policy_of(steps.Normalise(), classes=classes, columns=classes).save(folder / "classes.json")
    policy_of(ramp(knots, knots), columns="p").save(folder / "knots.json")
    deep = json.loads((folder / "policy.json").read_text())
    for _ in range(17):
        deep["calibrator"]["chain"] = {"step": "chain", "steps": [deep["calibrator"]["chain"]]}
    (folder / "deep.json").write_text(json.dumps(deep))
    state = json.loads(cal.Monitor().save(folder / "slices.json").read_text())
    state["slices"] += [["g", str(n)] for n in range(2_000)]
    (folder / "slices.json").write_text(json.dumps(state))


def test_each_limit(tmp_path):
    for write in (write_tables, write_arrays, write_workbooks, write_saved_files):
        write(tmp_path)
    # Each thread's stack counts against the cap.
    threads = {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    ran = subprocess.run(
        [sys.executable, "-W", "error", "-c", CAPPED],
        input=json.dumps(list(REFUSALS)),
        cwd=tmp_path,
        env=os.environ | threads,
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    said = json.loads(ran.stdout)
    assert {case: text for case, text in said.items() if REFUSALS[case] not in str(text)} == {}


def test_coloured_cells_far_from_a_table_do_not_count(tmp_path):
    members, sheet = fuzzing.workbook_members(), "xl/worksheets/sheet1.xml"
    coloured = b'<row r="1048576"><c r="XFD1048576" s="1"/></row></sheetData>'
    edited = members | {sheet: members[sheet].replace(b"</sheetData>", coloured)}
    (book := tmp_path / "book.xlsx").write_bytes(fuzzing.zipped(edited))
    assert fuzzing.audit(str(book))

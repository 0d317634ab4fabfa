"""Sound files, seeded ways to damage them, and what must hold however they are read.

Each of `TRIALS` takes a random generator, works in the current folder, and says whether its input
was accepted. Any exception is a fault.
"""

import base64
import gzip
import io
import json
import re
import struct
import zipfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from datetime import date
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import calibrant as cal
from calibrant.cli import main
from calibrant.core.documents import digest
from calibrant.policy.codec import checksum_of, encode
from calibrant.sources import source as source_module
from calibrant.sources.files import batches
from tests.policy.policies import BY_HAND
from tests.tally.likeness import assert_same

TESTS = Path(__file__).parent
ROWS = 24
TABLE = pl.DataFrame(
    {
        "p": np.linspace(0.04, 0.96, ROWS).round(2),
        "y": np.resize([0, 1, 0, 1, 1], ROWS),
        "g": np.resize(["EU", "a,b", 'é "x"'], ROWS),
        "t": [date(2026, 1 + row % 2, 1 + row) for row in range(ROWS)],
        "w": np.resize([1, 2], ROWS),
    }
)
SPLINTERS = [
    *(bytes([byte]) for byte in b'\0\xff\x80\n\r\t",;|\\{}[]:-.e%^$* '),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\xff\xff\xff\x7f", b"\xff" * 8, b"\\ud800", b"sep=;\n"),
]
CELLS = [
    *("", " ", "NA", "nan", "inf", "-inf", "1e999", "1e308", "1e-999", "-0", "9" * 40, "9" * 5000),
    *("1,5", "50%", "%", "true", "0000-00-00", "9999-12-31", "2026-01-01T25:00+99:00", "31/02/26"),
    *("^p.*$", "*", "p", "P", "y", "calibrated", "\x1b[2J", "\u2028", "\u0663", '"', "\n", "{}"),
]
VALUES = [
    *(None, True, 0, -1, 1, 2, 0.5, -0.0, 1e-320, 1e29, 1e99, 1e308, -1e308, 2**63, 10**400),
    *(float("nan"), float("inf"), "", "p", "\ud800", "\0", "^.*$", "logit", "chain", "9" * 400),
    *([], [[]], [None], [0.5], [[1, 2], [3, 4]], ["p", "p"], {}, {"a": {"b": 1}}, {"step": "logs"}),
]
TERMS = ["p", "y", "g", "t", "w", "0", "-1", "0.5", "1e308", "9" * 18, "''", "'a'", "NULL", "*"]
TERMS += ["'2026-01-05'", "TRUE", "INTERVAL '1 day'", "[1, 2]", "'%Q'", "'('", '"^.*$"', "x'ff'"]
FORMS = [f"{{}} {sign} {{}}" for sign in ("+", "/", "%", "*", "=", "<", "||", "AND", "LIKE", "~")]
FORMS += [f"{name}({{}})" for name in ("sum", "ln", "year", "-", "NOT", "unnest", "array_agg")]
FORMS += [f"{name}({{}}, {{}})" for name in ("round", "left", "pow", "strftime", "least", "lag")]
FORMS += [f"CAST({{}} AS {kind})" for kind in ("INT", "DATE", "TIME", "DECIMAL(3, 9)", "BYTEA")]
FORMS += ["{} IN ({}, {})", "CASE WHEN {} THEN {} END", "substr({}, {}, {})", "(SELECT {})"]
FORMS += ["{}[{}]", "sum({}) OVER (ORDER BY {})", "({})", "{}, {}"]


def with_bytes_changed(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, length = rng.randrange(len(data) + 1), rng.choice([1, 1, 4, 30])
        splinter = rng.choice([*SPLINTERS, *(rng.randbytes(1) for _ in range(30))])
        match rng.randrange(10):
            case 0:
                del data[at : rng.choice([at + length, None])]
            case 1:
                data[at:at] = rng.choice([splinter, data[at : at + length] * 3])
            case _:
                data[at : at + len(splinter)] = splinter
    return bytes(data)


def with_value_changed(rng, value):
    """Replace, drop or repeat one part of a JSON value."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.08:
        is_number = type(value) in (int, float) and abs(value) < 1e9
        near = [-value, value + 1, value * 1e9, value / 2] * 4 if is_number else [[value]]
        return rng.choice([*VALUES, *near])
    copy = value.copy()
    keys = list(copy) if isinstance(copy, dict) else range(len(copy))
    # Most of a file lies inside its lists and objects.
    (key,) = rng.choices(keys, [1 + 5 * isinstance(copy[key], dict | list) for key in keys])
    match rng.randrange(25):
        case 0:
            del copy[key]
        case 1 if isinstance(copy, list):
            copy.append(copy[key])
        case 2:
            copy[key] = copy[rng.choice(keys)]
        case _:
            copy[key] = with_value_changed(rng, copy[key])
    return copy


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def delimited(rng):
    separator = rng.choice(",;\t|")
    rows = [line.split("\t") for line in TABLE.write_csv(separator="\t").splitlines()]
    for _ in range(rng.randrange(4)):
        row = rng.choice([rows[0], *rows[:6]])
        row[rng.randrange(len(row))] = rng.choice(CELLS)
    text = rng.choice(["\n", "\r\n", "\r"]).join(map(separator.join, rows))
    data = text.replace("a,b", '"a,b"').encode(rng.choice(["utf-8", "utf-16", "cp1252"]), "replace")
    return with_bytes_changed(rng, data) if rng.random() < 0.5 else data


def gzipped(rng):
    return with_bytes_changed(rng, gzip.compress(TABLE.write_csv().encode(), mtime=0))


def json_lines(rng):
    if rng.random() < 0.4:
        return with_bytes_changed(rng, TABLE.write_ndjson().encode())
    rows = [json.loads(line) for line in TABLE.write_ndjson().splitlines()]
    rows[rng.randrange(ROWS)][rng.choice([*CELLS, "\ud800"])] = rng.choice(VALUES)
    return "\n".join(json.dumps(with_value_changed(rng, r) if r is rows[3] else r) for r in rows)


def damaged_parquet(rng):
    compression = rng.choice(["uncompressed", "snappy", "zstd"])
    return with_bytes_changed(rng, written(partial(TABLE.write_parquet, compression=compression)))


def odd_parquet(rng):
    """Give one column another type or name."""
    name = rng.choice(TABLE.columns)
    column, extreme = pl.col(name), pl.int_range(ROWS) * rng.choice([1, 2**26, -(2**58)])
    kinds = [pl.Date, pl.Time, pl.Datetime("ms"), pl.Datetime("us", "Asia/Tokyo"), pl.Duration]
    kinds += [pl.Int8, pl.UInt64, pl.Int128, pl.Float16, pl.Decimal(38, 9), pl.Boolean]
    odd = [pl.struct(column), pl.concat_list(column, column), pl.concat_arr(column), pl.lit(None)]
    odd += [column.cast(pl.String).cast(kind) for kind in (pl.Binary, pl.Categorical)]
    odd += [extreme.cast(kind, strict=False) for kind in kinds]
    table = TABLE.with_columns(rng.choice(odd).alias(rng.choice([name, name, "", " p", "P"])))
    return written(table.head(rng.choice([ROWS] * 9 + [0, 1])).write_parquet)


@cache
def workbook_members():
    with zipfile.ZipFile(io.BytesIO(written(TABLE.write_excel))) as archive:
        # The date of writing would make a seed give other bytes on another day.
        return {name: archive.read(name) for name in archive.namelist() if "docProps" not in name}


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def workbook(rng):
    members = workbook_members()
    if rng.random() < 0.3:
        return with_bytes_changed(rng, zipped(members))
    name = rng.choice([*members, *["xl/worksheets/sheet1.xml"] * 12, "xl/sharedStrings.xml"])
    xml = members[name]
    if rng.random() < 0.3:
        return zipped(members | {name: with_bytes_changed(rng, xml)})
    spot = rng.choice(list(re.finditer(rb'(?<==")[^"]*|(?<=>)[^<]+', xml)))
    places = ["A0", "A1", "XFD1048576", "A4294967295", "ZZZZZZZZ1", "E9:A1", "A1:XFD1048576"]
    value = rng.choice([*CELLS, *places * 3, "s", "e", "d", "b", "-1", "99999999999"]).encode()
    return zipped(members | {name: xml[: spot.start()] + value + xml[spot.end() :]})


def array(rng):
    data = written(lambda file: np.save(file, TABLE["p"].to_numpy()))
    if rng.random() < 0.5:
        return with_bytes_changed(rng, data[:128]) + data[128:]
    kinds = ["<f8", ">f8", "<f2", "<f16", "|b1", "<u8", "<U2", "<U0", "|S8", "|a8", "|O", "<c8"]
    kinds += ["<M8", "<M8[Y]", "<M8[as]", "<m8[s]", "|V8", [("p", "<f8")], ("<f4", (2,)), (), 1]
    shapes = [(ROWS,)] * 12 + [(ROWS, 1), (12, 2), (), (0,), (-1,), (2**40,), (2**70,), (True,)]
    header = {"descr": rng.choice(kinds), "fortran_order": True, "shape": rng.choice(shapes)}
    text = repr(header).replace(",)", rng.choice([",)", ",)", "L,)"])).encode()
    return data[:8] + struct.pack("<H", len(text)) + text + data[128:] * 2


def expression(rng, depth=2):
    if not depth or rng.random() < 0.2:
        return rng.choice(TERMS + TERMS[:5] * 3)
    return rng.choice(FORMS).format(*(expression(rng, depth - 1) for _ in range(3)))


def run(*arguments):
    """Give a command's output, or None if it refused with a message."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = main(arguments)
    assert code == 0 or (code == 2 and "Error: " in err.getvalue()), err.getvalue()
    return None if code else out.buffer.getvalue()


def audit(*arguments):
    if output := run("audit", *arguments, "--json", "-"):
        assert 0 <= json.loads(output)["scores"]["brier"] <= 1
    return bool(output)


def apply(rng, *arguments):
    """Apply a policy that changes nothing, so that each result must be a probability."""
    BY_HAND["identity"].save("identity.json")
    target = Path(rng.choice(["out.csv", "out.parquet", "out.jsonl", "out.npy"]))
    target.unlink(missing_ok=True)
    accepted = run("apply", "identity.json", *arguments, "-o", str(target)) is not None
    assert target.exists() == accepted
    if accepted and target.suffix == ".npy":
        assert not (abs(np.load(target) - 0.5) > 0.5).any()
    return accepted


def try_table(make, rng):
    data = make(rng)
    Path("input").write_bytes(data.encode() if isinstance(data, str) else data)
    if rng.random() < 0.5:
        return apply(rng, "input", "--prob", "p")
    more = rng.choice(["--by=g", "--time=t", "--weight=w", "--count=w", "--cluster=g", "--by=t"])
    return audit("input", "--prob", "p", "--outcome", "y", more)


def try_array(rng):
    Path("input.npy").write_bytes(array(rng))
    if rng.random() < 0.3:
        return apply(rng, "input.npy")
    TABLE.write_csv("sound.csv")
    options = {"--prob": "p", "--outcome": "y"}
    options[rng.choice(["--prob", "--prob", "--outcome", "--by", "--time"])] = "input.npy"
    return audit("sound.csv", *map("=".join, options.items()))


def try_expression(rng):
    TABLE.write_csv("sound.csv")
    text = expression(rng)
    if rng.random() < 0.2:
        text = with_bytes_changed(rng, text.encode()).decode(errors="surrogateescape")
    Path("input").write_text(ascii(text))
    if rng.random() < 0.25:
        return apply(rng, "sound.csv", f"--prob={text}")
    options = {"--prob": "p", "--outcome": "y"}
    options[rng.choice([*options, "--where", "--by", "--time", "--weight", "--cluster"])] = text
    return audit("sound.csv", *map("=".join, options.items()))


@cache
def policy_documents():
    model, groups = cal.simulate(2_000, shift=np.resize([1, -1], 2_000)), ["EU", "US"] * 1_000
    by_group = cal.GroupCalibrator().fit(model.forecast, model.outcome, by={"g": groups})
    policies = [cal.Policy(by_group)] * 3 + [BY_HAND[n] for n in ("nested", "stack", "each class")]
    aims = [{"costs": cal.Costs(fp=1, fn=3, review=0.2)}, {"capacity": 0.1}, {"odds": 2.0}]
    aims += [{"costs": cal.ClassCosts([[0, 1], [3, 0]])}, {"min_accuracy": 0.6}]
    policies += [cal.Policy(cal.decide(model.outcome, model.forecast, **a).rule) for a in aims]
    return [encode(policy) for policy in policies]


def signed(content):
    head = {"format": "calibrant-policy", "format_version": 1, "checksum": checksum_of(content)}
    return json.dumps(head | content).encode()


def try_damaged_policy(rng):
    """A file that still opens must hold the very same policy."""
    content = rng.choice(policy_documents())
    Path("input").write_bytes(with_bytes_changed(rng, signed(content)))
    with suppress(cal.InputError):
        assert encode(cal.load("input")) == content
        return True
    return False


def try_edited_policy(rng):
    """With its checksum made again, a file may be another policy. That one must then work."""
    content = with_value_changed(rng, rng.choice(policy_documents()))
    Path("input").write_bytes(signed(content if isinstance(content, dict) else {}))
    try:
        policy = cal.load("input")
    except cal.InputError:
        return False
    columns = ["p / 2", "p / 2", "1 - p"] if policy.has_classes else ["p"]
    with suppress(cal.InputError):
        forecasts = TABLE.select(pl.sql_expr(f"{c} AS c{i}") for i, c in enumerate(columns))
        by = {"g": TABLE["g"]} if policy.by else None
        assert (abs(policy.transform(forecasts.to_numpy(), by=by) - 0.5) <= 0.5 + 1e-9).all()
    TABLE.write_csv("sound.csv")
    run("apply", "input", "sound.csv", "--prob", ",".join(columns))
    run("export", "input", "--to", "sql", "--prob", ",".join(columns), "--table", "t")
    run("export", "input", "--to", "onnx", "-o", "out.onnx")
    return True


def try_state(rng):
    sound = (TESTS / "monitor" / "monitor_state_1.json").read_bytes()
    edited = json.dumps(with_value_changed(rng, json.loads(sound))).encode()
    Path("input").write_bytes(with_bytes_changed(rng, sound) if rng.random() < 0.3 else edited)
    try:
        monitor = cal.Monitor.load("input")
    except cal.InputError:
        return False
    assert run("monitor", "--state", "input", *rng.choice([[], ["--json", "-"]]))
    TABLE.write_csv("sound.csv")
    run("monitor", "sound.csv", "--time", "t", "--every", "week", "--state", "input")
    monitor.update(TABLE["y"], TABLE["p"], period="next")
    monitor.acknowledge()
    cal.Monitor.load(monitor.save("saved.json"))
    return True


def try_tally(rng):
    """An edited file gets a new checksum. If it opens, it must then audit and add."""
    content = json.loads(
        (TESTS / "tally" / f"format_1_{rng.choice(['event', 'classes'])}.json").read_text()
    )
    if is_edited := rng.random() < 0.8:
        pool = rng.choice(rng.choice(list(content["sums"]["layers"].values()))["pools"])
        name = rng.choice(["part", "forecast", "moments"])
        if rng.random() < 0.4:
            data = bytearray(base64.b64decode(pool[name]))
            data[rng.randrange(len(data))] = rng.choice([0, 1, 0x3F, 0x7F, 0x80, 0xFF])
            pool[name] = base64.b64encode(data).decode()
        else:
            content["sums"] = with_value_changed(rng, content["sums"])
        content["checksum"] = digest(json.dumps(content["sums"]))
    data = json.dumps(content).encode()
    Path("input").write_bytes(data if is_edited else with_bytes_changed(rng, data))
    try:
        tally = cal.Tally.load("input")
        audit = cal.audit(tally + tally)
    except cal.InputError:
        return False
    assert is_edited or audit.n == 240
    assert 0 <= audit.error.low <= audit.error.high <= 1
    json.dumps(audit.to_dict(), allow_nan=False)
    return True


def try_stream(rng):
    """Read a few rows at a time, a file gives what it gives whole, or a message."""
    data = rng.choice([delimited, json_lines, odd_parquet, damaged_parquet])(rng)
    Path("input").write_bytes(data.encode() if isinstance(data, str) else data)
    more = rng.choice(["--by=g", "--time=t", "--weight=w", "--count=w", "--cluster=g", "--by=t"])
    command = "audit", "input", "--prob", "p", "--outcome", "y", more, "--json", "-"
    whole = run(*command, "--no-stream")
    with (
        patch.object(source_module, "BATCH_ROWS", 10),
        patch.object(batches, "BATCH_CHARACTERS", 300),
    ):
        streamed = run(*command, "--stream")
    if whole and streamed:
        only = ".n", ".left_out", ".brier", ".error.value"
        assert_same(json.loads(whole), json.loads(streamed), only=only, but=[".note"])
    return bool(streamed)


TABLES = [delimited, gzipped, json_lines, damaged_parquet, odd_parquet, workbook]
TRIALS = {make.__name__: partial(try_table, make) for make in TABLES} | {
    "array": try_array,
    "expression": try_expression,
    "damaged_policy": try_damaged_policy,
    "edited_policy": try_edited_policy,
    "state": try_state,
    "tally": try_tally,
    "stream": try_stream,
}

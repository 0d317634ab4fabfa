"""Print each command's time and peak memory: `python -m benchmarks.commands [WORDS]`.

The files are generated in a temporary folder, and take about 3 GB.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.race import SIZES, Race

FOLDER = tempfile.TemporaryDirectory()
PIECE = 10_000_000
LONG = (*SIZES, 100_000_000)
COMMANDS = {
    "audit {plain} -o report.html": (*LONG, 1_000_000_000),
    "audit {csv}": SIZES,
    "audit {wide} --prob rare --outcome fraud": LONG,
    "audit {wide} --prob tied": SIZES,
    "audit {wide} --by region,device --time date": LONG,
    "audit {wide} --by store": LONG,
    "audit {wide} --cluster user": LONG,
    "audit {wide} --weight weight --cost fp=1,fn=3": SIZES,
    "audit {wide} --by region --time date --cluster user --weight weight": LONG,
    "compare {wide} --prob p,tied": LONG,
    "decide {wide} --capacity 2%": LONG,
    "fit {wide} --cost fp=1,fn=3 -o policy.json": LONG,
    "apply policy.json {wide} -o scored.parquet": SIZES,
    "monitor {wide} --time date --every week --by region": LONG,
}


def write(kind, rows, path):
    """Write a piece at a time, so that a long file needs little memory."""
    import numpy as np
    import polars as pl
    from polars.io.plugins import register_io_source

    def piece(seed, n):
        rng = np.random.default_rng(seed)
        logits = rng.normal(-1, 1.5, n)
        p, luck = 1 / (1 + np.exp(-1.1 * logits)), rng.logistic(size=n)
        columns = {"p": p.astype("f4" if kind == "float32" else "f8"), "y": (luck < logits) * 1}
        if kind == "wide":
            rare = 1 / (1 + np.exp(6 - logits))
            columns |= {"rare": rare.astype("f4"), "fraud": luck < logits - 6, "tied": p.round(2)}
            for name, labels in (("region", "ABCDE"), ("device", "xyz")):
                columns[name] = pl.Series(list(labels)).gather(rng.integers(0, len(labels), n))
            columns |= {"store": rng.integers(0, 1_000, n), "user": rng.integers(0, 1_000_000, n)}
            columns["date"] = np.datetime64("2026-01-01") + rng.integers(0, 180, n)
            columns["weight"] = rng.lognormal(0, 1, n).astype("f4")
        return pl.DataFrame(columns)

    def pieces(*_):
        return (piece(first, min(rows - first, 1_000_000)) for first in range(0, rows, 1_000_000))

    frame = register_io_source(pieces, schema=piece(0, 1).schema)
    (frame.sink_csv if kind == "csv" else frame.sink_parquet)(path)


@cache
def table(kind, rows):
    """Give a file or, for the most rows of a kind, a folder of ten links to a shorter one."""
    path = Path(FOLDER.name, f"{kind}-{rows}")
    if rows > (PIECE if kind == "wide" else 10 * PIECE):
        path.mkdir()
        for copy in range(10):
            (path / str(copy)).hardlink_to(table(kind, rows // 10))
    else:
        # A child's peak memory starts from its parent's, so this process must stay small.
        with ProcessPoolExecutor(1, get_context("spawn")) as other:
            other.submit(write, kind, rows, path).result()
    return path


def measured(*words):
    """Run Python with these arguments, and give its seconds and peak megabytes."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, *words], cwd=FOLDER.name, **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    return time.perf_counter() - start, usage.ru_maxrss / 1024 ** (1 + (sys.platform == "darwin"))


BRIER = """
import polars as pl
pl.scan_parquet({!r}).select(((pl.col("p") - pl.col("y")) ** 2).mean()).collect()
"""


def streamed(kind, as_process, rows):
    from calibrant.cli import main

    path = str(table(kind, rows))
    words = ["audit", path, "--prob", "p", "--outcome", "y"]

    def audit():
        with redirect_stdout(io.StringIO()):
            assert main(words) == 0

    if as_process:
        ours = partial(measured, "-m", "calibrant", *words)
        return {
            "calibrant": ours,
            "polars, Brier only": partial(measured, "-c", BRIER.format(path)),
        }
    return {"calibrant": audit, "polars, Brier only": partial(exec, BRIER.format(path), {})}


RACES = [
    Race(f"Streamed audit, {job}", partial(streamed, *how), 0.2, LONG[-1:], LONG[-1])
    for job, how in {
        "Parquet": ("plain", False),
        "float32 Parquet": ("float32", False),
        "Parquet, with start-up": ("plain", True),
    }.items()
]


def main(words=""):
    sizes = sorted({rows for listed in COMMANDS.values() for rows in listed})
    print(f"| Command | {' | '.join(f'{rows:,}' for rows in sizes)} |\n|---|{'--:|' * len(sizes)}")
    for command, listed in COMMANDS.items():
        if words not in command:
            continue
        kind = command[command.index("{") + 1 : command.index("}")]
        named = "" if "--prob" in command else " --prob p"
        cells = dict.fromkeys(sizes, "")
        for rows in listed:
            typed = (command + named).format(**{kind: table(kind, rows)})
            seconds, megabytes = measured("-m", "calibrant", *typed.split())
            cells[rows] = f"{seconds:.1f} s, {megabytes:.0f} MB"
        shown = command.format(plain="FILE", wide="FILE", csv="FILE.csv")
        print(f"| `{shown}` | {' | '.join(cells.values())} |", flush=True)
    print(
        f"\n`--help` takes {min(measured('-m', 'calibrant', '--help')[0] for _ in range(3)):.2f} s."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])

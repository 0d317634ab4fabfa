"""A command that is told to end leaves every file as it was, and says nothing."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import calibrant as cal
from calibrant.views.reports.scripts import vega_bundle

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and POSIX signals")

ROWS = "p,y,t\n" + "0.2,0,2026-01-01\n0.2,1,2026-01-02\n0.7,1,2026-01-03\n0.7,0,2026-01-09\n" * 9
COMMANDS = {
    "old.html": "audit rows.csv -o",
    "old.json": "fit rows.csv --method platt -o",
    "old.csv": "apply policy.json rows.csv -o",
    "old.sql": "export policy.json --to sql -o",
    "state.json": "monitor rows.csv --time t --every week --state",
}
# Each command signals itself at the worst moment, with its draft written in full, and once more
# while it cleans up. They are forked, to pay for the imports once.
SIGNAL_WHILE_WRITING = """
import os, pathlib, sys
import calibrant.cli.app, calibrant.fitting.fit, calibrant.monitor.monitor
import calibrant.views.reports.report
from calibrant.cli import main

def signalling(call, number):
    return lambda *given, **named: (os.kill(os.getpid(), number), call(*given, **named))[1]

for line in sys.stdin.read().splitlines():
    number, *sys.argv[1:] = line.split()
    if not os.fork():
        os.fsync = signalling(os.fsync, int(number))
        unlink = pathlib.Path.unlink
        again = signalling(unlink, int(number))
        pathlib.Path.unlink = lambda *a, **k: (again if sys.exception() else unlink)(*a, **k)
        os._exit(main())
    print("exit", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    Path("rows.csv").write_text(ROWS)
    cal.Policy(cal.PlattCalibrator().fit([0.2, 0.7], [0, 1]), columns="p").save("policy.json")
    for name in COMMANDS:
        Path(name).write_text("older")
    cal.Monitor().save("state.json")


def files():
    # The lock is empty, and stays after any run.
    found = (path for path in Path().rglob("*") if path.suffix != ".lock")
    return {path: path.is_file() and path.read_bytes() for path in found}


def heed_ctrl_c():
    """A background job, as CI may be, is started with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_signal_while_writing():
    vega_bundle()  # Or the first file written would be its cache.
    before = files()
    numbers = [signal.SIGINT, signal.SIGTERM] * 4
    lines = [f"{n} {c} {name}" for n, (name, c) in zip(numbers, COMMANDS.items(), strict=False)]
    ran = subprocess.run(
        [sys.executable, "-c", SIGNAL_WHILE_WRITING],
        input="\n".join(lines),
        capture_output=True,
        text=True,
        preexec_fn=heed_ctrl_c,
    )
    exits = [line for line in ran.stdout.splitlines() if line.startswith("exit ")]
    assert exits == [f"exit {128 + number}" for number in numbers[: len(lines)]], ran.stderr
    assert "Traceback" not in ran.stderr
    assert "Error" not in ran.stderr
    assert files() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_while_waiting_for_input(number):
    before = files()
    command = [sys.executable, "-m", "calibrant", "apply", "policy.json", "-", "-o", "old.csv"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, preexec_fn=heed_ctrl_c) as running:
        # This is more than a pipe holds, so it returns only once the command is reading.
        running.stdin.write(ROWS.encode() * 500)
        running.stdin.flush()
        assert any(Path().glob(".*.tmp"))
        state = Path(f"/proc/{running.pid}/stat")
        while state.read_text().rpartition(") ")[2][0] not in "SZ":
            os.sched_yield()
        running.send_signal(number)
        assert running.wait(timeout=60) == 128 + number
        assert running.stderr.read() == b""
    assert files() == before

"""Real engines behind one call: load a table called `t`, run a query, get floats back."""

import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pytest


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _create(columns, kind):
    """`kind` is the type of all columns, or a dict of those that are not doubles."""
    kinds = kind if isinstance(kind, dict) else dict.fromkeys(columns, kind)
    listed = ", ".join(f"{quoted(c)} {kinds.get(c, 'DOUBLE PRECISION')}" for c in columns)
    return f"CREATE TEMP TABLE t (id INTEGER, {listed})"


def _rows(columns):
    return [(i, *row) for i, row in enumerate(zip(*columns.values(), strict=True))]


def _by_id(rows):
    """Put rows in order, with NaN for NULL. A NaN from the engine itself is a failure."""
    assert not any(cell != cell for row in rows for cell in row)
    return np.array(sorted(rows, key=lambda row: row[0]), float)[:, 1:]


def _literal(cell):
    return "NULL" if cell is None else "'" + str(cell).replace("'", "''") + "'"


def _fill(columns):
    cells = (map(_literal, row) for row in _rows(columns))
    return "INSERT INTO t VALUES " + ", ".join(f"({', '.join(row)})" for row in cells)


def run_duckdb(query, columns, kind="DOUBLE PRECISION"):
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(f"{_create(columns, kind)}; {_fill(columns)}")
        return _by_id(database.execute(query).fetchall())


def run_sqlite(query, columns, kind="DOUBLE PRECISION"):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(_create(columns, kind))
        database.executemany(f"INSERT INTO t VALUES (?{', ?' * len(columns)})", _rows(columns))
        return _by_id(database.execute(query).fetchall())


def run_onnx(path, forecast, output="calibrated", **inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    given = inputs | {"forecast": forecast}
    kinds = {i.name: object if i.type == "tensor(string)" else float for i in session.get_inputs()}
    return session.run([output], {name: np.array(given[name], kinds[name]) for name in kinds})[0]


def _postgres_programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if initdb := next(filter(None, found), None):
        return Path(initdb).resolve().parent
    stop = pytest.fail if os.environ.get("CALIBRANT_REQUIRE_POSTGRES") else pytest.skip
    return stop("PostgreSQL is absent; on Debian, apt-get install postgresql")


@contextmanager
def postgres_server():
    """Start a server of our own on the loopback address, and give a function that queries it."""
    programs, password = _postgres_programs(), secrets.token_hex()
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    settings = {key: value for key, value in os.environ.items() if not key.startswith("PG")}
    settings |= {"PGPASSWORD": password, "PGCLIENTENCODING": "UTF8", "LC_ALL": "C"}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def call(program, *arguments, script=None):
        options = {"user": user, "cwd": folder, "env": settings, "input": script, "timeout": 60}
        command = [programs / program, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stderr[:2000]
        return done.stdout

    def run(query, columns, kind="DOUBLE PRECISION"):
        address = f"postgresql://tests@127.0.0.1:{port}/postgres"
        script = f"{_create(columns, kind)}; {_fill(columns)}; {query};"
        lines = call("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", address, script=script).splitlines()
        return _by_id([[float(c) if c else None for c in line.split("|")] for line in lines])

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        login = ["-U", "tests", "--auth=scram-sha-256", "--pwfile=password"]
        call("initdb", "-D", "data", "--no-sync", "-E", "UTF8", *login)
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        call("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)
        try:
            yield run
        finally:
            call("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

"""Install Calibrant into a clean environment outside the checkout, and use it as a newcomer would.

`wheel` builds a source archive and a wheel from that. `git` installs the last commit by its URL.
"""

import json
import signal
import subprocess
import sys
import venv
import zipfile
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[1]


def run(*command: str | Path, folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def built_wheel(folder: Path) -> Path:
    run(sys.executable, "-m", "build", "--quiet", "--outdir", folder, ROOT, folder=folder)
    (wheel,) = folder.glob("*.whl")
    sources = ROOT / "src"
    files = (path for path in sources.rglob("*") if path.is_file() and path.suffix != ".pyc")
    with zipfile.ZipFile(wheel) as archive:
        lacking = {path.relative_to(sources).as_posix() for path in files} - {*archive.namelist()}
    assert not lacking, f"The wheel lacks {lacking}"
    return wheel


def check_audits(calibrant: Path, folder: Path) -> None:
    run(calibrant, "demo", folder=folder)
    assert "<script" in (folder / "calibrant-demo.html").read_text("utf-8")
    (folder / "rows.csv").write_text("prob,outcome\n" + "0.9,1\n0.9,0\n" * 200)
    result = json.loads(run(calibrant, "audit", "rows.csv", "--json", "-", folder=folder))
    assert (result["n"], result["verdict"]) == (400, "miscalibrated")


def check_lab(calibrant: Path, folder: Path) -> None:
    command = [calibrant, "lab", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as lab:
        try:
            address = urlsplit(lab.stdout.readline().strip())
            assert address.hostname == "127.0.0.1"
            assert b"lab.js" in fetch(address.netloc, "/")
            assert json.loads(fetch(address.netloc, "/panels"))
        finally:
            lab.send_signal(signal.SIGTERM)
    assert lab.returncode == 0


def fetch(server: str, path: str) -> bytes:
    connection = HTTPConnection(server, timeout=60)
    connection.request("GET", path)
    with connection.getresponse() as reply:
        assert reply.status == 200
        return reply.read()


def main(source: str) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        package = {"wheel": built_wheel, "git": lambda _: f"git+{ROOT.as_uri()}"}[source](folder)
        venv.create(folder / "env")
        programs = folder / "env" / "bin"
        pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
        run(*pip, "install", "--quiet", "--no-compile", package, folder=folder)
        check_audits(programs / "calibrant", folder)
        check_lab(programs / "calibrant", folder)
    print(f"Installed from {source}: demo, audit and lab work.")


if __name__ == "__main__":
    main(*sys.argv[1:])

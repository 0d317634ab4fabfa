import webbrowser
from contextlib import closing
from http.client import HTTPConnection

import pytest

from calibrant.cli import main
from calibrant.lab.server import Lab


def get(lab, path, **headers):
    with closing(HTTPConnection(*lab.server_address)) as connection:
        connection.request("GET", path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode(), reply.headers


def test_it_serves_on_loopback_under_a_security_policy(lab):
    status, _, headers = get(lab, "/")
    assert (lab.server_address[0], status) == ("127.0.0.1", 200)
    assert "default-src 'none'" in headers["Content-Security-Policy"]


def test_it_answers_only_to_its_own_name(lab):
    assert get(lab, "/panels", Host=f"localhost:{lab.server_port}")[0] == 200
    for host in (f"other.invalid:{lab.server_port}", "localhost", ""):
        assert get(lab, "/panels", Host=host)[0] == 403


@pytest.mark.parametrize("path", ["/server.py", "/../server.py", "/lab.html", "/assets/lab.js"])
def test_it_serves_no_other_file(lab, path):
    assert get(lab, path)[0] == 404


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("cases=999999999", "cases must be a whole number from 200 to 50000"),
        ("bins=2.5", "bins must be a whole number"),
        ("confidence=nan", "confidence must be a number from 0.3 to 4"),
        ("seed=", "seed must be"),
        ("calibrator=magic", "calibrator must be one of temperature"),
        ("bin=3", "There is no setting 'bin'"),
    ],
)
def test_every_setting_is_bounded(lab, query, message):
    status, text, _ = get(lab, f"/panels?{query}")
    assert status == 400
    assert message in text


def test_the_command_prints_its_address_and_ends_cleanly(monkeypatch, capsys):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Lab, "serve_forever", interrupt)
    monkeypatch.delattr(webbrowser, "open")
    assert main(["lab", "--no-browser"]) == 0
    assert capsys.readouterr().out.startswith("http://127.0.0.1:")


def test_the_command_explains_bad_input(lab, own_file, markup, capsys):
    own = [own_file, "--outcome", "y"]
    for arguments, message in [
        (["--port", str(lab.server_port)], "Cannot listen on port"),
        (["--port", "70000"], "--port must be"),
        ([*own, "--score", markup], "Give --prob or --logit"),
        ([*own, "--prob", markup, "--count", "1"], "cannot take --count"),
        ([*own, "--prob", markup, "--cluster", "shop"], "at least 20 clusters; got 2"),
    ]:
        assert main(["lab", "--no-browser", *arguments]) == 2
        assert message in capsys.readouterr().err

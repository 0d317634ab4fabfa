"""A server on loopback that gives out the fixed files and the panels, and nothing else."""

import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from threading import Lock
from typing import Any

from calibrant.core.errors import InputError
from calibrant.lab import families
from calibrant.lab.bench import Predictions
from calibrant.lab.charts import FEWEST_IN_A_POINT, GROUP_COLOURS
from calibrant.lab.panels import Places, panels_for
from calibrant.lab.settings import CONTROLS, GUIDES, Settings, read_settings
from calibrant.views.reports.report import environment
from calibrant.views.reports.scripts import vega_bundle

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Lab(ThreadingHTTPServer):
    """The bench for a simulated model, or for the user's `own` predictions. Port 0 is any."""

    def __init__(self, port: int = 0, own: Predictions | None = None) -> None:
        if not 0 <= port <= 65_535:
            raise InputError(f"--port must be from 0 to 65535; got {port}.")
        # Unusable rows fail here, in the terminal, and the first page finds a warm cache.
        panels_for(Settings(), own)
        self.own, self.files, self._training = own, fixed_files(own), Lock()
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Leave --port out for a free one."
            ) from error

    @property
    def url(self) -> str:
        return f"http://{_LOOPBACK}:{self.server_port}/"

    def is_called(self, host: str) -> bool:
        """Refuse other names, through which another site's page could read the predictions."""
        name, _, port = host.lower().partition(":")
        return name in (_LOOPBACK, "localhost") and (port or "80") == str(self.server_port)

    def families(self) -> Places:
        with self._training:
            return families.family_panels()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A tab that closes in mid-reply is no fault.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Lab
    protocol_version = "HTTP/1.1"
    # Otherwise a reply's body waits some 40 ms behind its headers.
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        lab = self.server
        path, _, query = self.path.partition("?")
        if not lab.is_called(self.headers.get("Host", "")):
            self._send("text/plain", f"Open the lab at {lab.url}", HTTPStatus.FORBIDDEN)
        elif path in lab.files:
            self._send(*lab.files[path])
        elif path == "/families":
            self._send_places(lab.families())
        elif path == "/panels":
            try:
                self._send_places(panels_for(read_settings(query), lab.own))
            except InputError as error:
                self._send("text/plain", str(error), HTTPStatus.BAD_REQUEST)
        else:
            self._send("text/plain", "The lab has no such page.", HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the terminal quiet: every move of a slider is a request."""

    def _send_places(self, places: Places) -> None:
        self._send("application/json", json.dumps(places, separators=(",", ":"), allow_nan=False))

    def _send(self, kind: str, text: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        body = text.encode()
        self.send_response(status)
        described = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (described | _HEADERS).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def fixed_files(own: Predictions | None) -> dict[str, tuple[str, str]]:
    """Give the media type and the text of each file, by its path."""
    page = (
        environment("calibrant.lab")
        .get_template("lab.html")
        .render(
            own=own,
            controls=CONTROLS,
            defaults=vars(Settings()),
            guides=[guide for guide in GUIDES if not (own and guide.simulated)],
            fewest_in_a_point=FEWEST_IN_A_POINT,
            most_groups=len(GROUP_COLOURS),
            families=families,
        )
    )
    assets = files("calibrant.lab") / "assets"
    scripts = {name: (assets / name).read_text("utf-8") for name in ("lab.js", "draw.js")}
    # As a module, Vega's bundle keeps its thousands of short names to itself.
    scripts["vega.js"] = vega_bundle()
    return {
        "/": ("text/html", page),
        **{f"/{name}": ("text/javascript", code) for name, code in scripts.items()},
    }
